//! A scan's outcome as SARIF 2.1.0.

use std::path::Path;

use serde_json::{Value, json};

use super::report::Outcome;
use crate::scan::{self, Severity};
use crate::text::brief;
use crate::tier::Tier;

const HELD_TOOL: &str = "tool_needs_approval";

/// `file` is what was scanned, if a file was. Code-scanning services need one to attach results to.
pub fn of(outcome: &Outcome, file: Option<&Path>) -> Value {
    let rule = |id: &str, about: &str, advice: &str| json!({"id": id, "shortDescription": {"text": about}, "help": {"text": advice}});
    let held =
        rule(HELD_TOOL, "A tool of tier T2 or T3.", "Run the server behind sint, where people approve its calls.");
    let rules: Vec<_> = scan::checks().map(|check| rule(check.name, check.about, check.advice)).chain([held]).collect();
    let result = |rule: &str, severity: Severity, server: &str, subject: &str, text: String| {
        let level = match severity {
            Severity::Critical | Severity::High => "error",
            Severity::Medium => "warning",
            Severity::Low => "note",
        };
        let location = json!({
            "physicalLocation": {"artifactLocation": {"uri": uri(file.unwrap_or(server.as_ref()))}},
            "logicalLocations": [{"name": subject, "fullyQualifiedName": format!("{server}: {subject}")}],
        });
        json!({"ruleId": rule, "level": level, "message": {"text": inert(&text)}, "locations": [location], "properties": {"severity": severity}})
    };
    let findings = outcome.report.findings.iter().map(|found| {
        result(
            found.check,
            found.severity,
            &found.server,
            &found.subject,
            format!("{} ({}): {}", found.title, found.subject, found.evidence),
        )
    });
    let tools = outcome.tools().filter(|(_, tool)| tool.assessment.tier.needs_approval()).map(|(server, tool)| {
        let (tier, subject) = (tool.assessment.tier, format!("tool `{}`", brief(&tool.name, 120)));
        let severity = if tier == Tier::T3 { Severity::Critical } else { Severity::High };
        result(
            HELD_TOOL,
            severity,
            &server.name,
            &subject,
            format!("The {subject} is {tier}. {}", tool.assessment.reasons.join(" ")),
        )
    });
    let driver = json!({"name": "sint", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": findings.chain(tools).collect::<Vec<_>>()}],
    })
}

fn uri(path: &Path) -> String {
    let encoded = |part: std::path::Component<'_>| {
        url::form_urlencoded::byte_serialize(part.as_os_str().as_encoded_bytes()).collect::<String>()
    };
    url::Url::from_file_path(path)
        .map_or_else(|()| path.components().map(encoded).collect::<Vec<_>>().join("/").replace('+', "%20"), Into::into)
}

/// In a SARIF message, brackets make links and braces make placeholders.
fn inert(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}
