//! One rule: when it applies, and what it then does.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::Tool;
use crate::matcher::{Globs, Test, Truth};
use crate::tier::{Capability, Tier};
use crate::time::Span;
use crate::token::Rate;

#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub name: String,
    /// Its file and line.
    pub place: String,

    pub(super) server: Option<Globs>,
    /// Over `SERVER/TOOL`.
    pub(super) tool: Option<Globs>,
    pub(super) caller: Option<Globs>,
    pub(super) is_tier: Vec<Tier>,
    pub(super) capability: Vec<Capability>,
    pub(super) outward: Option<bool>,
    pub(super) args: Vec<(String, Test)>,
    /// Every path that the arguments name lies in one of these folders.
    pub(super) all_under: Option<Test>,
    /// Over every path that any argument names.
    pub(super) paths: Option<Globs>,
    pub(super) except_paths: Option<Globs>,
    pub(super) has_secret: bool,
    /// The caller carries one of these marks.
    pub(super) after: Vec<String>,

    pub(super) tier: Option<Tier>,
    pub(super) at_least: Option<Tier>,
    pub(super) deny: bool,
    pub(super) hide: bool,
    pub(super) rate: Option<Rate>,
    pub(super) approval: Option<Panel>,
    pub(super) mark: Option<Mark>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Panel {
    pub(super) needed: NonZeroUsize,
    /// A group. Without one, every approver.
    pub(super) of: Option<String>,
    pub(super) ttl: Option<Span>,
}

/// Something that a caller did or saw, remembered for a while.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    pub name: String,
    #[serde(rename = "for")]
    pub lasts: Span,
}

impl Rule {
    /// The conditions that are the same for every call of a tool.
    pub fn is_about(&self, tool: Tool<'_>) -> bool {
        let assessment = tool.assessment;
        let named = |globs: &Option<Globs>, name: &str| {
            globs.as_ref().is_none_or(|globs| globs.matches(name.as_ref()) != Truth::No)
        };
        (self.is_tier.is_empty() || self.is_tier.contains(&assessment.tier))
            && (self.capability.is_empty()
                || self.capability.iter().any(|wanted| assessment.capabilities.contains(wanted)))
            && self.outward.is_none_or(|outward| outward == assessment.outward)
            && named(&self.server, tool.server)
            && named(&self.tool, &format!("{}/{}", tool.server, tool.name))
    }

    pub(super) fn is_for(&self, caller: &str) -> bool {
        self.caller.as_ref().is_none_or(|globs| globs.matches(caller.as_ref()) != Truth::No)
    }

    pub(super) fn reads_the_call(&self) -> bool {
        !self.args.is_empty() || self.all_under.is_some() || self.reads_anywhere()
    }

    /// It holds when something is found somewhere, which says nothing about the rest of the call.
    pub(super) fn reads_anywhere(&self) -> bool {
        self.paths.is_some() || self.has_secret || !self.after.is_empty()
    }

    /// Whether it names tools or servers, and so can name ones that do not exist.
    pub fn names_tools(&self) -> bool {
        self.server.is_some() || self.tool.is_some()
    }

    /// What is wrong with it as a whole.
    pub(super) fn fault(&self) -> Option<&'static str> {
        let does = [
            self.tier.is_some(),
            self.at_least.is_some(),
            self.deny,
            self.hide,
            self.rate.is_some(),
            self.approval.is_some(),
            self.mark.is_some(),
        ];
        let faults = [
            (self.name.is_empty(), "the rule needs a `name`"),
            (
                !does.contains(&true),
                "the rule does nothing; give it `tier`, `at_least`, `deny`, `hide`, `rate`, `approval` or `mark`",
            ),
            (
                self.hide && self.reads_the_call(),
                "a list has no arguments, so `hide` cannot depend on them; use `deny`",
            ),
            (
                self.tier.is_some() && self.reads_anywhere(),
                "`paths`, `has_secret` and `after` may only restrict; use `at_least` for `tier`",
            ),
            (self.except_paths.is_some() && self.paths.is_none(), "`except_paths` needs `paths`"),
            (
                self.approval.is_some() && self.tier.is_some_and(|tier| !tier.needs_approval()),
                "`approval` needs a tier of T2 or T3",
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map(|(_, fault)| fault)
    }
}
