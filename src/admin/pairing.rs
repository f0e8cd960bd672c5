//! Brings a browser's key to `sint console`, and that command's certificate back.
//!
//! Only the two ends know the link's code. This process sees its digest, and so cannot have a key of its own certified.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::auth::{Admin, Body};
use super::{Problem, Shared};
use crate::gate::Installation;
use crate::json;
use crate::key::{PublicKey, Signed};
use crate::store::{Pairing, StoreError};
use crate::time::Timestamp;

pub const LINK_LIFE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_secs(20);
const MAX_OPEN: i64 = 16;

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

fn gone() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "this link has been used or has expired; run `sint console` for a new one")
}

/// Waits a while for one part of a pairing.
async fn awaited<T: DeserializeOwned>(
    installation: &Installation,
    id: &str,
    part: fn(Pairing) -> Option<String>,
) -> Result<Option<T>, Problem> {
    let (mut changes, deadline) = (installation.changes(), tokio::time::Instant::now() + POLL);
    loop {
        if let Some(text) = part(installation.store.pairing(id, Timestamp::now()).await?.ok_or_else(gone)?) {
            return Ok(Some(serde_json::from_str(&text).map_err(StoreError::from)?));
        }
        if tokio::time::timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(None);
        }
    }
}

/// Open a pairing, named by the SHA-256 of its code
#[utoipa::path(put, path = "/v1/pairings/{id}", params(("id" = String, Path)), responses((status = 200, description = "Opened"), Problem))]
pub(super) async fn open(State(installation): Shared, _: Admin, Path(id): Path<String>) -> Result<Json<()>, Problem> {
    let now = Timestamp::now();
    if !installation.store.open_pairing(&id, now + LINK_LIFE, MAX_OPEN, now).await? {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "too many links are waiting to be opened; try again in five minutes",
        ));
    }
    Ok(Json(()))
}

/// Wait a while for a browser's claim
#[utoipa::path(get, path = "/v1/pairings/{id}", params(("id" = String, Path)), responses((status = 200, description = "Null if none came yet", body = Option<Claim>), Problem))]
pub(super) async fn wait(
    State(installation): Shared,
    _: Admin,
    Path(id): Path<String>,
) -> Result<Json<Option<Claim>>, Problem> {
    awaited(&installation, &id, |pairing| pairing.claim).await.map(Json)
}

/// Answer the claim
#[utoipa::path(post, path = "/v1/pairings/{id}", params(("id" = String, Path)), request_body = Certified, responses((status = 200, description = "Passed on"), Problem))]
pub(super) async fn certify(
    State(installation): Shared,
    _: Admin,
    Path(id): Path<String>,
    Body(answer): Body<Certified>,
) -> Result<Json<()>, Problem> {
    installation.store.answer_pairing(&id, &json::to_string(&answer)).await?.then_some(Json(())).ok_or_else(gone)
}

/// Claim a pairing for a browser's key; only the first claim counts
#[utoipa::path(post, path = "/v1/pairings/{id}/claim", security(()), params(("id" = String, Path)), request_body = Claim, responses(
    (status = 200, description = "The certificate", body = Certified), Problem,
))]
pub(super) async fn claim(
    State(installation): Shared,
    Path(id): Path<String>,
    Body(claim): Body<Claim>,
) -> Result<Json<Certified>, Problem> {
    // Read first, so that a stranger's guesses write nothing.
    let is_free = installation.store.pairing(&id, Timestamp::now()).await?.is_some_and(|own| own.claim.is_none());
    if !is_free || !installation.store.claim_pairing(&id, &json::to_string(&claim)).await? {
        return Err(gone());
    }
    awaited(&installation, &id, |pairing| pairing.answer).await?.map(Json).ok_or_else(gone)
}
