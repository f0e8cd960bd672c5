//! Shows, from signatures alone, which people approved which exact call.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::verify::verify_each;
use super::{Event, Fault, Shelf};
use crate::approval::{Ballot, Choice, Counted, Roster};
use crate::digest::Digest;
use crate::json::Document;
use crate::key::PublicKey;
use crate::secret::MASK;
use crate::tier::Tier;
use crate::time::Timestamp;

const VOTES: &str = r#""votes":["#;
/// A grant is checked a moment before its call is recorded.
const RECORDING: Duration = Duration::from_secs(60);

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
    votes: Vec<Counted>,
}

impl Approved {
    /// Its caller, server, tool and sealed definition.
    pub fn names(&self) -> [String; 4] {
        names_in(&self.call)
    }
}

fn names_in(call: &RawValue) -> [String; 4] {
    let call = Document::parse(call.get()).ok();
    [&["caller"][..], &["server"], &["params", "name"], &["definition"]]
        .map(|path| call.as_ref().and_then(|call| call.root().path(path)?.as_str()).unwrap_or_default().into_owned())
}

/// Adds to `roster` what the ledger's votes rested on. Only a signed entry is believed.
pub fn signers(shelf: &Shelf, key: &PublicKey, roster: &mut Roster) -> Result<(), Fault> {
    let votes = Finder::new(VOTES);
    let each = |line: &[u8], is_signed: bool| {
        let line = (is_signed && votes.find(line).is_some()).then(|| serde_json::from_slice::<Line>(line).ok());
        line.iter().flatten().flat_map(|line| &line.votes).for_each(|vote| roster.remember(vote));
        Ok(())
    };
    verify_each(shelf, key, each).map(drop)
}

pub(super) struct Approvals<'a> {
    roster: &'a Roster,
    /// A line with none of these needs no parsing.
    signs: [Finder<'static>; 3],
    spent: HashSet<String>,
    found: Vec<Approved>,
    pub(super) observed: u64,
}

impl<'a> Approvals<'a> {
    pub(super) fn new(roster: &'a Roster) -> Self {
        let signs = [VOTES, r#""tier":"T2""#, r#""tier":"T3""#].map(Finder::new);
        Self { roster, signs, spent: HashSet::new(), found: Vec::new(), observed: 0 }
    }

    pub(super) fn check(&mut self, line: &[u8]) -> Result<(), String> {
        if !self.signs.iter().any(|sign| sign.find(line).is_some()) {
            return Ok(());
        }
        let line: Line = serde_json::from_slice(line).map_err(|error| format!("it cannot be read: {error}"))?;
        let verified = line.votes.iter().map(|vote| vote.audit(self.roster)).collect::<Result<Vec<_>, _>>();
        let verified = verified.map_err(|error| format!("a vote does not hold against these keys: {error}"))?;
        let (Some(approval), Some(digest), Some(call), at) =
            (line.approval.clone(), line.digest, line.call.clone(), line.at)
        else {
            return self.check_unapproved(&line);
        };
        let exact = Digest::of(call.get()) == digest;
        if !exact && !call.get().contains(MASK) {
            return Err("its call is not the one that its digest stands for".into());
        }
        let ballots = || verified.iter();
        let basis = match ballots().all(|ballot| ballot.decision == Choice::Approve && ballot.request == approval) {
            true if verified.is_empty() => Basis::Continuation,
            true if ballots().all(|ballot| ballot.digest == digest) && self.spent.insert(approval.clone()) => {
                Basis::Votes
            }
            true if ballots().all(|ballot| grants(ballot, &call, at)) => Basis::Grant,
            _ => return Err("its votes are for another call, or were used before".into()),
        };
        let approvers = line.votes.into_iter().map(|vote| vote.approver).collect();
        self.found.push(Approved { at, approval, approvers, basis, digest, call, exact });
        Ok(())
    }

    fn check_unapproved(&mut self, line: &Line) -> Result<(), String> {
        match (line.event, line.code.as_deref()) {
            (Event::Forward, _) if !line.tier.is_some_and(Tier::needs_approval) => {}
            (Event::Forward, Some("would_hold" | "would_deny")) => self.observed += 1,
            (Event::Forward, _) => return Err("this call went with no approval".into()),
            // Its entry was written and could not be secured, so it did not go after all.
            (Event::Deny, Some("unavailable")) => {
                let is_it =
                    |one: &Approved| Some(&one.approval) == line.approval.as_ref() && Some(one.digest) == line.digest;
                self.found.iter().rposition(is_it).into_iter().for_each(|at| drop(self.found.remove(at)));
            }
            _ => {}
        }
        Ok(())
    }

    /// Oldest first. Only retention excuses a later round whose first is not there.
    pub(super) fn finish(mut self, was_pruned: bool) -> Result<Vec<Approved>, Fault> {
        let voted = self.found.iter().filter(|one| one.basis != Basis::Continuation);
        let voters: HashMap<_, _> =
            voted.map(|one| ((one.approval.clone(), one.names()), one.approvers.clone())).collect();
        for round in self.found.iter_mut().filter(|one| one.basis == Basis::Continuation) {
            let first = voters.get(&(round.approval.clone(), round.names())).cloned().or(was_pruned.then(Vec::new));
            round.approvers = first.ok_or_else(|| Fault::Unvoted(round.approval.clone()))?;
        }
        self.found.sort_by_key(|one| one.at);
        Ok(self.found)
    }
}

fn grants(ballot: &Ballot, call: &RawValue, at: Timestamp) -> bool {
    ballot.grant.as_ref().is_some_and(|grant| {
        names_in(call).iter().eq([&grant.caller, &grant.server, &grant.tool, &grant.definition])
            && at < grant.until + RECORDING
    })
}
