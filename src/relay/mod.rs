//! One client's conversation with one server, whatever the transport on either side.
//!
//! A front reads messages and hands them to a [`Conversation`], each with the [`Peer`] to answer.

mod backoff;
mod batch;
mod hold;
pub mod http;
mod link;
mod opening;
mod route;
pub mod stdio;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub use backoff::Backoff;
use link::{Link, Listeners};
use opening::Opener;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gate::{Cause, Decision, Denial, Gate, Unfit, Weight};
use crate::mcp::{ClientNotice, Frame, Id, Malformed, Method, Notification, Packet, Request, Role, RpcError, code};
use crate::text::brief;
use crate::token::Token;
use crate::upstream::{Kind, Outbox};

/// How long a server may leave its input unread before further requests are refused.
const STALL: Duration = Duration::from_secs(2);

pub type TokenSource = Arc<dyn Fn() -> Arc<Token> + Send + Sync>;

/// Who sent a message, and where its answer goes.
#[derive(Clone)]
pub struct Peer {
    pub token: Arc<Token>,
    /// Where sint holds the token, the one that is in force now.
    pub renewed: Option<TokenSource>,
    pub reply: Outbox,
    /// Ids mean something only within one session.
    pub session: u64,
    /// That of its request, which is kept until it has its answer.
    weight: Option<Arc<Weight>>,
}

impl Peer {
    pub fn new(token: Arc<Token>, renewed: Option<TokenSource>, reply: Outbox, session: u64) -> Self {
        Self { token, renewed, reply, session, weight: None }
    }

    fn fail(&self, id: Option<&Id>, error: &RpcError) {
        self.reply.send(error.answering(id), Kind::Answer(Some(error.code)));
    }

    fn deny(&self, denial: &Denial) {
        let (text, code) = denial.answer();
        self.reply.send(text, Kind::Answer(code));
    }
}

/// What becomes of a conversation whose server ends or is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// It ends too, as it would for a client that had started the server itself.
    OneProcess,
    /// A remote server that has once been reached is reached anew. Drift ends the conversation.
    Reconnecting,
    /// The server is started again, with back-off, whenever it is needed.
    Daemon,
}

impl Lifetime {
    fn ends_when_refused(self, has_served: bool, unfit: &Unfit) -> bool {
        match self {
            Self::OneProcess => true,
            Self::Reconnecting => !has_served || !matches!(unfit.cause, Cause::CannotTell(_)),
            Self::Daemon => false,
        }
    }
}

/// Why a conversation is over.
#[derive(Clone)]
pub struct End {
    pub unfit: Unfit,
    /// The client has had an answer that says so, and will not try another opening.
    pub told: bool,
}

/// A request that has not gone to the server yet.
struct Waiting {
    id: Id,
    session: u64,
    cancelled: CancellationToken,
}

#[derive(Default)]
struct State {
    link: Option<Arc<Link>>,
    waiting: HashMap<u64, Waiting>,
    /// Requests in line for their turn. While there are any, later ones get in line too, which keeps their order.
    in_line: usize,
}

pub struct Conversation {
    gate: Arc<Gate>,
    lifetime: Lifetime,
    has_served: AtomicBool,
    backoff: Backoff,
    state: Mutex<State>,
    /// Held to start or check the server.
    turn: tokio::sync::Mutex<Opener>,
    listeners: Listeners,
    waited: AtomicU64,
    tasks: TaskTracker,
    /// The client is leaving: held calls are answered as pending, and nothing is spent.
    leaving: CancellationToken,
    closed: CancellationToken,
    end: watch::Sender<Option<End>>,
}

impl Conversation {
    pub fn new(gate: Gate, lifetime: Lifetime, backoff: Backoff) -> Arc<Self> {
        Arc::new(Self {
            gate: Arc::new(gate),
            lifetime,
            has_served: false.into(),
            backoff,
            state: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            listeners: Listeners::default(),
            waited: AtomicU64::new(0),
            tasks: TaskTracker::new(),
            leaving: CancellationToken::new(),
            closed: CancellationToken::new(),
            end: watch::Sender::new(None),
        })
    }

    /// Where messages that belong to no request go.
    pub fn listen(&self, session: u64, outbox: Outbox) {
        self.listeners.lock().insert(session, outbox);
    }

    /// Forgets a session, and cancels what it has open.
    pub fn leave(&self, session: u64) {
        self.listeners.lock().remove(&session);
        self.cancel(session, None, None);
        self.link().inspect(|link| link.forget(session));
    }

    /// Returns once the server has room for more.
    pub async fn receive(self: &Arc<Self>, packet: Packet, peer: Peer) {
        match packet {
            Packet::One(frame) => self.receive_one(frame, peer).await,
            Packet::Batch(frames) => Box::pin(self.receive_batch(frames, peer)).await,
        }
        // Waiting for ever would leave the client's cancellations, and its leaving, unseen.
        if let Some(link) = self.link().filter(|link| link.upstream.is_full() && !link.is_stalled())
            && tokio::time::timeout(STALL, link.upstream.room()).await.is_err()
        {
            link.mark_stalled();
        }
    }

    async fn receive_one(self: &Arc<Self>, frame: Result<Frame, Malformed>, peer: Peer) {
        match frame {
            Ok(Frame::Request(request)) => self.request(request, peer).await,
            Ok(Frame::Notification(notification)) => self.notification(notification, &peer),
            Ok(Frame::Response(response)) => self
                .link()
                .into_iter()
                .zip([response])
                .for_each(|(link, response)| link.respond(response, peer.session)),
            Err(malformed) => {
                // If it was meant as an answer, its id is the server's, and the server is the one left waiting.
                let is_answer = malformed.role == Role::Answer;
                self.link().filter(|_| is_answer).inspect(|link| link.fail_answer(&malformed, peer.session));
                peer.fail(malformed.id.as_ref().filter(|_| !is_answer), &malformed.to_rpc());
            }
        }
    }

    async fn request(self: &Arc<Self>, request: Request, mut peer: Peer) {
        peer.weight = match self.gate.installation().weigh(peer.token.caller(), request.document().text().len()) {
            Ok(weight) => weight,
            Err(why) => {
                return peer.fail(Some(request.id()), &RpcError::new(code::BUSY, format!("This was not run: {why}")));
            }
        };
        let limit = self.gate.installation().rules().config.settings.limits.open_calls;
        let (link, waiting) = {
            let state = self.state.lock();
            (state.link.clone().filter(|_| state.in_line == 0), state.waiting.len())
        };
        if waiting + link.as_ref().map_or(0, |link| link.open_count()) >= limit {
            let busy =
                format!("sint refused this: {limit} requests are open (`limits.open_calls`); wait for an answer");
            return peer.fail(Some(request.id()), &RpcError::new(code::BUSY, busy));
        }
        if link.as_ref().is_some_and(|link| link.is_stalled()) {
            let busy = "This was not run: the server is not reading its input; try again later";
            return peer.fail(Some(request.id()), &RpcError::new(code::BUSY, busy));
        }
        match link.filter(|link| link.serves(&request)) {
            Some(link) => self.decide(Some(&link), request, peer, None).await,
            None => self.get_in_line(request, peer),
        }
    }

    /// `cancelled` is the request's own, if it had to wait for its turn.
    async fn decide(
        self: &Arc<Self>,
        link: Option<&Link>,
        request: Request,
        peer: Peer,
        cancelled: Option<&CancellationToken>,
    ) {
        match (self.gate.check(&peer.token, request).await, link) {
            (Decision::Deny(denial), _) => peer.deny(&denial),
            (Decision::Escalate(_), _) if cancelled.is_some_and(CancellationToken::is_cancelled) => {}
            (Decision::Escalate(escalation), _) => {
                let id = escalation.request().id().clone();
                self.wait(id, peer.session, |this, cancelled| async move {
                    this.hold(*escalation, &peer, &cancelled).await
                });
            }
            (Decision::Forward(admitted), Some(link)) => link.forward(admitted, peer, None),
            (Decision::Forward(admitted), None) => {
                let stopped = format!("sint refused this: {}", crate::policy::Refusal::SurfaceChanged);
                peer.fail(Some(admitted.request().id()), &RpcError::new(code::SERVER_REFUSED, stopped));
            }
        }
    }

    fn get_in_line(self: &Arc<Self>, request: Request, peer: Peer) {
        self.state.lock().in_line += 1;
        self.wait(request.id().clone(), peer.session, |this, cancelled| async move {
            let mut opener = this.turn.lock().await;
            let id = request.id().clone();
            let outcome = match request.method() {
                Method::Initialize => this.initialize(&mut opener, request, &peer).await,
                _ => match this.ready(&mut opener, &request).await {
                    Ok(_) if cancelled.is_cancelled() => Ok(()),
                    Ok(link) => {
                        this.decide(link.as_deref(), request, peer.clone(), Some(&cancelled)).await;
                        Ok(())
                    }
                    Err(miss) => Err(miss),
                },
            };
            if let Err(miss) = outcome {
                this.answer_miss(miss, &id, &peer);
            }
            this.state.lock().in_line -= 1;
        });
    }

    /// Runs `work` for a request that its client can cancel meanwhile.
    fn wait<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        id: Id,
        session: u64,
        work: impl FnOnce(Arc<Self>, CancellationToken) -> F,
    ) {
        let (key, cancelled) = (self.waited.fetch_add(1, Ordering::Relaxed), CancellationToken::new());
        self.state.lock().waiting.insert(key, Waiting { id, session, cancelled: cancelled.clone() });
        let (this, work) = (self.clone(), work(self.clone(), cancelled));
        self.tasks.spawn(async move {
            work.await;
            this.state.lock().waiting.remove(&key);
        });
    }

    fn notification(&self, notification: Notification, peer: &Peer) {
        match (ClientNotice::named(&notification.method_name()), self.link()) {
            (ClientNotice::Cancelled, _) => {
                if let Some(id) = notification.param("requestId").and_then(Id::new) {
                    self.cancel(peer.session, Some(&id), Some(notification));
                }
            }
            (ClientNotice::Passed, Some(link)) if !link.is_stalled() => link.upstream.notify(notification),
            (ClientNotice::Unknown, _) => {
                tracing::warn!(
                    "dropped `{}`: it has no id, and is no known notification",
                    brief(&notification.method_name(), 64)
                );
            }
            _ => {}
        }
    }

    /// Cancels one of a session's requests, or all of them.
    pub fn cancel(&self, session: u64, id: Option<&Id>, said: Option<Notification>) {
        let is_meant = |own: &Id, of: u64| of == session && id.is_none_or(|id| id.same_as(own));
        self.state
            .lock()
            .waiting
            .values()
            .filter(|one| is_meant(&one.id, one.session))
            .for_each(|one| one.cancelled.cancel());
        if let Some(link) = self.link() {
            link.cancel(is_meant, said);
        }
    }

    fn link(&self) -> Option<Arc<Link>> {
        self.state.lock().link.clone()
    }

    pub async fn ended(&self) -> Option<End> {
        self.end.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    pub fn end(&self) -> Option<End> {
        self.end.borrow().clone()
    }

    /// Waits for what was already asked: up to `starting` for a server that is not up yet, then `running` for answers.
    pub async fn drain(&self, starting: Duration, running: Duration) {
        self.leaving.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(starting, self.tasks.wait()).await;
        if let Some(link) = self.link() {
            let _ = tokio::time::timeout(running, link.settled()).await;
        }
    }

    /// Ends the server. Every request that is still open gets its answer first.
    pub async fn close(&self) {
        self.leaving.cancel();
        self.closed.cancel();
        self.tasks.close();
        if let Some(link) = self.link() {
            link.retire().await;
        }
        self.tasks.wait().await;
        self.listeners.lock().clear();
    }
}
