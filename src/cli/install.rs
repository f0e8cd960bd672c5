//! `sint install`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::enrol::{Enrolment, launch_of};
use super::{Place, bypass, print, quietly};
use crate::admin::Servers;
use crate::clients::{Client, ConfigFile, Document, Journal, Listing, Route, Swap};
use crate::config::Config;
use crate::gate::Sealed;
use crate::scan::{self, Severity};
use crate::text::{counted, visible, visible_lines};

#[derive(Args)]
#[command(after_help = "Each server is started, scanned, pinned and sealed, and its entry becomes sint-NAME.
One that fails is left as it was. A project's own config is changed only if --file names it.

Example:
  sint install --dry-run
  sint install --client cursor
  sint install --file .mcp.json")]
pub struct Install {
    #[command(flatten)]
    scope: Scope,
}

/// Which configs to change.
#[derive(Args)]
pub struct Scope {
    /// Only this client
    #[arg(long, value_name = "C")]
    pub client: Option<Client>,
    /// Only this config file
    #[arg(long, value_name = "F")]
    pub file: Option<PathBuf>,
    /// Say what would change, and start and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

struct Row {
    listing: Listing,
    outcome: Outcome,
}

enum Outcome {
    /// With the server's name in sint, if it has one.
    Protected(Option<String>),
    Planned,
    Disabled,
    Unprotected(String),
}

impl Install {
    pub async fn run(self, place: &Place) -> Result<()> {
        let Scope { client, file, dry_run } = &self.scope;
        let files = match file {
            Some(path) => vec![ConfigFile::at(path, *client)],
            None => ConfigFile::all().into_iter().filter(|file| client.is_none_or(|it| it == file.client)).collect(),
        };
        let journal = Journal::of(&place.config()?.layout);
        let _lock = (!dry_run && !files.is_empty()).then(|| journal.lock()).transpose()?;
        let (mut enrolment, mut rows, mut failed) = (Enrolment::default(), Vec::new(), false);
        for file in &files {
            match self.protect(place, &mut enrolment, &journal, file).await {
                Ok(more) => rows.extend(more),
                Err(error) => {
                    print::error(&format!("{error}. That file is as it was, and its servers are unprotected."));
                    failed = true;
                }
            }
        }
        if !rows.is_empty() {
            report(place, &rows).await?;
        } else if !failed {
            print::out("No client's config lists a server. Name one with `sint install --file FILE`.");
        }
        if failed { Err(quietly(1)) } else { Ok(()) }
    }

    async fn protect(
        &self,
        place: &Place,
        enrolment: &mut Enrolment,
        journal: &Journal,
        file: &ConfigFile,
    ) -> Result<Vec<Row>> {
        let (mut draft, mut rows, mut swaps) = (Document::read(file)?, Vec::new(), Vec::new());
        for listing in draft.listings() {
            let outcome = self.replace(place, enrolment, &mut draft, &listing).await;
            let (outcome, swap) = outcome.unwrap_or_else(|why| (Outcome::Unprotected(why.to_string()), None));
            swaps.extend(swap);
            rows.push(Row { listing, outcome });
        }
        if !swaps.is_empty() {
            let backup = journal.commit(file, swaps)?;
            let (path, backup) = (file.path.display(), backup.display());
            print::note(visible(&format!("Changed {path}; restart {}. The backup is {backup}", file.client)));
        }
        Ok(rows)
    }

    /// An error is why this one entry stays as it is.
    async fn replace(
        &self,
        place: &Place,
        enrolment: &mut Enrolment,
        draft: &mut Document,
        listing: &Listing,
    ) -> Result<(Outcome, Option<Swap>)> {
        let relayed = listing.relayed().map(str::to_owned);
        let (name, swap) = match listing.route() {
            Route::Disabled => return Ok((Outcome::Disabled, None)),
            Route::Guarded => return Ok((Outcome::Protected(relayed), None)),
            // It came with a project, and perhaps nobody has agreed to run it.
            _ if draft.file.project.is_some() && self.scope.file.is_none() => {
                bail!("it belongs to a project; if you trust that, run `{}`", bypass::installing(&draft.file))
            }
            Route::Stranded if self.scope.dry_run => return Ok((Outcome::Planned, None)),
            Route::Stranded => {
                let mut fields = listing.fields.clone();
                fields.insert("command".into(), std::env::current_exe()?.display().to_string().into());
                (relayed, listing.swapped(listing.name.clone(), fields))
            }
            Route::Direct if self.scope.dry_run => {
                return launch_of(&place.layout()?, listing).map(|_| (Outcome::Planned, None));
            }
            Route::Direct => enrolment.enrol(place, draft, listing).await.map(|(name, swap)| (Some(name), swap))?,
        };
        draft.apply(&swap)?;
        Ok((Outcome::Protected(name), Some(swap)))
    }
}

async fn report(place: &Place, rows: &[Row]) -> Result<()> {
    let config = place.config()?;
    let servers = match config.settings.servers.is_empty() {
        true => Vec::new(),
        false => place.with(async |it| Ok(Servers::read(it).await?.servers)).await?,
    };
    let cells = |Row { listing, outcome }: &Row| {
        let (state, server) = match outcome {
            Outcome::Protected(name) => ("protected", servers.iter().find(|it| Some(&it.name) == name.as_ref())),
            Outcome::Planned => ("would be protected", None),
            Outcome::Disabled => ("disabled", None),
            Outcome::Unprotected(_) => ("unprotected", None),
        };
        let [pass, ask] = server.map_or_else(
            || ["-".into(), "-".into()],
            |server| {
                let [t0, t1, t2, t3] = server.tiers;
                [t0 + t1, t2 + t3].map(|count| count.to_string())
            },
        );
        let state = server.map_or_else(
            || state.to_owned(),
            |server| match (server.state, findings(&config, &server.name)) {
                ("ready", 0) => format!("protected as {}", server.name),
                ("ready", count) => {
                    format!("protected; {}: see `sint scan --server {}`", counted(count, "finding"), server.name)
                }
                (state, _) => format!("{state}; see `sint doctor`"),
            },
        );
        [listing.client.to_string(), listing.label(), pass, ask, state]
    };
    print::out(print::table(["CLIENT", "SERVER", "PASS", "ASK", "STATE"], rows.iter().map(cells)));
    for Row { listing, outcome } in rows {
        if let Outcome::Unprotected(why) = outcome {
            let why = visible_lines(why).replace('\n', "\n  ");
            print::out(format_args!("\n`{}` in {} is unprotected: {why}", visible(&listing.label()), listing.client));
        }
    }
    Ok(())
}

/// How many signs of deception its lock shows that are serious, though not enough to refuse it.
fn findings(config: &Config, name: &str) -> usize {
    let server = config.settings.servers.get(name);
    let lock = server.and_then(|server| Sealed::read_lock(config, name, server, &config.lock_of(name, server)).ok());
    let all = lock.map(|lock| scan::deceptions(&lock.to_scanned(name))).unwrap_or_default();
    all.iter().filter(|finding| finding.severity >= Severity::High).count()
}
