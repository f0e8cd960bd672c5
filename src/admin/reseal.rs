//! Sealing a changed server from afar. It takes the T3 quorum, and is bound to the very lock that they were shown.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::auth::Admin;
use super::{ApprovalView, Problem, Shared};
use crate::approval::{Quorum, Seats, Status, Terms};
use crate::audit::{Entry, Event};
use crate::config::files;
use crate::digest::Digest;
use crate::gate::{Installation, Sealed};
use crate::json::Document;
use crate::lock::{Drift, Lock};
use crate::probe::Target;
use crate::queue::Asked;
use crate::tier::Tier;
use crate::time::Timestamp;

const CALLER: &str = "sint";
const TOOL: &str = "reseal";

#[derive(Serialize, utoipa::ToSchema)]
pub(super) struct Resealing {
    resealed: bool,
    approval: Option<ApprovalView>,
}

fn conflict(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::CONFLICT, detail)
}

/// Seal a server anew
///
/// This opens a T3 request that shows the differences. The same call, made once that is approved, seals.
#[utoipa::path(post, path = "/v1/servers/{name}/reseal", params(("name" = String, Path)), responses((status = 200, description = "How far it got", body = Resealing), Problem))]
pub(super) async fn reseal(
    State(installation): Shared,
    admin: Admin,
    Path(name): Path<String>,
) -> Result<Json<Resealing>, Problem> {
    let (by, rules) = (admin.acting()?, installation.rules());
    let config = &rules.config;
    let server = config
        .settings
        .servers
        .get(&name)
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no server of this name is configured"))?;
    // Starting a launch that nobody has reviewed would already run its code.
    let at_terminal = |why: &dyn std::fmt::Display| {
        conflict(format!("it cannot be sealed from here, because {why}; run `sint seal {name}`"))
    };
    installation.sealed(&name).map_err(|_| at_terminal(&"it has no lock for this launch"))?;
    let path = config.lock_of(&name, server);
    let old = Sealed::read_lock(config, &name, server, &path).map_err(conflict)?;
    let clients: Vec<_> =
        installation.store.refusals(&name).await?.into_iter().filter_map(|refused| refused.client).collect();
    let (fresh, _) = Target { config, name: &name, server }
        .seal(Some(&old), &clients, &[])
        .await
        .map_err(|failure| at_terminal(&failure))?;
    let drift = old.drift(&fresh);
    if drift.grade().is_some() {
        let lock = fresh.worded_as(&old);
        if let Some(waiting) = consent(&installation, &name, &lock, &drift, by).await? {
            return Ok(Json(Resealing { resealed: false, approval: Some(waiting) }));
        }
        files::replace(&path, lock.to_file().map_err(conflict)?).map_err(conflict)?;
    }
    installation.store.clear_refusals(&name).await?;
    Ok(Json(Resealing { resealed: true, approval: None }))
}

/// Spends the quorum's approval of `lock`, or returns the request that is still short of it.
async fn consent(
    installation: &Installation,
    name: &str,
    lock: &Lock,
    drift: &Drift,
    by: &str,
) -> Result<Option<ApprovalView>, Problem> {
    let (settings, queue) = (&installation.rules().config.settings, &installation.queue);
    let params = json!({"name": TOOL, "arguments": {"changes": drift.to_string()}});
    let call = json!({"caller": CALLER, "definition": Digest::of(lock.to_text()), "params": params, "server": name});
    let call = Document::parse(call.to_string()).map_err(conflict)?.root().canonical();
    let quorum = Quorum::new(
        settings.quorum(),
        &settings.approvers,
        Seats::default(),
        settings.sign_in().is_some(),
        settings.approval.ttl.0,
    )
    .map_err(conflict)?;
    let reasons = vec![format!("{by} asks to accept these changes to the server.")];
    let terms = Terms {
        caller: CALLER.into(),
        server: name.into(),
        tool: TOOL.into(),
        tier: Tier::T3,
        reasons,
        raised: false,
        quorum: quorum.clone(),
    };
    let (Asked::Opened(request) | Asked::Joined(request)) =
        queue.ask(terms, &call, &call, settings.approval.max_open).await?
    else {
        return Err(conflict("too many requests to reseal are open; settle those first"));
    };
    installation.nudge();
    if request.status != Status::Approved {
        return Ok(Some(request.into()));
    }
    let (digest, roster) = (Digest::of(&call), installation.roster_for(&request.votes).await?);
    let votes = queue.spend(&request.id, digest, &quorum, &roster).await?;
    let votes = votes.ok_or_else(|| conflict("its approval has been used, or no longer suffices"))?;
    let call = RawValue::from_string(call).map_err(conflict)?;
    let entry = Entry {
        server: Some(name),
        by: Some(by),
        code: Some("resealed"),
        approval: Some(&request.id),
        votes: &votes,
        digest: Some(digest),
        call: Some(&call),
        ..Entry::of(Event::Admin)
    };
    installation.ledger.append(Timestamp::now(), &entry).map_err(conflict)?;
    Ok(None)
}
