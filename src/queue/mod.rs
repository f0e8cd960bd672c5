//! Opens, votes on and spends approvals: the one queue behind the relays, the CLI and the API.

use std::sync::Arc;

use crate::approval::{Approval, Choice, Counted, Quorum, Roster, Status, Terms, Vote, VoteError};
use crate::audit::{Entry, Event, Ledger};
use crate::digest::{Digest, random_id};
use crate::store::{Store, StoreError, Transaction};
use crate::text::brief;
use crate::time::Timestamp;

#[derive(Debug, thiserror::Error)]
pub enum QueueError {
    #[error("there is no request `{0}`; `sint pending` lists those that wait")]
    NotFound(String),
    #[error(transparent)]
    Vote(#[from] VoteError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Provider(String),
    #[error("cannot write to the ledger: {0}")]
    Ledger(#[from] std::io::Error),
}

pub enum Asked {
    Opened(Approval),
    Joined(Approval),
    /// The caller has as many open requests as it may.
    Full,
}

pub struct Queue {
    store: Store,
    ledger: Arc<Ledger>,
}

impl Queue {
    pub fn new(store: Store, ledger: Arc<Ledger>) -> Self {
        Self { store, ledger }
    }

    /// Opens a request for `call`, unless one stands already.
    pub async fn ask(&self, terms: Terms, call: &str, masked_call: &str, max_open: usize) -> Result<Asked, StoreError> {
        let (digest, mut transaction) = (Digest::of(call), self.store.begin().await?);
        let now = Timestamp::now();
        if let Some(standing) = transaction.standing_request(digest, now).await? {
            return Ok(Asked::Joined(standing));
        }
        if transaction.pending_count(&terms.caller, now).await? >= max_open {
            return Ok(Asked::Full);
        }
        let approval = Approval {
            id: random_id::<6>(),
            status: Status::Pending,
            expires_at: now + terms.quorum.ttl(),
            terms,
            digest,
            call: call.to_owned(),
            votes: Vec::new(),
            created_at: now,
        };
        transaction.insert_request(&approval, masked_call).await?;
        transaction.commit().await?;
        Ok(Asked::Opened(approval))
    }

    pub async fn get(&self, id: &str) -> Result<Approval, QueueError> {
        self.expire().await?;
        self.store.request(id).await?.ok_or_else(|| QueueError::NotFound(brief(id, 40)))
    }

    /// One page, oldest first, and the cursor of the next if there may be one.
    pub async fn list(
        &self,
        status: Option<Status>,
        cursor: i64,
        limit: u16,
    ) -> Result<(Vec<Approval>, Option<i64>), StoreError> {
        self.expire().await?;
        let page = self.store.requests(status, cursor, limit).await?;
        let next = page.last().map(|(position, _)| *position).filter(|_| page.len() == usize::from(limit));
        Ok((page.into_iter().map(|(_, approval)| approval).collect(), next))
    }

    /// Counts a vote. It never runs the call: only a waiting caller can spend the result.
    pub async fn vote(&self, id: &str, vote: Vote, roster: &Roster) -> Result<Approval, QueueError> {
        let mut transaction = self.store.begin().await?;
        let mut approval = transaction.request(id).await?.ok_or_else(|| QueueError::NotFound(brief(id, 40)))?;
        let now = Timestamp::now();
        let (ballot, person) = approval.cast(vote.clone(), roster, now)?;
        let counted = Counted::new(vote, person);
        let entry = Entry {
            code: Some(if ballot.decision == Choice::Approve { "approve" } else { "deny" }),
            detail: Some(&counted.approver),
            votes: std::slice::from_ref(&counted),
            ..entry_about(&approval, Event::Vote)
        };
        let receipt = self.ledger.append(now, &entry)?;
        if let Some(grant) = &ballot.grant {
            transaction.insert_grant(id, &counted.vote, grant.until).await?;
        }
        self.save(transaction, &approval).await?;
        // The vote counts by now, so a failure here must not pass for its refusal. Shipping is tried again.
        if self.store.is_shared() {
            let _ = self.ledger.secure(receipt, &self.store).await;
        }
        self.get(id).await
    }

    /// Uses the approval up, and returns the votes that it rests on. `None` if it is not there to be used.
    pub async fn spend(
        &self,
        id: &str,
        digest: Digest,
        today: &Quorum,
        roster: &Roster,
    ) -> Result<Option<Vec<Counted>>, StoreError> {
        let mut transaction = self.store.begin().await?;
        let approved = transaction.request(id).await?.filter(|approval| approval.status == Status::Approved);
        let Some(mut approval) = approved else { return Ok(None) };
        let proof = approval.proof(digest, today, roster, Timestamp::now());
        // Votes that no longer suffice never will, so the request is closed and the call asks anew.
        approval.status = if proof.is_some() { Status::Spent } else { Status::Expired };
        self.save(transaction, &approval).await?;
        Ok(proof)
    }

    /// Closes requests whose time is up, which also drops their secrets.
    pub async fn expire(&self) -> Result<(), StoreError> {
        for id in self.store.overdue_requests(Timestamp::now()).await? {
            let mut transaction = self.store.begin().await?;
            if let Some(approval) = transaction.request(&id).await? {
                let status = approval.status_at(Timestamp::now());
                self.save(transaction, &Approval { status, ..approval }).await?;
            }
        }
        Ok(())
    }

    async fn save(&self, mut transaction: Transaction, approval: &Approval) -> Result<(), StoreError> {
        let dropped_secrets = transaction.update_request(approval).await?;
        transaction.commit().await?;
        if dropped_secrets && let Err(error) = self.store.forget_old_rows().await {
            tracing::warn!("old copies of a settled call may remain in the store: {error}");
        }
        Ok(())
    }
}

fn entry_about(approval: &Approval, event: Event) -> Entry<'_> {
    let Terms { server, caller, tool, tier, .. } = &approval.terms;
    Entry {
        server: Some(server),
        caller: Some(caller),
        tool: Some(tool),
        tier: Some(*tier),
        digest: Some(approval.digest),
        approval: Some(&approval.id),
        ..Entry::of(event)
    }
}
