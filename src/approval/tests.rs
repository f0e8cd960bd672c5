use std::collections::BTreeMap;

use super::*;
use crate::key::SecretKey;

const TTL: Duration = Duration::from_secs(900);

/// A request that needs two of `a`, `b` and `c`; `d` is an approver off its panel.
struct Desk {
    approval: Approval,
    approvers: Approvers,
    voters: BTreeMap<&'static str, Voter>,
    now: Timestamp,
}

fn quorum(needed: usize, panel: &[&str]) -> Quorum {
    Quorum::new(needed.try_into().unwrap(), panel.iter().map(|name| name.to_string()).collect(), TTL).unwrap()
}

impl Desk {
    fn new() -> Self {
        let keys = ["a", "b", "c", "d"].map(|name| (name, SecretKey::generate()));
        let approver = |key: &SecretKey| Approver { keys: vec![key.public()], groups: Vec::new() };
        let now = Timestamp::from_seconds(1_000_000);
        let [caller, server, tool] = ["agent", "files", "bash"].map(String::from);
        let terms = Terms {
            caller,
            server,
            tool,
            tier: Tier::T3,
            reasons: vec![],
            raised: false,
            quorum: quorum(2, &["a", "b", "c"]),
        };
        let (id, call, status) = ("r1".to_owned(), "{}".to_owned(), Status::Pending);
        let digest = Digest::of(&call);
        Self {
            approval: Approval {
                id,
                status,
                terms,
                digest,
                call,
                votes: vec![],
                created_at: now,
                expires_at: now + TTL,
            },
            approvers: keys.iter().map(|(name, key)| (name.to_string(), approver(key))).collect(),
            voters: keys.into_iter().map(|(name, key)| (name, Voter::new(name, key))).collect(),
            now,
        }
    }

    fn cast(&mut self, voter: &Voter, choice: Choice) -> Result<Status, VoteError> {
        let vote = voter.vote("r1", self.approval.digest, choice, None, self.now);
        self.approval.cast(vote, &self.approvers, self.now).map(|_| self.approval.status)
    }

    fn approve(&mut self, name: &str) -> Result<Status, VoteError> {
        self.cast(&self.voters[name].clone(), Choice::Approve)
    }

    fn by_bearer(&self, name: &str, power: Power) -> Voter {
        let text = self.voters[name].bearer(power, self.now + TTL).reveal();
        text.parse::<Bearer>().unwrap().verify(&self.approvers, self.now).unwrap().0
    }

    fn permits(&self) -> bool {
        self.approval.proof(self.approval.digest, &quorum(2, &["a", "b", "c"]), &self.approvers, self.now).is_some()
    }
}

#[test]
fn a_person_counts_once_whatever_their_keys() {
    let mut desk = Desk::new();
    assert_eq!(desk.approve("a"), Ok(Status::Pending));
    assert_eq!(desk.cast(&desk.by_bearer("a", Power::Vote), Choice::Approve), Err(VoteError::AlreadyVoted("a".into())));
    assert_eq!(desk.approve("d"), Err(VoteError::NotOnPanel("d".into())));
    assert!(!desk.permits());
    assert_eq!(desk.cast(&desk.by_bearer("b", Power::Vote), Choice::Approve), Ok(Status::Approved));
    assert!(desk.permits());
}

#[test]
fn one_denial_ends_a_request() {
    let mut desk = Desk::new();
    desk.approve("a").unwrap();
    assert_eq!(desk.cast(&desk.voters["a"].clone(), Choice::Deny), Ok(Status::Denied));
    assert_eq!(desk.approve("b"), Err(VoteError::Settled(Status::Denied)));
}

#[test]
fn a_late_vote_cannot_revive_a_request_and_an_approval_lapses() {
    let mut desk = Desk::new();
    desk.approve("a").unwrap();
    desk.now = desk.now + TTL;
    assert_eq!(desk.approve("b"), Err(VoteError::Settled(Status::Expired)));

    let mut desk = Desk::new();
    desk.approve("a").and(desk.approve("b")).unwrap();
    desk.now = desk.now + TTL;
    assert!(!desk.permits());
}

#[test]
fn rows_are_not_trusted() {
    let mut desk = Desk::new();
    desk.approve("a").unwrap();
    desk.approval.status = Status::Approved;
    desk.approval.terms.quorum = quorum(1, &["a", "b"]);
    desk.approval.votes.push(desk.approval.votes[0].clone());
    let forger = Voter::new("b", SecretKey::generate());
    desk.approval.votes.push(forger.vote("r1", desk.approval.digest, Choice::Approve, None, desk.now));
    desk.approval.votes.push(desk.voters["c"].vote("r2", desk.approval.digest, Choice::Approve, None, desk.now));
    assert!(!desk.permits());
}

#[test]
fn a_removed_approver_no_longer_counts() {
    let mut desk = Desk::new();
    desk.approve("a").and(desk.approve("b")).unwrap();
    desk.approvers.remove("b");
    assert!(!desk.permits());
}

#[test]
fn a_read_only_bearer_cannot_vote_and_an_altered_call_cannot_be_approved() {
    let mut desk = Desk::new();
    assert_eq!(desk.cast(&desk.by_bearer("a", Power::Read), Choice::Approve), Err(CredentialError::TooWeak.into()));
    desk.approval.call = "{\"harmless\":true}".into();
    assert_eq!(desk.approve("a"), Err(VoteError::Altered));
}
