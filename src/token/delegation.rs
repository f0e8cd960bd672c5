//! Making a token from a wish: afresh, or from a parent that it can only narrow.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Claims, Limit, Rate, Scope, Token};
use crate::tier::Tier;
use crate::time::{Span, Timestamp};

pub const MAX_DEPTH: usize = 3;
const USUAL_LIFE: Duration = Duration::from_secs(24 * 3600);
/// A token travels in a header.
const MAX_TERMS: usize = 32;

/// What a new token is to allow. For a child, whatever is left out is the parent's.
#[derive(Clone, Debug, Default, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wish {
    /// The agent that it is for
    #[arg(long)]
    pub subject: Option<String>,
    /// What it may call, as mcp://SERVER/TOOL with `*` as a wildcard
    #[arg(long = "scope", value_name = "SCOPE", num_args = 1..)]
    #[schema(value_type = Vec<String>)]
    pub scopes: Vec<Scope>,
    /// The highest tier that it may call; T2 and T3 still need approval
    #[arg(long, value_name = "TIER")]
    pub max_tier: Option<Tier>,
    /// How long it lasts [default: 24h]
    #[arg(long)]
    pub ttl: Option<Span>,
    /// How often it may call, such as 60/min
    #[arg(long)]
    #[schema(value_type = Option<String>)]
    pub rate: Option<Rate>,
    /// A limit on an argument, such as path.under=/srv/docs
    #[arg(long = "arg", value_name = "[TOOL:]ARG.TEST=VALUE")]
    #[schema(value_type = Vec<String>)]
    pub args: Vec<Limit>,
    /// The approver whom the agent works for, who then cannot approve its calls
    #[arg(long, value_name = "APPROVER")]
    pub on_behalf_of: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ancestor {
    pub id: String,
    pub subject: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WishError {
    #[error("a new token needs a subject and at least one scope")]
    Incomplete,
    #[error("a token has at most {MAX_TERMS} scopes and {MAX_TERMS} limits, and a subject of at most 128 bytes")]
    TooLarge,
    #[error("tokens can be delegated to a depth of {MAX_DEPTH}, and this one is that deep")]
    TooDeep,
    #[error("a child can only narrow its parent, and this would widen its {0}")]
    Widens(&'static str),
}

impl Wish {
    pub fn root(self, now: Timestamp) -> Result<Claims, WishError> {
        let subject = self
            .subject
            .filter(|subject| !subject.is_empty() && !self.scopes.is_empty())
            .ok_or(WishError::Incomplete)?;
        let claims = Claims::new(&subject, self.scopes, now, self.ttl.map_or(USUAL_LIFE, |ttl| ttl.0));
        let (rate, args, on_behalf_of) = (self.rate, self.args, self.on_behalf_of);
        within_size(Claims { max_tier: self.max_tier.unwrap_or(Tier::T3), rate, args, on_behalf_of, ..claims })
    }

    pub fn child_of(self, parent: &Token, now: Timestamp) -> Result<Claims, WishError> {
        let parent = parent.claims();
        if parent.parents.len() >= MAX_DEPTH {
            return Err(WishError::TooDeep);
        }
        let differs = |wished: &String| parent.on_behalf_of.as_ref().is_some_and(|own| own != wished);
        let widenings = [
            ("scope", !self.scopes.iter().all(|wished| parent.scopes.iter().any(|own| own.covers(wished)))),
            ("highest tier", self.max_tier > Some(parent.max_tier)),
            ("life", self.ttl.is_some_and(|ttl| now + ttl.0 > parent.expires_at())),
            ("rate", self.rate.zip(parent.rate).is_some_and(|(wished, own)| wished.exceeds(own))),
            ("choice of approvers", self.on_behalf_of.as_ref().is_some_and(differs)),
        ];
        if let Some((what, _)) = widenings.into_iter().find(|(_, widens)| *widens) {
            return Err(WishError::Widens(what));
        }
        let scopes = if self.scopes.is_empty() { parent.scopes.clone() } else { self.scopes };
        let claims = Claims::new(
            self.subject.as_ref().unwrap_or(&parent.subject),
            scopes,
            now,
            self.ttl.map_or(USUAL_LIFE, |ttl| ttl.0),
        );
        let ancestor = Ancestor { id: parent.id.clone(), subject: parent.subject.clone(), rate: parent.rate };
        within_size(Claims {
            exp: claims.exp.min(parent.exp),
            max_tier: self.max_tier.unwrap_or(parent.max_tier),
            rate: self.rate.or(parent.rate),
            args: [parent.args.clone(), self.args].concat(),
            on_behalf_of: self.on_behalf_of.or(parent.on_behalf_of.clone()),
            parents: [parent.parents.clone(), vec![ancestor]].concat(),
            ..claims
        })
    }
}

fn within_size(claims: Claims) -> Result<Claims, WishError> {
    let fits = claims.scopes.len().max(claims.args.len()) <= MAX_TERMS && claims.subject.len() <= 128;
    if fits { Ok(claims) } else { Err(WishError::TooLarge) }
}
