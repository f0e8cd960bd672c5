//! `sint upgrade`

use anyhow::Result;
use clap::Args;

use super::seal::Review;
use super::target::Launch;
use super::{Place, print, usage};
use crate::config::Editor;
use crate::upstream::Package;

#[derive(Args)]
#[command(after_help = "It starts the new version to see what it declares. Without a terminal or --yes, it shows the
differences, changes nothing, and exits 3 or 4.\n\nExample:\n  sint upgrade files\n  sint upgrade git --to 2026.1.14 --yes")]
pub struct Upgrade {
    /// A configured server that npx or uvx starts
    name: String,
    /// This version, and not the newest
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Accept the differences without being asked; an escalation still needs --accept-escalation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    review: Review,
}

impl Upgrade {
    pub async fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        let mut named = Launch::default().named(&config, Some(&self.name))?;
        let not_ours = || {
            usage(format!(
                "`{0}` is not a package that npx or uvx fetches; update it, then run `sint seal {0}`",
                self.name
            ))
        };
        let package = Package::of(&named.server).ok_or_else(not_ours)?;
        let (old, wanted) = (package.pinned_version().map(str::to_owned), package.wanting(self.to.as_deref()));
        let new = named.pin(&config, &wanted).await?;
        if old.as_ref() == Some(&new) {
            print::out(format_args!("`{}` is at {} {new} already.", self.name, wanted.name));
            return Ok(());
        }
        print::note(format_args!("{} {} → {new}\n", wanted.name, old.as_deref().unwrap_or("(not pinned)")));
        let review = Review { asks: !self.yes && !self.review.accept_escalation, ..self.review };
        review.seal(&config, &named, &named.lock_path(&config)).await?;
        let mut editor = Editor::open(config.layout)?;
        editor.set_server(&named.name, &named.server);
        editor.save()?;
        print::out(format_args!("`{}` is now at {} {new}.", self.name, wanted.name));
        Ok(())
    }
}
