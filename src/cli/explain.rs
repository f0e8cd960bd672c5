//! `sint explain`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::print::{self, paint};
use super::{Place, usage};
use crate::config::files;
use crate::gate::{Gate, Installation};
use crate::json::{self, Document};
use crate::mcp::{self, Request};
use crate::policy::Outcome;
use crate::text::visible;

#[derive(Args)]
#[command(
    after_help = "Nothing is run, recorded or counted.\n\nExample:\n  sint explain files read_file '{\"path\": \"~/.ssh/id_ed25519\"}'"
)]
pub struct Explain {
    server: String,
    tool: String,
    /// The call's arguments
    #[arg(value_name = "ARGS-JSON", default_value = "{}")]
    arguments: String,
    /// Judge it with this capability token, and not the one that `sint run` would mint
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub async fn run(self, place: &Place) -> Result<()> {
        let arguments = Document::parse(self.arguments).map_err(|error| usage(format!("the arguments: {error}")))?;
        let params = format!(r#"{{"name":{},"arguments":{}}}"#, json::to_string(&self.tool), arguments.text());
        let installation = Installation::open(place.config()?).await?;
        let token = match &self.token_file {
            Some(file) => installation.verify(&files::read_text(file)?).map_err(usage)?,
            None => installation.mint(&self.server)?,
        };
        let gate = Gate::new(installation, &self.server);
        let own = gate.sealed()?.assessment(&self.tool).cloned();
        let verdict = gate.explain(&Arc::new(token), Request::parse(&mcp::request(1, "tools/call", &params))?).await;
        let reasons = own.iter().map(|own| format!("The tool is {}. {}", own.tier, own.reasons.join(" ")));
        let mut grounds: Vec<_> = reasons.chain(verdict.grounds).collect();
        grounds.extend(verdict.rates.iter().map(|(rule, rate)| format!("It counts against {rate}, by the {rule}.")));
        grounds.extend(
            verdict
                .marks
                .iter()
                .map(|mark| format!("It leaves the mark `{}` for {}.", mark.name, crate::time::spoken(mark.lasts.0))),
        );
        grounds.extend(verdict.observed.map(|would| format!("The policy only observes, and records `{would}`.")));
        let (outcome, code, says) = match &verdict.outcome {
            Outcome::Forward => ("forward", None, "It goes to the server.".to_owned()),
            Outcome::Hold(quorum) => ("hold", None, {
                let others = quorum.open().map(|open| {
                    open.groups.iter().fold("those who sign in".to_owned(), |all, group| format!("{all}, in `{group}`"))
                });
                format!(
                    "It waits for {} of: {}.",
                    quorum.needed(),
                    Vec::from_iter(quorum.panel().iter().cloned().chain(others)).join(", ")
                )
            }),
            Outcome::Deny(refusal) => ("deny", Some(refusal.code()), format!("The agent is told that {refusal}")),
        };
        if self.json {
            print::json(
                &json!({"outcome": outcome, "tier": verdict.tier, "code": code, "summary": says, "grounds": grounds}),
            );
        } else {
            print::out(format_args!(
                "{} {}",
                paint(print::tier_style(verdict.tier).bold(), format_args!("{} {outcome}", verdict.tier)),
                visible(&says)
            ));
            grounds.iter().for_each(|ground| print::out(format_args!("  {}", visible(ground))));
        }
        Ok(())
    }
}
