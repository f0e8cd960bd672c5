//! Puts each decision on record. The one place that builds an [`Admitted`].

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::{Denial, Gate, Installation, Sealed, unavailable};
use crate::approval::Counted;
use crate::audit::{Entry, Event, Receipt};
use crate::digest::Digest;
use crate::json::{self, Document, Json, JsonError};
use crate::mcp::headers::Mirror;
use crate::mcp::{Method, Request};
use crate::policy::{Refusal, Verdict};
use crate::secret::{MASK, Masker, is_secret_name};
use crate::text::head;
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::Token;

/// The ledger keeps about this many bytes of the arguments of a request that no person was asked about.
const RECORDED_BYTES: usize = 1024;

/// A request that the gate let through. Not `Clone`: one admission buys one request.
pub struct Admitted {
    request: Request,
    ticket: Ticket,
    sealed: Option<Arc<Sealed>>,
    _recorded: Option<Receipt>,
}

impl Admitted {
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// To be shown to [`Gate::release`] with the answer.
    pub fn ticket(&self) -> Ticket {
        self.ticket.clone()
    }

    pub fn mirrors(&self) -> Arc<[Mirror]> {
        self.sealed.as_ref().and_then(|sealed| sealed.mirrors(&self.request)).unwrap_or_default()
    }

    pub fn into_request(self) -> Request {
        self.request
    }
}

/// What the gate needs to know about a request when its answer comes back.
#[derive(Clone)]
pub struct Ticket {
    pub(super) method: Method,
    pub(super) token: Arc<Token>,
    /// The approval that the call ran on, and the call less what changes from round to round.
    pub(super) approved: Option<(String, Digest)>,
}

/// A request with all that was true when it was judged.
#[derive(Clone)]
pub(super) struct Case {
    pub(super) request: Request,
    pub(super) token: Arc<Token>,
    pub(super) sealed: Option<Arc<Sealed>>,
    pub(super) at: Timestamp,
}

/// The approval that a call goes on. A later round of an approved call has no votes.
pub(super) type Permit<'a> = (&'a str, &'a [Counted]);

impl Case {
    pub(super) fn tool(&self) -> Option<&super::sealed::Tool> {
        let tools = &self.sealed.as_ref().filter(|_| self.request.method() == Method::CallTool)?.tools;
        tools.get(self.request.subject()?.as_ref())
    }

    /// Such a request is neither recorded nor counted.
    fn names_nothing(&self) -> bool {
        use Method::{Discover, Housekeeping, Initialize, List, ListResources};
        matches!(self.request.method(), Initialize | Discover | List(_) | ListResources | Housekeeping)
    }

    pub(super) fn sealed_tier(&self) -> Tier {
        self.tool().map_or(Tier::T0, |tool| tool.assessment.tier)
    }

    pub(super) fn masker(&self) -> &Masker {
        self.sealed.as_ref().map_or(Masker::PLAIN, |sealed| &sealed.masker)
    }

    /// What an approval is bound to, as canonical JSON: caller, sealed definition, parameters and server.
    pub(super) fn call(&self, server: &str, skip: &[&str]) -> String {
        let mut call = String::with_capacity(self.request.document().text().len() + 160);
        call.extend(["{\"caller\":", &json::to_string(self.token.caller()), ",\"definition\":\""]);
        call.extend([self.tool().map_or("", |tool| &tool.definition), "\",\"params\":"]);
        match self.request.params() {
            Some(params) => params.write_canonical(skip, &mut call),
            None => call.push_str("null"),
        }
        call.extend([",\"server\":", &json::to_string(server), "}"]);
        call
    }

    /// That text, and the same with the secrets in its parameters masked.
    pub(super) fn masked_call(&self, server: &str) -> Result<(Document, String), JsonError> {
        let call = Document::parse(self.call(server, &["_meta"]))?;
        let params = call.root().get("params").into_iter().flat_map(Json::members).filter(|(key, _)| key != "name");
        let mask = |(key, value): (Cow<'_, str>, Json<'_>)| match is_secret_name(&key) {
            true => value.replace_with(json::to_string(MASK)),
            false => value.replace_with(self.masker().json(value, usize::MAX).0),
        };
        let masked = call.clone().edited(params.map(mask).collect());
        Ok((call, masked))
    }

    /// The same for every round of one call.
    pub(super) fn digest_across_rounds(&self, server: &str) -> Digest {
        Digest::of(self.call(server, &["_meta", "inputResponses", "requestState"]))
    }
}

impl Gate {
    pub(super) async fn charge_and_admit(&self, case: Case, verdict: &Verdict) -> Result<Admitted, Denial> {
        if !case.names_nothing() {
            self.charge(&case, verdict).await.map_err(|refusal| self.deny(&case, verdict.tier, refusal))?;
        }
        self.admit(case, verdict, None).await
    }

    pub(super) async fn admit(
        &self,
        case: Case,
        verdict: &Verdict,
        permit: Option<Permit<'_>>,
    ) -> Result<Admitted, Denial> {
        let (method, tier, approval) = (case.request.method(), verdict.tier, permit.map(|(id, _)| id));
        let failed = |part, error: &dyn std::error::Error| self.deny(&case, tier, unavailable(part, error));
        for mark in &verdict.marks {
            Box::pin(self.leave_mark(case.token.caller(), mark)).await.map_err(|error| failed("store", &error))?;
        }
        let mut recorded = None;
        if !case.names_nothing() {
            let (grounds, votes) = (verdict.grounds.join(" "), permit.map_or(&[][..], |(_, votes)| votes));
            let detail = Some(grounds.as_str()).filter(|grounds| !grounds.is_empty());
            let call = approval.and_then(|_| RawValue::from_string(case.masked_call(&self.server).ok()?.1).ok());
            let receipt = self.record(
                &case,
                tier,
                Entry {
                    approval,
                    votes,
                    detail,
                    call: call.as_deref(),
                    code: verdict.observed,
                    ..Entry::of(Event::Forward)
                },
            );
            let mut receipt = receipt.map_err(|error| failed("ledger", &error))?;
            if tier.needs_approval() {
                let Installation { ledger, store, .. } = &*self.installation;
                // With the approval, so that the entry above does not pass for a call that went.
                let unsent = |error| self.deny_after(&case, tier, unavailable("ledger", &error), approval);
                receipt = Box::pin(ledger.secure(receipt, store)).await.map_err(unsent)?;
            }
            recorded = Some(receipt);
            self.reset_breaker(case.token.caller());
        }
        let approved = approval.map(|id| (id.to_owned(), case.digest_across_rounds(&self.server)));
        Ok(Admitted {
            request: case.request,
            sealed: case.sealed,
            ticket: Ticket { method, token: case.token, approved },
            _recorded: recorded,
        })
    }

    pub(super) fn deny(&self, case: &Case, tier: Tier, refusal: Refusal) -> Denial {
        self.deny_after(case, tier, refusal, None)
    }

    fn deny_after(&self, case: &Case, tier: Tier, refusal: Refusal, spent: Option<&str>) -> Denial {
        self.count_denial(case.token.caller(), &refusal);
        let detail = if let Refusal::Rule(name) = &refusal { Some(name.as_str()) } else { None };
        let entry = Entry {
            detail,
            code: Some(refusal.code()),
            approval: spent.or(refusal.approval()),
            ..Entry::of(Event::Deny)
        };
        if let Err(error) = self.record(case, tier, entry) {
            tracing::error!("a denial is not in the ledger: {error}");
        }
        Denial::new(case, tier, refusal)
    }

    pub(super) fn record(&self, case: &Case, tier: Tier, entry: Entry<'_>) -> std::io::Result<Receipt> {
        let (Case { request, token, .. }, is_sealed) = (case, case.tool().is_some());
        let is_call = request.method() == Method::CallTool;
        let limit = if tier.needs_approval() && entry.event != Event::Deny { usize::MAX } else { RECORDED_BYTES };
        let arguments = if is_call { request.param("arguments") } else { request.params() };
        let arguments = arguments.map(|arguments| case.masker().json(arguments, limit));
        let tool = request.subject().filter(|_| is_call);
        // A name that is not sealed is the agent's own text.
        let tool = tool
            .as_ref()
            .map(|name| if is_sealed { name.as_ref().into() } else { case.masker().text(head(name, 256)) });
        let method = (!is_call).then(|| case.masker().text(head(&request.method_name(), 256)).into_owned());
        let entry = Entry {
            server: Some(&self.server),
            caller: Some(token.caller()),
            token: Some(&token.claims().id),
            method: method.as_deref(),
            tool: tool.as_deref(),
            tier: is_sealed.then_some(tier),
            digest: Some(Digest::of(case.call(&self.server, &["_meta"]))),
            cut: arguments.as_ref().is_some_and(|(_, cut)| *cut),
            arguments: arguments.as_ref().map(|(masked, _)| masked.as_str()),
            ..entry
        };
        let receipt = self.installation.ledger.append(Timestamp::now(), &entry);
        let outcome = entry.code.or((entry.event == Event::Hold).then_some("held"));
        self.count(if receipt.is_ok() { outcome } else { Some("unavailable") }, tier);
        receipt
    }
}
