//! Keeps an [`Installation`] current, so that no call has to read a file or the store.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::installation::{Loaded, Shared};
use super::{Cause, Installation, Rules, Unfit};
use crate::config::Config;
use crate::config::files::{self, Stamp};
use crate::store::{Store, StoreError};
use crate::time::Timestamp;

const IDLE: Duration = Duration::from_millis(250);
/// While a call waits for a vote, and the store cannot tell of one.
const WAITING: Duration = Duration::from_millis(30);
const HOUSEKEEPING: Duration = Duration::from_secs(1);
const PROVIDER: Duration = Duration::from_secs(15);
const PRUNING: Duration = Duration::from_secs(3600);

/// A task each, so that a slow disk or a locked store holds up only its own.
pub(super) fn start(installation: &Arc<Installation>) {
    tokio::spawn(follow_store(Arc::downgrade(installation)));
    if installation.store.is_shared() {
        tokio::spawn(listen_to_store(Arc::downgrade(installation), installation.store.clone()));
    }
    tokio::spawn(follow_provider(Arc::downgrade(installation)));
    tokio::spawn(follow_files(Arc::downgrade(installation)));
    tokio::spawn(keep_house(Arc::downgrade(installation)));
}

async fn follow_store(installation: Weak<Installation>) {
    let mut failing = false;
    while let Some(installation) = installation.upgrade() {
        let pause =
            if installation.version.receiver_count() > 0 && !installation.store.is_shared() { WAITING } else { IDLE };
        let _ = tokio::time::timeout(pause, installation.nudged.notified()).await;
        match installation.read_shared().await {
            Err(StoreError::Sql(sqlx::Error::PoolClosed)) => return,
            Err(error) if !std::mem::replace(&mut failing, true) => tracing::error!("calls will stop shortly: {error}"),
            Ok(()) if std::mem::take(&mut failing) => tracing::info!("the store is back"),
            _ => {}
        }
    }
}

async fn listen_to_store(installation: Weak<Installation>, store: Store) {
    while after(IDLE, &installation).await.is_some() {
        if let Err(error) = store.listen(|| installation.upgrade().iter().for_each(|own| own.nudge())).await {
            tracing::debug!("changes are found by polling for now: {error}");
        }
    }
}

async fn follow_provider(installation: Weak<Installation>) {
    while let Some(installation) = after(PROVIDER, &installation).await {
        installation.refresh_keys().await;
    }
}

async fn follow_files(installation: Weak<Installation>) {
    let mut seen = Vec::new();
    while let Some(installation) = after(IDLE, &installation).await {
        installation.reload_rules(&mut seen);
        installation.reload_locks();
    }
}

async fn keep_house(installation: Weak<Installation>) {
    let mut pruned_at = None::<Instant>;
    while let Some(installation) = after(HOUSEKEEPING, &installation).await {
        let Installation { ledger, store, queue, .. } = &*installation;
        let mut outcome = ledger
            .checkpoint(store)
            .await
            .and(ledger.ship_finished(store).await)
            .and(queue.expire().await)
            .and(store.delete_lapsed_grants(Timestamp::now()).await);
        let config = &installation.rules().config;
        let keep = config.settings.audit.keep;
        if let Some(keep) = keep.filter(|keep| pruned_at.is_none_or(|at| at.elapsed() > (keep.0 / 10).min(PRUNING))) {
            pruned_at = Some(Instant::now());
            outcome = outcome.and(ledger.prune(config, store, keep.0).await);
        }
        if let Err(error) = outcome {
            tracing::debug!("housekeeping failed, and will be tried again: {error}");
        }
    }
}

async fn after(pause: Duration, installation: &Weak<Installation>) -> Option<Arc<Installation>> {
    sleep(pause).await;
    installation.upgrade()
}

impl Installation {
    pub(super) async fn read_shared(&self) -> Result<(), StoreError> {
        if self.store.was_replaced() {
            // The new one may by chance have the same version.
            self.version.send_replace(-1);
        }
        let (asked_at, version) = (Instant::now(), self.store.version().await?);
        if version != *self.version.borrow() {
            let now = Timestamp::now();
            self.shared.store(Arc::new(Shared {
                revoked: self.store.revoked_tokens().await?,
                stops: self.store.stops(now).await?,
            }));
            // The change may have been the clearing of marks.
            self.marks_written.clear();
            self.version.send_replace(version);
        }
        *self.read_at.lock() = asked_at;
        Ok(())
    }

    fn reload_rules(&self, seen: &mut Vec<Stamp>) {
        let Rules { config, watched, .. } = &*self.rules();
        let stamps: Vec<_> = watched.iter().map(|path| files::stamp(path)).collect();
        // While an edit is broken, the mending may be in a file that only that edit names.
        if *seen == stamps && self.problem.lock().is_none() {
            return;
        }
        *seen = stamps;
        let loaded = Config::load(config.layout.clone()).and_then(Rules::load);
        let problem = loaded.as_ref().err().map(ToString::to_string);
        let is_news = std::mem::replace(&mut *self.problem.lock(), problem.clone()) != problem;
        match loaded {
            Ok(rules) => self.rules.store(Arc::new(rules)),
            Err(error) if is_news => tracing::error!("the last good settings stay in force: {error}"),
            Err(_) => {}
        }
    }

    fn reload_locks(&self) {
        let config = &self.rules().config;
        self.servers.retain(|name, loaded| {
            let Some(server) = loaded.adopted.clone().or_else(|| config.settings.servers.get(name).cloned()) else {
                return false;
            };
            let same_settings =
                loaded.sealed.as_ref().map_or(loaded.adopted.is_some(), |sealed| sealed.server == server);
            if same_settings && loaded.stamp == files::stamp(&config.lock_of(name, &server)) {
                return true;
            }
            let fresh = Loaded::read(config, name, &server);
            loaded.stamp = fresh.stamp;
            match fresh.sealed {
                Err(Unfit { cause: Cause::BadLock(why) | Cause::NewerLock(why), .. })
                    if loaded.sealed.is_ok() && same_settings =>
                {
                    tracing::error!("the last good lock of `{name}` stays in force: {why}");
                }
                sealed => loaded.sealed = sealed,
            }
            true
        });
    }
}
