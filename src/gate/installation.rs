//! What all gates of one process share: rules, locks, the store and the ledger.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use dashmap::DashMap;
use tokio::sync::{Notify, broadcast, watch};

use super::provider::Keyring;
use super::{Cause, Metrics, Sealed, Unfit, links};
use crate::approval::Terms;
use crate::audit::{Ledger, Shelf};
use crate::config::files::{self, Stamp};
use crate::config::{Config, ConfigError, Editor, Keys, Layout, Server, user_name};
use crate::digest::Digest;
use crate::key::PublicKey;
use crate::lock::Lock;
use crate::policy::{Own, Policy, Refusal};
use crate::queue::Queue;
use crate::store::{Stop, Store, StoreError};
use crate::time::Timestamp;
use crate::token::{Claims, Issuer, Scope, Token, TokenError};

/// Past this age, cached state might hide a revocation, and calls stop.
const STALE: Duration = Duration::from_secs(5);
const MINTED_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Token(#[from] TokenError),
}

/// Everything that is read from the config, replaced as one when that changes.
pub struct Rules {
    pub config: Config,
    pub policy: Policy,
    /// The key that signs tokens now, and then those that did.
    pub issuers: Vec<PublicKey>,
    /// Stands for the `[oidc]` settings.
    pub(super) oidc: Digest,
    /// The files that all this was read from.
    pub(super) watched: Vec<std::path::PathBuf>,
}

impl Rules {
    pub(super) fn load(config: Config) -> Result<Self, ConfigError> {
        let settings = &config.settings;
        let paths = config.own_paths().iter().map(|path| links::resolve(path)).collect();
        let own = Own { paths, admin: settings.admin_address() };
        let policy = Policy::new(
            config.rulebook()?,
            own,
            settings.approvers.clone(),
            settings.sign_in().is_some(),
            settings.quorum(),
            settings.approval.ttl.0,
        );
        let retired = match files::read_text(&config.retired_issuers()) {
            Err(error) if error.is_missing_file() => String::new(),
            other => other?,
        };
        let current = Keys::read(&config.keys().issuer())?.public();
        let issuers = [current].into_iter().chain(retired.lines().filter_map(|line| line.parse().ok())).collect();
        let watched = [config.layout.config.clone(), config.keys().issuer(), config.retired_issuers()]
            .into_iter()
            .chain(config.policy_files())
            .collect();
        Ok(Self { oidc: Digest::of(format!("{:?}", settings.oidc)), config, policy, issuers, watched })
    }
}

/// Something that happened in this process and needs a person.
#[derive(Clone, Debug)]
pub enum News {
    Held { id: String, terms: Terms, expires_at: Timestamp },
    Refused(Unfit),
}

/// What other processes can change, as it was last read from the store.
#[derive(Clone, Default)]
pub(super) struct Shared {
    pub(super) revoked: HashSet<String>,
    pub(super) stops: Vec<Stop>,
}

pub(super) struct Loaded {
    pub(super) sealed: Result<Arc<Sealed>, Unfit>,
    /// Set for a server that is not in the config.
    pub(super) adopted: Option<Server>,
    pub(super) stamp: Stamp,
}

pub struct Installation {
    pub store: Store,
    pub ledger: Arc<Ledger>,
    pub queue: Queue,
    pub metrics: Metrics,
    pub news: broadcast::Sender<News>,
    pub(super) keyring: Keyring,
    pub(super) loads: super::load::Loads,
    draining: AtomicBool,
    /// For each caller, how many of its calls were denied in a row.
    pub(super) denials: parking_lot::Mutex<BTreeMap<String, u32>>,
    /// When this process last wrote each caller's marks.
    pub(super) marks_written: DashMap<(String, String, Duration), Instant>,
    pub(super) rules: ArcSwap<Rules>,
    pub(super) servers: DashMap<String, Loaded>,
    pub(super) shared: ArcSwap<Shared>,
    pub(super) read_at: parking_lot::Mutex<Instant>,
    pub(super) version: watch::Sender<i64>,
    pub(super) nudged: Notify,
    /// The last edit of the config, if it was broken and so is not in force.
    pub(super) problem: parking_lot::Mutex<Option<String>>,
}

impl Installation {
    /// Opens an installation, first making whatever `sint init` would.
    pub async fn create(layout: Layout) -> Result<Arc<Self>, OpenError> {
        let mut editor = Editor::open(layout)?;
        editor.initialise()?;
        Self::open(editor.save()?).await
    }

    /// From here on it follows changes to the config, the locks and the store, until it is dropped.
    pub async fn open(config: Config) -> Result<Arc<Self>, OpenError> {
        let ledger = Arc::new(Ledger::new(
            config.ledger_folder(),
            Keys::read(&config.keys().ledger())?,
            config.settings.audit.rotate.as_u64(),
        ));
        let store = Store::open(&config).await?;
        let installation = Arc::new(Self {
            queue: Queue::new(store.clone(), ledger.clone()),
            store,
            ledger,
            rules: ArcSwap::from_pointee(Rules::load(config)?),
            servers: DashMap::new(),
            metrics: Metrics::default(),
            news: broadcast::Sender::new(64),
            keyring: Keyring::default(),
            loads: Default::default(),
            draining: false.into(),
            denials: Default::default(),
            marks_written: DashMap::new(),
            shared: ArcSwap::default(),
            read_at: Instant::now().into(),
            version: watch::Sender::new(-1),
            nudged: Notify::new(),
            problem: None.into(),
        });
        installation.read_shared().await?;
        super::watch::start(&installation);
        Ok(installation)
    }

    /// Saves the ledger's last checkpoint.
    pub async fn close(&self) {
        if let Err(error) = self.ledger.checkpoint(&self.store).await {
            tracing::warn!("the ledger's last entries have no checkpoint: {error}");
        }
        self.store.close().await;
    }

    pub fn shelf(&self) -> Shelf {
        Shelf::of(&self.rules.load().config, &self.store)
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.load_full()
    }

    /// Fires whenever any process changes the store.
    pub fn changes(&self) -> watch::Receiver<i64> {
        let changes = self.version.subscribe();
        self.nudge();
        changes
    }

    /// Looks at the store now, because this process has just changed it.
    pub fn nudge(&self) {
        self.nudged.notify_one();
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub fn begin_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Whether calls can go, and if not, why.
    pub fn readiness(&self) -> Result<(), &'static str> {
        let faults = [
            (self.draining.load(Ordering::Relaxed), "sint is shutting down"),
            (!self.is_current(), "the store cannot be read"),
            (self.ledger.is_failing(), "the ledger cannot be written"),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(why))
    }

    fn is_current(&self) -> bool {
        self.read_at.lock().elapsed() < STALE
    }

    pub fn sealed(&self, name: &str) -> Result<Arc<Sealed>, Unfit> {
        if let Some(loaded) = self.servers.get(name) {
            return loaded.sealed.clone();
        }
        let config = &self.rules.load().config;
        let server = config.settings.servers.get(name).ok_or_else(|| Unfit::new(name, Cause::NotConfigured))?;
        self.servers.entry(name.to_owned()).or_insert_with(|| Loaded::read(config, name, server)).sealed.clone()
    }

    /// Makes a server that is not in the config known to this process. If it names a lock file, that is followed.
    pub fn adopt(&self, name: &str, server: Server, lock: Lock) -> Result<(), Unfit> {
        let config = &self.rules.load().config;
        let stamp = files::stamp(&config.lock_of(name, &server));
        let sealed = Sealed::new(config, name, server.clone(), lock)?;
        self.servers.insert(name.to_owned(), Loaded { sealed: Ok(sealed), adopted: Some(server), stamp });
        Ok(())
    }

    pub fn verify(&self, token: &str) -> Result<Token, TokenError> {
        Token::verify(token, &self.rules.load().issuers)
    }

    pub fn sign(&self, claims: &Claims) -> Result<String, OpenError> {
        Ok(claims.sign(&Keys::read(&self.rules.load().config.keys().issuer())?)?)
    }

    /// A token for all of one server, for a client that brings none. It is checked like any other.
    pub fn mint(&self, server: &str) -> Result<Token, OpenError> {
        let claims =
            Claims::new(&format!("agent:{}", user_name()), vec![Scope::all_of(server)], Timestamp::now(), MINTED_LIFE);
        // Its own key, which just after a rotation the rules may not have yet.
        Ok(Token::of_issuer(claims, &Keys::read(&self.rules.load().config.keys().issuer())?))
    }

    pub fn trusts(&self, issuer: &Issuer) -> bool {
        match issuer {
            Issuer::Own(key) => self.rules.load().issuers.contains(key),
            Issuer::Provider { key, settings, .. } => *settings == self.rules.load().oidc && self.keyring.has(key),
        }
    }

    pub fn is_revoked(&self, claims: &Claims) -> bool {
        let shared = self.shared.load();
        claims.lineage().any(|id| shared.revoked.contains(id))
    }

    pub fn check_stops(&self, server: &str, caller: &str, now: Timestamp) -> Result<(), Refusal> {
        let shared = self.shared.load();
        let stop = shared
            .stops
            .iter()
            .find(|stop| stop.target.covers(server, caller) && stop.until.is_none_or(|until| until > now));
        stop.map_or(Ok(()), |stop| Err(if stop.until.is_some() { Refusal::BreakerOpen } else { Refusal::Stopped }))
    }

    pub fn check_token(&self, token: &Token, now: Timestamp) -> Result<(), Refusal> {
        if token.has_expired(now) {
            return Err(Refusal::TokenExpired);
        }
        if self.is_revoked(token.claims()) || !self.trusts(token.issuer()) {
            return Err(Refusal::TokenRevoked);
        }
        if self.is_current() { Ok(()) } else { Err(Refusal::Unavailable("store")) }
    }
}

impl Loaded {
    pub(super) fn read(config: &Config, name: &str, server: &Server) -> Self {
        let path = config.lock_of(name, server);
        let stamp = files::stamp(&path);
        let sealed = Sealed::read_lock(config, name, server, &path)
            .and_then(|lock| Sealed::new(config, name, server.clone(), lock));
        Self { sealed, adopted: None, stamp }
    }
}
