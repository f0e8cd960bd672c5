//! One run of a server, and the books of what is open on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Peer;
use super::opening::stateless_fault;
use crate::gate::{Admitted, Gate, Sealed, Ticket};
use crate::json::Json;
use crate::mcp::{
    Era, Id, Malformed, Method, Notification, Persona, Request, Response, RpcError, ServerRequest, code, meta,
};
use crate::upstream::{Failure, Kind, Outbox, Upstream};

/// For each session, where messages that belong to no request go.
pub(super) type Listeners = Arc<Mutex<BTreeMap<u64, Outbox>>>;

/// How a client opened.
#[derive(Clone)]
pub(super) struct Opening {
    pub(super) persona: Persona,
    /// The parameters of its `initialize`, as it wrote them.
    pub(super) hello: Option<String>,
}

/// A request that the server has not answered yet.
pub(super) struct Open {
    pub(super) id: Id,
    pub(super) peer: Peer,
    pub(super) ticket: Ticket,
    pub(super) method: Method,
    pub(super) progress: Option<Progress>,
}

pub(super) struct Progress {
    /// The client's token, and the one that the server knows.
    pub(super) token: String,
    pub(super) upstream: String,
    /// What sint itself reported while the call was held.
    pub(super) floor: Option<f64>,
}

pub(super) struct Asked {
    pub(super) id: Id,
    pub(super) session: u64,
    pub(super) kind: ServerRequest,
}

#[derive(Default)]
pub(super) struct Books {
    pub(super) open: BTreeMap<u64, Open>,
    pub(super) progress: HashMap<String, u64>,
    /// The server's requests that a session has yet to answer.
    pub(super) asked: HashMap<String, Asked>,
    /// What the server said before the client had its answer to `initialize`.
    pub(super) early: Option<Vec<String>>,
    /// Progress of a task goes on after its request was answered.
    pub(super) has_tasks: bool,
    pub(super) failure: Option<Failure>,
    /// Set once a second caller has used a shared server. From then on, only a tag can say whom a message is for.
    pub(super) has_many_callers: bool,
    first_caller: Option<String>,
    /// On a shared server, the resources that each session subscribed to.
    pub(super) subscribed: BTreeSet<(String, u64)>,
    greeting: Option<Response>,
    sessions: HashMap<u64, Persona>,
    checked: Option<Arc<Sealed>>,
    /// How often the surface was put in doubt, and how many of those doubts a check has laid to rest.
    doubts: u64,
    settled: u64,
    retiring: bool,
    stalled: bool,
}

impl Books {
    /// Notes who uses a shared server for what. False if `request` would end a subscription that others still hold.
    fn share(&mut self, request: &Request, peer: &Peer) -> bool {
        self.has_many_callers |=
            self.first_caller.get_or_insert_with(|| peer.token.caller().to_owned()) != peer.token.caller();
        let Some(uri) = request.param("uri").and_then(Json::as_str) else { return true };
        if request.method() == Method::Subscribe {
            self.subscribed.insert((uri.into_owned(), peer.session));
        } else if request.method_name() == "resources/unsubscribe" {
            self.subscribed.remove(&(uri.to_string(), peer.session));
            return !self.subscribed.iter().any(|(other, _)| *other == uri);
        }
        true
    }

    pub(super) fn close(&mut self, number: u64) -> Option<Open> {
        let open = self.open.remove(&number)?;
        if let Some(progress) = &open.progress {
            self.progress.remove(&progress.upstream);
        }
        Some(open)
    }
}

pub(super) struct Link {
    pub(super) upstream: Upstream,
    pub(super) gate: Arc<Gate>,
    pub(super) listeners: Listeners,
    pub(super) opened_as: Persona,
    pub(super) launched_with: Arc<Sealed>,
    pub(super) books: Mutex<Books>,
    pub(super) asked_early: Notify,
    pub(super) answered: Notify,
    /// Every open request has been told that the server is gone.
    pub(super) over: CancellationToken,
}

impl Link {
    pub(super) fn new(
        upstream: Upstream,
        gate: Arc<Gate>,
        listeners: Listeners,
        sealed: &Arc<Sealed>,
        opened_as: Persona,
        client_waits: bool,
    ) -> Arc<Self> {
        let books = Mutex::new(Books { early: client_waits.then(Vec::new), ..Books::default() });
        let (asked_early, answered, over) = (Notify::new(), Notify::new(), CancellationToken::new());
        Arc::new(Self {
            upstream,
            gate,
            listeners,
            opened_as,
            launched_with: sealed.clone(),
            books,
            asked_early,
            answered,
            over,
        })
    }

    /// Whether `request` can go to the gate at once.
    pub(super) fn serves(&self, request: &Request) -> bool {
        let fits = match request.era() {
            Era::Initialize => request.method() != Method::Initialize,
            Era::Stateless => stateless_fault(request).is_none(),
        };
        fits && request.era() == self.opened_as.era && self.gate.sealed().is_ok_and(|sealed| self.is_trusted(&sealed))
    }

    /// `floor` is the progress that sint has already reported for this request.
    pub(super) fn forward(&self, admitted: Admitted, peer: Peer, floor: Option<f64>) {
        let (request, number) = (admitted.request(), self.upstream.next_number());
        let mut books = self.books.lock();
        if let Some(failure) = &books.failure {
            let why = format!("This was not run: {failure}");
            return peer.fail(Some(request.id()), &RpcError::new(code::SERVER_FAILED, why));
        }
        if self.is_shared() && !books.share(request, &peer) {
            return peer.reply.send(crate::mcp::result(request.id(), &serde_json::json!({})), Kind::Answer(None));
        }
        let mut renamed = None;
        let progress = request.meta(meta::PROGRESS).map(|token| {
            // Two sessions of one server may well choose the same token.
            let mut upstream = token.canonical();
            while books.progress.contains_key(&upstream) {
                upstream = renamed.insert(format!("\"sint-{}\"", crate::digest::random_id::<8>())).clone();
            }
            books.progress.insert(upstream.clone(), number);
            Progress { token: token.raw().to_owned(), upstream, floor }
        });
        books.has_tasks |= request.param("task").is_some();
        let open =
            Open { id: request.id().clone(), peer, ticket: admitted.ticket(), method: request.method(), progress };
        books.open.insert(number, open);
        drop(books);
        self.upstream.forward(admitted, number, renamed.as_deref());
    }

    pub(super) fn cancel(&self, is_meant: impl Fn(&Id, u64) -> bool, mut said: Option<Notification>) {
        let mut books = self.books.lock();
        let meant = books.open.iter().filter(|(_, open)| is_meant(&open.id, open.peer.session));
        for number in meant.map(|(number, _)| *number).collect::<Vec<_>>() {
            books.close(number);
            self.upstream.cancel(number, said.take());
        }
        self.answered.notify_waiters();
    }

    /// Takes the server's request that `id` answers, if this session was asked it.
    fn take_asked(&self, id: Option<&Id>, session: u64) -> Option<ServerRequest> {
        let (key, mut books) = (id?.key(), self.books.lock());
        books.asked.get(&key).filter(|asked| asked.session == session)?;
        books.asked.remove(&key).map(|asked| asked.kind)
    }

    pub(super) fn respond(&self, response: Response, session: u64) {
        match (self.take_asked(response.id(), session), response.result()) {
            (None, _) => return tracing::debug!("dropped an answer to nothing that the server asked"),
            (Some(ServerRequest::Roots), Some(roots)) => self.gate.learn_roots(roots),
            _ => {}
        }
        self.upstream.respond(response);
    }

    /// Tells the server that the client's answer was refused.
    pub(super) fn fail_answer(&self, malformed: &Malformed, session: u64) {
        if let Some(id) = malformed.id.as_ref().filter(|id| self.take_asked(Some(id), session).is_some()) {
            self.upstream.answer(id, Err(malformed.to_rpc()));
        }
    }

    /// Lets go of all that a session which has left was owed, or owed the server.
    pub(super) fn forget(&self, session: u64) {
        let mut books = self.books.lock();
        books.subscribed.retain(|(_, own)| *own != session);
        books.sessions.remove(&session);
        for (_, asked) in books.asked.extract_if(|_, asked| asked.session == session) {
            self.upstream.answer(&asked.id, Err(RpcError::new(code::DENIED, "the client that was asked has left")));
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.launched_with.server.share
    }

    pub(super) fn mark_stalled(&self) {
        self.books.lock().stalled = true;
    }

    /// It has left a full input unread for too long, and has not caught up since.
    pub(super) fn is_stalled(&self) -> bool {
        let mut books = self.books.lock();
        books.stalled &= self.upstream.is_full();
        books.stalled
    }

    pub(super) fn open_count(&self) -> usize {
        self.books.lock().open.len()
    }

    /// Waits until only subscriptions are open.
    pub(super) async fn settled(&self) {
        loop {
            let answered = self.answered.notified();
            if self.books.lock().open.values().all(|open| open.method == Method::Listen) {
                return;
            }
            answered.await;
        }
    }

    pub(super) fn keep_greeting(&self, greeting: &Response) {
        self.books.lock().greeting = Some(greeting.clone());
    }

    pub(super) fn greeting(&self) -> Option<Response> {
        self.books.lock().greeting.clone()
    }

    /// The revision that `initialize` settled on.
    pub(super) fn version(&self) -> Option<String> {
        Some(self.books.lock().greeting.as_ref()?.result()?.get("protocolVersion").and_then(Json::as_str)?.into_owned())
    }

    pub(super) fn admit_session(&self, session: u64, persona: Persona) {
        self.books.lock().sessions.insert(session, persona);
    }

    pub(super) fn persona(&self, session: u64) -> Persona {
        self.books.lock().sessions.get(&session).unwrap_or(&self.opened_as).clone()
    }

    pub(super) async fn has_asked_client(&self) {
        self.asked_early.notified().await;
    }

    /// The surface must be asked for again before the next request.
    pub(super) fn doubt(&self) {
        self.books.lock().doubts += 1;
    }

    pub(super) fn doubts(&self) -> u64 {
        self.books.lock().doubts
    }

    /// `doubts` is their count when the check began, so that one raised meanwhile still stands.
    pub(super) fn trust(&self, sealed: &Arc<Sealed>, doubts: u64) {
        let mut books = self.books.lock();
        (books.checked, books.settled) = (Some(sealed.clone()), doubts);
    }

    pub(super) fn was_checked_against(&self, sealed: &Arc<Sealed>) -> bool {
        self.books.lock().checked.as_ref().is_some_and(|checked| Arc::ptr_eq(checked, sealed))
    }

    pub(super) fn is_trusted(&self, sealed: &Arc<Sealed>) -> bool {
        let books = self.books.lock();
        let checked = books.checked.as_ref().is_some_and(|checked| Arc::ptr_eq(checked, sealed));
        checked && books.doubts == books.settled && !books.retiring && books.failure.is_none()
    }

    pub(super) fn was_launched_as(&self, server: &crate::config::Server) -> bool {
        self.launched_with.server == *server
    }

    pub(super) fn is_alive(&self) -> bool {
        let books = self.books.lock();
        !books.retiring && books.failure.is_none() && !self.upstream.is_closing()
    }

    /// It had passed its check, and then ended without being asked to.
    pub(super) fn crashed(&self) -> bool {
        let books = self.books.lock();
        books.checked.is_some() && !books.retiring
    }

    pub(super) fn begin_retiring(&self) {
        self.books.lock().retiring = true;
        self.upstream.begin_closing();
    }

    pub(super) fn retire_if_stopped(&self) {
        if self.gate.sealed().is_ok_and(|sealed| self.gate.is_stopped(&sealed)) {
            self.begin_retiring();
        }
    }

    pub(super) async fn retire(&self) {
        self.begin_retiring();
        self.upstream.close().await;
        self.over.cancelled().await;
    }
}
