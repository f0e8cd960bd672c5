//! A call that needs people: asking them, waiting for them, and spending their answer.

use std::pin::pin;
use std::sync::Arc;

use super::{Admitted, Case, Decision, Denial, Gate, News, Ticket, unavailable};
use crate::approval::{Approval, Ballot, Choice, Counted, Quorum, Roster, Status, Terms, Vote};
use crate::audit::{Entry, Event};
use crate::digest::Digest;
use crate::json::Json;
use crate::matcher::{Test, Truth, all_paths};
use crate::mcp::Request;
use crate::policy::{Outcome, Refusal, Verdict};
use crate::queue::Asked;
use crate::store::StoreError;
use crate::time::Timestamp;
use crate::token::Token;

#[derive(Clone)]
pub struct Escalation {
    case: Case,
    terms: Terms,
}

impl Escalation {
    pub fn request(&self) -> &Request {
        &self.case.request
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }
}

/// A request that the store calls approved. [`Gate::spend`] finds out whether it is.
pub struct Approved(Approval);

impl Gate {
    pub(super) async fn escalate(&self, case: Case, verdict: Verdict, quorum: Quorum) -> Decision {
        let tier = verdict.tier;
        match self.continued(&case).await {
            Ok(None) => {}
            Ok(Some(id)) => {
                return self
                    .admit(case, &verdict, Some((&id, &[])))
                    .await
                    .map_or_else(Decision::Deny, Decision::Forward);
            }
            Err(error) => return Decision::Deny(self.deny(&case, tier, unavailable("store", &error))),
        }
        let escalation = self.escalation(case, verdict.clone(), quorum);
        let admitted = match self.granted(&escalation, &verdict).await {
            Ok(None) => return Decision::Escalate(Box::new(escalation)),
            Ok(Some((id, vote))) => self.admit(escalation.case, &verdict, Some((&id, &[vote]))).await,
            Err(refusal) => Err(self.deny(&escalation.case, tier, refusal)),
        };
        admitted.map_or_else(Decision::Deny, Decision::Forward)
    }

    /// The request and the vote of a grant that covers the call, which is then counted against its rates.
    async fn granted(
        &self,
        Escalation { case, terms }: &Escalation,
        verdict: &Verdict,
    ) -> Result<Option<(String, Counted)>, Refusal> {
        let Some((sealed, tool)) = case.sealed.as_ref().zip(case.tool()).filter(|_| terms.is_grantable()) else {
            return Ok(None);
        };
        let votes = self.installation.store.grants(case.at).await.map_err(|error| unavailable("store", &error))?;
        let covers = |ballot: &Ballot| {
            let grant = ballot.grant.as_ref().filter(|grant| grant.is_for(terms, &tool.definition, case.at));
            let is_inside = |folder: &String| {
                all_paths(case.request.param("arguments"), &Test::under_exactly(folder), &self.places(sealed))
                    == Truth::Yes
            };
            ballot.decision == Choice::Approve && grant.is_some_and(|grant| grant.under.as_ref().is_none_or(is_inside))
        };
        let claimed: Vec<_> =
            votes.into_iter().filter(|vote| vote.claimed().is_some_and(|ballot| covers(&ballot))).collect();
        let roster = self.roster_for(&claimed).await?;
        let seated = |vote: &Vote| vote.verify(&roster).ok().filter(|(_, person)| terms.quorum.seats(person));
        let counted = |vote| seated(&vote).map(|(ballot, person)| (ballot.request, Counted::new(vote, person)));
        let Some(found) = claimed.into_iter().find_map(counted) else {
            return Ok(None);
        };
        self.charge(case, verdict).await?;
        // Otherwise the approval that left the grant would still be there to run its call once more.
        let digest = Digest::of(case.call(&self.server, &["_meta"]));
        let own = self.installation.store.request(&found.0).await.map_err(|error| unavailable("store", &error))?;
        if own.is_some_and(|own| own.digest == digest && own.status == Status::Approved) {
            let spent = self.installation.queue.spend(&found.0, digest, &terms.quorum, &roster).await;
            spent.map_err(|error| unavailable("store", &error))?;
        }
        Ok(Some(found))
    }

    async fn roster_for(&self, votes: &[Vote]) -> Result<Roster, Refusal> {
        self.installation.roster_for(votes).await.map_err(|error| unavailable("sign-in provider", &error))
    }

    fn escalation(&self, case: Case, Verdict { tier, grounds, raised, .. }: Verdict, quorum: Quorum) -> Escalation {
        let (caller, server) = (case.token.caller().to_owned(), self.server.clone());
        let tool = case.request.subject().unwrap_or_default().into_owned();
        let own =
            case.sealed.as_ref().and_then(|sealed| sealed.assessment(&tool)).filter(|own| own.tier.needs_approval());
        let whose = case
            .token
            .claims()
            .on_behalf_of
            .as_ref()
            .map(|name| format!("The agent works for {name}, who cannot approve it."));
        let reasons =
            grounds.into_iter().chain(own.into_iter().flat_map(|own| own.reasons.clone())).chain(whose).collect();
        Escalation { case, terms: Terms { caller, server, tool, tier, reasons, raised, quorum } }
    }

    /// Opens or joins the call's request, and waits until it is settled or `patience` ends.
    pub async fn approved(
        &self,
        escalation: &Escalation,
        patience: impl Future<Output = ()>,
    ) -> Result<Approved, Denial> {
        let Escalation { case, terms } = escalation;
        match self.wait(escalation, patience).await {
            Ok(approval) => Ok(Approved(approval)),
            // The record says `hold` already.
            Err(pending @ Refusal::Pending { .. }) => Err(Denial::new(case, terms.tier, pending)),
            Err(refusal) => Err(self.deny(case, terms.tier, refusal)),
        }
    }

    async fn wait(&self, escalation: &Escalation, patience: impl Future<Output = ()>) -> Result<Approval, Refusal> {
        let (mut patience, mut changes) = (pin!(patience), self.installation.changes());
        let mut approval = self.ask(escalation).await?;
        loop {
            let now = Timestamp::now();
            approval = match approval.status_at(now) {
                Status::Approved => return Ok(approval),
                Status::Expired => return Err(Refusal::ApprovalExpired { approval: approval.id }),
                Status::Denied => {
                    let denial = approval.ballots().find(|ballot| ballot.decision == Choice::Deny);
                    let comment = denial.and_then(|ballot| ballot.comment);
                    return Err(Refusal::ApprovalDenied { approval: approval.id, comment });
                }
                // Another caller of the same call got there first.
                Status::Spent => self.ask(escalation).await?,
                Status::Pending => {
                    tokio::select! {
                        () = &mut patience => return Err(pending(&approval)),
                        () = tokio::time::sleep(approval.expires_at.since(now)) => {}
                        _ = changes.changed() => {}
                    }
                    let stored = self.installation.store.request(&approval.id).await;
                    stored.map_err(|error| unavailable("store", &error))?.ok_or(Refusal::Unavailable("store"))?
                }
            };
        }
    }

    async fn ask(&self, Escalation { case, terms }: &Escalation) -> Result<Approval, Refusal> {
        let (call, masked) =
            case.masked_call(&self.server).map_err(|error| Refusal::BadArguments(error.to_string()))?;
        let max_open = self.installation.rules.load().config.settings.approval.max_open;
        let asked = self.installation.queue.ask(terms.clone(), call.text(), &masked, max_open).await;
        match asked.map_err(|error| unavailable("store", &error))? {
            Asked::Full => Err(Refusal::QueueFull(max_open)),
            Asked::Joined(approval) => Ok(approval),
            Asked::Opened(approval) => {
                let entry = Entry { approval: Some(&approval.id), ..Entry::of(Event::Hold) };
                self.record(case, terms.tier, entry).map_err(|error| unavailable("ledger", &error))?;
                tracing::info!(
                    "{} `{}` waits for approval: sint approve {}",
                    terms.tier,
                    crate::text::visible(&terms.tool),
                    approval.id
                );
                self.installation.nudge();
                let _ = self.installation.news.send(News::Held {
                    id: approval.id.clone(),
                    terms: terms.clone(),
                    expires_at: approval.expires_at,
                });
                Ok(approval)
            }
        }
    }

    /// The answer for a call that was approved too late to run this time. Its approval stays unspent.
    pub fn too_late(&self, escalation: &Escalation, Approved(approval): &Approved) -> Denial {
        Denial::new(&escalation.case, escalation.terms.tier, pending(approval))
    }

    /// Judges the call again as things stand now, then uses the approval up.
    ///
    /// `Ok(None)` if it is gone or no longer suffices, and the call must ask again.
    pub async fn spend(
        &self,
        token: &Arc<Token>,
        escalation: &mut Escalation,
        Approved(approval): Approved,
    ) -> Result<Option<Admitted>, Denial> {
        let case = self.case(token, escalation.case.request.clone());
        let verdict = self.judge(&case).await;
        let (tier, quorum) = match verdict.outcome.clone() {
            Outcome::Forward => return self.charge_and_admit(case, &verdict).await.map(Some),
            Outcome::Deny(refusal) => return Err(self.deny(&case, verdict.tier, refusal)),
            Outcome::Hold(quorum) => (verdict.tier, quorum),
        };
        let roster = self.roster_for(&approval.votes).await.map_err(|refusal| self.deny(&case, tier, refusal))?;
        self.charge(&case, &verdict).await.map_err(|refusal| self.deny(&case, tier, refusal))?;
        let digest = Digest::of(case.call(&self.server, &["_meta"]));
        // Spend first. A crash after this line loses an approval, which can be given again.
        // The other order could run a payment twice.
        match self.installation.queue.spend(&approval.id, digest, &quorum, &roster).await {
            Ok(Some(votes)) => self.admit(case, &verdict, Some((&approval.id, &votes))).await.map(Some),
            Ok(None) => {
                *escalation = self.escalation(case, verdict, quorum);
                Ok(None)
            }
            Err(error) => Err(self.deny(&case, tier, unavailable("store", &error))),
        }
    }

    /// Lets the next round of an approved call go once, without a new approval.
    pub(super) async fn allow_next_round(&self, ticket: &Ticket, state: Option<Json<'_>>) -> Result<(), StoreError> {
        let Some((approval, call)) = &ticket.approved else { return Ok(()) };
        let expires_at = Timestamp::now() + self.installation.rules.load().policy.ttl;
        let mut transaction = self.installation.store.begin().await?;
        transaction.insert_continuation(round(call, state), approval, expires_at).await?;
        transaction.commit().await
    }

    /// The approval that `case` is a later round of, if any. Asking uses it up.
    async fn continued(&self, case: &Case) -> Result<Option<String>, StoreError> {
        let state = case.request.param("requestState");
        if state.is_none() && case.request.param("inputResponses").is_none() {
            return Ok(None);
        }
        let mut transaction = self.installation.store.begin().await?;
        let taken =
            transaction.take_continuation(round(&case.digest_across_rounds(&self.server), state), case.at).await?;
        transaction.commit().await.map(|()| taken)
    }
}

fn round(call: &Digest, state: Option<Json<'_>>) -> Digest {
    call.then(state.map_or_else(|| "null".into(), Json::canonical))
}

fn pending(approval: &Approval) -> Refusal {
    Refusal::Pending {
        approval: approval.id.clone(),
        votes: approval.votes.len(),
        needed: approval.terms.quorum.needed(),
    }
}
