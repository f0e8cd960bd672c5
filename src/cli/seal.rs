//! `sint seal`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::target::{Launch, Named};
use super::{Exit, Place, print, refused, usage};
use crate::config::{Config, files};
use crate::gate::{Cause, Sealed};
use crate::lock::{Grade, Lock};
use crate::mcp::Section;
use crate::scan::{self, Finding, Severity};
use crate::text::counted;

#[derive(Args)]
#[command(after_help = "Example:\n  sint seal files\n  sint seal --out git.lock.json -- uvx mcp-server-git")]
pub struct Seal {
    /// A configured server, or the name for the one after `--`
    name: Option<String>,
    /// Where to write the lock
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    review: Review,
    #[command(flatten)]
    launch: Launch,
}

/// What the operator accepts in sealing.
#[derive(Args, Clone, Default)]
pub struct Review {
    /// Seal over a lock even if the server has become more dangerous
    #[arg(long)]
    pub accept_escalation: bool,
    /// Seal it in spite of a critical deception finding
    #[arg(long)]
    pub accept_findings: bool,
    /// Whether any drift needs a yes at the terminal.
    #[arg(skip)]
    pub asks: bool,
    /// A tool or prompt whose descriptions differ from start to start, or `instructions`; the sealed text is served
    #[arg(long, value_name = "NAME")]
    pub varying: Vec<String>,
}

impl Seal {
    pub async fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        let named = self.launch.named(&config, self.name.as_deref())?;
        if named.configured && self.out.is_none() && config.settings.servers.get(&named.name) != Some(&named.server) {
            return Err(usage(format!(
                "that changes how `{0}` starts; give it to `sint add {0}`, which saves it too",
                named.name
            )));
        }
        let path = self.out.unwrap_or_else(|| named.lock_path(&config));
        self.review.seal(&config, &named, &path).await.map(drop)
    }
}

impl Review {
    pub async fn seal(&self, config: &Config, named: &Named, path: &Path) -> Result<Lock> {
        let old = match Sealed::read_lock(config, &named.name, &named.server, path) {
            Ok(old) => Some(old),
            Err(unfit) if matches!(unfit.cause, Cause::NoLock(_)) => None,
            Err(unfit) if matches!(unfit.cause, Cause::NewerLock(_)) => return Err(unfit.into()),
            // With nothing to compare with, anything could have been added.
            Err(_) if self.accept_escalation => None,
            Err(unfit) => return Err(refused(format!("{unfit} To replace it unread, add --accept-escalation."))),
        };
        let store = Named::store(config).await?;
        let refusals = match &store {
            Some(store) => store.refusals(&named.name).await?,
            None => Vec::new(),
        };
        let clients: Vec<_> = refusals.into_iter().filter_map(|refused| refused.client).collect();
        let (fresh, survey) = named.look(config, old.as_ref(), &clients, &self.varying).await?;
        if fresh.items().all(|(section, ..)| section <= Section::Capabilities) && survey.resources.is_empty() {
            return Err(refused(format!(
                "`{}` offers no tool, prompt or resource, so there is nothing to seal",
                named.name
            )));
        }
        if let Some(unknown) = self
            .varying
            .iter()
            .find(|marked| *marked != "instructions" && !fresh.items().any(|(_, name, _)| name == *marked))
        {
            return Err(usage(format!("--varying names `{unknown}`, which this server does not offer")));
        }
        let lock = match &old {
            Some(old) => self.replacing(old, fresh).await?,
            None => fresh,
        };
        self.check_findings(old.as_ref(), &lock)?;
        if old.as_ref() == Some(&lock) {
            print::note(format_args!("`{}` has not changed; {} stays as it is.", named.name, path.display()));
        } else {
            let unreadable =
                |why| refused(format!("nothing was sealed, since its lock could not be read again: {why}"));
            files::replace(path, lock.to_file().map_err(unreadable)?)?;
            print::note(format_args!(
                "Sealed {} of `{}` in {}",
                counted(lock.tools.len(), "tool"),
                named.name,
                path.display()
            ));
        }
        if let Some(store) = store {
            store.clear_refusals(&named.name).await?;
            store.close().await;
        }
        Ok(lock)
    }

    async fn replacing(&self, old: &Lock, fresh: Lock) -> Result<Lock> {
        let drift = old.drift(&fresh);
        if drift.grade().is_some() {
            print::note(print::coloured_diff(&drift.to_string()) + "\n");
        }
        let (code, flag) = match drift.grade() {
            Some(Grade::Escalation) if !self.accept_escalation => (4, "--accept-escalation"),
            Some(Grade::Change) if self.asks => (3, "--yes"),
            _ => return Ok(fresh.worded_as(old)),
        };
        if self.asks && print::confirm("Seal this?").await == Some(true) {
            return Ok(fresh.worded_as(old));
        }
        let what = if code == 4 { "escalated" } else { "changed" };
        Err(Exit {
            code,
            message: format!("the server has {what}, and the lock is unchanged. If that is right, add {flag}."),
        }
        .into())
    }

    /// Shows the serious findings that `old` did not have, which were accepted then.
    fn check_findings(&self, old: Option<&Lock>, lock: &Lock) -> Result<()> {
        let found = |lock: &Lock| scan::deceptions(&lock.to_scanned(&lock.server));
        let known = old.map(found).unwrap_or_default();
        let new: Vec<_> = found(lock)
            .into_iter()
            .filter(|finding| finding.severity >= Severity::High && !known.contains(finding))
            .collect();
        new.iter().flat_map(|finding| super::scan::finding_lines(finding, false)).for_each(print::note);
        if new.iter().any(Finding::is_critical_deception) && !self.accept_findings {
            return Err(refused(
                "this server tries to mislead the model, so nothing was sealed. To use it anyway, add --accept-findings.",
            ));
        }
        Ok(())
    }
}
