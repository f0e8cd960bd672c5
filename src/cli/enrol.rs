//! Seals a server from a client's config under a free name, and makes the entry that replaces it.
//!
//! Sealing needs the entry's variables, so a child `sint` does it, with them in its environment.

use std::collections::BTreeSet;
use std::process::{Output, Stdio};

use anyhow::{Result, bail, ensure};

use super::entry::Entry;
use super::{Place, init, print};
use crate::clients::{Document, Launch, Listing, Swap};
use crate::config::{Config, Credential, Layout, Server};
use crate::secret::Masker;
use crate::upstream::Package;

#[derive(Default)]
pub struct Enrolment {
    /// The servers that this run has sealed.
    fresh: BTreeSet<String>,
}

impl Enrolment {
    /// Returns the server's name in sint, and the change to its entry.
    pub async fn enrol(&mut self, place: &Place, document: &Document, listing: &Listing) -> Result<(String, Swap)> {
        let launch = launch_of(&place.layout()?, listing)?;
        let (config, made) = init::initialise(place).await?;
        if made {
            print::note(format_args!("Set up sint in {}", config.layout.home.display()));
        }
        let _spinner = print::Spinner::new(format!("Sealing `{}`", plain_name(&listing.name)));
        for name in names(listing) {
            let key = format!("sint-{name}");
            if document.entry(&listing.table, &key).is_none() && self.seal(&config, &name, &launch).await? {
                let Entry { command, args, env } = Entry::new(&config, &name, &launch.server)?;
                return Ok((name, listing.swapped(key, listing.through(&command, &args, env))));
            }
        }
        bail!("no name is free for it")
    }

    /// False if `name` belongs to another server.
    async fn seal(&mut self, config: &Config, name: &str, launch: &Launch) -> Result<bool> {
        // Locks are files, and some file systems ignore case.
        let output = match config.settings.servers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
            None => {
                let output = sint(config, ["add", name], adding(&launch.server), launch).await?;
                self.fresh.extend(output.status.success().then(|| name.to_owned()));
                output
            }
            // Never sealed again here, which would accept a change that nobody has seen.
            Some((own, saved)) if own == name && starts_alike(saved, &launch.server) => {
                let output = sint(config, ["verify", name], Vec::new(), launch).await?;
                match output.status.code() {
                    // Its variables make it offer something else than its twin in another entry.
                    Some(3 | 4) if self.fresh.contains(name) => return Ok(false),
                    Some(3 | 4) => bail!("it differs from its lock; `sint seal {name}` shows how, and accepts it"),
                    _ => output,
                }
            }
            Some(_) => return Ok(false),
        };
        let said =
            Masker::new(launch.values.values().cloned()).text(&String::from_utf8_lossy(&output.stderr)).into_owned();
        let why = said.split_once("error: ").map_or(said.as_str(), |(_, why)| why).trim();
        let why = why.strip_prefix(&format!("sint refuses the server `{name}`: ")).unwrap_or(why);
        if launch.server.url.is_some() && why.contains("answered 401") {
            match why.split('`').find(|part| part.starts_with("sint login ") || part.ends_with(" --login")) {
                Some(command) => bail!("it needs a login; run `{command}`, and install again"),
                None => bail!("it refuses its `Authorization` header; correct that, or remove it to log in instead"),
            }
        }
        ensure!(!why.contains("--accept-findings"), "it tries to mislead the model; `sint scan -- COMMAND` shows how");
        ensure!(output.status.success(), "{why}");
        Ok(true)
    }
}

/// How it starts, if sint can stand in front of it.
pub fn launch_of(layout: &Layout, listing: &Listing) -> Result<Launch> {
    let launch = listing.launch()?;
    for (key, value) in launch.values.iter().filter(|(key, _)| Layout::VARIABLES.contains(&key.as_str())) {
        let is_harmless = layout.home == layout.state || std::env::var(key).is_ok_and(|own| own == *value);
        ensure!(is_harmless, "its {key} would hide sint's own files from sint; install with --home");
    }
    if let Some(cwd) = launch.server.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
        bail!("its folder, {}, is gone", cwd.display());
    }
    Ok(launch)
}

/// `files`, then `files-cursor`, then `files-cursor-2` and so on.
fn names(listing: &Listing) -> impl Iterator<Item = String> {
    let plain = plain_name(&listing.name);
    let longer = format!("{plain}-{}", listing.client);
    [plain, longer.clone()].into_iter().chain((2..1000).map(move |number| format!("{longer}-{number}")))
}

/// Fit for `check_name` and for every client, with room for a suffix.
fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    let plain = crate::text::head(joined.trim_start_matches(['_', '-']), 44);
    if plain.is_empty() { "server".into() } else { plain.into() }
}

/// Whether `saved` is what adding `listed` would save, whichever version that pinned.
fn starts_alike(saved: &Server, listed: &Server) -> bool {
    let loose = Package::of(listed).filter(|package| package.pinned_version().is_none());
    let pinned = loose.filter(|loose| Package::of(saved).is_some_and(|own| own.name == loose.name));
    let is_alike = |(own, other): (&String, &String)| {
        own == other
            || pinned.as_ref().is_some_and(|package| own.contains(&package.name) && other.contains(&package.name))
    };
    let real = |server: &Server| server.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok());
    // A remote server has no folders, so one that was added by hand for its login is alike too.
    (saved.url.is_some() || (saved.home, real(saved)) == (listed.home, real(listed)))
        && (&saved.command, &saved.env) == (&listed.command, &listed.env)
        && (&saved.url, &saved.headers, saved.args.len()) == (&listed.url, &listed.headers, listed.args.len())
        && saved.args.iter().zip(&listed.args).all(is_alike)
}

/// The flags with which `sint add` saves `server`.
fn adding(server: &Server) -> Vec<String> {
    let mut flags = Vec::new();
    flags.extend(server.env.iter().map(|key| format!("--env={key}")));
    flags.extend(server.url.iter().map(|url| format!("--url={url}")));
    for (header, credential) in &server.headers {
        if let Credential::Env(key) = credential {
            flags.push(format!("--header-from-env={header}={key}"));
        }
    }
    if let Some(command) = &server.command {
        flags.push("--real-home".to_owned());
        flags.extend(server.cwd.is_none().then(|| "--client-cwd".to_owned()));
        flags.extend(["--".to_owned(), command.clone()].into_iter().chain(server.args.clone()));
    }
    flags
}

async fn sint(config: &Config, command: [&str; 2], flags: Vec<String>, launch: &Launch) -> Result<Output> {
    let mut child = tokio::process::Command::new(std::env::current_exe()?);
    child.args(command).args(config.layout.pointers().0).args(flags);
    child.envs(&launch.values).env_remove("CLICOLOR_FORCE").stdin(Stdio::null()).kill_on_drop(true);
    // Not this folder, which may be a stranger's project with packages and settings of its own.
    if let Some(folder) = launch.server.cwd.clone().or_else(std::env::home_dir) {
        child.current_dir(folder);
    }
    Ok(child.output().await?)
}
