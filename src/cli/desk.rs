//! The queue as an approver's commands reach it: in this installation's store, or through a daemon's API.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use serde::de::DeserializeOwned;
use url::Url;

use super::{Place, passphrase, usage};
use crate::admin::{ApprovalView, GrantWish, Page, Problem, VoteBody};
use crate::approval::{Choice, Power, Status, Voter};
use crate::config::{Config, user_name};
use crate::gate::Installation;
use crate::time::Timestamp;

#[derive(Args, Clone, Default)]
pub struct Who {
    /// The approver to act as [default: the only one with a key here, or else the OS user]
    #[arg(long = "as", value_name = "APPROVER")]
    pub name: Option<String>,
}

impl Who {
    pub fn voter(&self, config: &Config) -> Result<Voter> {
        let name = self.resolve(config)?;
        Ok(Voter::new(&name, passphrase::unlock(&name, &config.keys().approver(&name)?)?))
    }

    /// The name of an approver whose key is here.
    pub fn resolve(&self, config: &Config) -> Result<String> {
        let keys = config.keys();
        let has_key = |name: &&String| keys.approver(name).is_ok_and(|path| path.exists());
        let here: Vec<_> = config.settings.approvers.keys().filter(has_key).collect();
        let name = match (&self.name, here.as_slice()) {
            (Some(name), _) | (None, &[name]) => name.clone(),
            (None, _) => user_name(),
        };
        if !has_key(&&name) {
            let known = here.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
            let next = if known.is_empty() {
                "make one with `sint init`".into()
            } else {
                format!("use --as with one of: {known}")
            };
            return Err(usage(format!("`{name}` has no approver's key on this machine; {next}")));
        }
        Ok(name)
    }
}

#[derive(Args, Clone, Default)]
pub struct Access {
    #[command(flatten)]
    pub who: Who,
    /// The admin API of a sint on another machine, such as https://sint.internal:7468
    #[arg(long, env = "SINT_URL")]
    pub url: Option<Url>,
}

pub enum Desk {
    Local(Arc<Installation>),
    Remote(Box<Api>),
}

impl Desk {
    pub async fn open(place: &Place, access: &Access) -> Result<Self> {
        let config = place.config()?;
        Ok(match &access.url {
            Some(url) => Self::Remote(Api::new(url.clone(), access.who.voter(&config)?)?),
            None => Self::Local(place.open().await?),
        })
    }

    pub async fn close(self) {
        if let Self::Local(installation) = self {
            installation.close().await;
        }
    }

    pub async fn list(&self, status: Status) -> Result<Vec<ApprovalView>> {
        let (mut all, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let page = match self {
                Self::Local(installation) => Page::read(installation, Some(status), cursor.as_deref(), None).await?,
                Self::Remote(api) => {
                    let mut url = api.url(&["approvals"]);
                    url.query_pairs_mut()
                        .append_pair("status", status.as_str())
                        .extend_pairs(cursor.iter().map(|at| ("cursor", at)));
                    api.send(api.client.get(url)).await?
                }
            };
            all.extend(page.approvals);
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn get(&self, id: &str) -> Result<ApprovalView> {
        match self {
            Self::Local(installation) => Ok(installation.queue.get(id).await?.into()),
            Self::Remote(api) => api.send(api.client.get(api.url(&["approvals", id]))).await,
        }
    }

    /// The vote is signed here, for the call that `shown` shows. A daemon never sees a key that can vote.
    pub async fn vote(
        &self,
        voter: &Voter,
        shown: &ApprovalView,
        choice: Choice,
        comment: Option<String>,
        grant: Option<GrantWish>,
    ) -> Result<ApprovalView> {
        if choice == Choice::Approve && shown.status == Status::Pending && !shown.matches_digest() {
            return Err(anyhow!(
                "request {} does not match its digest, so it was altered on the way; nothing was signed",
                shown.id
            ));
        }
        let vote = shown.vote(voter, choice, comment, grant);
        match self {
            Self::Local(installation) => Ok(installation.vote(&shown.id, vote).await?.into()),
            Self::Remote(api) => {
                let route = if choice == Choice::Approve { "approve" } else { "deny" };
                let body = VoteBody { statement: Some(vote), ..VoteBody::default() };
                api.send(api.client.post(api.url(&["approvals", &shown.id, route])).json(&body)).await
            }
        }
    }
}

pub struct Api {
    pub client: reqwest::Client,
    base: Url,
    voter: Voter,
}

impl Api {
    pub fn new(base: Url, voter: Voter) -> Result<Box<Self>> {
        let client = crate::outbound::http_client(&base).timeout(Duration::from_secs(30)).build()?;
        Ok(Box::new(Self { client, base, voter }))
    }

    pub fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        url
    }

    pub async fn send<T: DeserializeOwned>(&self, request: reqwest::RequestBuilder) -> Result<T> {
        let bearer = self.voter.bearer(Power::Read, Timestamp::now() + Duration::from_secs(300));
        let unreachable = |error| anyhow!("cannot reach sint at {}: {}", self.base, crate::outbound::describe(error));
        let response = request.bearer_auth(bearer.reveal()).send().await.map_err(unreachable)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let not_sint = |_| anyhow!("{} answered {status}, and not as sint's admin API does; check --url", self.base);
        if status.is_success() {
            serde_json::from_slice(&body).map_err(not_sint)
        } else {
            Err(serde_json::from_slice::<Problem>(&body).map_err(not_sint)?.into())
        }
    }
}
