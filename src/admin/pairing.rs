//! Brings a browser's key to `sint console`, and that command's certificate back.
//!
//! Only the two ends know the link's code. This process sees its digest, and so cannot have a key of its own certified.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use dashmap::DashMap;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout};
use utoipa::ToSchema;

use super::Problem;
use super::auth::{Admin, Body};
use crate::key::{PublicKey, Signed};

pub const LINK_LIFE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_secs(20);
const MAX_OPEN: usize = 16;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    #[schema(value_type = String)]
    pub key: PublicKey,
    /// The HMAC-SHA256 of `key` under the link's code, in hex.
    proof: String,
}

impl Claim {
    pub fn is_proved_by(&self, code: &str) -> bool {
        let secret = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, code.as_bytes());
        hex::decode(&self.proof)
            .is_ok_and(|proof| aws_lc_rs::hmac::verify(&secret, self.key.to_string().as_bytes(), &proof).is_ok())
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Certified {
    pub certificate: Signed,
}

pub(super) struct Pairing {
    opened: Instant,
    claim: SetOnce<Claim>,
    answer: SetOnce<Certified>,
}

pub(super) type Pairings = Arc<DashMap<String, Arc<Pairing>>>;

fn gone() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "this link has been used or has expired; run `sint console` for a new one")
}

fn find(pairings: &Pairings, id: &str) -> Result<Arc<Pairing>, Problem> {
    pairings
        .get(id)
        .filter(|pairing| pairing.opened.elapsed() < LINK_LIFE)
        .map(|pairing| pairing.clone())
        .ok_or_else(gone)
}

/// Open a pairing, named by the SHA-256 of its code
#[utoipa::path(put, path = "/v1/pairings/{id}", params(("id" = String, Path)), responses((status = 200, description = "Opened"), Problem))]
pub(super) async fn open(
    Extension(pairings): Extension<Pairings>,
    _: Admin,
    Path(id): Path<String>,
) -> Result<Json<()>, Problem> {
    pairings.retain(|_, pairing| pairing.opened.elapsed() < LINK_LIFE && !pairing.answer.initialized());
    if pairings.len() >= MAX_OPEN {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "too many links are waiting to be opened; try again in five minutes",
        ));
    }
    pairings
        .entry(id)
        .or_insert_with(|| Arc::new(Pairing { opened: Instant::now(), claim: SetOnce::new(), answer: SetOnce::new() }));
    Ok(Json(()))
}

/// Wait a while for a browser's claim
#[utoipa::path(get, path = "/v1/pairings/{id}", params(("id" = String, Path)), responses((status = 200, description = "Null if none came yet", body = Option<Claim>), Problem))]
pub(super) async fn wait(
    Extension(pairings): Extension<Pairings>,
    _: Admin,
    Path(id): Path<String>,
) -> Result<Json<Option<Claim>>, Problem> {
    Ok(Json(timeout(POLL, find(&pairings, &id)?.claim.wait()).await.ok().cloned()))
}

/// Answer the claim
#[utoipa::path(post, path = "/v1/pairings/{id}", params(("id" = String, Path)), request_body = Certified, responses((status = 200, description = "Passed on"), Problem))]
pub(super) async fn certify(
    Extension(pairings): Extension<Pairings>,
    _: Admin,
    Path(id): Path<String>,
    Body(answer): Body<Certified>,
) -> Result<Json<()>, Problem> {
    find(&pairings, &id)?.answer.set(answer).map(Json).map_err(|_| gone())
}

/// Claim a pairing for a browser's key; only the first claim counts
#[utoipa::path(post, path = "/v1/pairings/{id}/claim", security(()), params(("id" = String, Path)), request_body = Claim, responses(
    (status = 200, description = "The certificate", body = Certified), Problem,
))]
pub(super) async fn claim(
    Extension(pairings): Extension<Pairings>,
    Path(id): Path<String>,
    Body(claim): Body<Claim>,
) -> Result<Json<Certified>, Problem> {
    let pairing = find(&pairings, &id)?;
    pairing.claim.set(claim).map_err(|_| gone())?;
    timeout(POLL, pairing.answer.wait()).await.map(|answer| Json(answer.clone())).map_err(|_| gone())
}
