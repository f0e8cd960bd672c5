//! `sint status`

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{Place, bypass, print};
use crate::admin::{ServerView, Servers};
use crate::text::visible;
use crate::time::Timestamp;

#[derive(Args)]
#[command(after_help = "It starts no server; `sint verify NAME` does.\n\nExample:\n  sint status --json")]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, place: &Place) -> Result<()> {
        let (config, now) = (place.config()?, Timestamp::now());
        let reading = place.with(async |it| {
            Ok((Servers::read(it).await?.servers, it.store.stops(now).await?, it.store.pending_total(now).await?))
        });
        let (servers, stops, pending) = reading.await?;
        let (policy, quorum, approvers) =
            (config.policy_name(), config.settings.quorum(), config.settings.approvers.len());
        let bypasses = bypass::find(&config);
        if self.json {
            print::json(
                &json!({"servers": servers, "policy": policy, "quorum": quorum, "approvers": approvers, "pending": pending, "stops": stops, "clients": bypasses}),
            );
            return Ok(());
        }
        let row = |server: &ServerView| {
            let [t0, t1, t2, t3] = server.tiers;
            [
                server.name.clone(),
                server.state.into(),
                (t0 + t1).to_string(),
                (t2 + t3).to_string(),
                server.protection.clone(),
            ]
        };
        match servers.is_empty() {
            true => print::out("No server is configured. Add one with `sint add NAME -- COMMAND`."),
            false => {
                print::out(print::table(["SERVER", "STATE", "PASS", "ASK", "CONFINEMENT"], servers.iter().map(row)))
            }
        }
        let note = config.rulebook().map_or(", which is broken: see `sint policy check`", |book| {
            if book.observe { ", which holds nothing" } else { "" }
        });
        print::out(format_args!(
            "\nPolicy: {}{note}\nT3 needs {}. Calls waiting: {pending}",
            visible(policy),
            config.settings.spoken_quorum()
        ));
        stops.iter().for_each(|stop| {
            print::out(format_args!("Stopped by {}: {}. Lift it with `sint resume`.", visible(&stop.by), stop.target))
        });
        servers
            .iter()
            .filter_map(|server| server.refusal.as_ref()?.lines().next())
            .for_each(|why| print::out(visible(why)));
        bypasses.iter().for_each(print::out);
        Ok(())
    }
}
