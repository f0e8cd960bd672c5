//! `sint pending`

use anyhow::Result;
use clap::Args;

use super::Place;
use super::desk::{Access, Desk};
use super::print::{self, BOLD, DIM, paint};
use crate::admin::{ApprovalView, Page};
use crate::approval::Status;
use crate::json::Document;
use crate::text::{visible, visible_json, visible_lines};
use crate::time::{Timestamp, spoken};

#[derive(Args)]
#[command(
    after_help = "Example:\n  sint pending\n  sint pending --watch\n  sint pending --json --url https://sint.internal:7468"
)]
pub struct Pending {
    /// List requests in this state
    #[arg(long, value_enum, default_value = "pending")]
    status: Status,
    /// Print what GET /v1/approvals answers
    #[arg(long)]
    json: bool,
    /// Show each call as it arrives, and answer it with one key
    #[arg(long, conflicts_with_all = ["status", "json"])]
    watch: bool,
    #[command(flatten)]
    access: Access,
}

impl Pending {
    pub async fn run(self, place: &Place) -> Result<()> {
        if self.watch {
            return super::watch::run(place, &self.access).await;
        }
        let desk = Desk::open(place, &self.access).await?;
        let approvals = desk.list(self.status).await?;
        desk.close().await;
        match approvals.first() {
            _ if self.json => print::json(&Page { approvals, next_cursor: None }),
            None => print::out(format_args!("No call is {}.", self.status.as_str())),
            Some(first) => {
                approvals.iter().for_each(|approval| print::out(card(approval) + "\n"));
                if self.status == Status::Pending {
                    print::out(format_args!("Answer with `sint approve {0}` or `sint deny {0}`.", visible(&first.id)));
                }
            }
        }
        Ok(())
    }
}

/// All that a person needs to decide. Nothing is cut off, and nothing can hide.
pub fn card(approval: &ApprovalView) -> String {
    let ApprovalView { id, tier, server, tool, caller, needed, .. } = approval;
    let mut lines = vec![format!(
        "{}  {}  {}  {}",
        paint(BOLD, visible(id)),
        paint(print::tier_style(*tier), format_args!("{tier} {}", tier.risk())),
        paint(BOLD, visible(&format!("{server}/{tool}"))),
        paint(DIM, format_args!("asked by {}", visible(caller))),
    )];
    let documents = [&approval.arguments, &approval.other_parameters].map(|json| Document::parse(json.get()).ok());
    for (key, value) in documents.iter().flatten().flat_map(|document| document.root().members()) {
        let shown = match value.as_str().filter(|text| text.contains('\n')) {
            Some(text) => visible_lines(&text).split('\n').map(|line| format!("\n    | {line}")).collect(),
            None => format!(" {}", visible_json(value.raw())),
        };
        lines.push(format!("  {}:{shown}", visible(&key)));
    }
    lines.push(paint(DIM, format_args!("  {}", visible(&approval.reasons.join(" ")))));
    let voters: Vec<_> = approval.votes.iter().map(|vote| visible(&vote.approver)).collect();
    let voters = if voters.is_empty() { String::new() } else { format!(" ({})", voters.join(", ")) };
    let state = match approval.status {
        Status::Pending => format!("{} left", spoken(approval.expires_at.since(Timestamp::now()))),
        settled => settled.as_str().to_owned(),
    };
    lines.push(paint(DIM, format_args!("  {} of {needed} votes{voters}, {state}", approval.votes.len())));
    lines.join("\n")
}
