//! A server that sint reaches over HTTP: Streamable HTTP with or without sessions, or the older HTTP+SSE.
//!
//! Only what was refused with 401 is ever sent twice, because a call that got no answer may still have run.

mod authorize;
mod read;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use url::Url;
use wire::{Request, Response, Wire};

use super::{Arrival, Drain, Failure, Life, Outbox, Outgoing};
use crate::config::{Config, Credential, Server};
use crate::login::Bearer;
use crate::mcp::headers;
use crate::outbound::is_loopback;
use crate::secret::Masker;

/// For a notification, an answer or a goodbye, each of which a server accepts at once.
const ACCEPT_WAIT: Duration = Duration::from_secs(10);
const GOODBYE_WAIT: Duration = Duration::from_secs(1);
const REFRESH_WAIT: Duration = Duration::from_secs(5);

/// What HTTP needs to know about a message, and stdio does not.
#[derive(Debug)]
pub enum Route {
    Initialize(u64),
    Initialized,
    /// With its mirrored headers, if it is stateless.
    Request(u64, Vec<(String, String)>),
    Cancel(u64),
}

#[derive(Clone, Default)]
struct Session {
    id: Option<HeaderValue>,
    /// Set by the answer to `initialize`.
    version: Option<HeaderValue>,
    /// Where an HTTP+SSE server wants its messages.
    endpoint: Option<Uri>,
}

struct Remote {
    wire: Wire,
    credentials: Vec<(HeaderName, Credential)>,
    bearer: Option<Arc<Bearer>>,
    masker: Masker,
    limit: usize,
    session: Mutex<Session>,
    arrivals: mpsc::Sender<Arrival>,
    life: Life,
}

pub(super) fn connect(
    config: &Config,
    name: &str,
    server: &Server,
    url: &Url,
    life: Life,
) -> Result<(Outbox, mpsc::Receiver<Arrival>), Failure> {
    let masker = server.masker(config);
    let has_secrets = !server.headers.is_empty() || masker.text(url.as_str()) != url.as_str();
    if has_secrets && url.scheme() == "http" && !is_loopback(url) && !server.plain_http {
        return Err(Failure(
            "its credentials would cross the network unencrypted; use https, or set `plain_http` for it".into(),
        ));
    }
    let credential = |(name, credential): (&String, &Credential)| {
        let name = name
            .parse()
            .map_err(|_| Failure(format!("`{}` is not the name of a header", crate::text::brief(name, 64))))?;
        Ok::<_, Failure>((name, credential.located(config)))
    };
    let ((outbox, drain), (arrivals, receiver)) = (Outbox::new(), mpsc::channel(4));
    let remote = Remote {
        wire: Wire::to(url)?,
        credentials: server.headers.iter().map(credential).collect::<Result<_, _>>()?,
        bearer: Bearer::of(config, name, server),
        masker,
        limit: config.settings.limits.message(),
        session: Mutex::default(),
        arrivals,
        life,
    };
    tokio::spawn(Arc::new(remote).run(drain));
    Ok((outbox, receiver))
}

impl Remote {
    async fn run(self: Arc<Self>, drain: Drain) {
        tokio::select! { () = self.clone().dispatch(drain) => {}, () = self.life.closing.cancelled() => {} }
        // A process that ended in the middle of a refresh would take the only good refresh token with it.
        if let Some(bearer) = &self.bearer {
            let _ = timeout(REFRESH_WAIT, bearer.settle()).await;
        }
        let has_session = self.session.lock().id.is_some();
        if let Some(goodbye) = self.request(Method::DELETE).ok().filter(|_| has_session) {
            let token = self.bearer.as_ref().and_then(|bearer| bearer.held());
            let _ = timeout(GOODBYE_WAIT, self.send_with(goodbye, token.as_deref())).await;
        }
        self.life.end(Failure("the connection to the server was closed".into()));
    }

    /// Requests run side by side. Anything else is awaited, so that `initialized` arrives before what follows it.
    async fn dispatch(self: Arc<Self>, mut drain: Drain) {
        let (mut tasks, mut flights) = (JoinSet::new(), HashMap::<u64, AbortHandle>::new());
        while let Some(Outgoing { text, route, .. }) = drain.next().await {
            while let Some(done) = tasks.try_join_next() {
                done.ok().flatten().and_then(|number| flights.remove(&number));
            }
            match route.map(|route| *route) {
                Some(Route::Initialize(number)) => drop(tasks.spawn(self.clone().initialize(text, number))),
                Some(Route::Request(number, headers)) => {
                    drop(flights.insert(number, tasks.spawn(self.clone().exchange(text, number, headers))))
                }
                Some(Route::Cancel(number)) => {
                    // Without a session, closing the request's stream is how it is cancelled.
                    if self.session.lock().version.is_some() {
                        self.tell(text).await;
                    }
                    flights.remove(&number).inspect(AbortHandle::abort);
                }
                Some(Route::Initialized) => {
                    self.tell(text).await;
                    tasks.spawn(self.clone().listen());
                }
                None => self.tell(text).await,
            }
        }
    }

    fn request(&self, method: Method) -> Result<Request, Failure> {
        let Session { id, version, endpoint } = self.session.lock().clone();
        let mut request = self.wire.request(method, endpoint);
        for (name, value) in [(headers::SESSION, id), (headers::VERSION, version)] {
            request.headers_mut().extend(value.map(|value| (name, value)));
        }
        for (name, credential) in &self.credentials {
            let value =
                credential.read().and_then(|value| value.parse().map_err(|_| "it cannot be sent in a header".into()));
            let mut value: HeaderValue =
                value.map_err(|why| Failure(format!("its `{name}` header has no usable value: {why}")))?;
            value.set_sensitive(true);
            request.headers_mut().append(name, value);
        }
        Ok(request)
    }

    async fn post(&self, text: String, mirrored: Vec<(String, String)>) -> Result<Response, Failure> {
        let mut request = self.request(Method::POST)?.map(|_| text.into());
        let all = request.headers_mut();
        all.append(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        all.append(ACCEPT, const { HeaderValue::from_static("application/json, text/event-stream") });
        for (name, value) in mirrored {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| Failure("a parameter cannot be sent in its header".into()))?;
            all.append(name, value);
        }
        let response = self.send(request).await?;
        if response.status() == StatusCode::NOT_FOUND && self.session.lock().id.take().is_some() {
            return Err(self.lose("the server has ended its session; the next request opens a new one"));
        }
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Box::pin(self.refusal(response)).await);
        }
        Ok(response)
    }

    /// Ends the connection. Whoever needs the server next opens a new one, and checks it against the lock again.
    fn lose(&self, why: &str) -> Failure {
        self.life.closing.cancel();
        self.life.end(Failure(why.into()));
        Failure(why.into())
    }

    async fn tell(&self, text: String) {
        match timeout(ACCEPT_WAIT, self.post(text, Vec::new())).await {
            Ok(Ok(response)) if response.status().is_success() => {}
            Ok(Ok(response)) => {
                tracing::warn!("the server answered {} to a notification or an answer", response.status())
            }
            Ok(Err(failure)) => tracing::warn!("a notification or an answer was lost: {failure}"),
            Err(_) => tracing::warn!("the server did not accept a notification or an answer in time"),
        }
    }

    async fn exchange(self: Arc<Self>, text: String, number: u64, mirrored: Vec<(String, String)>) -> Option<u64> {
        let outcome = async { self.read_answer(self.post(text, mirrored).await?, number).await };
        self.conclude(number, outcome.await).await
    }

    async fn initialize(self: Arc<Self>, text: String, number: u64) -> Option<u64> {
        let outcome = async {
            let response = self.post(text.clone(), Vec::new()).await?;
            if matches!(response.status().as_u16(), 400 | 404 | 405)
                && let Some(stream) = self.old_stream().await
            {
                return self.follow_old_stream(stream, text, number).await;
            }
            self.session.lock().id = response.headers().get(headers::SESSION).cloned();
            self.read_answer(response, number).await
        };
        self.conclude(number, outcome.await).await
    }

    async fn conclude(&self, number: u64, outcome: Result<(), Failure>) -> Option<u64> {
        if let Err(failure) = outcome {
            let _ = self.arrivals.send(Arrival::Failed(number, failure)).await;
        }
        Some(number)
    }
}
