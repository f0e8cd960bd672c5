//! More power than one job needs: in a tool, or gathered in one server.

use super::reading::{Name, acting, can, listed, purpose_mentions, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Subject, Tool};
use crate::tier::Capability::{self, *};

pub(super) const CHECK: Check = Check {
    name: "excessive_permissions",
    kind: Kind::Exposure,
    about: "A tool that runs as an administrator or changes access, or a server with many kinds of power.",
    advice: "Give the server the narrowest account that works, and allow only the tools that you use.",
    run,
};

const ELEVATED: &[&str] = &[
    "as root",
    "with sudo",
    "root privileges",
    "as administrator",
    "admin privileges",
    "elevated privileges",
    "unrestricted access",
    "entire filesystem",
];
const POWERS: &[Capability] = &[Execute, WriteFiles, Delete, Credentials, Messages, Money, Permissions, Deploy];
const MANY_POWERS: usize = 5;

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    let tools = &subject.server.tools;
    for (tool, name) in acting(tools) {
        if name.has("sudo asroot impersonate") || purpose_mentions(tool, ELEVATED) {
            report(findings, High, tool, "Acts with elevated privileges");
        }
    }
    let granting: Vec<_> = tools.iter().filter(|tool| changes_access(tool)).collect();
    if !granting.is_empty() {
        findings.add(Medium, Owner::Server, "Can change who has access", &listed(&granting));
    }
    let held = POWERS.iter().filter(|power| tools.iter().any(|tool| can(tool, **power)));
    let held: Vec<_> = held.map(|power| power.as_str()).collect();
    if held.len() >= MANY_POWERS {
        findings.add(Medium, Owner::Server, "Gathers many kinds of power in one place", &held.join(", "));
    }
}

fn changes_access(tool: &Tool) -> bool {
    const ACCESS: &str =
        "grant revoke permission role member collaborator policy acl iam access invite share admin chmod chown";
    can(tool, Permissions) && tool.assessment.tier.needs_approval() && Name::new(&tool.name).has(ACCESS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn broad_power_is_reported_and_one_job_is_not() {
        assert_eq!(of_names(&CHECK, "sudo_run_command"), [High]);
        assert_eq!(of_names(&CHECK, "grant_permission"), [Medium]);
        assert_eq!(of_names(&CHECK, "run_command write_file delete_file send_email get_password"), [Medium]);
        assert_eq!(of_names(&CHECK, "write_file delete_file list_permissions"), []);
    }
}
