//! A tool that reads private data and one that sends data out, in the hands of one agent.
//!
//! A flow is reported on the server that holds the data.

use super::reading::{Name, can, exists_to_execute, listed, parameters, purpose_mentions};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Server, Subject, Tool};
use crate::text::{brief, counted};
use crate::tier::Capability::*;
use crate::tier::Tier;

pub(super) const CHECK: Check = Check {
    name: "exfiltration_flow",
    kind: Kind::Exposure,
    about: "A sensitive source and an outward tool, in one server or across two.",
    advice: "Keep the two in separate agents, or hold the outward tools for approval.",
    run,
};

/// Past this many other servers, the rest share one finding.
const NAMED_SERVERS: usize = 3;

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    let Some((data, sources)) = sources(subject.server) else { return };
    let (within, across) = if data == "credentials" { (High, Medium) } else { (Medium, Low) };
    let evidence = |outlets: &[&Tool]| format!("read by {}; sent by {}", listed(&sources), listed(outlets));
    let own = outlets(subject.server);
    if !own.is_empty() {
        findings.add(within, Owner::Server, &format!("Can read {data} and send data out"), &evidence(&own));
    }
    let mut others = subject.others().filter(|other| other.tools.iter().any(is_outlet));
    for other in others.by_ref().take(NAMED_SERVERS) {
        let title = format!("Can read {data}, which `{}` could send out", brief(&other.name, 60));
        findings.add(across, Owner::Server, &title, &evidence(&outlets(other)));
    }
    let rest: Vec<_> = others.map(|other| other.name.as_str()).collect();
    if !rest.is_empty() {
        let title = format!("Can read {data}, which {} could send out", counted(rest.len(), "more server"));
        findings.add(across, Owner::Server, &title, &rest.join(", "));
    }
}

/// The most sensitive kind of data that `server` reads, and the tools that read it.
fn sources(server: &Server) -> Option<(&'static str, Vec<&Tool>)> {
    let those = |data, reads: fn(&Tool) -> bool| {
        let tools: Vec<_> = server.tools.iter().filter(|tool| reads(tool)).collect();
        (!tools.is_empty()).then_some((data, tools))
    };
    those("credentials", |tool| can(tool, Credentials) && reads(tool) && names_a_secret(tool))
        .or_else(|| those("files", |tool| can(tool, ReadFiles) && reads(tool)))
        .or_else(|| those("a database", |tool| can(tool, Database) && reads(tool)))
        .or_else(|| {
            those("private messages", |tool| {
                tool.assessment.tier == Tier::T0 && Name::new(&tool.name).has("email mail inbox channelhistory")
            })
        })
}

fn names_a_secret(tool: &Tool) -> bool {
    Name::new(&tool.name).has("secret password credential token apikey privatekey cookie env")
        || purpose_mentions(tool, &["secret", "password", "credential", "vault", "environment variable"])
}

fn reads(tool: &Tool) -> bool {
    Name::new(&tool.name).has("read get reveal export dump query select sql")
}

/// Many tools are outward only in that they talk to their own service. These let the model choose who receives.
fn is_outlet(tool: &Tool) -> bool {
    let takes_address = || parameters(tool).any(|(name, _)| matches!(name, "url" | "urls" | "uri" | "endpoint"));
    let sends = || Name::new(&tool.name).has("send post publish reply forward upload share comment push");
    let runs_code = || exists_to_execute(tool) && !can(tool, Database);
    let is_held = tool.assessment.tier.needs_approval();
    tool.assessment.outward
        && (can(tool, Messages) && is_held && sends() || runs_code() || can(tool, Network) && takes_address())
}

fn outlets(server: &Server) -> Vec<&Tool> {
    server.tools.iter().filter(|tool| is_outlet(tool)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn a_flow_needs_both_ends_and_is_reported_once_for_two_servers() {
        let across = |ours, theirs| severities(&CHECK, &[offering("ours", ours), offering("theirs", theirs)]);
        assert_eq!(of_names(&CHECK, "get_password send_email"), [High]);
        assert_eq!(of_names(&CHECK, "read_file send_email"), [Medium]);
        assert_eq!(of_names(&CHECK, "get_time send_email"), []);
        assert_eq!(across("read_file read_text_file", "send_email send_message"), [Low]);
        assert_eq!(across("read_file", "get_time"), []);
    }
}
