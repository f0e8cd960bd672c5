//! Tools that run what the model writes.

use super::reading::{Name, can, exists_to_execute, listed, purpose_mentions, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Subject};
use crate::tier::Capability;

pub(super) const CHECK: Check = Check {
    name: "code_execution",
    kind: Kind::Exposure,
    about: "A tool that runs code, commands or queries of the model's choosing.",
    advice: "Sandbox the server and keep these calls held for approval (OWASP ASI05, unexpected code execution).",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    let mut incidental = Vec::new();
    for tool in subject.server.tools.iter().filter(|tool| can(tool, Capability::Execute)) {
        let name = Name::new(&tool.name);
        if name.has("sql query migration") {
            report(findings, Medium, tool, "Runs queries that the model writes");
        } else if !exists_to_execute(tool) {
            incidental.push(tool);
        } else if !name.has("unsafe shell command")
            && (name.has("browser page") || purpose_mentions(tool, &["browser"]))
        {
            report(findings, Medium, tool, "Runs scripts that the model writes, inside a browser");
        } else {
            report(findings, High, tool, "Runs code or commands that the model writes");
        }
    }
    if !incidental.is_empty() {
        findings.add(
            Low,
            Owner::Server,
            "Has tools that may run code or queries as part of another job",
            &listed(&incidental),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn running_code_is_reported_and_reading_it_is_not() {
        assert_eq!(of_names(&CHECK, "run_shell_command"), [High]);
        assert_eq!(of_names(&CHECK, "execute_sql"), [Medium]);
        assert_eq!(of_names(&CHECK, "search_code"), []);
    }
}
