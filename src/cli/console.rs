//! `sint console`

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use clap::Args;
use url::Url;

use super::desk::{Access, Api};
use super::{Place, print};
use crate::admin::{Certified, Claim, LINK_LIFE};
use crate::approval::{Power, Voter};
use crate::config::{Config, Span, files};
use crate::digest::{Digest, random_id};
use crate::gate::Installation;
use crate::listener::Listener;
use crate::time::Timestamp;

#[derive(Args)]
#[command(after_help = "The link works once, for five minutes. It lets the browser that opens it vote as you.

Example:\n  sint console\n  sint console --as ops --url https://sint.internal:7468 --no-open")]
pub struct Console {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// How long the browser stays signed in
    #[arg(long, default_value = "7d")]
    ttl: Span,
    #[command(flatten)]
    access: Access,
}

impl Console {
    pub async fn run(self, place: &Place) -> Result<()> {
        let (config, stop) = (place.config()?, super::signal::stop()?);
        let voter = self.access.who.voter(&config)?;
        let mut serving = None;
        if self.access.url.is_none()
            && let Ok(listener) = Listener::admin(&config).await
        {
            let installation = Installation::open(config.clone()).await?;
            tokio::spawn(crate::admin::serve(listener, installation.clone()));
            serving = Some(installation);
        }
        let staying = async {
            self.pair(&config, voter).await?;
            if serving.is_some() {
                print::note("No relay is running, so this command serves the console. Press Ctrl-C when you are done.");
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        let outcome = tokio::select! { outcome = staying => outcome, () = stop => Ok(()) };
        if let Some(installation) = serving {
            installation.close().await;
        }
        outcome
    }

    async fn pair(&self, config: &Config, voter: Voter) -> Result<()> {
        let base = self.access.url.clone().map_or_else(|| local_url(config), Ok)?;
        let (api, code) = (Api::new(base.clone(), voter.clone())?, random_id::<24>());
        let pairing = api.url(&["pairings", &Digest::of(&code).to_string()]);
        api.send::<()>(api.client.put(pairing.clone())).await?;
        let link = base.join(&format!("#pair={code}"))?;
        print::out(&link);
        let _page = if self.no_open {
            None
        } else {
            open_in_browser(config, &link).inspect_err(|_| print::note("Open that link in a browser.")).ok()
        };
        let waiting = async {
            loop {
                if let Some(claim) = api.send::<Option<Claim>>(api.client.get(pairing.clone())).await? {
                    break anyhow::Ok(claim);
                }
            }
        };
        let claim = tokio::time::timeout(LINK_LIFE, waiting)
            .await
            .map_err(|_| anyhow::anyhow!("the link was not opened in time; run `sint console` again"))??;
        ensure!(claim.is_proved_by(&code), "something that did not have the link claimed it; nothing was signed");
        let certificate = voter.certify(claim.key, Power::Vote, Timestamp::now() + self.ttl.0);
        api.send::<()>(api.client.post(pairing).json(&Certified { certificate })).await?;
        print::note(format_args!("That browser now votes as {} for {}.", voter.name, crate::time::spoken(self.ttl.0)));
        Ok(())
    }
}

fn local_url(config: &Config) -> Result<Url> {
    let (admin, mut address) = (&config.settings.admin, config.settings.admin_address());
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    ensure!(
        admin.tls_cert.is_none(),
        "the console is served over TLS; give its name with --url https://NAME:{}",
        address.port()
    );
    Ok(format!("http://{address}/").parse()?)
}

/// By way of a private file, because any user can read a process's arguments.
pub fn open_in_browser(config: &Config, link: &Url) -> Result<tempfile::TempPath> {
    files::make_private_folder(&config.layout.state)?;
    let page =
        tempfile::Builder::new().prefix("console-").suffix(".html").tempfile_in(&config.layout.state)?.into_temp_path();
    std::fs::write(
        &page,
        format!(
            "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={}\">",
            link.as_str().replace('&', "&amp;").replace('"', "&quot;")
        ),
    )?;
    open::that_detached(&*page)?;
    Ok(page)
}
