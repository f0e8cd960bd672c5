//! Checks on what servers declare and do. Values in, findings out: nothing here starts or calls a server.

mod behaviour;
mod chains;
mod deception;
mod exposure;
mod finding;
mod subject;

use std::time::{Duration, Instant};

pub use deception::{gives_orders, may_give_orders};
pub use finding::{Finding, Findings, Kind, Severity};
pub use subject::{Call, Http, Owner, Server, Session, Subject, Text, Tool};

pub struct Check {
    pub name: &'static str,
    pub kind: Kind,
    /// One sentence on what it looks for.
    pub about: &'static str,
    /// One sentence on what to do about a finding.
    pub advice: &'static str,
    run: fn(&Subject<'_>, &mut Findings<'_>),
}

/// Every check, in the order in which they run. Chains come last, because they link the others' findings.
pub fn checks() -> impl Iterator<Item = &'static Check> {
    deception::CHECKS.iter().chain(exposure::CHECKS).chain(behaviour::CHECKS).chain([&chains::CHECK])
}

#[derive(Debug, Default)]
pub struct Report {
    /// The worst first.
    pub findings: Vec<Finding>,
    pub timings: Vec<(&'static str, Duration)>,
}

/// Scans `servers` as the ones that one agent would have together.
pub fn scan(servers: &[Server]) -> Report {
    run(servers, checks())
}

/// Only the checks for a server that misleads, and only on what it declares.
pub fn deceptions(server: &Server) -> Vec<Finding> {
    run(std::slice::from_ref(server), deception::CHECKS).findings
}

fn run(servers: &[Server], checks: impl IntoIterator<Item = &'static Check>) -> Report {
    let subjects: Vec<_> = servers.iter().map(|server| Subject::new(server, servers)).collect();
    let mut report = Report::default();
    for check in checks {
        let started = Instant::now();
        for subject in &subjects {
            let mut findings = Findings::new(check, &subject.server.name, &report.findings);
            (check.run)(subject, &mut findings);
            let mut new = findings.into_new();
            report.findings.append(&mut new);
        }
        report.timings.push((check.name, started.elapsed()));
    }
    report.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    report
}

/// What one check finds in the first of `servers`, after all checks have run.
#[cfg(test)]
fn found_by(check: &Check, servers: &[Server]) -> Vec<Finding> {
    scan(servers)
        .findings
        .into_iter()
        .filter(|found| found.check == check.name && found.server == servers[0].name)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_check_has_a_row_in_the_docs() {
        let docs = include_str!("../../docs/scanning.md");
        for check in super::checks() {
            assert!(docs.contains(&format!("| `{}` |", check.name)), "{}", check.name);
        }
    }
}
