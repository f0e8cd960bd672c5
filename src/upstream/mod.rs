//! Launches and reaches servers.
//!
//! A request gets here in two ways only: as an [`Admitted`] from the gate, or as a [`Query`], which cannot call a tool.

mod child;
pub mod confine;
mod environment;
pub mod group;
mod outbox;
mod package;
mod remote;

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use confine::protection;
pub use environment::{Environment, is_base, program, reduced_path, variable_name};
pub use outbox::{Drain, Kind, Outbox, Outgoing};
pub use package::Package;
use parking_lot::Mutex;
use remote::Route;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Server};
use crate::gate::Admitted;
use crate::json::Edit;
use crate::mcp::headers::Mirror;
use crate::mcp::{
    self, ClientNotice, Era, Frame, Id, Malformed, Method, Notification, Packet, Request, Response, Role, RpcError,
};

const MAX_UNREAD_ANSWERS: u64 = 256;

/// Why a server gave no answer, as a clause for a sentence.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

/// All that sint asks a server of its own accord.
#[derive(Clone, Copy, Debug)]
pub enum Query {
    Initialize,
    Discover,
    Tools,
    Prompts,
    ResourceTemplates,
    Resources,
}

impl Query {
    pub fn method(self) -> &'static str {
        match self {
            Self::Initialize => "initialize",
            Self::Discover => "server/discover",
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::ResourceTemplates => "resources/templates/list",
            Self::Resources => "resources/list",
        }
    }
}

pub enum Event {
    /// With the request on whose stream it came, where the transport has streams.
    Frame(Frame, Option<u64>),
    /// The request with this number will get no answer that can be passed on.
    Failed(u64, Failure),
}

/// What a transport hands over.
enum Arrival {
    Packet(Packet, Option<u64>),
    Failed(u64, Failure),
}

enum Source {
    Child(Box<child::Output>),
    Remote(mpsc::Receiver<Arrival>),
}

/// The two ends of a connection's life: being asked to close, and being over.
#[derive(Clone, Default)]
struct Life {
    closing: CancellationToken,
    over: CancellationToken,
    cause: Arc<OnceLock<Failure>>,
}

impl Life {
    fn end(&self, cause: Failure) {
        self.cause.get_or_init(|| cause);
        self.over.cancel();
    }

    async fn close(&self) -> Failure {
        self.closing.cancel();
        self.over.cancelled().await;
        self.cause.get_or_init(|| Failure("the server ended".into())).clone()
    }
}

/// `None` once no more answers can come.
type Asked = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Result<Response, Failure>>>>>>;

/// The sending half of a connection. Dropping it ends the server.
pub struct Upstream {
    outbox: Outbox,
    life: Life,
    asked: Asked,
    is_remote: bool,
    numbered: AtomicU64,
    /// Answers that sint gave while the server was not reading.
    own_answers: AtomicU64,
}

/// The receiving half. Someone must keep calling [`Inbox::next`] for queries to be answered.
pub struct Inbox {
    source: Source,
    /// What is left of a batch, and the request on whose stream it came.
    batch: (VecDeque<Result<Frame, Malformed>>, Option<u64>),
    outbox: Outbox,
    life: Life,
    asked: Asked,
}

impl Upstream {
    /// With `echo`, the server's own log goes on to this process's.
    pub fn connect(config: &Config, name: &str, server: &Server, echo: bool) -> Result<(Self, Inbox), Failure> {
        let (life, asked) = (Life::default(), Arc::new(Mutex::new(Some(HashMap::new()))));
        let (outbox, source) = match &server.url {
            Some(url) => protection(config, name, server)
                .and_then(|_| remote::connect(config, name, server, url, life.clone()))
                .map(|(outbox, from)| (outbox, Source::Remote(from)))?,
            None => child::spawn(config, name, server, echo, life.clone())
                .map(|(outbox, from)| (outbox, Source::Child(Box::new(from))))?,
        };
        let inbox = Inbox {
            source,
            batch: Default::default(),
            outbox: outbox.clone(),
            life: life.clone(),
            asked: asked.clone(),
        };
        let (is_remote, numbered, own_answers) = (server.url.is_some(), AtomicU64::new(0), AtomicU64::new(0));
        Ok((Self { outbox, life, asked, is_remote, numbered, own_answers }, inbox))
    }

    /// Every request goes under a small integer, which all servers accept and no two share.
    pub fn next_number(&self) -> u64 {
        self.numbered.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// `progress` replaces the request's progress token.
    pub fn forward(&self, admitted: Admitted, number: u64, progress: Option<&str>) {
        let route = self.route(number, admitted.request(), || admitted.mirrors());
        let request = admitted.into_request();
        let token = request.meta(mcp::meta::PROGRESS).zip(progress).map(|(old, new)| old.replace_with(new));
        self.send_routed(request.renumbered(number, token.into_iter().collect()), route);
    }

    fn route(&self, number: u64, request: &Request, mirrors: impl FnOnce() -> Arc<[Mirror]>) -> Option<Route> {
        self.is_remote.then(|| match (request.method(), request.era()) {
            (Method::Initialize, _) => Route::Initialize(number),
            (_, Era::Initialize) => Route::Request(number, Vec::new()),
            (_, Era::Stateless) => Route::Request(number, mcp::headers::mirrored(request, &mirrors())),
        })
    }

    /// `params` is JSON text.
    pub async fn ask(&self, query: Query, params: &str) -> Result<Response, Failure> {
        let (number, (sender, answer)) = (self.next_number(), oneshot::channel());
        self.asked.lock().iter_mut().zip([sender]).for_each(|(asked, sender)| drop(asked.insert(number, sender)));
        let text = mcp::request(number, query.method(), params);
        let request = Request::parse(&text).map_err(|error| Failure(error.to_string()))?;
        self.send_routed(text, self.route(number, &request, Arc::default));
        match answer.await {
            Ok(answer) => answer,
            Err(_) => Err(self.close().await),
        }
    }

    pub fn say_initialized(&self) {
        self.send_routed(
            r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.to_owned(),
            Some(Route::Initialized),
        );
    }

    /// Passes on a notification that the method table lists, and drops any other.
    pub fn notify(&self, notification: Notification) {
        if ClientNotice::named(&notification.method_name()) == ClientNotice::Passed {
            self.send(notification.into_document().edited(Vec::new()));
        }
    }

    /// `said` is the client's own `notifications/cancelled`, if it sent one.
    pub fn cancel(&self, number: u64, said: Option<Notification>) {
        let said = said.filter(|said| ClientNotice::named(&said.method_name()) == ClientNotice::Cancelled);
        let renumber = |said: Notification| {
            let edit: Edit = said.param("requestId")?.replace_with(number.to_string());
            Some(said.into_document().edited(vec![edit]))
        };
        let own = || mcp::notification("notifications/cancelled", &format!(r#"{{"requestId":{number}}}"#));
        self.send_routed(said.and_then(renumber).unwrap_or_else(own), Some(Route::Cancel(number)));
    }

    /// The client's answer to one of the server's requests.
    pub fn respond(&self, response: Response) {
        self.send(response.into_document().edited(Vec::new()));
    }

    /// sint's own answer to one of them.
    pub fn answer(&self, id: &Id, answer: Result<serde_json::Value, RpcError>) {
        self.own_answers.fetch_add(self.is_full().into(), Ordering::Relaxed);
        self.send(answer.map_or_else(|error| error.answering(Some(id)), |result| mcp::result(id, &result)));
    }

    fn send(&self, text: String) {
        self.send_routed(text, None);
    }

    fn send_routed(&self, text: String, route: Option<Route>) {
        self.outbox.push(Outgoing { text, kind: Kind::Other, route: route.map(Box::new) });
    }

    pub fn is_full(&self) -> bool {
        self.outbox.is_full()
    }

    /// Waits while the server is behind in reading.
    pub async fn room(&self) {
        self.outbox.room().await;
    }

    /// Whether a server that does not read has made sint answer it until the answers pile up.
    pub fn is_flooded(&self) -> bool {
        self.is_full() && self.own_answers.load(Ordering::Relaxed) > MAX_UNREAD_ANSWERS
    }

    /// Waits until a flood is over. A server that is merely slow to read must still be heard, or both would stall.
    pub async fn ebb(&self) {
        if self.is_flooded() {
            self.room().await;
            self.own_answers.store(0, Ordering::Relaxed);
        }
    }

    pub fn begin_closing(&self) {
        self.life.closing.cancel();
    }

    pub async fn over(&self) {
        self.life.over.cancelled().await;
    }

    pub fn is_closing(&self) -> bool {
        self.life.closing.is_cancelled()
    }

    /// Returns when the server and everything that it started are gone.
    pub async fn close(&self) -> Failure {
        self.life.close().await
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.begin_closing();
    }
}

impl Inbox {
    /// The next thing that is not the answer to a [`Query`], or why there will be no more.
    pub async fn next(&mut self) -> Result<Event, Failure> {
        loop {
            let event = match self.batch.0.pop_front() {
                Some(frame) => self.event(frame, self.batch.1),
                None => match self.arrival().await {
                    Some(Arrival::Packet(Packet::One(frame), about)) => self.event(frame, about),
                    Some(Arrival::Packet(Packet::Batch(frames), about)) => {
                        self.batch = (frames.into(), about);
                        None
                    }
                    Some(Arrival::Failed(number, failure)) => Some(Event::Failed(number, failure)),
                    None => {
                        self.asked.lock().take();
                        return Err(self.life.close().await);
                    }
                },
            };
            if let Some(event) = event.and_then(|event| self.settle(event)) {
                return Ok(event);
            }
        }
    }

    async fn arrival(&mut self) -> Option<Arrival> {
        match &mut self.source {
            Source::Child(output) => output.next().await.map(|packet| Arrival::Packet(packet, None)),
            Source::Remote(arrivals) => {
                tokio::select! { biased; arrival = arrivals.recv() => arrival, () = self.life.over.cancelled() => None }
            }
        }
    }

    fn event(&self, frame: Result<Frame, Malformed>, about: Option<u64>) -> Option<Event> {
        frame.map_or_else(|malformed| self.refuse(malformed), |frame| Some(Event::Frame(frame, about)))
    }

    fn refuse(&self, malformed: Malformed) -> Option<Event> {
        tracing::warn!("dropped output of the server that is not MCP: {}", malformed.error);
        let id = malformed.id.as_ref().filter(|_| malformed.role != Role::Unclear)?;
        if malformed.role == Role::Request {
            if !self.outbox.is_full() {
                self.outbox.send(malformed.to_rpc().answering(Some(id)), Kind::Other);
            }
            return None;
        }
        Some(Event::Failed(
            id.raw().parse().ok()?,
            Failure(format!("the server's answer was refused: {}", malformed.error)),
        ))
    }

    /// Hands the answer to a query over to whoever asked it, and gives any other event back.
    fn settle(&self, event: Event) -> Option<Event> {
        let asker = |number: Option<u64>| self.asked.lock().as_mut()?.remove(&number?);
        let (asker, answer) = match event {
            Event::Frame(Frame::Response(response), about) => match asker(response.number()) {
                Some(asker) => (asker, Ok(response)),
                None => return Some(Event::Frame(Frame::Response(response), about)),
            },
            Event::Failed(number, failure) => match asker(Some(number)) {
                Some(asker) => (asker, Err(failure)),
                None => return Some(Event::Failed(number, failure)),
            },
            other => return Some(other),
        };
        let _ = asker.send(answer);
        None
    }
}
