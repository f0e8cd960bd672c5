//! The queue over HTTP, and the shape in which every interface shows a request.

use axum::Json;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::auth::{Admin, Body, Params};
use super::grants::{common_folder, permanent_rule, real_folder};
use super::{Problem, Shared};
use crate::approval::{Approval, Ballot, Choice, Grant, Seats, Status, Vote, Voter};
use crate::digest::Digest;
use crate::gate::Installation;
use crate::json::{self, Document};
use crate::tier::Tier;
use crate::time::{Span, Timestamp};

const PAGE: u16 = 100;
const LARGEST_PAGE: u16 = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Approval)]
pub struct ApprovalView {
    pub id: String,
    pub status: Status,
    pub server: String,
    pub tool: String,
    pub caller: String,
    /// With their secrets only while the request is pending.
    #[schema(value_type = Object)]
    pub arguments: Box<RawValue>,
    /// Whatever else the call carries and the approval covers, such as `inputResponses`.
    #[schema(value_type = Object)]
    pub other_parameters: Box<RawValue>,
    /// The digest of the tool's sealed definition.
    pub definition: String,
    pub tier: Tier,
    pub reasons: Vec<String>,
    pub digest: Digest,
    pub needed: usize,
    pub panel: Vec<String>,
    /// Who may vote besides, by signing in.
    pub open_to: Option<Seats>,
    pub votes: Vec<Ballot>,
    /// Whether approving it may leave a grant.
    pub grantable: bool,
    /// The folder that holds all of its paths.
    pub folder: Option<String>,
    /// The policy rule that would make such a grant permanent.
    pub rule: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

impl From<Approval> for ApprovalView {
    /// Everything about the call is read from the text that the digest covers.
    fn from(approval: Approval) -> Self {
        let document = Document::parse(approval.call.as_str()).ok();
        let part = |keys: &[&str]| document.as_ref()?.root().path(keys);
        let text = |keys: &[&str]| part(keys).and_then(|part| part.as_str()).unwrap_or_default().into_owned();
        let raw = |json: &str| RawValue::from_string(json.to_owned()).unwrap_or_default();
        let mut other = String::new();
        part(&["params"]).inspect(|params| params.write_canonical(&["name", "arguments"], &mut other));
        let (grantable, arguments) = (approval.terms.is_grantable(), part(&["params", "arguments"]));
        let folder = arguments.filter(|_| grantable).and_then(common_folder);
        let rule = grantable.then(|| permanent_rule(&approval.terms, folder.as_deref()));
        Self {
            grantable,
            folder,
            rule,
            status: approval.status_at(Timestamp::now()),
            server: text(&["server"]),
            tool: text(&["params", "name"]),
            caller: text(&["caller"]),
            arguments: raw(part(&["params", "arguments"]).map_or("{}", |arguments| arguments.raw())),
            other_parameters: raw(&other),
            definition: text(&["definition"]),
            votes: approval.ballots().collect(),
            needed: approval.terms.quorum.needed(),
            panel: approval.terms.quorum.panel().iter().cloned().collect(),
            open_to: approval.terms.quorum.open().cloned(),
            id: approval.id,
            tier: approval.terms.tier,
            reasons: approval.terms.reasons,
            digest: approval.digest,
            created_at: approval.created_at,
            expires_at: approval.expires_at,
        }
    }
}

/// Lets the same caller use the same tool for a while without asking.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantWish {
    #[serde(rename = "for")]
    pub lasts: Span,
    /// Only for paths in this folder.
    pub under: Option<String>,
}

impl ApprovalView {
    pub fn vote(&self, voter: &Voter, decision: Choice, comment: Option<String>, grant: Option<GrantWish>) -> Vote {
        let at = Timestamp::now();
        let grant = grant.map(|GrantWish { lasts, under }| {
            let [caller, server, tool, definition] =
                [&self.caller, &self.server, &self.tool, &self.definition].map(Clone::clone);
            Grant { caller, server, tool, definition, until: at + lasts.0, under: under.as_deref().map(real_folder) }
        });
        voter.sign(&Ballot {
            request: self.id.clone(),
            digest: self.digest,
            approver: voter.name.clone(),
            decision,
            at,
            comment,
            grant,
        })
    }

    /// Whether what is shown is what the digest stands for, which an approver can check without trusting the daemon.
    pub fn matches_digest(&self) -> bool {
        let others = self.other_parameters.get().trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let others =
            others.filter(|members| !members.trim().is_empty()).map_or(String::new(), |members| format!(",{members}"));
        let [caller, definition, tool, server] =
            [&self.caller, &self.definition, &self.tool, &self.server].map(json::to_string);
        let is_digest = |arguments: &str| {
            let params = format!(r#"{{"name":{tool}{arguments}{others}}}"#);
            let call =
                format!(r#"{{"caller":{caller},"definition":{definition},"params":{params},"server":{server}}}"#);
            Document::parse(call).is_ok_and(|call| Digest::of(call.root().canonical()) == self.digest)
        };
        is_digest(&format!(r#","arguments":{}"#, self.arguments)) || self.arguments.get() == "{}" && is_digest("")
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Page {
    pub approvals: Vec<ApprovalView>,
    /// Pass it as `cursor` for the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Page {
    pub async fn read(
        installation: &Installation,
        status: Option<Status>,
        cursor: Option<&str>,
        limit: Option<u16>,
    ) -> Result<Self, Problem> {
        let cursor = cursor
            .map_or(Ok(0), str::parse)
            .map_err(|_| Problem::bad_request("`cursor` must be a page's `next_cursor`"))?;
        let (approvals, next) =
            installation.queue.list(status, cursor, limit.unwrap_or(PAGE).clamp(1, LARGEST_PAGE)).await?;
        Ok(Self {
            approvals: approvals.into_iter().map(Into::into).collect(),
            next_cursor: next.map(|next| next.to_string()),
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    status: Option<Status>,
    cursor: Option<String>,
    limit: Option<u16>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VoteBody {
    /// On a denial, the agent gets it.
    pub comment: Option<String>,
    pub grant: Option<GrantWish>,
    /// A vote signed elsewhere. Without one, the bearer's key signs.
    pub statement: Option<Vote>,
}

/// List requests for approval, oldest first
#[utoipa::path(get, path = "/v1/approvals", params(Listing), responses((status = 200, description = "One page", body = Page), Problem))]
pub(super) async fn list(
    State(installation): Shared,
    _: Admin,
    Params(listing): Params<Listing>,
) -> Result<Json<Page>, Problem> {
    Page::read(&installation, listing.status, listing.cursor.as_deref(), listing.limit).await.map(Json)
}

/// Show one request
#[utoipa::path(get, path = "/v1/approvals/{id}", params(("id" = String, Path)), responses(
    (status = 200, description = "The request", body = ApprovalView), Problem,
))]
pub(super) async fn show(
    State(installation): Shared,
    _: Admin,
    Path(id): Path<String>,
) -> Result<Json<ApprovalView>, Problem> {
    Ok(Json(installation.queue.get(&id).await?.into()))
}

/// Vote for a request
#[utoipa::path(post, path = "/v1/approvals/{id}/approve", params(("id" = String, Path)), request_body = Option<VoteBody>, responses(
    (status = 200, description = "The request", body = ApprovalView), Problem,
))]
pub(super) async fn approve(
    State(installation): Shared,
    admin: Admin,
    Path(id): Path<String>,
    Body(body): Body<VoteBody>,
) -> Result<Json<ApprovalView>, Problem> {
    vote(&installation, &admin, &id, Choice::Approve, body).await
}

/// Deny a request
#[utoipa::path(post, path = "/v1/approvals/{id}/deny", params(("id" = String, Path)), request_body = Option<VoteBody>, responses(
    (status = 200, description = "The request", body = ApprovalView), Problem,
))]
pub(super) async fn deny(
    State(installation): Shared,
    admin: Admin,
    Path(id): Path<String>,
    Body(body): Body<VoteBody>,
) -> Result<Json<ApprovalView>, Problem> {
    vote(&installation, &admin, &id, Choice::Deny, body).await
}

async fn vote(
    installation: &Installation,
    admin: &Admin,
    id: &str,
    choice: Choice,
    body: VoteBody,
) -> Result<Json<ApprovalView>, Problem> {
    let vote = match body.statement {
        Some(_) if body.comment.is_some() || body.grant.is_some() => {
            return Err(Problem::bad_request("with a `statement`, the comment and the grant belong inside it"));
        }
        Some(vote) if vote.claimed().is_some_and(|ballot| ballot.decision == choice) => vote,
        Some(_) => {
            return Err(Problem::bad_request("the signed statement is not the decision that this route records"));
        }
        None => {
            ApprovalView::from(installation.queue.get(id).await?).vote(admin.voter()?, choice, body.comment, body.grant)
        }
    };
    Ok(Json(installation.vote(id, vote).await?.into()))
}
