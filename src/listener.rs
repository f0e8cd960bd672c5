//! Accepts HTTP connections: within limits, over TLS where configured, and only under names that are ours.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::future::Either;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt};

use crate::config::files::{self, Stamp};
use crate::config::{Config, Endpoint};

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error(
        "{0} is beyond loopback, where plain HTTP would expose tokens; set `tls_cert` and `tls_key` for it, or `behind_tls = true` if something else terminates TLS"
    )]
    Plain(SocketAddr),
    #[error("cannot use {} for TLS: {cause}; it must be PEM, and the key must be the certificate's", path.display())]
    Tls { path: PathBuf, cause: String },
    #[error("cannot listen on {0}: {1}; end what uses it, or change `listen`")]
    Bind(SocketAddr, std::io::Error),
}

/// For each connection, and so also the most that a request's head can be.
const BUFFER: usize = 128 * 1024;

/// Why a request is under a name that is not ours, if it is.
type Named = Result<(), &'static str>;
type Names = Arc<dyn Fn(&HeaderMap) -> Named + Send + Sync>;

pub struct Listener {
    tcp: TcpListener,
    tls: Option<Tls>,
    connections: usize,
    slow_client: Duration,
}

impl Listener {
    pub async fn admin(config: &Config) -> Result<Self, ListenError> {
        Self::bind(config, &config.settings.admin, config.settings.admin_address()).await
    }

    pub async fn mcp(config: &Config) -> Result<Self, ListenError> {
        Self::bind(config, &config.settings.mcp, config.settings.mcp_address()).await
    }

    async fn bind(config: &Config, endpoint: &Endpoint, listen: SocketAddr) -> Result<Self, ListenError> {
        let Endpoint { tls_cert, tls_key, behind_tls, .. } = endpoint.clone();
        let tls = tls_cert
            .zip(tls_key)
            .map(|(cert, key)| Tls::load([config.locate(&cert), config.locate(&key)]))
            .transpose()?;
        if tls.is_none() && !behind_tls && !listen.ip().is_loopback() {
            return Err(ListenError::Plain(listen));
        }
        let tcp = TcpListener::bind(listen).await.map_err(|error| ListenError::Bind(listen, error))?;
        let limits = &config.settings.limits;
        let connections = limits.connections.min(Semaphore::MAX_PERMITS);
        Ok(Self { tcp, tls, connections, slow_client: limits.slow_client.0 })
    }

    pub fn url(&self) -> String {
        let address = self.tcp.local_addr().map(|address| address.to_string()).unwrap_or_default();
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }

    /// After `stop` it accepts nothing more, and returns once the requests under way are answered.
    pub async fn serve(
        mut self,
        service: impl Handler,
        names: impl Fn(&HeaderMap) -> Named + Send + Sync + 'static,
        stop: CancellationToken,
    ) {
        let names: Names = Arc::new(names);
        let (slots, connections) = (Arc::new(Semaphore::new(self.connections)), TaskTracker::new());
        // At the limit, further clients wait in the system's queue.
        while let Some(Ok(slot)) = stop.run_until_cancelled(slots.clone().acquire_owned()).await {
            let Some(Ok((stream, _))) = stop.run_until_cancelled(self.tcp.accept()).await else {
                stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(50))).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let mut stream = TimeoutStream::new(stream);
            stream.set_write_timeout(Some(self.slow_client));
            let (stream, tls) = (Box::pin(stream), self.tls.as_mut().map(Tls::acceptor));
            let connection = Connection {
                service: service.clone(),
                names: names.clone(),
                slow_client: self.slow_client,
                stop: stop.child_token(),
            };
            connections.spawn(async move {
                let _slot = slot;
                let Some(tls) = tls else { return connection.serve(stream).await };
                if let Ok(Ok(stream)) = tokio::time::timeout(connection.slow_client, tls.accept(stream)).await {
                    Box::pin(connection.serve(stream)).await;
                }
            });
        }
        drop(self.tcp);
        connections.close();
        connections.wait().await;
    }
}

pub trait Handler:
    Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync + 'static
{
}

impl<
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync + 'static,
> Handler for S
{
}

struct Connection<S> {
    service: S,
    names: Names,
    slow_client: Duration,
    stop: CancellationToken,
}

impl<S: Handler> Connection<S> {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { service, names, slow_client, stop } = self;
        let service = hyper::service::service_fn(move |request: Request<Incoming>| match names(request.headers()) {
            Ok(()) => Either::Left(service.clone().oneshot(request)),
            Err(why) => Either::Right(std::future::ready(Ok(forbidden(why)))),
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(slow_client).max_buf_size(BUFFER);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if stop.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

fn forbidden(why: &str) -> Response {
    let problem = serde_json::json!({"type": "about:blank", "title": "Forbidden", "status": 403, "detail": why});
    (StatusCode::FORBIDDEN, [(header::CONTENT_TYPE, "application/problem+json")], Body::from(problem.to_string()))
        .into_response()
}

/// A web page can make a browser call a local address, under a name that its author controls.
pub fn check_names(endpoint: &Endpoint, headers: &HeaderMap) -> Named {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = without_port(host);
    let is_listed = |list: &[String], text: &str| list.iter().any(|known| known.eq_ignore_ascii_case(text));
    if name.parse::<IpAddr>().is_err()
        && !name.eq_ignore_ascii_case("localhost")
        && !is_listed(&endpoint.hosts, name)
        && !is_listed(&endpoint.hosts, host)
    {
        return Err("sint is not known by this Host; add the name to `hosts` for this listener");
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let origin = origin.to_str().unwrap_or_default();
    let authority = origin.split_once("://").map_or("", |(_, authority)| authority);
    let is_local = matches!(without_port(authority), "localhost" | "127.0.0.1" | "::1");
    let allowed = is_local || authority.eq_ignore_ascii_case(host) || is_listed(&endpoint.origins, origin);
    allowed.then_some(()).ok_or("requests from this Origin are refused; add it to `origins` for this listener")
}

fn without_port(authority: &str) -> &str {
    let name = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(authority, |(name, _)| name);
    name.trim_matches(['[', ']'])
}

struct Tls {
    /// The certificate chain and the key.
    paths: [PathBuf; 2],
    stamps: [Stamp; 2],
    acceptor: TlsAcceptor,
}

impl Tls {
    fn load(paths: [PathBuf; 2]) -> Result<Self, ListenError> {
        let ([cert, key], stamps) = (&paths, paths.each_ref().map(|path| files::stamp(path)));
        let unusable = |path: &PathBuf, cause: String| ListenError::Tls { path: path.clone(), cause };
        let chain = CertificateDer::pem_file_iter(cert)
            .and_then(Iterator::collect)
            .map_err(|error| unusable(cert, error.to_string()))?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error.to_string()))?;
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
        let acceptor = Arc::new(config.map_err(|error| unusable(cert, error.to_string()))?).into();
        Ok(Self { paths, stamps, acceptor })
    }

    /// A renewed certificate is picked up by the next connection.
    fn acceptor(&mut self) -> TlsAcceptor {
        let stamps = self.paths.each_ref().map(|path| files::stamp(path));
        if std::mem::replace(&mut self.stamps, stamps) != stamps {
            match Self::load(self.paths.clone()) {
                Ok(renewed) => *self = renewed,
                Err(error) => tracing::error!("the last good certificate stays in use: {error}"),
            }
        }
        self.acceptor.clone()
    }
}

/// The credential in an `Authorization: Bearer` header.
pub fn bearer(header: Option<&HeaderValue>) -> Option<&str> {
    let (scheme, credential) = str::from_utf8(header?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(credential.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(host: &str, origin: Option<&str>) -> bool {
        let headers = [(header::HOST, Some(host)), (header::ORIGIN, origin)];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?.parse().unwrap()))).collect();
        let endpoint = toml::from_str("hosts = ['sint.example']\norigins = ['https://app.example']").unwrap();
        check_names(&endpoint, &headers).is_ok()
    }

    #[test]
    fn only_our_own_names_and_origins_pass() {
        assert!(
            passes("[::1]:7467", None)
                && passes("[::1]", None)
                && passes("SINT.example:1", Some("https://sint.example:1"))
        );
        assert!(
            passes("localhost", Some("http://localhost:6274")) && passes("127.0.0.1:1", Some("https://app.example"))
        );
        assert!(!passes("evil.example", None) && !passes("localhost.evil.example:7467", None) && !passes("", None));
        assert!(!passes("localhost", Some("null")) && !passes("localhost", Some("http://localhost.evil.example")));
    }
}
