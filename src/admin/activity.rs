//! The ledger over HTTP. Its files are read off the threads that relay calls.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::auth::{Admin, Params};
use super::{Problem, Shared};
use crate::audit::{self, Bucket, Event, Filter, Shelf, Tally};
use crate::gate::Installation;
use crate::time::Timestamp;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    server: Option<String>,
    tool: Option<String>,
    caller: Option<String>,
    #[param(value_type = Option<String>)]
    event: Option<Event>,
    since: Option<Timestamp>,
    cursor: Option<String>,
    limit: Option<usize>,
    /// `csv`, or else JSON.
    format: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Entries {
    #[schema(value_type = Vec<Object>)]
    entries: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

async fn read<T: Send + 'static>(
    installation: &Installation,
    read: impl FnOnce(&Shelf) -> std::io::Result<T> + Send + 'static,
) -> Result<T, Problem> {
    let outcome = installation.shelf().with(read).await.flatten();
    outcome.map_err(|error| Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot read the ledger: {error}")))
}

/// List ledger entries, newest first
#[utoipa::path(get, path = "/v1/audit", params(Listing), responses((status = 200, description = "One page", body = Entries), Problem))]
pub(super) async fn entries(
    State(installation): Shared,
    _: Admin,
    Params(listing): Params<Listing>,
) -> Result<Response, Problem> {
    let Listing { server, tool, caller, event, since, cursor, limit, format } = listing;
    let before = cursor
        .map(|cursor| cursor.parse())
        .transpose()
        .map_err(|()| Problem::bad_request("`cursor` must be a page's `next_cursor`"))?;
    let limit = limit.unwrap_or(100).clamp(1, 10_000);
    let mut records = read(&installation, move |shelf| {
        audit::latest(shelf, &Filter { server, tool, caller, event, since, before }, limit)
    })
    .await?;
    records.reverse();
    if format.as_deref() == Some("csv") {
        return Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], audit::to_csv(&records)).into_response());
    }
    let next_cursor = records.last().filter(|_| records.len() == limit).map(|last| last.position.to_string());
    let entries = records.into_iter().filter_map(|record| RawValue::from_string(record.line).ok()).collect();
    Ok(Json(Entries { entries, next_cursor }).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Stretch {
    since: Option<Timestamp>,
    buckets: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Chart {
    buckets: Vec<Bucket>,
}

/// Count decisions over time
#[utoipa::path(get, path = "/v1/audit/chart", params(Stretch), responses((status = 200, description = "Oldest first", body = Chart), Problem))]
pub(super) async fn chart(
    State(installation): Shared,
    Extension(tally): Extension<Arc<Mutex<Tally>>>,
    _: Admin,
    Params(stretch): Params<Stretch>,
) -> Result<Json<Chart>, Problem> {
    let now = Timestamp::now();
    let (since, count) = (
        stretch.since.unwrap_or(now.minus(Duration::from_secs(24 * 3600))),
        stretch.buckets.unwrap_or(48).clamp(1, 1000),
    );
    Ok(Json(Chart { buckets: read(&installation, move |shelf| tally.lock().chart(shelf, since, now, count)).await? }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Chain {
    intact: bool,
    entries: u64,
    files: usize,
    unsigned: u64,
    /// The first bad entry.
    fault: Option<String>,
}

/// Verify the whole ledger
#[utoipa::path(get, path = "/v1/audit/chain", responses((status = 200, description = "Its state", body = Chain), Problem))]
pub(super) async fn chain(State(installation): Shared, _: Admin) -> Result<Json<Chain>, Problem> {
    let key = installation.ledger.public_key();
    let outcome = read(&installation, move |shelf| Ok(audit::verify(shelf, &key))).await?;
    let fault = outcome.as_ref().err().map(ToString::to_string);
    let audit::Summary { files, entries, unsigned, .. } = outcome.unwrap_or_default();
    Ok(Json(Chain { intact: fault.is_none(), entries, files, unsigned, fault }))
}
