//! `sint serve`

use anyhow::Result;
use clap::Args;

use super::{Place, usage};
use crate::admin::notices::Notices;
use crate::gate::{Gate, Installation};
use crate::listener::{ListenError, Listener};
use crate::relay::http::Front;

#[derive(Args)]
#[command(after_help = "Each server is at /mcp/NAME, and every request needs a token from `sint token issue`.

Example:\n  sint serve\n  SINT_MCP__LISTEN=127.0.0.1:9000 sint serve --config /etc/sint/sint.toml")]
pub struct Serve {}

impl Serve {
    pub async fn run(self, place: &Place) -> Result<()> {
        let stop = super::signal::stop()?;
        let installation = Installation::open(place.config()?).await?;
        let config = &installation.rules().config;
        let explained =
            |error| if matches!(error, ListenError::Bind(..)) { anyhow::Error::from(error) } else { usage(error) };
        let mcp = Listener::mcp(config).await.map_err(explained)?;
        match Listener::admin(config).await {
            Ok(admin) => {
                tracing::info!("the admin API is at {}", admin.url());
                tokio::spawn(crate::admin::serve(admin, installation.clone()));
            }
            // A relay of this installation may have it, and then serves the same queue.
            Err(taken @ ListenError::Bind(..)) => {
                tracing::warn!("the admin API waits for its address: {taken}");
                tokio::spawn(crate::admin::serve_when_free(installation.clone()));
            }
            Err(error) => return Err(explained(error)),
        }
        if config.settings.audit.stdout {
            installation.ledger.echo_to_stdout();
        }
        let notices = Notices::start();
        notices.follow(&installation);
        for name in config.settings.servers.keys() {
            match installation.sealed(name) {
                Ok(_) => tracing::info!("`{name}` is at {}/mcp/{name}", mcp.url()),
                Err(unfit) => {
                    tracing::error!("{}", unfit.report());
                    Gate::new(installation.clone(), name).note_refusal(&unfit, None).await;
                }
            }
        }
        use_all_descriptors();
        tell_systemd(true);
        let stopping = async {
            stop.await;
            tell_systemd(false);
            tracing::info!("draining");
        };
        Front::serve(installation.clone(), mcp, stopping).await;
        installation.close().await;
        installation.ledger.finish_echo().await;
        notices.finish().await;
        Ok(())
    }
}

/// The usual soft limit of 1,024 is below what the default limits on connections and children can need.
fn use_all_descriptors() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(u64::MAX).min(10_240);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
    }
}

fn tell_systemd(_ready: bool) {
    #[cfg(target_os = "linux")]
    let _ = sd_notify::notify(&[if _ready { sd_notify::NotifyState::Ready } else { sd_notify::NotifyState::Stopping }]);
}
