//! Gets a request to a remote server, and its response back.
//!
//! A server beside sint, on plain HTTP with no proxy between, gets bare connections: there the general client would
//! cost more than all of sint's checks. Everything else goes through that client.

use std::sync::OnceLock;
use std::time::Duration;

use axum::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use parking_lot::Mutex;
use reqwest::Body;
use tokio::time::Instant;
use tower::ServiceExt;
use url::{Position, Url};

use crate::outbound::{CONNECTING, USER_AGENT, describe, http_client, innermost, is_direct};
use crate::upstream::Failure;

/// After this, something on the way may have forgotten a connection without telling either end.
const IDLE: Duration = Duration::from_secs(60);

/// Its URI is a path on the server's origin.
pub(super) type Request = hyper::Request<Bytes>;
pub(super) type Response = hyper::Response<Body>;

pub(super) struct Wire {
    pub(super) url: Url,
    path: Uri,
    way: Way,
}

enum Way {
    Bare { origin: Uri, host: HeaderValue, connections: Mutex<Vec<(SendRequest<Body>, Instant)>> },
    Client(reqwest::Client),
}

pub(super) fn path_of(url: &Url) -> Option<Uri> {
    url[Position::BeforePath..Position::AfterQuery].parse().ok()
}

fn unreachable(why: String) -> Failure {
    Failure(format!("the server cannot be reached: {why}"))
}

impl Wire {
    pub(super) fn to(url: &Url) -> Result<Self, Failure> {
        let unusable = || Failure("its URL has a character that HTTP cannot carry".into());
        let origin: Uri = url.origin().ascii_serialization().parse().map_err(|_| unusable())?;
        let has_user = !url[Position::BeforeUsername..Position::BeforeHost].is_empty();
        let way = if url.scheme() == "http" && is_direct(url) && !has_user {
            let host = url[Position::BeforeHost..Position::AfterPort].parse().map_err(|_| unusable())?;
            Way::Bare { origin, host, connections: Mutex::default() }
        } else {
            Way::Client(shared_client(url)?)
        };
        Ok(Self { url: url.clone(), path: path_of(url).ok_or_else(unusable)?, way })
    }

    pub(super) fn request(&self, method: Method, path: Option<Uri>) -> Request {
        let mut request = Request::default();
        (*request.method_mut(), *request.uri_mut()) = (method, path.unwrap_or_else(|| self.path.clone()));
        request.headers_mut().reserve(8);
        request
    }

    pub(super) async fn send(&self, request: Request) -> Result<Response, Failure> {
        let (origin, host, connections) = match &self.way {
            Way::Bare { origin, host, connections } => (origin, host, connections),
            Way::Client(client) => return Box::pin(self.send_by(client, request)).await,
        };
        let mut request = request.map(Body::from);
        request.headers_mut().entry(header::HOST).or_insert_with(|| host.clone());
        request.headers_mut().entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        loop {
            let (now, mut kept) = (Instant::now(), None);
            {
                let mut all = connections.lock();
                all.retain(|(own, used)| !own.is_closed() && now < *used + IDLE);
                all.iter().rposition(|(own, _)| own.is_ready()).inspect(|at| kept = Some(all.remove(*at).0));
            }
            let was_kept = kept.is_some();
            let mut connection = match kept {
                Some(connection) => connection,
                None => Box::pin(connect(origin)).await?,
            };
            let response = connection.try_send_request(request);
            // It is not ready again until this response has been read.
            connections.lock().push((connection, now));
            request = match response.await {
                Ok(response) => return Ok(response.map(Body::wrap)),
                // A request comes back only if none of it was written.
                Err(mut error) => {
                    error.take_message().filter(|_| was_kept).ok_or_else(|| unreachable(innermost(error.error())))?
                }
            };
        }
    }

    async fn send_by(&self, client: &reqwest::Client, request: Request) -> Result<Response, Failure> {
        let ((parts, body), mut url) = (request.into_parts(), self.url.clone());
        url.set_path(parts.uri.path());
        url.set_query(parts.uri.query());
        let request = client.request(parts.method, url).headers(parts.headers);
        let request = if body.is_empty() { request } else { request.body(body) };
        request.send().await.map(Response::from).map_err(|error| unreachable(describe(error)))
    }
}

async fn connect(origin: &Uri) -> Result<SendRequest<Body>, Failure> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_keepalive(Some(CONNECTING));
    connector.set_connect_timeout(Some(CONNECTING));
    let stream = connector.oneshot(origin.clone()).await.map_err(|error| unreachable(innermost(&error)))?;
    let (connection, running) = http1::handshake(stream).await.map_err(|error| unreachable(innermost(&error)))?;
    tokio::spawn(running);
    Ok(connection)
}

/// One of each kind for all sessions, since each would otherwise load and keep the system's certificates.
fn shared_client(url: &Url) -> Result<reqwest::Client, Failure> {
    static CLIENTS: [OnceLock<reqwest::Client>; 3] = [const { OnceLock::new() }; 3];
    let [plain, secure, proxied] = &CLIENTS;
    let kept = match (is_direct(url), url.scheme()) {
        (true, "http") => plain,
        (true, _) => secure,
        (false, _) => proxied,
    };
    let client =
        kept.get().cloned().map_or_else(|| http_client(url).build(), Ok).map_err(|error| Failure(describe(error)))?;
    Ok(kept.get_or_init(|| client).clone())
}
