//! `sint uninstall`

use anyhow::Result;
use clap::Args;

use super::install::Scope;
use super::{Place, print, quietly};
use crate::clients::{ConfigFile, Journal};
use crate::text::visible;

#[derive(Args)]
#[command(after_help = "A config that has not changed since `sint install` gets its original bytes back. In any other,
only sint's entries are undone. sint's own settings, locks, ledger and backups stay.

Example:
  sint uninstall
  sint uninstall --client codex --dry-run")]
pub struct Uninstall {
    #[command(flatten)]
    scope: Scope,
}

impl Uninstall {
    /// It reads no settings, so that there is a way out while they are broken.
    pub fn run(self, place: &Place) -> Result<()> {
        let (Scope { client, file, dry_run }, journal) = (self.scope, Journal::of(&place.layout()?));
        let named = file.map(|path| ConfigFile::at(&path, client).real_path());
        let mut files = journal.files();
        files.retain(|file| match &named {
            Some(path) => *path == file.real_path(),
            None => client.is_none_or(|client| client == file.client),
        });
        if files.is_empty() {
            print::out("There is nothing of `sint install` to undo.");
            return Ok(());
        }
        let _lock = (!dry_run).then(|| journal.lock()).transpose()?;
        let errors: Vec<_> = files.iter().filter_map(|file| undo(&journal, file, dry_run).err()).collect();
        errors.iter().for_each(|error| print::error(&error.to_string()));
        if errors.is_empty() { Ok(()) } else { Err(quietly(1)) }
    }
}

fn undo(journal: &Journal, file: &ConfigFile, dry_run: bool) -> Result<()> {
    let (document, swaps) = journal.undone(file)?;
    if !dry_run {
        journal.restore(&document)?;
    }
    let names: Vec<_> = swaps.iter().map(|swap| format!("`{}`", swap.from)).collect();
    let (names, path) = (names.join(", "), file.path.display());
    print::out(visible(&match (swaps.is_empty(), dry_run) {
        (true, _) => format!("No entry that sint made is left in {path}."),
        (false, true) => format!("Would restore {names} in {path}."),
        (false, false) => format!("Restored {names} in {path}; restart {}.", file.client),
    }));
    Ok(())
}
