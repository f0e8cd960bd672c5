//! What a notice says: names and a link. Never arguments, drifted text or anything that can approve.

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};

use crate::config::Config;
use crate::gate::{Cause, News, Unfit};
use crate::lock::Grade;
use crate::secret::Masker;
use crate::text::brief;
use crate::time::Timestamp;

#[derive(Clone)]
pub struct Notice {
    pub kind: &'static str,
    /// sint's own words only, so it needs no escaping anywhere.
    pub title: String,
    /// One line, with other people's text in it.
    pub text: String,
    pub link: String,
    pub data: Value,
}

impl Notice {
    pub fn of(config: &Config, news: &News) -> Self {
        let console = console(config);
        match news {
            News::Held { id, terms, expires_at } => {
                let [server, tool, caller] = [&terms.server, &terms.tool, &terms.caller].map(|name| shown(name));
                let (tier, link) = (terms.tier, format!("{console}/#/approvals/{id}"));
                Self {
                    kind: "approval.requested",
                    title: format!("A {tier} call waits for approval"),
                    text: format!("{server}/{tool}, asked by {caller}"),
                    data: json!({
                        "id": id, "server": server, "tool": tool, "tier": tier, "caller": caller,
                        "expires_at": expires_at, "link": link,
                    }),
                    link,
                }
            }
            News::Refused(unfit) => {
                let (server, (cause, why), link) = (shown(&unfit.server), cause(unfit), format!("{console}/#/servers"));
                Self {
                    kind: "server.refused",
                    title: "A server was refused".into(),
                    text: format!("{server} {why}"),
                    data: json!({"server": server, "cause": cause, "link": link}),
                    link,
                }
            }
        }
    }

    pub fn test(config: &Config) -> Self {
        let link = format!("{}/", console(config));
        let (title, text) = ("A test from sint".into(), "Notices reach you here".into());
        Self { kind: "test", title, text, data: json!({"link": link}), link }
    }

    /// This notice, standing also for `others` that came with it.
    pub fn and(self, others: usize) -> Self {
        if others == 0 { self } else { Self { title: format!("{}, and {others} more", self.title), ..self } }
    }

    pub fn to_json(&self) -> Value {
        json!({"type": self.kind, "timestamp": Timestamp::now(), "data": self.data})
    }

    /// Other people's text goes only in a `plain_text` block, where Slack makes no mention and no link.
    pub fn to_slack(&self) -> Value {
        let heading = format!("*<{}|{}>*", escape_markup(&self.link), self.title);
        json!({
            "text": self.title,
            "unfurl_links": false,
            "blocks": [
                {"type": "section", "text": {"type": "mrkdwn", "text": heading, "verbatim": true}},
                {"type": "section", "text": {"type": "plain_text", "text": escape_markup(&self.text), "emoji": false}},
            ],
        })
    }
}

pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A code and its words. The details are left out, since they may quote the server.
pub fn cause(unfit: &Unfit) -> (&'static str, &'static str) {
    match &unfit.cause {
        Cause::Drift(drift) if drift.grade() == Some(Grade::Escalation) => {
            ("escalated", "has escalated since it was sealed")
        }
        Cause::Drift(_) => ("changed", "has changed since it was sealed"),
        Cause::CannotTell(_) => ("cannot_tell", "could not be checked"),
        Cause::NotConfigured | Cause::NoLock(_) | Cause::BadLock(_) | Cause::NewerLock(_) => {
            ("no_lock", "has no usable lock")
        }
    }
}

fn shown(name: &str) -> String {
    brief(&Masker::PLAIN.text(name), 128)
}

fn console(config: &Config) -> String {
    let settings = &config.settings;
    if let Some(link) = &settings.notices.link {
        return link.as_str().trim_end_matches('/').to_owned();
    }
    let address = settings.admin_address();
    let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
    let scheme = if settings.admin.tls_cert.is_some() { "https" } else { "http" };
    format!("{scheme}://{}", SocketAddr::new(ip, address.port()))
}
