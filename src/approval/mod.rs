//! Requests for approval, and what their votes amount to.
//!
//! A stored status is a convenience. Only [`Approval::proof`], which checks signatures, lets a call go.

mod credential;
mod grant;
mod quorum;
mod roster;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use credential::{Ballot, Bearer, Certificate, Choice, CredentialError, Power, Presented, Vote, Voter, Warrant};
pub use grant::Grant;
pub use quorum::{Quorum, QuorumError, Seats};
pub use roster::{Admission, Approver, Approvers, Authority, Counted, Person, Roster, SignIn};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::tier::Tier;
use crate::time::Timestamp;

/// How far an approver's clock may be from this one.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
pub const MAX_COMMENT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Approved,
    Denied,
    /// Its one execution has been used.
    Spent,
    Expired,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Spent => "spent",
            Self::Expired => "expired",
        }
    }
}

/// What is asked, of whom. It is fixed when the request is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub caller: String,
    pub server: String,
    pub tool: String,
    pub tier: Tier,
    pub reasons: Vec<String>,
    /// Its arguments or its caller's history made it stricter than its tool.
    pub raised: bool,
    pub quorum: Quorum,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub id: String,
    pub status: Status,
    pub terms: Terms,
    pub digest: Digest,
    /// The text that `digest` is the digest of, while the request is pending. After that its secrets are masked.
    pub call: String,
    pub votes: Vec<Vote>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VoteError {
    #[error("the request is already {}", .0.as_str())]
    Settled(Status),
    #[error("`{0}` may not vote on this request: they are not on its panel, or the call is made on their behalf")]
    NotOnPanel(String),
    #[error("`{0}` has already approved this request; it needs another person")]
    AlreadyVoted(String),
    #[error("the vote is not for this request and digest, or its time is more than five minutes off")]
    WrongStatement,
    #[error("the comment is longer than {MAX_COMMENT} bytes; shorten it")]
    LongComment,
    #[error(
        "a grant is for a T2 call that needs one approver and that nothing raised, under a full path, for at most 24h; approve without one"
    )]
    NotGrantable,
    #[error("the stored call does not match its digest, so the store has been altered; run `sint audit verify`")]
    Altered,
    #[error(transparent)]
    Credential(#[from] CredentialError),
}

impl Approval {
    pub fn status_at(&self, now: Timestamp) -> Status {
        match self.status {
            Status::Pending | Status::Approved if now >= self.expires_at => Status::Expired,
            status => status,
        }
    }

    pub fn ballots(&self) -> impl Iterator<Item = Ballot> {
        self.votes.iter().filter_map(Vote::claimed)
    }

    /// Counts `vote`, and settles the request if that decides it.
    pub fn cast(&mut self, vote: Vote, roster: &Roster, now: Timestamp) -> Result<(Ballot, Person), VoteError> {
        let (ballot, person) = vote.verify(roster)?;
        match self.status_at(now) {
            Status::Pending => {}
            settled => return Err(VoteError::Settled(settled)),
        }
        if !self.is_subject_of(&ballot, self.digest) || ballot.at.since(now).max(now.since(ballot.at)) > CLOCK_SKEW {
            return Err(VoteError::WrongStatement);
        }
        if ballot.comment.as_ref().is_some_and(|comment| comment.len() > MAX_COMMENT) {
            return Err(VoteError::LongComment);
        }
        if ballot.grant.as_ref().is_some_and(|grant| ballot.decision == Choice::Deny || !grant.fits(self, ballot.at)) {
            return Err(VoteError::NotGrantable);
        }
        if !self.terms.quorum.seats(&person) {
            return Err(VoteError::NotOnPanel(ballot.approver));
        }
        let ayes = self.ayes(self.digest, &self.terms.quorum, roster, now);
        let (count, has_voted) = (ayes.len() + 1, ayes.iter().any(|(other, _)| other.is_same_as(&person)));
        if ballot.decision == Choice::Approve {
            // Otherwise an approver could be shown one call and sign for another.
            if Digest::of(&self.call) != self.digest {
                return Err(VoteError::Altered);
            }
            if has_voted {
                return Err(VoteError::AlreadyVoted(ballot.approver));
            }
        }
        self.votes.push(vote);
        self.status = match ballot.decision {
            Choice::Deny => Status::Denied,
            Choice::Approve if count >= self.terms.quorum.needed() => Status::Approved,
            Choice::Approve => return Ok((ballot, person)),
        };
        self.expires_at = now + self.terms.quorum.ttl();
        Ok((ballot, person))
    }

    /// The votes that permit the call with `digest`, if they meet both this request's quorum and today's.
    pub fn proof(&self, digest: Digest, today: &Quorum, roster: &Roster, now: Timestamp) -> Option<Vec<Counted>> {
        let votes = self.ayes(digest, today, roster, now);
        let needed = self.terms.quorum.needed().max(today.needed());
        (self.status_at(now) == Status::Approved && votes.len() >= needed)
            .then(|| votes.into_iter().map(|(person, vote)| Counted::new(vote.clone(), person)).collect())
    }

    fn is_subject_of(&self, ballot: &Ballot, digest: Digest) -> bool {
        ballot.request == self.id && ballot.digest == digest
    }

    /// One vote for each person who approves, and whom both quorums seat.
    fn ayes(&self, digest: Digest, today: &Quorum, roster: &Roster, now: Timestamp) -> Vec<(Person, &Vote)> {
        // A request is open for its time to live, and may be spent for as long again.
        let oldest = now.minus(self.terms.quorum.ttl().saturating_mul(2).saturating_add(CLOCK_SKEW));
        let mut ayes = Vec::<(Person, _)>::new();
        for vote in &self.votes {
            let Ok((ballot, person)) = vote.verify(roster) else { continue };
            let approves =
                self.is_subject_of(&ballot, digest) && ballot.decision == Choice::Approve && ballot.at >= oldest;
            let is_seated = self.terms.quorum.seats(&person) && today.seats(&person);
            if approves && is_seated && !ayes.iter().any(|(other, _)| other.is_same_as(&person)) {
                ayes.push((person, vote));
            }
        }
        ayes
    }
}
