//! Tokens, marks and the stop switch.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::{Admin, Body, Params};
use super::{Problem, Shared};
use crate::gate::Installation;
use crate::store::{Marked, Stop, StopTarget, StoreError};
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::{Claims, Issued, Limit, Rate, Wish};

#[derive(Serialize, ToSchema)]
pub struct TokenView {
    pub id: String,
    pub subject: String,
    pub scopes: Vec<String>,
    pub max_tier: Tier,
    #[schema(value_type = Option<String>)]
    pub rate: Option<Rate>,
    #[schema(value_type = Vec<String>)]
    pub args: Vec<Limit>,
    pub on_behalf_of: Option<String>,
    pub parent: Option<String>,
    pub expires_at: Timestamp,
    /// `live`, `expired` or `revoked`.
    pub status: &'static str,
}

impl TokenView {
    pub fn new(claims: Claims, installation: &Installation) -> Self {
        let status = match () {
            () if installation.is_revoked(&claims) => "revoked",
            () if claims.expires_at() <= Timestamp::now() => "expired",
            () => "live",
        };
        let (expires_at, scopes) = (claims.expires_at(), claims.scopes.iter().map(ToString::to_string).collect());
        let Claims { id, subject, max_tier, rate, args, on_behalf_of, mut parents, .. } = claims;
        Self {
            id,
            subject,
            scopes,
            max_tier,
            rate,
            args,
            on_behalf_of,
            parent: parents.pop().map(|parent| parent.id),
            expires_at,
            status,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Tokens {
    pub tokens: Vec<TokenView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Tokens {
    pub async fn read(installation: &Installation, cursor: &str, limit: u16) -> Result<Self, StoreError> {
        let page = installation.store.tokens(cursor, limit, Timestamp::now()).await?;
        let next_cursor = page.last().filter(|_| page.len() == usize::from(limit)).map(|last| last.id.clone());
        Ok(Self { tokens: page.into_iter().map(|claims| TokenView::new(claims, installation)).collect(), next_cursor })
    }
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct From {
    cursor: Option<String>,
}

/// List the tokens that have not expired
#[utoipa::path(get, path = "/v1/tokens", params(From), responses((status = 200, description = "One page", body = Tokens), Problem))]
pub(super) async fn tokens(
    State(installation): Shared,
    _: Admin,
    Params(from): Params<From>,
) -> Result<Json<Tokens>, Problem> {
    Ok(Json(Tokens::read(&installation, &from.cursor.unwrap_or_default(), 1000).await?))
}

/// Issue a capability token
#[utoipa::path(post, path = "/v1/tokens", request_body = Wish, responses((status = 201, description = "It is shown only now", body = Issued), Problem))]
pub(super) async fn issue(
    State(installation): Shared,
    admin: Admin,
    Body(wish): Body<Wish>,
) -> Result<(StatusCode, Json<Issued>), Problem> {
    Ok((StatusCode::CREATED, Json(installation.issue(wish, admin.acting()?).await?.into())))
}

/// Revoke a token and its descendants
#[utoipa::path(delete, path = "/v1/tokens/{id}", params(("id" = String, Path)), responses((status = 204, description = "Revoked"), Problem))]
pub(super) async fn revoke(
    State(installation): Shared,
    admin: Admin,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    installation.revoke(&id, admin.acting()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub(super) struct Stops {
    stops: Vec<Stop>,
}

async fn current_stops(installation: &Installation) -> Result<Json<Stops>, Problem> {
    Ok(Json(Stops { stops: installation.store.stops(Timestamp::now()).await? }))
}

/// List what is stopped
#[utoipa::path(get, path = "/v1/stop", responses((status = 200, description = "The stops in force", body = Stops), Problem))]
pub(super) async fn stops(State(installation): Shared, _: Admin) -> Result<Json<Stops>, Problem> {
    current_stops(&installation).await
}

/// Stop a server, a caller, or everything
#[utoipa::path(post, path = "/v1/stop", request_body = Option<StopTarget>, responses((status = 200, description = "The stops in force", body = Stops), Problem))]
pub(super) async fn stop(
    State(installation): Shared,
    admin: Admin,
    Body(target): Body<StopTarget>,
) -> Result<Json<Stops>, Problem> {
    installation.stop(target, admin.acting()?).await?;
    current_stops(&installation).await
}

/// Lift the stops of a server, of a caller, or all of them
#[utoipa::path(delete, path = "/v1/stop", params(StopTarget), responses((status = 200, description = "The stops still in force", body = Stops), Problem))]
pub(super) async fn resume(
    State(installation): Shared,
    admin: Admin,
    Params(target): Params<StopTarget>,
) -> Result<Json<Stops>, Problem> {
    Ok(Json(Stops { stops: installation.resume(&target, admin.acting()?).await? }))
}

#[derive(Serialize, ToSchema)]
pub struct Marks {
    pub marks: Vec<Marked>,
}

/// List the live marks
#[utoipa::path(get, path = "/v1/marks", responses((status = 200, description = "Those of every caller", body = Marks), Problem))]
pub(super) async fn marks(State(installation): Shared, _: Admin) -> Result<Json<Marks>, Problem> {
    Ok(Json(Marks { marks: installation.store.marks(None, Timestamp::now()).await? }))
}

/// Clear a caller's marks
#[utoipa::path(delete, path = "/v1/marks/{caller}", params(("caller" = String, Path)), responses((status = 204, description = "Cleared"), Problem))]
pub(super) async fn clear_marks(
    State(installation): Shared,
    admin: Admin,
    Path(caller): Path<String>,
) -> Result<StatusCode, Problem> {
    installation.clear_marks(&caller, admin.acting()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
