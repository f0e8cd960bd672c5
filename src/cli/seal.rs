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
    /// A tool or prompt whose descriptions differ from start to start, or `instructions`; the sealed text is served
    #[arg(long, value_name = "NAME")]
    pub varying: Vec<String>,
}

impl Seal {
    pub async fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        let named = self.launch.named(&config, self.name.as_deref())?;
        let path = self.out.unwrap_or_else(|| named.lock_path(&config));
        self.review.seal(&config, &named, &path).await.map(drop)
    }
}

impl Review {
    pub async fn seal(&self, config: &Config, named: &Named, path: &Path) -> Result<Lock> {
        let old = match Sealed::read_lock(config, &named.name, &named.server, path) {
            Ok(old) => Some(old),
            Err(unfit) if matches!(unfit.cause, Cause::NoLock(_)) => None,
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
            Some(old) => self.replacing(old, fresh)?,
            None => fresh,
        };
        if old.as_ref() == Some(&lock) {
            print::note(format_args!("`{}` has not changed; {} stays as it is.", named.name, path.display()));
        } else {
            files::replace(path, lock.to_text())?;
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

    fn replacing(&self, old: &Lock, fresh: Lock) -> Result<Lock> {
        let drift = old.drift(&fresh);
        if drift.grade().is_some() {
            print::note(print::coloured_diff(&drift.to_string()) + "\n");
        }
        if drift.grade() == Some(Grade::Escalation) && !self.accept_escalation {
            let message =
                "the server has escalated, and the lock is unchanged. If that is right, add --accept-escalation.";
            return Err(Exit { code: 4, message: message.into() }.into());
        }
        Ok(fresh.worded_as(old))
    }
}
