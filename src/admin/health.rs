//! Probes and metrics.

use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::auth::Admin;
use super::{Problem, Shared};
use crate::approval::Power;

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "It is", body = str)))]
pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Whether calls can go
#[utoipa::path(get, path = "/readyz", security(()), responses(
    (status = 200, description = "They can", body = str),
    (status = 503, description = "The store is away, the ledger cannot be written, or sint is shutting down", body = Problem, content_type = "application/problem+json"),
))]
pub(super) async fn ready(State(installation): Shared) -> Result<&'static str, Problem> {
    installation.readiness().map(|()| "ready\n").map_err(|why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why))
}

/// Prometheus metrics
///
/// A bearer from `sint approver token --power metrics` can read these and nothing else.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "OpenMetrics text", body = str), Problem))]
pub(super) async fn metrics(State(installation): Shared, parts: Parts) -> Result<impl IntoResponse, Problem> {
    Admin::authenticate(&parts, &installation, Power::Metrics).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        installation.report_metrics().await?,
    ))
}
