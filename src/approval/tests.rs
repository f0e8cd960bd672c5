use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::key::SecretKey;
use crate::oidc::{OidcError, fixture};

const TTL: Duration = Duration::from_secs(900);

/// A request that needs two of `a`, `b` and `c`; `d` is an approver off its panel.
struct Desk {
    approval: Approval,
    roster: Roster,
    voters: BTreeMap<&'static str, Voter>,
    now: Timestamp,
}

fn quorum(needed: usize, panel: &[&str]) -> Quorum {
    let panel = panel.iter().map(|name| (name.to_string(), Approver::default())).collect();
    Quorum::new(needed.try_into().unwrap(), &panel, Seats::default(), false, TTL).unwrap()
}

impl Desk {
    fn new() -> Self {
        let keys = ["a", "b", "c", "d"].map(|name| (name, SecretKey::generate()));
        let approver = |key: &SecretKey| Approver { keys: vec![key.public()], ..Approver::default() };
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
            roster: Roster {
                approvers: keys.iter().map(|(name, key)| (name.to_string(), approver(key))).collect(),
                sign_in: Vec::new(),
            },
            voters: keys.into_iter().map(|(name, key)| (name, Voter::new(name, key))).collect(),
            now,
        }
    }

    fn cast(&mut self, voter: &Voter, choice: Choice) -> Result<Status, VoteError> {
        let vote = voter.vote("r1", self.approval.digest, choice, None, self.now);
        self.approval.cast(vote, &self.roster, self.now).map(|_| self.approval.status)
    }

    fn approve(&mut self, name: &str) -> Result<Status, VoteError> {
        self.cast(&self.voters[name].clone(), Choice::Approve)
    }

    fn by_bearer(&self, name: &str, power: Power) -> Voter {
        let text = self.voters[name].bearer(power, self.now + TTL).reveal();
        text.parse::<Presented>().unwrap().verify(&self.roster, self.now).unwrap().1.unwrap()
    }

    fn permits(&self) -> bool {
        self.approval.proof(self.approval.digest, &quorum(2, &["a", "b", "c"]), &self.roster, self.now).is_some()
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
    desk.roster.approvers.remove("b");
    assert!(!desk.permits());
}

#[test]
fn a_read_only_bearer_cannot_vote_and_an_altered_call_cannot_be_approved() {
    let mut desk = Desk::new();
    assert_eq!(desk.cast(&desk.by_bearer("a", Power::Read), Choice::Approve), Err(CredentialError::TooWeak.into()));
    desk.approval.call = "{\"harmless\":true}".into();
    assert_eq!(desk.approve("a"), Err(VoteError::Altered));
}

impl Desk {
    /// It needs two of the group `finance`, and is made for `boss@example.com`. `a` signs in as `ana@example.com`.
    fn with_sign_in() -> Self {
        let mut desk = Self::new();
        let a = desk.roster.approvers.get_mut("a").unwrap();
        (a.signs_in_as, a.groups) = (Some(vec!["Ana@example.com".into()]), vec!["finance".into()]);
        desk.roster.sign_in =
            vec![Admission { provider: fixture::provider(), client_id: "console".into(), group: "staff".into() }];
        let seats = Seats {
            groups: ["finance".into()].into(),
            except: ["Boss@example.com".into(), "oidc:owner".into()].into(),
        };
        desk.approval.terms.quorum =
            Quorum::new(2.try_into().unwrap(), &desk.roster.approvers, seats, true, TTL).unwrap();
        desk
    }

    /// `changes` are laid over the claims of a sound ID token.
    fn signed_in(&mut self, email: &str, changes: Value) -> Result<Status, VoteError> {
        let key = SecretKey::generate();
        let mut claims = json!({"sub": email, "email": email, "email_verified": true, "aud": "console",
            "nonce": SignIn::nonce(&key.public()), "access": {"groups": ["staff", "finance"]}});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let certificate = Some(Warrant::SignIn(SignIn::new(key.public(), &fixture::token(claims))));
        let vote = Voter::new(email, key).vote("r1", self.approval.digest, Choice::Approve, None, self.now);
        self.approval.cast(Vote { certificate, ..vote }, &self.roster, self.now).map(|_| self.approval.status)
    }
}

#[test]
fn a_sign_in_certifies_one_key_for_one_client_and_a_member() {
    let check = |changes, fault: CredentialError| {
        assert_eq!(Desk::with_sign_in().signed_in("bo@example.com", changes), Err(fault.into()))
    };
    check(json!({"nonce": SignIn::nonce(&SecretKey::generate().public())}), CredentialError::Malformed);
    check(json!({"aud": "https://sint.example"}), OidcError::Audience.into());
    check(json!({"aud": ["console", "other"], "azp": "other"}), OidcError::Audience.into());
    check(json!({"exp": 1_000_000}), OidcError::Expired.into());
    check(json!({"email_verified": false}), OidcError::Lacks("email_verified".into()).into());
    check(json!({"email": "oidc:ana"}), OidcError::Lacks("email".into()).into());
    check(json!({"email": "B"}), CredentialError::NameTaken("b".into()));
    check(
        json!({"access": {"groups": "finance"}}),
        CredentialError::NotInGroup { name: "bo@example.com".into(), group: "staff".into() },
    );
}

#[test]
fn those_who_sign_in_count_once_in_their_groups_and_never_for_their_own_agent() {
    let mut desk = Desk::with_sign_in();
    let off_panel = |outcome| matches!(outcome, Err(VoteError::NotOnPanel(_)));
    assert!(off_panel(desk.signed_in("boss@example.com", json!({}))));
    assert!(off_panel(desk.signed_in("alias@example.com", json!({"sub": "owner"}))));
    assert!(off_panel(desk.signed_in("bo@example.com", json!({"access": {"groups": ["staff"]}}))));
    assert_eq!(desk.signed_in("ana@example.com", json!({})), Ok(Status::Pending));
    assert_eq!(desk.approve("a"), Err(VoteError::AlreadyVoted("a".into())));
    let renamed = desk.signed_in("new@example.com", json!({"sub": "ana@example.com"}));
    assert_eq!(renamed, Err(VoteError::AlreadyVoted("new@example.com".into())));
    assert_eq!(desk.signed_in("bo@example.com", json!({})), Ok(Status::Approved));
    let Desk { approval, mut roster, now, .. } = desk;
    assert!(approval.proof(approval.digest, &approval.terms.quorum, &roster, now).is_some());
    roster.sign_in[0].provider.keys.clear();
    assert!(approval.proof(approval.digest, &approval.terms.quorum, &roster, now).is_none());
}

#[test]
fn an_auditor_can_check_a_vote_whatever_has_become_of_the_settings() {
    let mut desk = Desk::with_sign_in();
    desk.signed_in("ana@example.com", json!({})).unwrap();
    let (vote, mut later) = (desk.approval.votes[0].clone(), Roster::default());
    let counted = Counted::new(vote.clone(), vote.verify(&desk.roster).unwrap().1);
    assert!(counted.audit(&later).is_err());
    let renamed = Counted { approver: "A".into(), ..counted.clone() };
    later.remember(&counted);
    assert!(renamed.audit(&later).is_err());
    later.remember(&renamed);
    assert!(counted.audit(&later).is_ok());
}
