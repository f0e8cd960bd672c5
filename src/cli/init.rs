//! `sint init`

use anyhow::Result;
use clap::Args;

use super::{Place, print};
use crate::config::{Config, Editor};
use crate::store::Store;

#[derive(Args)]
#[command(after_help = "Example:\n  sint init\n  SINT_HOME=/var/lib/sint sint init")]
pub struct Init {}

impl Init {
    pub async fn run(self, place: &Place) -> Result<()> {
        let (config, made) = initialise(place).await?;
        print::out(if made { "sint is set up." } else { "sint is set up already; nothing changed." });
        let places =
            [("Settings", config.layout.config.clone()), ("Keys", config.keys().0), ("Ledger", config.ledger_folder())];
        for (what, path) in places {
            print::out(format_args!("  {what:9} {}", path.display()));
        }
        for (name, approver) in &config.settings.approvers {
            approver.keys.iter().for_each(|key| print::out(format_args!("  {:9} {name}, {key}", "Approver")));
        }
        if config.settings.servers.is_empty() {
            print::out("Next: sint add NAME -- COMMAND");
        }
        Ok(())
    }
}

/// Makes whatever is missing, and says whether anything was.
pub async fn initialise(place: &Place) -> Result<(Config, bool)> {
    let mut editor = Editor::open(place.layout()?)?;
    let made = editor.initialise()?;
    let config = editor.save()?;
    Store::open(&config).await?.close().await;
    Ok((config, made))
}
