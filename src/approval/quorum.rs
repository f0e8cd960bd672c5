//! Who may approve one request, and how many must.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Approver, Approvers, Person};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it needs the approval of {needed}, and only {seats} may give it")]
pub struct QuorumError {
    pub needed: usize,
    pub seats: usize,
}

/// Which approvers a request is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Seats {
    /// They are in all of these.
    pub groups: BTreeSet<String>,
    /// Whom the call is made for, by each of their names.
    pub except: BTreeSet<String>,
}

/// M of N, and how long they have. It can always be met, unless it counts on people who sign in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum {
    needed: NonZeroUsize,
    panel: BTreeSet<String>,
    /// Who may vote besides, by signing in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    open: Option<Seats>,
    ttl: Duration,
}

impl Quorum {
    pub fn new(
        needed: NonZeroUsize,
        approvers: &Approvers,
        mut seats: Seats,
        sign_in: bool,
        ttl: Duration,
    ) -> Result<Self, QuorumError> {
        let is_barred =
            |(name, one): &(&String, &Approver)| seats.except.iter().any(|own| own == *name || one.is_known_as(own));
        let (barred, free): (Vec<_>, Vec<_>) = approvers.iter().partition(is_barred);
        let seated = free.into_iter().filter(|(_, one)| seats.groups.iter().all(|group| one.groups.contains(group)));
        let panel: BTreeSet<_> = seated.map(|(name, _)| name.clone()).collect();
        if needed.get() > panel.len() && !sign_in {
            return Err(QuorumError { needed: needed.get(), seats: panel.len() });
        }
        seats.except.extend(barred.into_iter().map(|(name, _)| name.clone()));
        Ok(Self { needed, panel, open: sign_in.then_some(seats), ttl })
    }

    pub fn needed(&self) -> usize {
        self.needed.get()
    }

    pub fn panel(&self) -> &BTreeSet<String> {
        &self.panel
    }

    pub fn open(&self) -> Option<&Seats> {
        self.open.as_ref()
    }

    pub fn seats(&self, person: &Person) -> bool {
        let is_barred = self.open.iter().flat_map(|open| &open.except).any(|name| person.is(name));
        let claimed = self.open.as_ref().zip(person.groups.as_ref());
        let is_member = claimed.is_some_and(|(open, own)| open.groups.iter().all(|group| own.contains(group)));
        !is_barred && (is_member || self.panel.contains(&person.name))
    }

    pub fn ttl(&self) -> Duration {
        self.ttl
    }
}
