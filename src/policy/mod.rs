//! What may happen to a request: values in, a verdict with its grounds out.

mod file;
mod matching;
mod own;
mod refusal;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

pub use file::{BUILT_IN, Breaker, Mistakes, Rulebook, SAW_ORDERS, SAW_SECRET};
use matching::Shortlist;
pub use own::Own;
use parking_lot::Mutex;
pub use refusal::Refusal;
pub use rule::{Mark, Rule};

use crate::approval::{Approvers, Quorum, Seats};
use crate::digest::Digest;
use crate::json::Json;
use crate::matcher::{Places, Truth};
use crate::mcp::folds_to;
use crate::text::brief;
use crate::tier::{Assessment, Capability, Tier};
use crate::token::{Rate, Token};

/// How many callers' shortlists are kept for one tool.
const MAX_SHORTLISTS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Verdict {
    pub tier: Tier,
    pub outcome: Outcome,
    /// What rules and settings added to the tool's own reasons.
    pub grounds: Vec<String>,
    /// Its arguments or its caller's history made it stricter than calls of its tool usually are.
    pub raised: bool,
    /// What it leaves on its caller if it goes.
    pub marks: Vec<Mark>,
    /// The counters that it uses up if it goes.
    pub rates: Vec<(String, Rate)>,
    /// What would have happened, if the policy only observes.
    pub observed: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Forward,
    Hold(Quorum),
    Deny(Refusal),
}

impl Verdict {
    pub fn plain(tier: Tier, outcome: Outcome) -> Self {
        Self { tier, outcome, grounds: Vec::new(), raised: false, marks: Vec::new(), rates: Vec::new(), observed: None }
    }
}

/// A sealed tool, with what its server's settings say.
#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub server: &'a str,
    pub name: &'a str,
    pub assessment: &'a Assessment,
    /// Changes whenever any of the above does.
    pub identity: Digest,
    pub max_tier: Option<Tier>,
    pub approve_all: bool,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: Tool<'a>,
    /// The names of the parameters that its schema declares.
    pub parameters: &'a [String],
    pub arguments: Option<Json<'a>>,
    pub token: &'a Token,
    pub places: &'a Places,
    /// The caller's live marks, if [`Policy::reads_marks`].
    pub marks: &'a [String],
}

/// The operator's side of a decision.
pub struct Policy {
    pub book: Rulebook,
    pub own: Own,
    pub approvers: Approvers,
    /// Whether people may also approve by signing in.
    sign_in: bool,
    /// How many T3 needs.
    quorum: NonZeroUsize,
    pub ttl: Duration,
    /// By tool, and then by caller.
    shortlists: Mutex<BTreeMap<Digest, BTreeMap<String, Arc<Shortlist>>>>,
}

impl Policy {
    pub fn new(
        book: Rulebook,
        own: Own,
        approvers: Approvers,
        sign_in: bool,
        quorum: NonZeroUsize,
        ttl: Duration,
    ) -> Self {
        Self { book, own, approvers, sign_in, quorum, ttl, shortlists: Mutex::default() }
    }

    fn shortlist(&self, tool: Tool<'_>, token: &Token) -> Arc<Shortlist> {
        let mut all = self.shortlists.lock();
        let by_caller = all.entry(tool.identity).or_default();
        if let Some(known) = by_caller.get(token.caller()) {
            return known.clone();
        }
        if by_caller.len() >= MAX_SHORTLISTS {
            by_caller.clear();
        }
        let list = Arc::new(Shortlist::new(&self.book.rules, tool, token.caller()));
        by_caller.entry(token.caller().to_owned()).or_insert(list).clone()
    }

    pub fn reads_marks(&self, tool: Tool<'_>, token: &Token) -> bool {
        self.shortlist(tool, token).reads_marks
    }

    /// Whether some call of `tool` could go, so that it belongs in a list.
    pub fn shows(&self, tool: Tool<'_>, token: &Token) -> bool {
        let list = self.shortlist(tool, token);
        (self.book.observe || !list.hides) && (list.may_lower || tool.assessment.tier <= highest(tool, token))
    }

    pub fn judge(&self, call: Call<'_>) -> Verdict {
        let mut verdict = Verdict::plain(call.tool.assessment.tier, Outcome::Forward);
        verdict.outcome = self.weigh(call, &mut verdict).unwrap_or_else(Outcome::Deny);
        verdict
    }

    fn weigh(&self, call: Call<'_>, verdict: &mut Verdict) -> Result<Outcome, Refusal> {
        let Call { tool, token, arguments, places, .. } = call;
        arguments.map(|arguments| refuse_case_variants(arguments, call.parameters)).transpose()?;
        let executes = tool.assessment.capabilities.contains(&Capability::Execute);
        let paths = arguments.map(|arguments| self.own.paths_in(arguments, executes, places)).transpose()?;
        token
            .broken_limit(tool.name, arguments, places)
            .map_or(Ok(()), |limit| Err(Refusal::BeyondLimit(limit.to_string())))?;

        let met = self.shortlist(tool, token).met(&self.book.rules, call, &paths.unwrap_or_default());
        apply(tool, &met, verdict);
        let denial =
            met.iter().find(|(rule, _)| rule.deny || rule.hide).map(|(rule, _)| Refusal::Rule(rule.name.clone()));
        let outcome = match denial {
            Some(refusal) => Err(refusal),
            None if verdict.tier.needs_approval() => self.quorum_for(verdict, &met, token).map(Outcome::Hold),
            None => Ok(Outcome::Forward),
        };
        if verdict.tier > highest(tool, token) && (outcome.is_ok() || self.book.observe) {
            return Err(Refusal::TierExceeded { tier: verdict.tier, highest: highest(tool, token) });
        }
        if !self.book.observe {
            return outcome;
        }
        verdict.rates.clear();
        verdict.observed =
            outcome.map_or(Some("would_deny"), |outcome| (outcome != Outcome::Forward).then_some("would_hold"));
        Ok(Outcome::Forward)
    }

    /// Where several rules name a quorum, one approval must satisfy them all.
    fn quorum_for(&self, verdict: &Verdict, met: &[(&Rule, Truth)], token: &Token) -> Result<Quorum, Refusal> {
        let usual = if verdict.tier == Tier::T3 { self.quorum } else { NonZeroUsize::MIN };
        let panels = || met.iter().filter_map(|(rule, truth)| Some((rule.approval.as_ref()?, *truth)));
        let has_floor = met.iter().any(|(rule, _)| rule.at_least.is_some() && rule.approval.is_none());
        // Fewer people than usual is a lowering like any other.
        let needed =
            panels().map(
                |(panel, truth)| if truth == Truth::Yes && !has_floor { panel.needed } else { panel.needed.max(usual) },
            );
        let seats = Seats {
            groups: panels().filter_map(|(panel, _)| panel.of.clone()).collect(),
            except: token.principals().map(str::to_owned).collect(),
        };
        let ttl = panels().filter_map(|(panel, _)| panel.ttl).map(|ttl| ttl.0).min().unwrap_or(self.ttl);
        Quorum::new(needed.max().unwrap_or(usual), &self.approvers, seats, self.sign_in, ttl).map_err(Refusal::NoQuorum)
    }
}

/// Sets the tier and what goes with it. The order of the rules does not matter.
fn apply(tool: Tool<'_>, met: &[(&Rule, Truth)], verdict: &mut Verdict) {
    let sealed = tool.assessment.tier;
    let certain =
        met.iter().filter(|(_, truth)| *truth == Truth::Yes).filter_map(|(rule, _)| rule.tier).max().unwrap_or(sealed);
    let tier_of = |(rule, truth): &(&Rule, Truth)| rule.tier.filter(|tier| *truth == Truth::Yes || *tier >= certain);
    let floor_of = |rule: &Rule| rule.at_least.max(rule.approval.as_ref().map(|_| Tier::T2));
    verdict.tier = met.iter().filter_map(tier_of).fold(certain, Tier::max);
    verdict.tier = met.iter().filter_map(|(rule, _)| floor_of(rule)).fold(verdict.tier, Tier::max);
    for one @ (rule, truth) in met {
        let doubt = if *truth == Truth::Doubt { ", since an argument is not understood" } else { "" };
        let effect = match (tier_of(one), floor_of(rule)) {
            _ if rule.deny || rule.hide => Some("denies it".to_owned()),
            (Some(tier), _) => Some(format!("makes it {tier}")),
            (_, Some(floor)) => Some(format!("makes it at least {floor}")),
            _ => rule.tier.map(|_| "does not lower it".to_owned()),
        };
        verdict.grounds.extend(effect.map(|effect| format!("The rule \"{}\" {effect}{doubt}.", rule.name)));
        let restricts =
            floor_of(rule).is_some() || tier_of(one).is_some_and(|tier| tier >= sealed && tier.needs_approval());
        verdict.raised |= rule.reads_the_call() && restricts;
        verdict.marks.extend(rule.mark.clone());
        verdict.rates.extend(rule.rate.map(|rate| (format!("rule {}", rule.name), rate)));
    }
    if tool.approve_all && verdict.tier == Tier::T1 {
        verdict.tier = Tier::T2;
        verdict.grounds.push("This server needs approval for everything above T0.".into());
    }
}

fn highest(tool: Tool<'_>, token: &Token) -> Tier {
    token.claims().max_tier.min(tool.max_tier.unwrap_or(Tier::T3))
}

/// A server that ignores case would read `Path` where a rule or an approver read `path`.
fn refuse_case_variants(arguments: Json<'_>, parameters: &[String]) -> Result<(), Refusal> {
    for (key, _) in arguments.members().filter(|(key, _)| !parameters.iter().any(|name| name == key)) {
        if let Some(meant) = parameters.iter().find(|name| folds_to(&key, name)) {
            let (found, meant) = (brief(&key, 40), brief(meant, 40));
            return Err(Refusal::BadArguments(format!("`{found}` differs only in case from the parameter `{meant}`")));
        }
    }
    Ok(())
}
