//! `sint scan`

mod input;
mod report;
mod sarif;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use report::Outcome;
pub use report::finding_lines;

use super::target::{Launch, Named};
use super::{Exit, Place, entry, print, quietly};
use crate::config::{Config, check_name, files};
use crate::gate::Sealed;
use crate::mcp::Era;
use crate::probe::Target;
use crate::scan::Server;
use crate::tier::Tier;
use crate::time::Timestamp;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("source").args(["file", "tools", "all", "url", "command"]))]
#[command(after_help = "With no source it reads standard input, or on a terminal scans the configured servers.
Exits 2 on a CRITICAL tool or a critical deception finding, and 1 on any error.

Example:
  sint scan -- npx -y @modelcontextprotocol/server-filesystem .
  sint scan --server files --tools '[{\"name\": \"bash\"}]' --json
  sint scan --all --sarif > sint.sarif")]
pub struct Scan {
    /// A saved array of tools, `tools/list` result or response, or lock; `-` for standard input
    file: Option<PathBuf>,
    /// The server's name; alone, a configured server to scan
    #[arg(long, value_name = "NAME", conflicts_with = "all")]
    server: Option<String>,
    /// The same as a file, given as text
    #[arg(long, value_name = "JSON")]
    tools: Option<String>,
    /// Scan every configured server together, to see what they could do with each other
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "sarif")]
    json: bool,
    /// Print SARIF 2.1.0
    #[arg(long)]
    sarif: bool,
    /// Also call the T0 tools of a live server, with inert arguments, and check what it does
    #[arg(long, conflicts_with_all = ["file", "tools"])]
    probe: bool,
    /// Call this tool too, whatever its tier; it really runs
    #[arg(long, value_name = "TOOL", requires = "probe")]
    probe_tool: Vec<String>,
    /// Print the server's claude_desktop_config.json entry, and scan nothing
    #[arg(long, requires = "server")]
    emit_claude_config: bool,
    #[command(flatten)]
    launch: Launch,
}

impl Scan {
    pub async fn run(self, place: &Place) -> Result<()> {
        match self.scan(place).await {
            Ok(Tier::T3) => Err(quietly(2)),
            Ok(_) => Ok(()),
            // Scripts read 2 as "critical", so every error is 1.
            Err(error) => Err(Exit { code: 1, message: error.to_string() }.into()),
        }
    }

    async fn scan(&self, place: &Place) -> Result<Tier> {
        if self.emit_claude_config {
            return self.emit(&place.config()?).map(|()| Tier::T0);
        }
        let (servers, failures) = match self.saved()? {
            Some((source, text)) => (vec![input::read(&source, &text, self.server.as_deref())?], Vec::new()),
            None => self.live(&place.config()?).await?,
        };
        let outcome = Outcome { report: crate::scan::scan(&servers), servers, at: Timestamp::now() };
        match (self.json, self.sarif) {
            _ if outcome.servers.is_empty() => {}
            (true, _) => print::json(&outcome.json()),
            (_, true) => print::json(&sarif::of(&outcome, self.file.as_deref().filter(|file| *file != "-"))),
            _ => print::out(outcome.text()),
        }
        if !failures.is_empty() {
            bail!("{}", failures.join("\n"));
        }
        Ok(outcome.risk())
    }

    /// Where saved declarations came from, and their text.
    fn saved(&self) -> Result<Option<(String, String)>> {
        let is_live = self.all || self.probe || self.launch.url.is_some() || !self.launch.command.is_empty();
        let read = |path: &Path| Ok(Some((path.display().to_string(), files::read_text_up_to(path, files::LARGE)?)));
        match (&self.tools, &self.file) {
            (Some(text), _) if !text.contains(['[', '{']) && Path::new(text).is_file() => read(text.as_ref()),
            (Some(text), _) => Ok(Some(("--tools".into(), text.trim_start_matches('\u{feff}').to_owned()))),
            (_, Some(file)) if file != "-" => read(file),
            (_, None) if is_live || !has_input() => Ok(None),
            _ => Ok(Some(("standard input".into(), files::read_input(files::LARGE)?))),
        }
    }

    /// The servers that could be looked at, and why the rest could not.
    async fn live(&self, config: &Config) -> Result<(Vec<Server>, Vec<String>)> {
        let targets = match (&self.server, self.launch.server()?) {
            (None, None) => config
                .settings
                .servers
                .keys()
                .map(|name| self.launch.named(config, Some(name)))
                .collect::<Result<_>>()?,
            (name, _) => vec![self.launch.named(config, name.as_deref())?],
        };
        if targets.is_empty() {
            bail!("there is nothing to scan; give a file, --tools, --url, or a command after `--`");
        }
        let (mut servers, mut failures) = (Vec::new(), Vec::new());
        for named in targets {
            match self.look(config, &named, &mut failures).await {
                Ok(server) => servers.push(server),
                Err(error) => failures.push(error.to_string()),
            }
        }
        let is_offered =
            |name: &&String| servers.iter().flat_map(|server| &server.tools).any(|tool| tool.name == **name);
        failures.extend(
            self.probe_tool
                .iter()
                .filter(|name| !is_offered(name))
                .map(|name| format!("--probe-tool: there is no tool `{name}`")),
        );
        Ok((servers, failures))
    }

    async fn look(&self, config: &Config, named: &Named, failures: &mut Vec<String>) -> Result<Server> {
        let (lock, survey) = named.look(config, None, &[], &[]).await?;
        let mut server = lock.to_scanned(&named.name);
        if let Some(url) = &named.server.url {
            server.http =
                Some(crate::probe::as_stranger(url, lock.eras.first().copied().unwrap_or(Era::Initialize)).await);
        }
        if self.probe {
            let _spinner = print::Spinner::new(format!("Calling the tools of `{}`", named.name));
            let target = Target { config, name: &named.name, server: &named.server };
            let session = crate::exercise::exercise(target, &lock, &survey.resources, &self.probe_tool).await;
            server.session =
                session.map_err(|error| failures.push(format!("probing `{}` failed: {error}", named.name))).ok();
        }
        for tool in server.session.iter().flat_map(|session| &session.untested) {
            let why = format!(
                "`{}` was not probed: it takes no inert arguments, or gave no answer",
                crate::text::brief(tool, 80)
            );
            if self.probe_tool.contains(tool) { failures.push(why) } else { print::note(why) }
        }
        let masker = named.server.masker(config);
        Ok(Server {
            resources: survey.resources.iter().map(|resource| masker.given_only_in(resource)).collect(),
            ..server
        })
    }

    fn emit(&self, config: &Config) -> Result<()> {
        let name = check_name(self.server.as_deref().unwrap_or_default())?.to_owned();
        let (given, saved) = (self.launch.server()?, config.settings.servers.get(&name));
        let is_saved = saved.is_some_and(|saved| given.as_ref().is_none_or(|given| given.launch() == saved.launch()));
        let server = given.filter(|_| !is_saved).or(saved.cloned()).unwrap_or_default();
        if !is_saved {
            print::note(format_args!(
                "The entry works once the server is sealed. Next: sint add {name} {}",
                self.launch.as_typed()
            ));
        } else if Sealed::read_lock(config, &name, &server, &config.lock_of(&name, &server)).is_err() {
            print::note(format_args!("The entry works once the server is sealed. Next: sint seal {name}"));
        }
        entry::emit(config, [(&name, &server)])
    }
}

/// A terminal or /dev/null is no input. An empty pipe is input that failed.
fn has_input() -> bool {
    #[cfg(unix)]
    if let Ok(input) = rustix::fs::fstat(std::io::stdin()) {
        return rustix::fs::FileType::from_raw_mode(input.st_mode) != rustix::fs::FileType::CharacterDevice;
    }
    #[cfg(windows)]
    if winapi_util::file::typ(winapi_util::HandleRef::stdin()).is_ok_and(|kind| kind.is_char()) {
        return false;
    }
    !std::io::stdin().is_terminal()
}
