//! Confinement by macOS's `sandbox-exec`. Every other system but Linux is found here to have none.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use tokio::process::Command;

use super::plan::Plan;
use super::profile::profile;
use crate::config::{Confine, ConfineMode};

const SANDBOX: &str = "/usr/bin/sandbox-exec";

pub struct Mechanism;

impl Mechanism {
    pub fn choose(asked: &Confine) -> Result<Self, String> {
        match asked.mode {
            ConfineMode::Namespace | ConfineMode::Landlock => Err("only Linux has that `confine.mode`".into()),
            _ if cfg!(target_os = "macos") && Path::new(SANDBOX).exists() => Ok(Self),
            _ => Err("this system has no sandbox that sint can use".into()),
        }
    }

    pub fn command(self, plan: Plan, program: &Path) -> Result<Command, String> {
        let (text, paths) = profile(&plan);
        let mut command = Command::new(SANDBOX);
        for (number, path) in paths.into_iter().enumerate() {
            let mut parameter = OsString::from(format!("P{number}="));
            parameter.push(path);
            command.arg("-D").arg(parameter);
        }
        command.arg("-p").arg(text).arg("--").arg(program);
        Ok(command)
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("macOS sandbox")
    }
}
