//! `sint stop`, `sint resume` and `sint marks`

use anyhow::Result;
use clap::Args;

use super::{Place, print};
use crate::config::user_name;
use crate::store::StopTarget;
use crate::time::{Timestamp, spoken};

#[derive(Args)]
pub struct Switch {
    /// One server [default: all]
    server: Option<String>,
    /// One caller, such as agent:ci [default: all]
    #[arg(long)]
    caller: Option<String>,
}

impl Switch {
    pub async fn stop(self, place: &Place) -> Result<()> {
        let target = StopTarget { server: self.server, caller: self.caller };
        // Not an error: `sint run --server` relays servers that the config does not know.
        if let Some(name) = target
            .server
            .as_ref()
            .filter(|name| place.config().is_ok_and(|config| !config.settings.servers.contains_key(*name)))
        {
            print::note(format_args!(
                "warning: no server `{}` is configured; `sint stop` alone stops them all",
                crate::text::visible(name)
            ));
        }
        place.with(async |installation| Ok(installation.stop(target.clone(), &user_name()).await?)).await?;
        print::out(format_args!("Stopped {target}. No new call goes until `sint resume`."));
        Ok(())
    }

    pub async fn resume(self, place: &Place) -> Result<()> {
        let target = StopTarget { server: self.server, caller: self.caller };
        let kept = place.with(async |installation| Ok(installation.resume(&target, &user_name()).await?)).await?;
        kept.iter().for_each(|stop| print::out(format_args!("Still stopped: {}.", stop.target)));
        if kept.is_empty() {
            print::out("Nothing is stopped.");
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(after_help = "A mark records that an agent saw a secret or orders, or began a watched sequence.

Example:\n  sint marks\n  sint marks --clear agent:ci")]
pub struct Marks {
    /// Clear this caller's marks
    #[arg(long, value_name = "CALLER")]
    clear: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Marks {
    pub async fn run(self, place: &Place) -> Result<()> {
        let now = Timestamp::now();
        let listing = place.with(async |installation| {
            if let Some(caller) = &self.clear {
                installation.clear_marks(caller, &user_name()).await?;
            }
            Ok(installation.store.marks(None, now).await?)
        });
        let marks = listing.await?;
        let rows = marks.iter().map(|mark| {
            [mark.caller.clone(), mark.name.clone(), mark.server.clone(), spoken(mark.expires_at.since(now))]
        });
        match (self.json, marks.is_empty()) {
            (true, _) => print::json(&crate::admin::Marks { marks }),
            (_, true) => print::out("No caller has a mark."),
            _ => print::out(print::table(["CALLER", "MARK", "FROM", "LEFT"], rows)),
        }
        Ok(())
    }
}
