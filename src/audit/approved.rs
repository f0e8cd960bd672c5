//! Shows, from signatures alone, which people approved which exact call.

use std::collections::{HashMap, HashSet};

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Event;
use crate::approval::{Ballot, Choice, Roster, Vote};
use crate::digest::Digest;
use crate::secret::MASK;
use crate::tier::Tier;
use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// They voted for this very call.
    Votes,
    /// Their vote for another call left a grant for its tool.
    Grant,
    /// It is a later round of the call that they voted for.
    Continuation,
}

#[derive(Serialize)]
pub struct Approved {
    pub at: Timestamp,
    pub approval: String,
    pub approvers: Vec<String>,
    pub basis: Basis,
    pub digest: Digest,
    pub call: Box<RawValue>,
    /// Whether `call` is the very text of `digest`. It is not where a secret in it is masked.
    pub exact: bool,
}

#[derive(Deserialize)]
struct Line {
    at: Timestamp,
    event: Event,
    tier: Option<Tier>,
    code: Option<String>,
    approval: Option<String>,
    digest: Option<Digest>,
    call: Option<Box<RawValue>>,
    #[serde(default)]
    votes: Vec<Vote>,
}

/// The parts of a call that a grant names.
#[derive(Deserialize)]
struct Call {
    caller: String,
    definition: String,
    server: String,
    params: Named,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub(super) struct Approvals<'a> {
    roster: &'a Roster,
    /// A line with none of these needs no parsing.
    signs: [Finder<'static>; 3],
    spent: HashSet<String>,
    found: Vec<Approved>,
}

impl<'a> Approvals<'a> {
    pub(super) fn new(roster: &'a Roster) -> Self {
        let signs = [r#""votes":["#, r#""tier":"T2""#, r#""tier":"T3""#].map(Finder::new);
        Self { roster, signs, spent: HashSet::new(), found: Vec::new() }
    }

    pub(super) fn check(&mut self, line: &[u8]) -> Result<(), String> {
        if !self.signs.iter().any(|sign| sign.find(line).is_some()) {
            return Ok(());
        }
        let line: Line = serde_json::from_slice(line).map_err(|error| format!("it cannot be read: {error}"))?;
        let verified = line.votes.iter().map(|vote| vote.verify(self.roster)).collect::<Result<Vec<_>, _>>();
        let verified = verified.map_err(|error| format!("a vote does not hold against these keys: {error}"))?;
        let Line { at, approval: Some(approval), digest: Some(digest), call: Some(call), .. } = line else {
            // The policy `observe` leaves a code on what it would have held.
            let needed = line.event == Event::Forward && line.tier.is_some_and(Tier::needs_approval);
            return if needed && line.code.is_none() { Err("this call went with no approval".into()) } else { Ok(()) };
        };
        let exact = Digest::of(call.get()) == digest;
        if !exact && !call.get().contains(MASK) {
            return Err("its call is not the one that its digest stands for".into());
        }
        let ballots = || verified.iter().map(|(ballot, _)| ballot);
        let basis = match ballots().all(|ballot| ballot.decision == Choice::Approve && ballot.request == approval) {
            true if verified.is_empty() => Basis::Continuation,
            true if ballots().all(|ballot| ballot.digest == digest) && self.spent.insert(approval.clone()) => {
                Basis::Votes
            }
            true if ballots().all(|ballot| grants(ballot, &call, at)) => Basis::Grant,
            _ => return Err("its votes are for another call, or were used before".into()),
        };
        let approvers = verified.into_iter().map(|(_, person)| person.name).collect();
        self.found.push(Approved { at, approval, approvers, basis, digest, call, exact });
        Ok(())
    }

    /// Oldest first.
    pub(super) fn finish(mut self) -> Vec<Approved> {
        let voted = self.found.iter().filter(|one| one.basis != Basis::Continuation);
        let voters: HashMap<_, _> = voted.map(|one| (one.approval.clone(), one.approvers.clone())).collect();
        for round in self.found.iter_mut().filter(|one| one.basis == Basis::Continuation) {
            round.approvers = voters.get(&round.approval).cloned().unwrap_or_default();
        }
        self.found.sort_by_key(|one| one.at);
        self.found
    }
}

fn grants(ballot: &Ballot, call: &RawValue, at: Timestamp) -> bool {
    ballot.grant.as_ref().zip(serde_json::from_str::<Call>(call.get()).ok()).is_some_and(|(grant, call)| {
        [&grant.caller, &grant.definition, &grant.server, &grant.tool]
            == [&call.caller, &call.definition, &call.server, &call.params.name]
            && at < grant.until
    })
}
