//! `sint grants`

use anyhow::Result;
use clap::Args;

use super::{Place, print};
use crate::admin::GrantView;
use crate::config::user_name;
use crate::time::{Timestamp, spoken};

#[derive(Args)]
#[command(
    after_help = "`sint approve ID --for 10m` leaves a grant.\n\nExample:\n  sint grants\n  sint grants --revoke 3f9c01ab27de"
)]
pub struct Grants {
    /// End this grant
    #[arg(long, value_name = "ID")]
    revoke: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Grants {
    pub async fn run(self, place: &Place) -> Result<()> {
        let listing = place.with(async |installation| {
            if let Some(id) = &self.revoke {
                installation.revoke_grant(id, &user_name()).await?;
            }
            Ok(crate::admin::Grants::read(installation).await?)
        });
        let all = listing.await?;
        let row = |GrantView { id, approver, grant }: &GrantView| {
            let (tool, left) =
                (format!("{}/{}", grant.server, grant.tool), spoken(grant.until.since(Timestamp::now())));
            [id.clone(), grant.caller.clone(), tool, grant.under.clone().unwrap_or_default(), left, approver.clone()]
        };
        match (self.json, all.grants.is_empty()) {
            (true, _) => print::json(&all),
            (_, true) => print::out("There is no grant."),
            _ => print::out(print::table(["ID", "CALLER", "TOOL", "UNDER", "LEFT", "BY"], all.grants.iter().map(row))),
        }
        Ok(())
    }
}
