//! Every way in which a request does not go, in words for the agent.
//!
//! The words say why and what to do next. They hold no credential, no unsealed text, and no way to approve.

use std::time::Duration;

use crate::approval::QuorumError;
use crate::tier::Tier;
use crate::time::spoken;
use crate::token::Rate;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "it is waiting for human approval (request {approval}, {votes} of {needed} approvals so far). Tell the user, \
         and once it is approved make the same call again, with the same arguments."
    )]
    Pending { approval: String, votes: usize, needed: usize },
    #[error("a person denied it{}. Do not try again or work around this; ask the user how to go on.", said(.comment))]
    ApprovalDenied { approval: String, comment: Option<String> },
    #[error("nobody approved it in time. If it is still wanted, tell the user and make the call again.")]
    ApprovalExpired { approval: String },
    #[error("{0} of your calls are already waiting for approval. Ask the user to settle those first.")]
    QueueFull(usize),
    #[error("{0}. Tell the user that sint needs more approvers for it.")]
    NoQuorum(QuorumError),
    #[error("your token does not cover it. Use what is listed, or ask the user for a wider token.")]
    OutOfScope,
    #[error("it is {tier}, and nothing above {highest} is allowed here. Ask the user if it is needed.")]
    TierExceeded { tier: Tier, highest: Tier },
    #[error("your token has expired. Ask the user for a new one.")]
    TokenExpired,
    #[error("your token has been revoked. Ask the user for a new one.")]
    TokenRevoked,
    #[error("it names sint's own files or admin address, which no agent may touch. Do not work around this.")]
    OwnFiles,
    #[error("the operator's rule \"{0}\" forbids it. Do not work around this; ask the user how to go on.")]
    Rule(String),
    #[error("reading it needs approval, which only a tool call can wait for. Read it with a tool.")]
    NeedsTool,
    #[error("your token is limited to `{0}`. Stay within that, or ask the user for a wider token.")]
    BeyondLimit(String),
    #[error("the limit of {rate} calls is used up. Try again in {}.", spoken(*.free_in + Duration::from_secs(1)))]
    RateLimited { rate: Rate, free_in: Duration },
    #[error("an operator has stopped these calls. Tell the user, and do not try again until they say so.")]
    Stopped,
    #[error("too many of your calls were refused in a row, so you are stopped for now. Tell the user.")]
    BreakerOpen,
    #[error("the server no longer matches what was reviewed and sealed. Ask the user to review it.")]
    SurfaceChanged,
    #[error("this server has no sealed {0} of that name. List them, and use one that is listed.")]
    NotSealed(&'static str),
    #[error("you have no task with that id.")]
    NoSuchTask,
    #[error("the method `{0}` is not one that sint relays in this protocol revision.")]
    UnknownMethod(String),
    #[error("its arguments are not valid: {0}. Correct them and call again.")]
    BadArguments(String),
    #[error(
        "sint cannot reach its {0}, and lets nothing go unchecked. Try again shortly, and tell the user if it lasts."
    )]
    Unavailable(&'static str),
}

fn said(comment: &Option<String>) -> String {
    comment.as_ref().map_or_else(String::new, |comment| format!(", saying: \"{comment}\""))
}

impl Refusal {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Pending { .. } => "approval_pending",
            Self::ApprovalDenied { .. } => "approval_denied",
            Self::ApprovalExpired { .. } => "approval_expired",
            Self::QueueFull(_) | Self::RateLimited { .. } => "rate_limited",
            Self::NoQuorum(_) => "quorum_unreachable",
            Self::OutOfScope | Self::BeyondLimit(_) => "out_of_scope",
            Self::TierExceeded { .. } => "tier_exceeded",
            Self::TokenExpired => "token_expired",
            Self::TokenRevoked => "token_revoked",
            Self::OwnFiles | Self::Rule(_) | Self::NeedsTool => "policy_denied",
            Self::Stopped | Self::BreakerOpen => "stopped",
            Self::SurfaceChanged => "surface_changed",
            Self::NotSealed(_) => "not_sealed",
            Self::NoSuchTask => "unknown_task",
            Self::UnknownMethod(_) => "unknown_method",
            Self::BadArguments(_) => "invalid_arguments",
            Self::Unavailable(_) => "unavailable",
        }
    }

    /// Whether the agent tried something that it may not, as opposed to being unlucky. The breaker counts these.
    pub fn is_overreach(&self) -> bool {
        matches!(
            self,
            Self::OutOfScope
                | Self::BeyondLimit(_)
                | Self::TierExceeded { .. }
                | Self::OwnFiles
                | Self::Rule(_)
                | Self::ApprovalDenied { .. }
        )
    }

    pub fn approval(&self) -> Option<&str> {
        match self {
            Self::Pending { approval, .. }
            | Self::ApprovalDenied { approval, .. }
            | Self::ApprovalExpired { approval } => Some(approval),
            _ => None,
        }
    }
}
