//! The admin API. It authenticates on loopback too, and a capability token opens nothing here.

mod approvals;
mod auth;
mod control;
mod health;
mod problem;
mod servers;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use approvals::{ApprovalView, Page, VoteBody};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::get;
pub use control::{Marks, TokenView, Tokens};
use hyper::Request;
use hyper::body::Incoming;
pub use problem::Problem;
pub use servers::{ServerView, Servers};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use tower::limit::GlobalConcurrencyLimitLayer;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::gate::Installation;
use crate::listener::{ListenError, Listener, check_names};

const MAX_BODY: usize = 64 * 1024;
const MAX_REQUESTS: usize = 64;
const RETRY_BIND: Duration = Duration::from_millis(250);

type Shared = State<Arc<Installation>>;

#[derive(OpenApi)]
#[openapi(info(title = "sint admin API", description = "The bearer comes from `sint approver token`."), security(("approver" = [])), components(schemas(Problem)))]
struct Api;

fn router(installation: Arc<Installation>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .routes(routes!(health::metrics))
        .routes(routes!(approvals::list))
        .routes(routes!(approvals::show))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(servers::servers))
        .routes(routes!(control::tokens, control::issue))
        .routes(routes!(control::revoke))
        .routes(routes!(control::stops, control::stop, control::resume))
        .routes(routes!(control::marks))
        .routes(routes!(control::clear_marks))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("approver", bearer);
    router
        .route("/openapi.json", get(async move || axum::Json(document)))
        .fallback(|| async { Problem::new(StatusCode::NOT_FOUND, "there is no such route") })
        .method_not_allowed_fallback(|| async {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(axum::middleware::map_response(harden))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(GlobalConcurrencyLimitLayer::new(MAX_REQUESTS))
        .with_state(installation)
}

/// Answers hold other people's text and the secrets of held calls: they are never sniffed and never cached.
async fn harden(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub async fn serve(listener: Listener, installation: Arc<Installation>) {
    let named = installation.clone();
    // Built on the first request, since most relays never get one.
    let router = Arc::new(LazyLock::new(move || router(installation)));
    let service = tower::service_fn(move |request: Request<Incoming>| Router::clone(&router).oneshot(request));
    listener
        .serve(
            service,
            move |headers| check_names(&named.rules().config.settings.admin, headers),
            CancellationToken::new(),
        )
        .await;
}

/// Serves the API whenever this process can have the address. All relays share one queue, so any of them will do.
pub async fn serve_when_free(installation: Arc<Installation>) {
    loop {
        let config = &installation.rules().config;
        match Listener::admin(config).await {
            Ok(listener) => return serve(listener, installation).await,
            Err(ListenError::Bind(..)) => tokio::time::sleep(RETRY_BIND).await,
            Err(error) => return tracing::error!("the admin API is not served: {error}"),
        }
    }
}
