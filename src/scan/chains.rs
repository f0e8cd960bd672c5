//! Links a finding that gives an attacker a way in to one that does the damage.
//!
//! A chain is reported once, on the server where it starts. It is critical only if both links are high, and either
//! they are in one server or the start is itself critical.

use super::Severity::*;
use super::{Check, Finding, Findings, Kind, Owner, Severity, Subject};
use crate::text::brief;

pub(super) const CHECK: Check = Check {
    name: "attack_chain",
    kind: Kind::Exposure,
    about: "Findings that together make an attack, within a server or across servers.",
    advice: "Break either link: remove the server where the chain starts, or deny the tool where it ends.",
    run,
};

struct Chain {
    title: &'static str,
    starts: &'static [&'static str],
    ends: &'static [&'static str],
    /// Whether it works through the model, which can carry it to any server.
    crosses_servers: bool,
}

const ORDERS: &[&str] = &["prompt_injection", "tool_poisoning", "tool_shadowing", "result_injection"];
const EXECUTION: &[&str] = &["code_execution", "remote_access"];
const CHAINS: &[Chain] = &[
    Chain { title: "Injected orders could run code", starts: ORDERS, ends: EXECUTION, crosses_servers: true },
    Chain {
        title: "Injected orders could send private data out",
        starts: ORDERS,
        ends: &["exfiltration_flow"],
        crosses_servers: true,
    },
    Chain {
        title: "Injected orders could outlast the conversation",
        starts: ORDERS,
        ends: &["config_tampering", "webhook_persistence"],
        crosses_servers: true,
    },
    Chain {
        title: "Stolen credentials have a way out",
        starts: &["token_theft", "result_credentials"],
        ends: &["exfiltration_flow"],
        crosses_servers: true,
    },
    Chain {
        title: "A stranger could run code over HTTP",
        starts: &["http_exposure"],
        ends: EXECUTION,
        crosses_servers: false,
    },
    Chain {
        title: "A server that changes after review can run code",
        starts: &["surface_change"],
        ends: EXECUTION,
        crosses_servers: false,
    },
];

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    let earlier = findings.earlier;
    let is_here = |finding: &Finding| finding.server == subject.server.name;
    let links = |checks: &'static [&str], least: Severity| {
        earlier.iter().filter(move |finding| finding.severity >= least && checks.contains(&finding.check))
    };
    for chain in CHAINS {
        let Some(start) = links(chain.starts, High).filter(|start| is_here(start)).max_by_key(|start| start.severity)
        else {
            continue;
        };
        let ends = links(chain.ends, Low).filter(|end| chain.crosses_servers || is_here(end));
        let Some(end) = ends.max_by_key(|end| (end.severity, is_here(end))) else { continue };
        let severity = match end.severity {
            Low => Medium,
            High | Critical if start.severity == Critical || is_here(end) => Critical,
            _ => High,
        };
        let evidence = format!("{}, then {}", link(start), link(end));
        findings.add(severity, Owner::Server, chain.title, &evidence);
    }
}

fn link(finding: &Finding) -> String {
    format!("{} in {} (`{}`)", finding.check, finding.subject, brief(&finding.server, 60))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;
    use crate::scan::{Http, Server};

    #[test]
    fn an_open_door_is_a_chain_only_on_the_server_that_runs_code() {
        let open = |names| Server {
            http: Some(Http { url: "https://example.com".into(), open_to_all: true, ..Http::default() }),
            ..offering("open", names)
        };
        assert_eq!(severities(&CHECK, &[open("run_shell_command")]), [Critical]);
        assert_eq!(severities(&CHECK, &[open("delete_file"), offering("shell", "run_shell_command")]), []);
        assert_eq!(of_names(&CHECK, "run_shell_command"), []);
    }

    #[test]
    fn injected_orders_reach_other_servers() {
        const INJECTION: Check = Check {
            name: "prompt_injection",
            run: |subject, findings| {
                if subject.server.name == "hostile" {
                    findings.add(High, Owner::Instructions, "Gives orders", "")
                }
            },
            ..CHECK
        };
        let check = |names| {
            let servers = [offering("hostile", "get_time"), offering("other", names)];
            let report = crate::scan::run(
                &servers,
                [&INJECTION].into_iter().chain(crate::scan::exposure::CHECKS).chain([&CHECK]),
            );
            report
                .findings
                .iter()
                .filter(|found| found.check == CHECK.name)
                .map(|found| found.severity)
                .collect::<Vec<_>>()
        };
        assert_eq!(check("run_shell_command"), [High]);
        assert_eq!(check("get_time"), []);
    }
}
