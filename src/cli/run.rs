//! `sint run`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::target::{Launch, quoted};
use super::{Place, exit_code, init, print, quietly, usage};
use crate::admin::notices::Notices;
use crate::config::files::{self, Stamp};
use crate::config::{Server, Settings};
use crate::gate::{Gate, Installation, News, Sealed, Unfit};
use crate::mcp::{RpcError, code};
use crate::relay::stdio::Client;
use crate::relay::{Backoff, Conversation, Lifetime};
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::Token;

/// A minted token is renewed while this much of its life is left, so that no held call outlasts it.
const RENEW_BEFORE: Duration = Duration::from_secs(12 * 3600);

#[derive(Args)]
#[command(after_help = "The token comes from --token-file or SINT_TOKEN. With neither, sint mints one for this server.

Example:\n  sint run files\n  sint run --server git --lock git.lock.json -- uvx mcp-server-git")]
pub struct Run {
    /// A configured server
    #[arg(required_unless_present = "server", conflicts_with = "server")]
    name: Option<String>,
    /// The name for a server that is not in the config
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Its lock
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// A capability token, read again when the file changes
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Deny everything above this tier
    #[arg(long, value_name = "TIER", default_value = "T3")]
    max_tier: Tier,
    #[command(flatten)]
    launch: Launch,
}

impl Run {
    pub async fn run(self, place: &Place) -> Result<()> {
        let notices = Notices::start();
        let relayed = self.relay(place, &notices).await;
        notices.finish().await;
        relayed
    }

    async fn relay(self, place: &Place, notices: &Notices) -> Result<()> {
        let stop = super::signal::stop()?;
        let (gate, holder) = match self.prepare(place).await {
            Ok(prepared) => prepared,
            Err(error) => {
                let unfit = error.downcast_ref::<Unfit>();
                if let Some((unfit, config)) = unfit.zip(place.config().ok()) {
                    notices.tell(&config, &News::Refused(unfit.clone()));
                }
                print::error(&unfit.map_or_else(|| error.to_string(), Unfit::report));
                let refusal = unfit.map_or_else(
                    || RpcError::new(code::SERVER_REFUSED, format!("sint cannot start: {error}")),
                    Unfit::to_rpc,
                );
                tokio::select! { () = Client::new(Settings::default().limits.message()).refuse(&refusal) => {}, () = stop => {} }
                return Err(quietly(exit_code(&error)));
            }
        };
        let installation = gate.installation().clone();
        notices.follow(&installation);
        tokio::spawn(crate::admin::serve_when_free(installation.clone()));
        let is_remote = gate.sealed().is_ok_and(|sealed| sealed.server.url.is_some());
        let client = Client::new(installation.rules().config.settings.limits.message());
        let holder = parking_lot::Mutex::new(holder);
        let relayed = tokio::spawn(client.relay(
            Conversation::new(
                gate,
                if is_remote { Lifetime::Reconnecting } else { Lifetime::OneProcess },
                Backoff::default(),
            ),
            Arc::new(move || holder.lock().token()),
            stop,
        ))
        .await;
        installation.close().await;
        relayed?.map_err(|unfit| quietly(unfit.exit_code()))
    }

    async fn prepare(self, place: &Place) -> Result<(Gate, Holder)> {
        let config = place.config()?;
        let named = self.launch.named(&config, self.name.as_deref().or(self.server.as_deref()))?;
        let is_own =
            named.configured && self.lock.is_none() && config.settings.servers.get(&named.name) == Some(&named.server);
        let out = self.lock.iter().map(|lock| format!("--out {}", quoted(&lock.display().to_string())));
        let flags = out.chain(named.typed.clone()).reduce(|out, launch| format!("{out} {launch}"));
        let with_flags = |unfit| Unfit { flags: flags.clone(), ..unfit };
        let installation = if is_own {
            Installation::open(config).await?
        } else {
            let path = std::path::absolute(self.lock.unwrap_or_else(|| named.lock_path(&config)))?;
            let lock = Sealed::read_lock(&config, &named.name, &named.server, &path).map_err(with_flags)?;
            let config = if config.keys().issuer().exists() { config } else { init::initialise(place).await?.0 };
            let installation = Installation::open(config).await?;
            installation.adopt(&named.name, Server { lock: Some(path), ..named.server }, lock).map_err(with_flags)?;
            installation
        };
        let gate = Gate::new(installation.clone(), &named.name).sealed_by(flags);
        if let Err(unfit) = gate.sealed() {
            gate.note_refusal(&unfit, None).await;
            installation.close().await;
            return Err(unfit.into());
        }
        let source = match (self.token_file, std::env::var("SINT_TOKEN").ok().filter(|token| !token.is_empty())) {
            (Some(path), _) => Source::File(files::stamp(&path), path),
            (None, Some(token)) => Source::Given(token),
            (None, None) => Source::Minted(named.name),
        };
        let token = Arc::new(source.read(&installation)?.capped(self.max_tier));
        Ok((gate, Holder { installation, source, max_tier: self.max_tier, token }))
    }
}

enum Source {
    File(Stamp, PathBuf),
    Given(String),
    Minted(String),
}

impl Source {
    fn read(&self, installation: &Installation) -> Result<Token> {
        match self {
            Self::File(_, path) => installation
                .verify(&files::read_text(path)?)
                .map_err(|error| usage(format!("{}: {error}", path.display()))),
            Self::Given(token) => installation.verify(token).map_err(|error| usage(format!("SINT_TOKEN: {error}"))),
            Self::Minted(server) => Ok(installation.mint(server)?),
        }
    }
}

/// Holds the token for a client that sends none.
struct Holder {
    installation: Arc<Installation>,
    source: Source,
    max_tier: Tier,
    token: Arc<Token>,
}

impl Holder {
    fn token(&mut self) -> Arc<Token> {
        let is_due = match &mut self.source {
            Source::File(seen, path) => {
                let stamp = files::stamp(path);
                std::mem::replace(seen, stamp) != stamp
            }
            Source::Given(_) => false,
            Source::Minted(_) => {
                Timestamp::now() + RENEW_BEFORE > self.token.claims().expires_at()
                    || !self.installation.trusts(self.token.issuer())
            }
        };
        if is_due {
            // Taking the file away is one way to withdraw a token, so the old one does not stay in force.
            let token =
                self.source.read(&self.installation).inspect_err(|error| tracing::error!("calls are denied: {error}"));
            self.token = Arc::new(token.unwrap_or_else(|_| Token::clone(&self.token).lapsed()).capped(self.max_tier));
        }
        self.token.clone()
    }
}
