//! The front for clients that come over Streamable HTTP: every configured server, at `/mcp/NAME`.
//!
//! Every request needs a capability token, which is never passed on to a server.

mod bearer;
mod reply;
mod seats;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use dashmap::DashMap;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method as Verb, Request as HttpRequest, StatusCode};
use reply::{Refused, Reply};
use seats::{Busy, Seats, Unclaimed};
use tokio_util::sync::CancellationToken;

use super::Peer;
use super::opening::stateless_fault;
use crate::gate::Installation;
use crate::json::Document;
use crate::listener::{Listener, check_names};
use crate::mcp::headers::{SESSION, VERSION};
use crate::mcp::{self, Era, Frame, FrameError, Method, Packet, Request, RpcError, code, headers};
use crate::token::{Issued, Token};
use crate::upstream::Outbox;

const SWEEP: Duration = Duration::from_secs(1);

pub struct Front {
    installation: Arc<Installation>,
    tokens: DashMap<String, Arc<Token>>,
    seats: Seats,
    draining: AtomicBool,
}

impl Front {
    /// After `stop`, calls under way get `limits.drain` to finish, and then every server is ended.
    pub async fn serve(installation: Arc<Installation>, listener: Listener, stop: impl Future<Output = ()>) {
        let seats = Seats::new(installation.clone());
        let front = Arc::new(Self { installation, tokens: DashMap::new(), seats, draining: false.into() });
        let (closing, handler) = (CancellationToken::new(), front.clone());
        let service = tower::service_fn(move |request| {
            let front = handler.clone();
            async move { Ok::<_, Infallible>(front.handle(request).await.unwrap_or_else(IntoResponse::into_response)) }
        });
        let named = front.installation.clone();
        let connections = tokio::spawn(listener.serve(
            service,
            move |headers| check_names(&named.rules().config.settings.mcp, headers),
            closing.clone(),
        ));
        let sweeping = async {
            loop {
                tokio::time::sleep(SWEEP).await;
                front.seats.sweep();
            }
        };
        tokio::select! { () = stop => {}, () = sweeping => {} }
        // Still listening, since a call under way may need its client's answer to the server.
        front.draining.store(true, Ordering::Relaxed);
        front.installation.begin_draining();
        front.seats.close_all(front.installation.rules().config.settings.limits.drain.0).await;
        closing.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(2), connections).await;
    }

    async fn handle(&self, request: HttpRequest<Incoming>) -> Result<Response, Refused> {
        let (parts, body) = request.into_parts();
        let name = match parts.uri.path() {
            "/healthz" => return Ok("ok\n".into_response()),
            "/readyz" => return Ok(reply::readiness(self.installation.readiness())),
            "/delegate" if parts.method == Verb::POST => return Box::pin(self.delegate(&parts.headers, body)).await,
            path if let Some(rest) = path.strip_prefix(bearer::METADATA) => return self.metadata(rest),
            path => path.strip_prefix("/mcp/").map(|name| name.trim_end_matches('/')),
        };
        let name = name.ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "servers are at /mcp/NAME"))?;
        let token = self.authenticate(&parts.headers, Some(name)).await?;
        if !self.installation.rules().config.settings.servers.contains_key(name) {
            return Err(Refused::new(StatusCode::NOT_FOUND, "no server of this name is configured"));
        }
        let has_session = || parts.headers.contains_key(SESSION);
        match parts.method {
            Verb::POST => self.post(name, token, &parts.headers, body).await,
            Verb::GET if has_session() => {
                let busy = self.session(name, &token, &parts.headers)?;
                Ok(Box::pin(Reply::listening(self.installation.clone(), token, busy)).await)
            }
            Verb::DELETE if has_session() => {
                self.seats.end_session(&self.session(name, &token, &parts.headers)?);
                Ok(StatusCode::OK.into_response())
            }
            _ => Err(Refused::new(StatusCode::METHOD_NOT_ALLOWED, "use POST; GET and DELETE need a session")),
        }
    }

    /// An agent makes a narrower token for a helper of its own. That needs no operator, and so is not an admin route.
    async fn delegate(&self, headers: &HeaderMap, body: Incoming) -> Result<Response, Refused> {
        let parent = self.authenticate(headers, None).await?;
        let wish = Document::read(self.read(&parent, headers, body).await?).map_err(|(error, _)| error.to_string());
        let wish = wish.and_then(|wish| wish.root().deserialize().map_err(|error| error.to_string()));
        let issued =
            self.installation.delegate(&parent, wish.map_err(|why| Refused::new(StatusCode::BAD_REQUEST, why))?).await;
        let issued = issued
            .map_err(|error| Refused::new(StatusCode::from_u16(error.http_status()).unwrap_or_default(), error))?;
        Ok((StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], axum::Json(Issued::from(issued)))
            .into_response())
    }

    fn session(&self, name: &str, token: &Token, headers: &HeaderMap) -> Result<Busy, Refused> {
        let id = headers.get(SESSION).map(|id| id.to_str().unwrap_or_default());
        let id = id.ok_or_else(|| {
            Refused::new(StatusCode::BAD_REQUEST, "send `initialize` first, and then its Mcp-Session-Id")
        })?;
        // Someone else's session looks just like none at all.
        self.seats
            .session(id, name, token.caller())
            .ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "there is no such session; send `initialize` again"))
    }

    async fn post(
        &self,
        name: &str,
        token: Arc<Token>,
        headers: &HeaderMap,
        body: Incoming,
    ) -> Result<Response, Refused> {
        let packet = match Packet::read(self.read(&token, headers, body).await?) {
            Packet::One(Err(malformed)) if malformed.role != mcp::Role::Answer => {
                return Err(Refused::rpc(StatusCode::BAD_REQUEST, malformed.to_rpc()).answering(malformed.id.as_ref()));
            }
            packet => packet,
        };
        let request = match &packet {
            Packet::One(Ok(Frame::Request(request))) => Some(request),
            _ => None,
        };
        let version = headers.get(VERSION).map(|version| version.to_str().unwrap_or_default());
        let has_sessions = version.is_none_or(|version| mcp::WITH_INITIALIZE.contains(&version));
        let (id, method) = (request.map(|request| request.id().clone()), request.map(Request::method));
        let asks = request.is_some()
            || matches!(&packet, Packet::Batch(all) if all.iter().any(|one| matches!(one, Ok(Frame::Request(_)))));
        let seated = match request {
            _ if asks && self.draining.load(Ordering::Relaxed) => Err(Refused::busy("sint is shutting down")),
            Some(hello) if hello.method() == Method::Initialize => {
                self.seats.open_session(name, token.caller(), &mcp::Persona::of(hello).version)
            }
            Some(request) if request.era() == Era::Stateless || !has_sessions => {
                self.check_stateless(name, request, headers).and_then(|()| self.seats.stateless(name, token.caller()))
            }
            // That revision has no notification that a client sends over HTTP.
            None if version == Some(mcp::STATELESS) && matches!(packet, Packet::One(Ok(Frame::Notification(_)))) => {
                return Ok(StatusCode::ACCEPTED.into_response());
            }
            None if !has_sessions => Err(Refused::rpc(
                StatusCode::BAD_REQUEST,
                RpcError::new(code::INVALID_REQUEST, "this revision takes one request for each POST"),
            )),
            _ => self.session(name, &token, headers),
        };
        let busy = seated.map_err(|refused| refused.answering(id.as_ref()))?;
        let (reply, drain) = Outbox::new();
        let (conversation, peer) = (busy.conversation().clone(), Peer::new(token.clone(), None, reply, busy.number()));
        let mut unclaimed = Unclaimed(&self.seats, (method == Some(Method::Initialize)).then(|| busy.clone()));
        let lapsing = (method == Some(Method::Listen)).then(|| (self.installation.clone(), token));
        let reply = Reply::new(busy, drain, id, lapsing);
        conversation.receive(packet, peer).await;
        if method != Some(Method::Initialize) {
            return Ok(reply.send(accepts(headers, "text/event-stream")).await);
        }
        let (mut response, opened) = reply.send_greeting().await;
        let id = unclaimed.1.take_if(|_| opened).and_then(|busy| HeaderValue::from_str(busy.session_id()?).ok());
        response.headers_mut().extend(id.map(|id| (SESSION, id)));
        Ok(response)
    }

    async fn read(&self, token: &Token, headers: &HeaderMap, mut body: Incoming) -> Result<Vec<u8>, Refused> {
        let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            return Err(Refused::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send `Content-Type: application/json`"));
        }
        if !accepts(headers, "application/json") {
            return Err(Refused::new(StatusCode::NOT_ACCEPTABLE, "send `Accept: application/json, text/event-stream`"));
        }
        let limits = &self.installation.rules().config.settings.limits;
        let too_large = || Refused::new(StatusCode::PAYLOAD_TOO_LARGE, FrameError::TooLarge(limits.message()));
        let announced = usize::try_from(body.size_hint().lower())
            .ok()
            .filter(|length| *length <= limits.message())
            .ok_or_else(too_large)?;
        let reading = async {
            let weigh = |bytes| self.installation.weigh(token.caller(), bytes).map_err(Refused::busy);
            let (mut _weight, mut bytes) = (weigh(announced)?, Vec::with_capacity(announced + 64));
            while let Some(frame) = body.frame().await {
                let data = frame
                    .map_err(|error| Refused::new(StatusCode::BAD_REQUEST, error))?
                    .into_data()
                    .unwrap_or_default();
                if bytes.len() + data.len() > limits.message() {
                    return Err(too_large());
                }
                bytes.extend_from_slice(&data);
                // A chunked body announces nothing.
                if bytes.len() > announced {
                    _weight = None;
                    _weight = weigh(bytes.len())?;
                }
            }
            Ok(bytes)
        };
        let slow =
            |_| Refused::new(StatusCode::REQUEST_TIMEOUT, "the body took longer than `limits.slow_client` to arrive");
        tokio::time::timeout(limits.slow_client.0, reading).await.map_err(slow)?
    }

    /// In the order that decides which error a client is told of.
    fn check_stateless(&self, name: &str, request: &Request, sent: &HeaderMap) -> Result<(), Refused> {
        let bad = |error| Refused::rpc(StatusCode::BAD_REQUEST, error);
        let sealed = self.installation.sealed(name).ok();
        if sealed.as_ref().is_some_and(|sealed| !sealed.lock.eras.contains(&Era::Stateless)) {
            // A 400 without one of that revision's own errors is what makes a client fall back.
            return Err(bad(RpcError::new(
                code::METHOD_NOT_FOUND,
                "Method not found: this server opens with `initialize`",
            )));
        }
        if request.era() != Era::Stateless {
            return Err(bad(RpcError::new(code::INVALID_PARAMS, format!("`_meta` lacks `{}`", mcp::meta::VERSION))));
        }
        let mirrors = sealed.as_ref().and_then(|sealed| sealed.mirrors(request)).unwrap_or_default();
        headers::check(request, &mirrors, |name| sent.get_all(name).iter().map(HeaderValue::as_bytes).collect())
            .map_err(bad)?;
        stateless_fault(request).map_or(Ok(()), |fault| Err(bad(fault)))
    }
}

fn accepts(headers: &HeaderMap, kind: &str) -> bool {
    let mut all =
        headers.get_all(header::ACCEPT).iter().filter_map(|accept| str::from_utf8(accept.as_bytes()).ok()).peekable();
    all.peek().is_none() || all.any(|accept| accept.contains(kind) || accept.contains("*/*"))
}
