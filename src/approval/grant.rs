//! Grants: one caller may use one sealed T2 tool for a while without asking again.
//!
//! A grant is part of the signed vote that made it, so it is no easier to forge than an approval.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Approval, Terms};
use crate::json::Document;
use crate::tier::Tier;
use crate::time::Timestamp;

pub const LONGEST_GRANT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub caller: String,
    pub server: String,
    pub tool: String,
    /// The digest of the tool's sealed definition.
    pub definition: String,
    pub until: Timestamp,
    /// Every path in a call must lie in this folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
}

impl Terms {
    /// Never T3, a call that was raised, or one that needs more than the one person who would grant it.
    pub fn is_grantable(&self) -> bool {
        self.tier == Tier::T2 && !self.raised && self.quorum.needed() == 1
    }
}

impl Grant {
    pub fn is_for(&self, terms: &Terms, definition: &str, now: Timestamp) -> bool {
        let is_same = (&self.caller, &self.server, &self.tool, self.definition.as_str())
            == (&terms.caller, &terms.server, &terms.tool, definition);
        is_same && terms.is_grantable() && now < self.until
    }

    /// Whether a vote on `approval`, cast `at`, may leave this grant.
    pub(super) fn fits(&self, approval: &Approval, at: Timestamp) -> bool {
        let call = Document::parse(approval.call.as_str()).ok();
        let definition = call.as_ref().and_then(|call| call.root().get("definition")?.as_str());
        let is_rooted = self
            .under
            .as_ref()
            .is_none_or(|folder| folder.starts_with('/') || std::path::Path::new(folder).is_absolute());
        definition.is_some_and(|definition| self.is_for(&approval.terms, &definition, at))
            && is_rooted
            && self.until.since(at) <= LONGEST_GRANT
    }
}
