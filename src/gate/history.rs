//! What a caller's past does to its next call: marks, rates and the breaker.

use std::time::{Duration, Instant};

use super::{Case, Gate, unavailable};
use crate::audit::{Entry, Event};
use crate::policy::{Mark, Refusal, Verdict};
use crate::store::{Marked, Stop, StopTarget, StoreError};
use crate::time::Timestamp;

/// A mark that this process wrote this recently is not written again, so that a run of writes costs one.
const FRESH: Duration = Duration::from_secs(1);

impl Gate {
    pub(super) async fn marks_of(&self, case: &Case) -> Result<Vec<String>, Refusal> {
        let marks = self.installation.store.marks(Some(case.token.caller()), case.at).await;
        Ok(marks.map_err(|error| unavailable("store", &error))?.into_iter().map(|mark| mark.name).collect())
    }

    pub(super) async fn leave_mark(&self, caller: &str, mark: &Mark) -> Result<(), StoreError> {
        let (key, written) = ((caller.to_owned(), mark.name.clone(), mark.lasts.0), &self.installation.marks_written);
        if written.get(&key).is_some_and(|at| at.elapsed() < FRESH) {
            return Ok(());
        }
        let expires_at = Timestamp::now() + mark.lasts.0 + FRESH;
        self.installation
            .store
            .add_mark(&Marked { caller: key.0.clone(), name: key.1.clone(), server: self.server.clone(), expires_at })
            .await?;
        written.insert(key, Instant::now());
        Ok(())
    }

    /// Counts a call against its rules' rates, its token's, and those of its token's ancestors.
    pub(super) async fn charge(&self, case: &Case, verdict: &Verdict) -> Result<(), Refusal> {
        let of_rules = verdict.rates.iter().map(|(rule, rate)| (format!("{rule} for {}", case.token.caller()), *rate));
        let counters: Vec<_> =
            of_rules.chain(case.token.rates().map(|(id, rate)| (format!("token {id}"), rate))).collect();
        if counters.is_empty() {
            return Ok(());
        }
        let full = Box::pin(self.installation.store.charge(&counters, case.at))
            .await
            .map_err(|error| unavailable("store", &error))?;
        full.map_or(Ok(()), |(rate, free_in)| Err(Refusal::RateLimited { rate, free_in }))
    }

    pub(super) fn reset_breaker(&self, caller: &str) {
        self.installation.denials.lock().remove(caller);
    }

    pub(super) fn count_denial(&self, caller: &str, refusal: &Refusal) {
        let installation = self.installation.clone();
        let Some(breaker) = installation.rules.load().policy.book.breaker.filter(|_| refusal.is_overreach()) else {
            return;
        };
        let count = *installation.denials.lock().entry(caller.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        if count < breaker.denials {
            return;
        }
        self.reset_breaker(caller);
        let (target, at) = (StopTarget { server: None, caller: Some(caller.to_owned()) }, Timestamp::now());
        let stop = Stop { target, by: "the breaker".into(), at, until: Some(at + breaker.stops_for.0) };
        tracing::warn!("{count} denials in a row have stopped {}; `sint resume` lifts that", stop.target);
        installation.ledger.note(&Entry { caller: Some(caller), code: Some("breaker"), ..Entry::of(Event::Admin) });
        // Here at once, and everywhere else by way of the store.
        installation.shared.rcu(|shared| {
            let mut shared = super::installation::Shared::clone(shared);
            shared.stops.push(stop.clone());
            shared
        });
        tokio::spawn(async move {
            installation
                .store
                .add_stop(&stop)
                .await
                .inspect_err(|error| tracing::error!("the breaker's stop is not stored: {error}"))
        });
    }
}
