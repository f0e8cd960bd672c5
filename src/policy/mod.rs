//! What may happen to a request: values and the time in, a verdict with its grounds out.

mod own;
mod paths;
mod refusal;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::time::Duration;

pub use own::Own;
pub use paths::{Places, normalise};
pub use refusal::Refusal;

use crate::approval::{Approvers, Quorum};
use crate::json::Json;
use crate::mcp::folds_to;
use crate::text::brief;
use crate::tier::{Assessment, Capability, Tier};
use crate::token::Token;

#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Verdict {
    Forward { tier: Tier },
    Hold { tier: Tier, reasons: Vec<String>, quorum: Quorum },
    Deny { tier: Tier, refusal: Refusal },
}

/// One call of a sealed tool.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub sealed: &'a Assessment,
    /// The names of the parameters that its schema declares.
    pub parameters: &'a [String],
    pub arguments: Option<Json<'a>>,
    pub token: &'a Token,
    pub places: &'a Places,
}

/// The operator's side of a decision.
#[derive(Clone, Debug)]
pub struct Policy {
    pub own: Own,
    pub approvers: Approvers,
    /// How many T3 needs.
    pub quorum: NonZeroUsize,
    pub ttl: Duration,
}

impl Policy {
    pub fn judge(&self, call: Call<'_>) -> Verdict {
        let tier = call.sealed.tier;
        self.permit(call, tier).unwrap_or_else(|refusal| Verdict::Deny { tier, refusal })
    }

    fn permit(&self, call: Call<'_>, tier: Tier) -> Result<Verdict, Refusal> {
        let claims = call.token.claims();
        if !call.token.allows(call.server, call.tool) {
            return Err(Refusal::OutOfScope);
        }
        if let Some(arguments) = call.arguments {
            refuse_case_variants(arguments, call.parameters)?;
            self.own.refuse(arguments, call.sealed.capabilities.contains(&Capability::Execute), call.places)?;
        }
        if tier > claims.max_tier {
            return Err(Refusal::TierExceeded { tier, highest: claims.max_tier });
        }
        if !tier.needs_approval() {
            return Ok(Verdict::Forward { tier });
        }
        let panel = self.approvers.keys().filter(|name| Some(*name) != claims.on_behalf_of.as_ref());
        let needed = if tier == Tier::T3 { self.quorum } else { NonZeroUsize::MIN };
        let quorum = Quorum::new(needed, panel.cloned().collect(), self.ttl).map_err(Refusal::NoQuorum)?;
        Ok(Verdict::Hold { tier, reasons: call.sealed.reasons.clone(), quorum })
    }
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
