//! Spaces out the starts of a server that keeps failing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::gate::{Sealed, Unfit};

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(30);
/// A failure this long after the one before starts the count again.
const FORGOTTEN: Duration = Duration::from_secs(90);
/// A request waits out a pause of up to this, and is refused during a longer one.
const WORTH_WAITING: Duration = Duration::from_secs(2);

/// Clones share their count, so that opening a new session does not reset it.
#[derive(Clone, Default)]
pub struct Backoff(Arc<Mutex<Option<Failures>>>);

struct Failures {
    count: u32,
    last: Instant,
    with: Arc<Sealed>,
    cause: Unfit,
}

impl Backoff {
    pub(super) fn note_failure(&self, sealed: &Arc<Sealed>, cause: &Unfit) {
        let mut failures = self.0.lock();
        let so_far = failures.as_ref().filter(|old| Arc::ptr_eq(&old.with, sealed) && old.last.elapsed() < FORGOTTEN);
        let count = so_far.map_or(0, |old| old.count + 1);
        *failures = Some(Failures { count, last: Instant::now(), with: sealed.clone(), cause: cause.clone() });
    }

    /// A new lock or new settings are tried at once.
    pub(super) async fn wait(&self, sealed: &Arc<Sealed>) -> Result<(), Unfit> {
        let pause = self.0.lock().as_ref().filter(|failures| Arc::ptr_eq(&failures.with, sealed)).map(|failures| {
            let left = (FIRST * (1 << failures.count.min(16))).min(LONGEST).saturating_sub(failures.last.elapsed());
            if left > WORTH_WAITING { Err(failures.cause.clone()) } else { Ok(left) }
        });
        if let Some(left) = pause.transpose()?.filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
        Ok(())
    }

    pub(super) fn is_clear(&self) -> bool {
        self.0.lock().as_ref().is_none_or(|failures| failures.last.elapsed() >= FORGOTTEN)
            && Arc::strong_count(&self.0) == 1
    }
}
