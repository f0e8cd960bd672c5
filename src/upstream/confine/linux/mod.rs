//! Confinement on Linux: a copy of this program restricts itself and then becomes the server.
//!
//! It is one process throughout, so signals and the exit status need no passing on.

mod landlock;
mod namespace;
mod sockets;

use std::ffi::OsString;
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;

use ::landlock::ABI;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::plan::Plan;
use crate::config::{Confine, ConfineMode};

/// The argument with which sint's own program becomes a confined server.
pub const ENTRY: &str = "confine-server";
const OWN_PROGRAM: &str = "/proc/self/exe";

/// Tried in a process of its own, since some systems let one into a namespace and only then refuse it the rest.
static HAS_NAMESPACES: LazyLock<bool> = LazyLock::new(|| {
    let mut trial = std::process::Command::new(OWN_PROGRAM);
    trial.arg0("sint").arg(ENTRY).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    trial.status().is_ok_and(|status| status.success())
});

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mechanism {
    namespace: bool,
    landlock: bool,
}

impl Mechanism {
    pub fn choose(asked: &Confine) -> Result<Self, String> {
        let namespace = asked.mode != ConfineMode::Landlock && *HAS_NAMESPACES;
        // The first version forbids every move between folders, which is ordinary work.
        let landlock = landlock::has(ABI::V2);
        let needs_landlock = asked.names_folders() || !namespace && asked.is_demanded();
        let lack = if asked.mode == ConfineMode::Namespace && !namespace {
            "this system does not allow user namespaces"
        } else if needs_landlock && !landlock::has(ABI::V3) {
            "that needs Landlock, switched on, in Linux 6.2 or later"
        } else if !namespace && !landlock {
            "this system allows neither user namespaces nor Landlock"
        } else if !asked.network && !sockets::can_be_denied() {
            "`network = false` needs seccomp, on x86-64, AArch64 or RISC-V"
        } else {
            return Ok(Self { namespace, landlock });
        };
        Err(lack.into())
    }

    pub fn command(self, plan: Plan, program: &Path) -> Result<Command, String> {
        let orders = serde_json::to_string(&(self, plan)).map_err(|error| error.to_string())?;
        let mut command = Command::new(OWN_PROGRAM);
        command.arg0("sint").arg(ENTRY).arg(orders).arg(program);
        Ok(command)
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match (self.namespace, self.landlock) {
            (true, true) => "mount namespace and Landlock",
            (true, false) => "mount namespace without Landlock, so it could still move sint's folders",
            _ if landlock::has(ABI::V3) => "Landlock, so it cannot add files directly to the folders above sint's",
            _ => "an old Landlock, so it can empty sint's files, and cannot add any directly to the folders above",
        })
    }
}

/// Takes what follows [`ENTRY`], and returns only if it fails. Given nothing, it just tries namespaces out.
///
/// No thread may have been started: each restriction binds the calling thread alone.
pub fn enter(arguments: &[OsString]) -> Result<()> {
    let [orders, program, arguments @ ..] = arguments else { return namespace::try_out() };
    let (mechanism, mut plan): (Mechanism, Plan) = serde_json::from_slice(orders.as_encoded_bytes())?;
    if mechanism.namespace {
        namespace::enter(&plan).context("cannot confine it in a namespace")?;
        // The mounts see to these, and at no cost to the folders above them.
        plan.guarded.clear();
        plan.pinned.clear();
    }
    // Even with nothing left to guard: Landlock forbids the mounting by which a server could shed the pins.
    if mechanism.landlock {
        landlock::restrict(&plan).context("cannot confine it with Landlock")?;
    }
    if !plan.network {
        sockets::deny().context("cannot cut it off from the network")?;
    }
    let error = std::process::Command::new(program).args(arguments).exec();
    Err(error).with_context(|| format!("`{}` did not start", program.display()))
}
