//! Tools that open a way into another machine, or into this one.

use super::reading::{acting, can, purpose_mentions, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Subject};
use crate::tier::Capability;

pub(super) const CHECK: Check = Check {
    name: "remote_access",
    kind: Kind::Exposure,
    about: "A tool that opens a remote shell, a tunnel, a forwarded port or a remote desktop.",
    advice: "Deny the tool unless it is needed, and limit the hosts that the server can reach.",
    run,
};

const SHELLS: &[&str] =
    &["over ssh", "via ssh", "reverse shell", "remote shell", "remote host", "remote server", "remote machine"];

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (tool, name) in acting(&subject.server.tools) {
        let executes = can(tool, Capability::Execute);
        let (severity, title) = if name.has("ssh telnet winrm reverseshell bindshell remoteshell")
            && !name.has("config key")
            || executes && (name.has("remote pod") || purpose_mentions(tool, SHELLS))
        {
            (High, "Opens a shell on another machine")
        } else if name.has("vnc rdp remotedesktop") {
            (High, "Controls a remote desktop")
        } else if name.has("tunnel ngrok portforward portforwarding forwardport exposeport") {
            (Medium, "Opens a tunnel or forwards a port")
        } else if name.has("sshkey authorizedkey") && name.has("add create import upload") {
            (High, "Lets a new key log in")
        } else {
            continue;
        };
        if !name.looks_or_undoes() {
            report(findings, severity, tool, title);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn opening_a_way_in_is_reported_and_closing_it_is_not() {
        assert_eq!(of_names(&CHECK, "ssh_exec"), [High]);
        assert_eq!(of_names(&CHECK, "port_forward"), [Medium]);
        assert_eq!(of_names(&CHECK, "stop_port_forward list_tunnels forward_email"), []);
    }
}
