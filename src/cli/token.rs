//! `sint token`

use anyhow::Result;
use clap::{Args, Subcommand};

use super::{Place, print, usage};
use crate::audit::{Entry, Event};
use crate::config::Span;
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::{Claims, Scope};

#[derive(Subcommand)]
pub enum Token {
    /// Print a new capability token
    #[command(
        after_help = "Example:\n  sint token issue --subject agent:ci --scope 'mcp://files/read_*' --max-tier T1 --ttl 8h"
    )]
    Issue(Issue),
}

#[derive(Args)]
pub struct Issue {
    /// The agent that it is for
    #[arg(long)]
    subject: String,
    /// What it may call, as mcp://SERVER/TOOL with `*` as a wildcard
    #[arg(long, required = true, num_args = 1..)]
    scope: Vec<Scope>,
    /// The highest tier that it may call; T2 and T3 still need approval
    #[arg(long, value_name = "TIER", default_value = "T3")]
    max_tier: Tier,
    /// How long it lasts
    #[arg(long, default_value = "24h")]
    ttl: Span,
    /// The approver whom the agent works for, who then cannot approve its calls
    #[arg(long, value_name = "APPROVER")]
    on_behalf_of: Option<String>,
}

impl Token {
    pub async fn run(self, place: &Place) -> Result<()> {
        let Self::Issue(issue) = self;
        place
            .with(async |installation| {
                let rules = installation.rules();
                // A misspelt name would let that person approve their own agent's calls.
                if let Some(name) =
                    issue.on_behalf_of.as_ref().filter(|name| !rules.policy.approvers.contains_key(*name))
                {
                    return Err(usage(format!("`{name}` is not an approver; see `sint approver list`")));
                }
                let mut claims = Claims::new(&issue.subject, issue.scope, Timestamp::now(), issue.ttl.0);
                (claims.max_tier, claims.on_behalf_of) = (issue.max_tier, issue.on_behalf_of);
                let token = installation.sign(&claims)?;
                installation.store.add_token(&claims).await?;
                let entry = Entry {
                    code: Some("token_issued"),
                    caller: Some(&claims.subject),
                    token: Some(&claims.id),
                    ..Entry::of(Event::Admin)
                };
                installation.ledger.append(Timestamp::now(), &entry)?;
                print::out(token);
                Ok(())
            })
            .await
    }
}
