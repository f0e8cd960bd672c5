//! HTTP answers: one JSON body when the answer is all there is, and an event stream when there is more.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use hyper::StatusCode;
use hyper::header::{self, HeaderName, HeaderValue};
use tokio::time::timeout;

use super::seats::Busy;
use crate::gate::Installation;
use crate::mcp::{Id, RpcError, code};
use crate::policy::Refusal;
use crate::time::Timestamp;
use crate::token::Token;
use crate::upstream::{Drain, Kind, Outgoing};

/// Some clients give up on a response that has not begun, and proxies on a stream that is silent.
const QUIET: Duration = Duration::from_secs(10);

/// A request that goes no further than the front.
pub(super) struct Refused {
    status: StatusCode,
    error: Box<RpcError>,
    id: Option<Id>,
    header: Option<(HeaderName, String)>,
}

impl Refused {
    pub(super) fn rpc(status: StatusCode, error: RpcError) -> Self {
        let allowed = (status == StatusCode::METHOD_NOT_ALLOWED).then(|| (header::ALLOW, "POST".to_owned()));
        Self { status, error: Box::new(error), id: None, header: allowed }
    }

    pub(super) fn new(status: StatusCode, why: impl std::fmt::Display) -> Self {
        Self::rpc(status, RpcError::new(code::INVALID_REQUEST, format!("sint refused this: {why}")))
    }

    pub(super) fn busy(why: impl std::fmt::Display) -> Self {
        let error = RpcError::new(code::BUSY, format!("This was not run: {why}"));
        Self { header: Some((header::RETRY_AFTER, "1".into())), ..Self::rpc(StatusCode::SERVICE_UNAVAILABLE, error) }
    }

    pub(super) fn challenge(status: StatusCode, challenge: String, why: &str) -> Self {
        let refusal = Self::rpc(status, RpcError::new(code::DENIED, format!("sint refused this: {why}")));
        Self { header: Some((header::WWW_AUTHENTICATE, challenge)), ..refusal }
    }

    pub(super) fn answering(self, id: Option<&Id>) -> Self {
        Self { id: id.cloned(), ..self }
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let mut response = json(self.status, self.error.answering(self.id.as_ref()));
        response
            .headers_mut()
            .extend(self.header.and_then(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))));
        response
    }
}

pub(super) fn readiness(ready: Result<(), &'static str>) -> Response {
    ready.map_or_else(
        |why| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")).into_response(),
        |()| "ready\n".into_response(),
    )
}

fn json(status: StatusCode, text: String) -> Response {
    (status, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], Body::from(text)).into_response()
}

/// `None` stands for a keep-alive.
fn event_stream(messages: impl Stream<Item = Option<String>> + Send + 'static) -> Response {
    let event = |message: Option<String>| {
        message.map_or_else(|| ":\n\n".into(), |text| ["event: message\ndata: ", &text, "\n\n"].concat())
    };
    let headers = [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(messages.map(move |message| Ok::<_, Infallible>(event(message))))).into_response()
}

/// A stream can outlast the token that opened it.
fn has_lapsed(installation: &Installation, token: &Token) -> bool {
    matches!(installation.check_token(token, Timestamp::now()), Err(Refusal::TokenExpired | Refusal::TokenRevoked))
}

/// The answer to one POST, while it is awaited and while it streams.
pub(super) struct Reply {
    id: Option<Id>,
    /// Set for a subscription, which ends with its token. Any other request gets its answer.
    lapsing: Option<(Arc<Installation>, Arc<Token>)>,
    drain: Drain,
    request: Cancelling,
}

/// Without a session, a client cancels a request by going away.
struct Cancelling(Option<Busy>);

impl Drop for Cancelling {
    fn drop(&mut self) {
        if let Some(busy) = self.0.take().filter(|busy| busy.session_id().is_none()) {
            busy.conversation().cancel(busy.number(), None, None);
        }
    }
}

impl Reply {
    pub(super) fn new(
        busy: Busy,
        drain: Drain,
        id: Option<Id>,
        lapsing: Option<(Arc<Installation>, Arc<Token>)>,
    ) -> Self {
        Self { id, lapsing, drain, request: Cancelling(Some(busy)) }
    }

    /// For a request that will get no answer from its server. One that its client cancelled needs none.
    fn last_word(&mut self) -> Option<String> {
        self.request.0.take().filter(|busy| busy.seat.ended.is_cancelled())?;
        let error =
            RpcError::new(code::SERVER_FAILED, "No answer: the session has ended. A call may or may not have run.");
        Some(error.answering(Some(self.id.as_ref()?)))
    }

    pub(super) async fn send(mut self, may_stream: bool) -> Response {
        loop {
            match timeout(QUIET, self.drain.next()).await {
                Ok(None) if self.id.is_none() => return StatusCode::ACCEPTED.into_response(),
                Ok(None) => return event_stream(stream::iter(self.last_word().map(Some))),
                Ok(Some(Outgoing { text, kind: Kind::Answer(error), .. })) => {
                    let stateless = self.request.0.take().is_some_and(|busy| busy.session_id().is_none());
                    return json(status_of(error, stateless), text);
                }
                first if may_stream => {
                    let first = first.ok().flatten().map(|message| message.text);
                    return event_stream(stream::once(async { first }).chain(stream::unfold(self, Self::next_event)));
                }
                _ => {}
            }
        }
    }

    async fn next_event(mut self) -> Option<(Option<String>, Self)> {
        self.request.0.as_ref()?;
        let message = match timeout(QUIET, self.drain.next()).await {
            Ok(None) => return Some((Some(self.last_word()?), self)),
            Ok(message) => message,
            Err(_) => None,
        };
        if message.as_ref().is_some_and(|message| message.kind != Kind::Other) {
            self.request.0 = None;
        } else if self.lapsing.as_ref().is_some_and(|(installation, token)| has_lapsed(installation, token)) {
            self.request = Cancelling(None);
            let error =
                RpcError::new(code::DENIED, "sint ended this subscription: its token has expired or been revoked");
            return Some((Some(error.answering(self.id.as_ref())), self));
        }
        Some((message.map(|message| message.text), self))
    }

    /// The answer to `initialize`, and whether it opened the session.
    pub(super) async fn send_greeting(mut self) -> (Response, bool) {
        match self.drain.next().await {
            Some(Outgoing { text, kind, .. }) => (json(StatusCode::OK, text), kind == Kind::Answer(None)),
            None => (StatusCode::ACCEPTED.into_response(), false),
        }
    }

    /// A session's own stream. A second GET takes over from the first, which may be a dead connection.
    pub(super) async fn listening(installation: Arc<Installation>, token: Arc<Token>, busy: Busy) -> Response {
        let Some((outbox, drain)) = busy.seat.stream.clone() else {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        };
        let replaced = busy.seat.ended.child_token();
        std::mem::replace(&mut *busy.seat.reader.lock(), replaced.clone()).cancel();
        let Ok(drain) = timeout(QUIET, drain.lock_owned()).await else {
            return Refused::new(StatusCode::CONFLICT, "this session's stream is still being read").into_response();
        };
        let events = stream::unfold((Attending::new(outbox), drain, busy), move |mut reading| {
            let (installation, token, replaced) = (installation.clone(), token.clone(), replaced.clone());
            async move {
                let message = match replaced.run_until_cancelled(timeout(QUIET, reading.1.next())).await? {
                    Ok(message) => Some(message?.text),
                    Err(_) => None,
                };
                (!has_lapsed(&installation, &token)).then_some((message, reading))
            }
        });
        event_stream(stream::once(async { None }).chain(events))
    }
}

/// While this lives, somebody reads the outbox, and so a server may be made to wait for it.
struct Attending(crate::upstream::Outbox);

impl Attending {
    fn new(outbox: crate::upstream::Outbox) -> Self {
        outbox.set_attended(true);
        Self(outbox)
    }
}

impl Drop for Attending {
    fn drop(&mut self) {
        self.0.set_attended(false);
    }
}

/// The stateless revision gives some errors a status of their own.
fn status_of(error: Option<i64>, stateless: bool) -> StatusCode {
    match error {
        Some(code::METHOD_NOT_FOUND) if stateless => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) if stateless => {
            StatusCode::BAD_REQUEST
        }
        Some(code::PARSE) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
