//! Who may approve, and how many must.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::key::PublicKey;

/// A person. They count once, whatever their keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approver {
    pub keys: Vec<PublicKey>,
    #[serde(default)]
    pub groups: Vec<String>,
}

pub type Approvers = BTreeMap<String, Approver>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it needs the approval of {needed}, and only {seats} may give it")]
pub struct QuorumError {
    pub needed: usize,
    pub seats: usize,
}

/// M of a named N, and how long they have. It can always be met.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum {
    needed: NonZeroUsize,
    panel: BTreeSet<String>,
    ttl: Duration,
}

impl Quorum {
    pub fn new(needed: NonZeroUsize, panel: BTreeSet<String>, ttl: Duration) -> Result<Self, QuorumError> {
        if needed.get() > panel.len() {
            return Err(QuorumError { needed: needed.get(), seats: panel.len() });
        }
        Ok(Self { needed, panel, ttl })
    }

    pub fn needed(&self) -> usize {
        self.needed.get()
    }

    pub fn panel(&self) -> &BTreeSet<String> {
        &self.panel
    }

    pub fn seats(&self, approver: &str) -> bool {
        self.panel.contains(approver)
    }

    pub fn ttl(&self) -> Duration {
        self.ttl
    }
}
