//! `sint doctor`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::bypass::{self, Problem};
use super::{Place, print, quietly};
use crate::admin::{Servers, notices};
use crate::config::{Config, Keys};
use crate::text::{counted, visible};
use crate::time::Timestamp;

#[derive(Args)]
#[command(
    after_help = "It sends a test notice to each channel, starts no server, and exits with 1 if there is a problem.

Example:
  sint doctor
  sint doctor --json"
)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    passed: Vec<String>,
    problems: Vec<Problem>,
}

impl Doctor {
    pub async fn run(self, place: &Place) -> Result<()> {
        let mut report = Report::default();
        match place.config() {
            Ok(config) => report.examine(place, &config).await,
            Err(error) => {
                report.fail("settings", format!("{error}. Correct that first."), editing(&place.layout()?.config))
            }
        }
        if self.json {
            print::json(&report);
        } else {
            for passed in &report.passed {
                print::out(format_args!("{}       {}", print::paint(print::GREEN, "ok"), visible(passed)));
            }
            report.problems.iter().for_each(print::out);
            print::out(format_args!("\nFound {}.", counted(report.problems.len(), "problem")));
        }
        if report.problems.is_empty() { Ok(()) } else { Err(quietly(1)) }
    }
}

impl Report {
    async fn examine(&mut self, place: &Place, config: &Config) {
        if !config.keys().issuer().exists() {
            self.fail("setup", "sint is not set up.", "sint init");
        } else if let Err(error) = self.servers(place).await {
            self.fail("setup", error, "sint init");
        }
        self.all_or("No entry in a client's config bypasses sint.", bypass::find(config));
        #[cfg(unix)]
        self.all_or("No other user can read the keys.", open_to_others(config));
        self.quorum(config);
        match config.rulebook() {
            Ok(_) => self.passed.push(format!("The policy `{}` is valid.", config.policy_name())),
            Err(error) => self.fail("policy", format!("The policy is broken: {error}"), "sint policy check"),
        }
        for (channel, outcome) in notices::check(config).await {
            match outcome {
                Ok(()) => self.passed.push(format!("A test notice was sent: {channel}.")),
                Err(why) => self.fail(
                    "notices",
                    format!("Notices do not arrive ({channel}): {why}."),
                    editing(&config.layout.config),
                ),
            }
        }
    }

    async fn servers(&mut self, place: &Place) -> Result<()> {
        let reading =
            place.with(async |it| Ok((Servers::read(it).await?.servers, it.store.stops(Timestamp::now()).await?)));
        let (servers, stops) = reading.await?;
        for server in servers {
            let name = &server.name;
            match &server.refusal {
                Some(why) => {
                    let advised = why.split('`').find(|quoted| quoted.starts_with("sint ") && quoted.contains(name));
                    self.fail("server", why, advised.map_or_else(|| format!("sint verify {name}"), str::to_owned));
                }
                None if server.state == "ready" => self.passed.push(format!("`{name}` is sealed and ready.")),
                None => {}
            }
        }
        for stop in stops {
            let word = |text: &String| bypass::quoted(text.as_ref());
            let server = stop.target.server.as_ref().map(|server| format!(" {}", word(server)));
            let caller = stop.target.caller.as_ref().map(|caller| format!(" --caller {}", word(caller)));
            let mend = format!("sint resume{}{}", server.unwrap_or_default(), caller.unwrap_or_default());
            self.fail("stop", format!("Stopped by {}: {}.", stop.by, stop.target), mend);
        }
        Ok(())
    }

    /// Two of three means little if one account can cast both votes.
    fn quorum(&mut self, config: &Config) {
        let (needed, approvers) = (config.settings.quorum().get(), &config.settings.approvers);
        let is_at_hand = |path: PathBuf| path.exists() && !Keys::is_locked(&path);
        let at_hand: Vec<_> =
            approvers.keys().filter(|name| config.keys().approver(name).is_ok_and(is_at_hand)).collect();
        match at_hand.last().filter(|_| needed > 1 && at_hand.len() >= needed) {
            Some(name) => self.fail(
                "quorum",
                format!(
                    "T3 needs {needed} approvers, and the keys of {} lie unlocked in this one account.",
                    at_hand.len()
                ),
                format!("sint approver passphrase --as {name}"),
            ),
            None if config.settings.seats() == 0 => {}
            None if needed > config.settings.seats() => self.fail(
                "quorum",
                format!("T3 needs {needed} approvers, which is more than there are."),
                "sint approver add NAME --public-key KEY",
            ),
            None => self.passed.push(format!("T3 needs {}.", config.settings.spoken_quorum())),
        }
    }

    fn all_or(&mut self, passed: &str, problems: Vec<Problem>) {
        self.passed.extend(problems.is_empty().then(|| passed.to_owned()));
        self.problems.extend(problems);
    }

    fn fail(&mut self, check: &'static str, problem: impl ToString, mend: impl ToString) {
        self.problems.push(Problem { check, problem: problem.to_string(), mend: mend.to_string() });
    }
}

/// For a problem that takes an edit, which its text describes.
fn editing(file: &Path) -> String {
    format!("{} {}", if cfg!(windows) { "notepad" } else { "${EDITOR:-vi}" }, bypass::quoted(file))
}

#[cfg(unix)]
fn open_to_others(config: &Config) -> Vec<Problem> {
    use std::os::unix::fs::PermissionsExt;

    let keys = config.keys();
    let approvers = config.settings.approvers.keys().filter_map(|name| keys.approver(name).ok());
    let all = [keys.0.clone(), keys.issuer(), keys.ledger()].into_iter().chain(approvers);
    let open = all.filter(|path| path.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0));
    let problem = |path: PathBuf| Problem {
        check: "permissions",
        problem: format!("{} is open to other users.", path.display()),
        mend: format!("chmod go-rwx {}", bypass::quoted(&path)),
    };
    open.map(problem).collect()
}
