//! `sint approve` and `sint deny`

use anyhow::Result;
use clap::Args;

use super::desk::{Access, Desk};
use super::{Place, print};
use crate::admin::{ApprovalView, GrantWish};
use crate::approval::{Choice, Status};
use crate::text::{counted, visible};
use crate::time::Span;

#[derive(Args)]
pub struct Vote {
    /// The request, from `sint pending`
    id: String,
    /// Kept with the vote; on a denial, the agent gets it
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Print the request as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    vote: Vote,
    /// Also let this caller use this T2 tool for so long without asking
    #[arg(long = "for", value_name = "SPAN")]
    lasts: Option<Span>,
    /// Only for paths in this folder
    #[arg(long, value_name = "FOLDER", requires = "lasts")]
    under: Option<String>,
}

impl Approve {
    pub async fn run(self, place: &Place) -> Result<()> {
        self.vote.run(place, Choice::Approve, self.lasts.map(|lasts| GrantWish { lasts, under: self.under })).await
    }
}

impl Vote {
    pub async fn run(self, place: &Place, choice: Choice, grant: Option<GrantWish>) -> Result<()> {
        let voter = self.access.who.voter(&place.config()?)?;
        let desk = Desk::open(place, &self.access).await?;
        let voted = async { desk.vote(&voter, &desk.get(&self.id).await?, choice, self.comment, grant).await }.await;
        desk.close().await;
        if self.json {
            print::json(&voted?)
        } else {
            print::out(outcome(&voted?))
        }
        Ok(())
    }
}

pub fn outcome(approval: &ApprovalView) -> String {
    let call = visible(&format!("{}/{}", approval.server, approval.tool)).into_owned();
    match approval.status {
        Status::Denied => format!("Denied {call}."),
        Status::Pending => format!(
            "Voted for {call}. It needs {}.",
            counted(approval.needed.saturating_sub(approval.votes.len()), "more approval")
        ),
        _ if let Some(grant) = approval.votes.last().and_then(|vote| vote.grant.as_ref()) => {
            let under = grant.under.as_ref().map_or(String::new(), |folder| format!(" under {}", visible(folder)));
            format!(
                "Approved {call}, and allowed it{under} until {}. `sint grants --revoke {}` ends that.",
                grant.until,
                visible(&approval.id)
            )
        }
        _ => format!("Approved {call}. It runs once: now if its caller is still waiting, or else when it calls again."),
    }
}
