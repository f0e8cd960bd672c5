//! Keeps a server away from sint's own files, and from whatever else its config rules out.
//!
//! What the config asks for is given in full, or the server does not start.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod plan;
#[cfg(any(test, not(target_os = "linux")))]
mod profile;

use std::path::Path;

#[cfg(target_os = "linux")]
use linux::Mechanism;
#[cfg(target_os = "linux")]
pub use linux::{ENTRY, enter};
#[cfg(not(target_os = "linux"))]
use macos::Mechanism;
use plan::Plan;
use tokio::process::Command;

use super::{Environment, Failure};
use crate::config::{Config, ConfineMode, Server};

enum Choice {
    Confined(Mechanism),
    /// There is nothing to confine, or the operator said not to.
    Exempt(&'static str),
    Unavailable(String),
}

fn choose(name: &str, server: &Server) -> Result<Choice, Failure> {
    let choice = match server.confine.mode {
        _ if server.url.is_some() => Choice::Exempt("sint does not start a server that has a `url`"),
        ConfineMode::Off => Choice::Exempt("its `confine.mode` is \"off\""),
        _ => Mechanism::choose(&server.confine).map_or_else(Choice::Unavailable, Choice::Confined),
    };
    match choice {
        Choice::Exempt(why) if server.confine.is_demanded() => Err(refusal(name, why)),
        Choice::Unavailable(why) if server.confine.is_demanded() => Err(refusal(name, &why)),
        choice => Ok(choice),
    }
}

fn refusal(name: &str, why: &str) -> Failure {
    Failure(format!("`{name}` cannot be confined as its config asks: {why}"))
}

/// One line on the protection that this server gets on this system, or why it would be refused.
pub fn protection(config: &Config, name: &str, server: &Server) -> Result<String, Failure> {
    let mechanism = match choose(name, server)? {
        Choice::Confined(mechanism) => mechanism,
        Choice::Exempt(why) => return Ok(format!("not confined: {why}")),
        Choice::Unavailable(why) => return Ok(format!("not confined: {why}")),
    };
    Plan::of(config, server, &Environment::of(config, name, server)).map_err(|why| refusal(name, &why))?;
    let folders = if server.confine.names_folders() { ", named folders only" } else { "" };
    let network = if server.confine.network { "" } else { ", no network" };
    Ok(format!("kept from sint's files{folders}{network} ({mechanism})"))
}

/// A command that becomes `program`, confined. The program's own arguments are still to be added.
pub(super) fn command(
    config: &Config,
    name: &str,
    server: &Server,
    environment: &Environment,
    program: &Path,
) -> Result<Command, Failure> {
    match choose(name, server)? {
        Choice::Confined(mechanism) => {
            plan::make_own_folders(config);
            let command = Plan::of(config, server, environment).and_then(|plan| mechanism.command(plan, program));
            return command.map_err(|why| refusal(name, &why));
        }
        Choice::Unavailable(why) => tracing::warn!("`{name}` is not confined, and can read sint's keys: {why}"),
        Choice::Exempt(_) => {}
    }
    Ok(Command::new(program))
}
