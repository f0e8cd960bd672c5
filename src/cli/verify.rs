//! `sint verify`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::target::Launch;
use super::{Place, print, quietly};
use crate::gate::{Cause, Sealed};
use crate::text::counted;

#[derive(Args)]
#[command(
    after_help = "Exits 0 if nothing drifted, 3 on a change, 4 on an escalation, 5 if it cannot tell, 6 with no lock.

Example:\n  sint verify files\n  sint verify --lock git.lock.json -- uvx mcp-server-git"
)]
pub struct Verify {
    /// A configured server, or the name for the one after `--`
    name: Option<String>,
    /// The lock to compare with
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: Launch,
}

impl Verify {
    pub async fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        let named = self.launch.named(&config, self.name.as_deref())?;
        let lock = Sealed::read_lock(
            &config,
            &named.name,
            &named.server,
            &self.lock.unwrap_or_else(|| named.lock_path(&config)),
        )
        .map_err(|unfit| named.unfit(unfit.cause))?;
        // A launch that somebody changed in the config is not run. One typed just now is meant to be.
        let mut drift = lock.launch_drift(&named.server.launch());
        if drift.grade().is_none() || !named.configured {
            drift = lock.drift(&named.look(&config, Some(&lock), &[], &[]).await?.0);
        }
        match (self.json, drift.grade()) {
            (true, grade) => print::json(&json!({"server": named.name, "drift": grade, "changes": drift.changes})),
            (false, None) => {
                print::out(format_args!("`{}` matches its lock: {}.", named.name, counted(lock.tools.len(), "tool")))
            }
            (false, Some(_)) => print::out(print::coloured_diff(&drift.to_string())),
        }
        if drift.grade().is_none() {
            return Ok(());
        }
        let unfit = named.unfit(Cause::Drift(drift));
        print::error(&unfit.to_string());
        Err(quietly(unfit.exit_code()))
    }
}
