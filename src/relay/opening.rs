//! Starts a server as its client would, and checks the very process that will serve against the lock.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::link::{Link, Opening};
use super::{Conversation, End, Lifetime, Peer};
use crate::gate::{Cause, Gate, Sealed, Unfit};
use crate::json::Kind as JsonKind;
use crate::mcp::{self, Era, Id, Method, Persona, Request, Response, RpcError, code, meta};
use crate::probe::Probe;
use crate::upstream::{Failure, Kind, Upstream};

/// How long the lists may lag behind a request to the client before they are taken to be waiting on it.
const STALL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Opener {
    /// How the client opened, for opening a restarted server in the same way.
    opening: Option<Opening>,
    /// The last one, so that it is not put on record again for every request.
    refusal: Option<Unfit>,
}

/// Why a request did not get as far as the gate.
pub(super) enum Miss {
    Error(RpcError),
    /// With whether the request was one after which a client tries nothing else.
    Unfit(Unfit, bool),
    /// `ping` before `initialize`.
    EmptyResult,
    /// The client has had its answer.
    Answered(Unfit),
}

impl Conversation {
    pub(super) fn answer_miss(&self, miss: Miss, id: &Id, peer: &Peer) {
        let end = match miss {
            Miss::Error(error) => return peer.fail(Some(id), &error),
            Miss::EmptyResult => return peer.reply.send(mcp::result(id, &serde_json::json!({})), Kind::Answer(None)),
            Miss::Answered(unfit) => End { unfit, told: false },
            Miss::Unfit(unfit, told) => {
                peer.fail(Some(id), &unfit.to_rpc());
                End { unfit, told }
            }
        };
        if self.lifetime.ends_when_refused(self.has_served.load(Ordering::Relaxed), &end.unfit) {
            self.end.send_modify(|so_far| {
                *so_far = Some(End { told: end.told || so_far.as_ref().is_some_and(|old| old.told), ..end })
            });
        }
    }

    pub(super) async fn initialize(
        self: &Arc<Self>,
        opener: &mut Opener,
        request: Request,
        peer: &Peer,
    ) -> Result<(), Miss> {
        let unfit = |unfit| Miss::Unfit(unfit, true);
        let sealed = self.sealed(opener).await.map_err(unfit)?;
        let answer = |greeting: &Response| {
            let mut edits = self.gate.screen(greeting.document());
            edits.extend(greeting.result().into_iter().flat_map(|result| Gate::sealed_greeting(&sealed, result)));
            let kind = Kind::Answer(greeting.error().map(|error| error.code));
            peer.reply.send(greeting.clone().restored(request.id(), edits), kind);
        };
        // A second session on one server gets the first one's greeting, since a second `initialize` may crash it.
        let shared = self.link().filter(|link| sealed.server.share && link.is_alive() && link.version().is_some());
        if let Some((link, greeting)) = shared.and_then(|link| link.greeting().map(|greeting| (link, greeting))) {
            link.admit_session(peer.session, Persona::of(&request));
            answer(&greeting);
            return Ok(());
        }
        let hello = request.params().map_or("{}", |params| params.raw()).to_owned();
        let opening = Opening { persona: Persona::of(&request), hello: Some(hello) };
        let (link, greeting) = self.start(opener, &sealed, &opening, true).await.map_err(unfit)?;
        if greeting.result().is_none() {
            answer(&greeting);
            link.retire().await;
            return Ok(());
        }
        opener.opening = Some(opening);
        let mut checking = pin!(self.check_at_start(opener, &sealed, &link, &greeting));
        let stalled = async {
            link.has_asked_client().await;
            tokio::time::sleep(STALL).await;
        };
        let checked = tokio::select! { checked = &mut checking => Some(checked), () = stalled => None };
        let early = checked.is_none();
        checked.transpose().map_err(unfit)?;
        answer(&greeting);
        link.release_early();
        if early { checking.await.map_err(Miss::Answered) } else { Ok(()) }
    }

    /// A server that is running and checked. `None` if an escalation has stopped it, which the gate will say.
    pub(super) async fn ready(
        self: &Arc<Self>,
        opener: &mut Opener,
        request: &Request,
    ) -> Result<Option<Arc<Link>>, Miss> {
        let unfit = |unfit| Miss::Unfit(unfit, request.method() != Method::Discover);
        let sealed = self.sealed(opener).await.map_err(unfit)?;
        let opening = self.opening_for(opener, &sealed, request)?;
        if self.gate.is_stopped(&sealed) {
            return Ok(None);
        }
        if let Some(link) = self.link().filter(|link| link.is_alive() && link.was_launched_as(&sealed.server))
            && self.check_again(&sealed, &link).await?
        {
            return Ok(Some(link).filter(|link| link.is_alive()));
        }
        let (link, greeting) = self.start(opener, &sealed, &opening, false).await.map_err(unfit)?;
        self.check_at_start(opener, &sealed, &link, &greeting).await.map_err(unfit)?;
        Ok(Some(link))
    }

    fn opening_for(&self, opener: &Opener, sealed: &Sealed, request: &Request) -> Result<Opening, Miss> {
        let error = |code, text: &str| Err(Miss::Error(RpcError::new(code, text)));
        let has_stateless = sealed.lock.eras.contains(&Era::Stateless);
        let name = request.method_name();
        if !has_stateless && (name == "server/discover" || request.era() == Era::Stateless && opener.opening.is_none())
        {
            // Asking the server would spoil it: some refuse `initialize` from then on.
            return error(code::METHOD_NOT_FOUND, "Method not found: this server opens with `initialize`");
        }
        if let Some(fault) = stateless_fault(request) {
            return Err(Miss::Error(fault));
        }
        match (&opener.opening, request.era()) {
            (Some(opening), _) => Ok(opening.clone()),
            (None, Era::Stateless) => Ok(Opening { persona: Persona::of(request), hello: None }),
            (None, Era::Initialize) if name == "ping" => Err(Miss::EmptyResult),
            (None, Era::Initialize) if has_stateless => error(
                code::INVALID_PARAMS,
                "Send `initialize` first, or put the protocol version and capabilities in `_meta`",
            ),
            (None, Era::Initialize) => error(code::INVALID_REQUEST, "Send `initialize` first"),
        }
    }

    async fn sealed(&self, opener: &mut Opener) -> Result<Arc<Sealed>, Unfit> {
        if let Some(end) = self.end() {
            return Err(end.unfit);
        }
        match self.gate.sealed() {
            Ok(sealed) => Ok(sealed),
            Err(unfit) => Err(self.refuse(opener, unfit, None).await),
        }
    }

    async fn start(
        self: &Arc<Self>,
        opener: &mut Opener,
        sealed: &Arc<Sealed>,
        opening: &Opening,
        client_waits: bool,
    ) -> Result<(Arc<Link>, Response), Unfit> {
        if let Some(old) = self.link() {
            old.retire().await;
        }
        self.backoff.wait(sealed).await?;
        let config = &self.gate.installation().rules().config;
        let connected = match self.closed.is_cancelled() {
            true => Err(Failure("sint is shutting down".into())),
            false => Upstream::connect(config, self.gate.server(), &sealed.server, true),
        };
        let (upstream, inbox) = match connected {
            Ok(connected) => connected,
            Err(failure) => return Err(self.cannot_tell(opener, failure).await),
        };
        let link = Link::new(
            upstream,
            self.gate.clone(),
            self.listeners.clone(),
            sealed,
            opening.persona.clone(),
            client_waits,
        );
        self.state.lock().link = Some(link.clone());
        let (this, running) = (self.clone(), link.clone());
        tokio::spawn(async move {
            let failure = tokio::select! {
                failure = running.pump(inbox) => failure,
                never = async { this.closed.cancelled().await; running.retire().await; std::future::pending().await } => never,
            };
            if running.crashed() {
                tracing::error!("`{}` is gone: {failure}", this.gate.server());
                let unfit = this.gate.unfit(Cause::CannotTell(failure.0));
                this.backoff.note_failure(&running.launched_with, &unfit);
                if this.lifetime == Lifetime::OneProcess {
                    this.end.send_replace(Some(End { unfit, told: true }));
                }
            }
        });
        match self.probe(sealed, &link).greet(opening.hello.as_deref()).await {
            Ok(greeting) => {
                link.keep_greeting(&greeting);
                Ok((link, greeting))
            }
            Err(failure) => Err(self.cannot_tell(opener, failure).await),
        }
    }

    fn probe<'a>(&self, sealed: &'a Sealed, link: &'a Link) -> Probe<'a> {
        let patience = self.gate.installation().rules().config.settings.limits.start.0;
        Probe {
            upstream: &link.upstream,
            persona: &link.opened_as,
            masker: &sealed.masker,
            known: Some(&sealed.lock),
            patience,
        }
    }

    async fn check_at_start(
        &self,
        opener: &mut Opener,
        sealed: &Arc<Sealed>,
        link: &Link,
        greeting: &Response,
    ) -> Result<(), Unfit> {
        let doubts = link.doubts();
        match self.probe(sealed, link).view(greeting).await.map(|view| self.gate.accept_at_start(sealed, &view)) {
            Ok(Ok(())) => {
                link.trust(sealed, doubts);
                opener.refusal = None;
                self.has_served.store(true, Ordering::Relaxed);
                let gate = self.gate.clone();
                tokio::spawn(async move { gate.note_started().await });
                Ok(())
            }
            Ok(Err(unfit)) => Err(self.refuse(opener, unfit, Some(link.opened_as.clone())).await),
            Err(failure) => Err(self.cannot_tell(opener, failure).await),
        }
    }

    /// Asks a running server for its surface if that is in doubt. False if it must be started afresh for a new lock.
    async fn check_again(&self, sealed: &Arc<Sealed>, link: &Link) -> Result<bool, Miss> {
        if link.is_trusted(sealed) {
            return Ok(true);
        }
        let (probe, doubts) = (self.probe(sealed, link), link.doubts());
        let asking = async {
            match link.greeting().filter(|_| link.opened_as.era == Era::Initialize) {
                Some(greeting) => probe.view(&greeting).await,
                None => probe.view(&probe.greet(None).await?).await,
            }
        };
        let view = match asking.await {
            Ok(view) => view,
            Err(_) if !link.is_alive() && self.lifetime != Lifetime::OneProcess => return Ok(false),
            Err(failure) => {
                let why =
                    format!("This was not run: sint could not check the server against its lock, because {failure}");
                return Err(Miss::Error(RpcError::new(code::SERVER_FAILED, why)));
            }
        };
        if link.was_checked_against(sealed) {
            self.gate.accept_later(sealed, &view).await;
        } else if self.gate.accept_at_start(sealed, &view).is_err() {
            return Ok(false);
        }
        link.trust(sealed, doubts);
        link.retire_if_stopped();
        Ok(true)
    }

    async fn cannot_tell(&self, opener: &mut Opener, failure: Failure) -> Unfit {
        self.refuse(opener, self.gate.unfit(Cause::CannotTell(failure.0)), None).await
    }

    async fn refuse(&self, opener: &mut Opener, unfit: Unfit, client: Option<Persona>) -> Unfit {
        self.link().inspect(|link| link.begin_retiring());
        let _ = self.gate.sealed().inspect(|sealed| self.backoff.note_failure(sealed, &unfit));
        let is_news = opener.refusal.as_ref().is_none_or(|known| known.to_string() != unfit.to_string());
        if is_news && !self.closed.is_cancelled() {
            tracing::error!("{}", unfit.report());
            self.gate.note_refusal(&unfit, client).await;
        }
        opener.refusal.insert(unfit).clone()
    }
}

/// What is wrong with the `_meta` of a stateless request, if it is one.
pub(super) fn stateless_fault(request: &Request) -> Option<RpcError> {
    let version = request.meta(meta::VERSION)?;
    if !version.is(mcp::STATELESS) {
        return Some(RpcError::unsupported_version(&version.as_str().unwrap_or_default()));
    }
    let capabilities = request.meta(meta::CAPABILITIES).filter(|capabilities| capabilities.kind() == JsonKind::Object);
    capabilities
        .is_none()
        .then(|| RpcError::new(code::INVALID_PARAMS, format!("`_meta` lacks `{}`", meta::CAPABILITIES)))
}
