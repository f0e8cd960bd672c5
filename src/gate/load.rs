//! Bounds the bytes that one caller has in sint at a time: arriving, held, or sent on and not yet answered.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Installation;

/// Requests up to this size are bounded by their number alone, and cost nothing here.
const SMALL: usize = 16 * 1024;
const LEAST: usize = 8 * 1024 * 1024;

pub(super) type Loads = Arc<Mutex<BTreeMap<String, usize>>>;

#[derive(Debug, thiserror::Error)]
#[error("too much of this caller's is open: {0} bytes, or four times `limits.message`; wait, or cancel a call")]
pub struct Overloaded(usize);

/// Counts against its caller until it is dropped.
pub struct Weight {
    loads: Loads,
    caller: String,
    bytes: usize,
}

impl Installation {
    pub fn weigh(&self, caller: &str, bytes: usize) -> Result<Option<Arc<Weight>>, Overloaded> {
        if bytes <= SMALL {
            return Ok(None);
        }
        let most = self.rules.load().config.settings.limits.message().saturating_mul(4).max(LEAST);
        let mut loads = self.loads.lock();
        let load = loads.get(caller).unwrap_or(&0) + bytes;
        if load > most {
            return Err(Overloaded(most));
        }
        loads.insert(caller.to_owned(), load);
        Ok(Some(Arc::new(Weight { loads: self.loads.clone(), caller: caller.to_owned(), bytes })))
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        let mut loads = self.loads.lock();
        let left = loads.remove(&self.caller).unwrap_or(0).saturating_sub(self.bytes);
        loads.extend((left > 0).then(|| (std::mem::take(&mut self.caller), left)));
    }
}
