//! Grants: listing them, revoking them, and what to suggest for one.

use std::path::{Path as FilePath, PathBuf};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::Admin;
use super::{Problem, Shared};
use crate::approval::{Grant, Terms};
use crate::gate::{Installation, follow_links};
use crate::json::Json as Arguments;
use crate::matcher::{named_paths, normalise};
use crate::store::StoreError;
use crate::time::Timestamp;

#[derive(Serialize, ToSchema)]
pub struct GrantView {
    /// That of the request whose approval left it.
    pub id: String,
    pub approver: String,
    #[serde(flatten)]
    pub grant: Grant,
}

#[derive(Serialize, ToSchema)]
pub struct Grants {
    pub grants: Vec<GrantView>,
}

impl Grants {
    pub async fn read(installation: &Installation) -> Result<Self, StoreError> {
        let ballots = installation.store.grants(Timestamp::now()).await?.into_iter().filter_map(|vote| vote.claimed());
        Ok(Self {
            grants: ballots
                .filter_map(|ballot| {
                    Some(GrantView { id: ballot.request, approver: ballot.approver, grant: ballot.grant? })
                })
                .collect(),
        })
    }
}

/// List the live grants
#[utoipa::path(get, path = "/v1/grants", responses((status = 200, description = "All of them", body = Grants), Problem))]
pub(super) async fn grants(State(installation): Shared, _: Admin) -> Result<Json<Grants>, Problem> {
    Ok(Json(Grants::read(&installation).await?))
}

/// Revoke a grant
#[utoipa::path(delete, path = "/v1/grants/{id}", params(("id" = String, Path)), responses((status = 204, description = "Revoked"), Problem))]
pub(super) async fn revoke_grant(
    State(installation): Shared,
    admin: Admin,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    installation.revoke_grant(&id, admin.acting()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The folder that holds every path in a call, unless that is the root or some path is relative.
pub(super) fn common_folder(arguments: Arguments<'_>) -> Option<String> {
    let parent =
        |path: String| Some(normalise(path.as_ref()).parent().filter(|_| FilePath::new(&path).has_root())?.to_owned());
    let shared = |a: PathBuf, b: PathBuf| {
        a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
    };
    let folder =
        named_paths(arguments).into_iter().map(parent).collect::<Option<Vec<_>>>()?.into_iter().reduce(shared)?;
    Some(real_folder(folder.to_str()?)).filter(|folder| FilePath::new(folder).parent().is_some())
}

/// Where `folder` leads now. A grant names that, since a link can be pointed elsewhere after the vote.
pub(super) fn real_folder(folder: &str) -> String {
    let real = FilePath::new(folder).has_root().then(|| follow_links(folder.as_ref()));
    real.as_deref().and_then(FilePath::to_str).unwrap_or(folder).to_owned()
}

/// The rule that would let such calls go for good.
pub(super) fn permanent_rule(Terms { caller, server, tool, .. }: &Terms, folder: Option<&str>) -> String {
    let line =
        |key: &str, text: &str| format!("{key} = {}\n", crate::text::visible_json(&crate::json::to_string(text)));
    let place = folder.map_or(String::new(), |folder| format!(" under {folder}"));
    [
        "[[rule]]\n".to_owned(),
        line("name", &format!("{server}/{tool}{place} needs no approval")),
        line("caller", &globset::escape(caller)),
        line("tool", &globset::escape(&format!("{server}/{tool}"))),
        folder.map_or(String::new(), |folder| line("all_under", folder)),
        line("tier", "T1"),
    ]
    .concat()
}
