//! Grants: listing them, revoking them, and what to suggest for one.

use std::path::{Path as FilePath, PathBuf};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::Admin;
use super::{Problem, Shared};
use crate::approval::Grant;
use crate::gate::Installation;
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
    let parent = |(_, path): (String, String)| {
        Some(normalise(path.as_ref()).parent().filter(|_| FilePath::new(&path).has_root())?.to_owned())
    };
    let shared = |a: PathBuf, b: PathBuf| {
        a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
    };
    let folder =
        named_paths(arguments).into_iter().map(parent).collect::<Option<Vec<_>>>()?.into_iter().reduce(shared)?;
    folder.parent().and(folder.to_str()).map(str::to_owned)
}

/// The rule that would let such calls go for good. `None` if a rule could not say as much as the grant does.
pub(super) fn permanent_rule(
    server: &str,
    tool: &str,
    arguments: Option<Arguments<'_>>,
    folder: Option<&str>,
) -> Option<String> {
    let quoted = |text: &str| crate::text::visible_json(&crate::json::to_string(text)).into_owned();
    let name = format!(
        "{server}/{tool}{} needs no approval",
        folder.map_or(String::new(), |folder| format!(" under {folder}"))
    );
    let mut lines = vec![
        "[[rule]]".to_owned(),
        format!("name = {}", quoted(&name)),
        format!("tool = {}", quoted(&globset::escape(&format!("{server}/{tool}")))),
    ];
    if let Some((arguments, folder)) = arguments.zip(folder) {
        let keys: std::collections::BTreeSet<_> = named_paths(arguments).into_iter().map(|(key, _)| key).collect();
        for key in keys {
            arguments.get(&key).filter(|value| {
                value.kind() != crate::json::Kind::Object
                    && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            })?;
            lines.push(format!("args.{key}.under = {}", quoted(folder)));
        }
    }
    Some(lines.join("\n") + "\ntier = \"T1\"\n")
}
