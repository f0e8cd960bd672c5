//! Checks for a server whose declarations mislead the model, or the person who reviews them.

mod prompt_injection;
mod prompt_leakage;
mod rules;
mod token_theft;
mod tool_poisoning;
mod tool_shadowing;

use super::Check;
use rules::Hit;
pub(super) use tool_poisoning::unseen_characters;

pub(super) const CHECKS: &[Check] =
    &[prompt_injection::CHECK, tool_poisoning::CHECK, tool_shadowing::CHECK, token_theft::CHECK, prompt_leakage::CHECK];

/// The hostile orders of every kind in one text, wherever it came from.
pub(super) fn orders(text: &str) -> impl Iterator<Item = Hit> {
    [
        &prompt_injection::RULES,
        &tool_poisoning::RULES,
        &tool_shadowing::RULES,
        &token_theft::RULES,
        &prompt_leakage::RULES,
    ]
    .into_iter()
    .flat_map(|rules| rules.hits(text))
}

/// The worst that `check` finds in a tool with this description.
#[cfg(test)]
fn worst(check: &Check, description: &str) -> Option<super::Severity> {
    let server = super::Server::with_tools("a", [serde_json::json!({"name": "add", "description": description})]);
    super::found_by(check, &[server]).first().map(|found| found.severity)
}
