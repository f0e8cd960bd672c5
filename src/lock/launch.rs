//! How a server is started or reached, as the lock has it: with no secret in it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::secret::Masker;

/// Programs that only run what their arguments name, and that every machine keeps somewhere else.
const INTERPRETERS: &[&str] = &[
    "bash", "bun", "bunx", "deno", "docker", "dotnet", "java", "node", "npm", "npx", "perl", "php", "pipx", "pnpm",
    "podman", "py", "python", "ruby", "sh", "uv", "uvx", "yarn",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Launch {
    Command { command: String, args: Vec<String>, env: BTreeSet<String> },
    Url { url: String },
}

impl Launch {
    pub fn command(command: &str, args: &[String], env: &[String]) -> Self {
        Self::Command {
            command: interpreter(command).unwrap_or(command).to_owned(),
            args: Masker::PLAIN.words(args),
            env: env.iter().cloned().collect(),
        }
    }

    pub fn url(url: &str) -> Self {
        Self::Url { url: Masker::PLAIN.text(url).into_owned() }
    }
}

fn interpreter(command: &str) -> Option<&str> {
    let file = Path::new(command).file_name().and_then(|name| name.to_str()).unwrap_or(command);
    let program = file.trim_end_matches(".exe").trim_end_matches(".cmd");
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.contains(&unversioned).then_some(unversioned)
}

pub fn is_interpreter(command: &str) -> bool {
    interpreter(command).is_some()
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { command, args, .. } => {
                f.write_str(command)?;
                args.iter().try_for_each(|arg| write!(f, " {arg}"))
            }
            Self::Url { url } => f.write_str(url),
        }
    }
}
