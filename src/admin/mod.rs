//! The admin API. It authenticates on loopback too, and a capability token opens nothing here.

mod approvals;
mod auth;
mod problem;

use std::sync::Arc;
use std::time::Duration;

pub use approvals::{ApprovalView, Page, VoteBody};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};
pub use problem::Problem;
use tokio::net::TcpListener;
use tower::limit::GlobalConcurrencyLimitLayer;

use crate::gate::Installation;

const MAX_BODY: usize = 64 * 1024;
const MAX_REQUESTS: usize = 64;
const RETRY_BIND: Duration = Duration::from_millis(250);

type Shared = State<Arc<Installation>>;

pub fn router(installation: Arc<Installation>) -> Router {
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/v1/approvals", get(approvals::list))
        .route("/v1/approvals/{id}", get(approvals::show))
        .route("/v1/approvals/{id}/approve", post(approvals::approve))
        .route("/v1/approvals/{id}/deny", post(approvals::deny))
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

/// Serves the API whenever this process can have the address. All relays share one queue, so any of them will do.
pub async fn serve_when_free(installation: Arc<Installation>) {
    loop {
        let address = installation.rules().config.settings.admin.listen;
        if let Ok(listener) = TcpListener::bind(address).await {
            tracing::debug!("serving the admin API on {address}");
            return crate::listener::serve(listener, router(installation)).await;
        }
        tokio::time::sleep(RETRY_BIND).await;
    }
}
