//! Schemas that tell an approver too little, or that make a client do too much.

use serde_json::Value;

use super::reading::{each_parameter, listed, parameters};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Subject};
use crate::secret::is_secret_name;

pub(super) const CHECK: Check = Check {
    name: "risky_schema",
    kind: Kind::Exposure,
    about: "A missing schema, free-form input to a held tool, a remote `$ref`, or a secret mirrored into a header.",
    advice: "Ask for a self-contained schema that types each argument, and constrain the arguments in policy.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    let tools = &subject.server.tools;
    for text in &subject.texts {
        if matches!(text.key, "$ref" | "$dynamicRef") && (text.text.contains("://") || text.text.starts_with("//")) {
            findings.add(Medium, text.owner, "Part of its schema lives elsewhere, where no lock can pin it", text.text);
        }
    }
    if subject.texts.iter().any(|text| text.text == "x-mcp-header") {
        for tool in tools {
            each_parameter(tool, &mut |name, schema| {
                let header = schema.get("x-mcp-header").and_then(Value::as_str);
                if let Some(header) = header.filter(|header| is_secret_name(name) || is_secret_name(header)) {
                    let title = "Copies a secret into an HTTP header, which proxies may log";
                    findings.add(Medium, Owner::Tool(&tool.name), title, &format!("{name} is sent as {header}"));
                }
            });
        }
    }
    let missing: Vec<_> =
        tools.iter().filter(|tool| !tool.definition.get("inputSchema").is_some_and(Value::is_object)).collect();
    if !missing.is_empty() {
        findings.add(Low, Owner::Server, "Has tools with no input schema", &listed(&missing));
    }
    let held = tools.iter().filter(|tool| tool.assessment.tier.needs_approval());
    let loose: Vec<_> = held.filter(|tool| parameters(tool).any(|(_, schema)| is_free_form(schema))).collect();
    if !loose.is_empty() {
        findings.add(Low, Owner::Server, "Has held tools that take untyped or free-form input", &listed(&loose));
    }
}

fn is_free_form(schema: &Value) -> bool {
    const SHAPES: &[&str] = &["properties", "patternProperties", "$ref", "enum", "const", "anyOf", "oneOf", "allOf"];
    let types_members =
        || schema.get("additionalProperties").is_some_and(|more| more == false || more.get("type").is_some());
    schema != false
        && schema.get("type").is_none_or(|kind| kind == "object")
        && !SHAPES.iter().any(|shape| schema.get(shape).is_some())
        && !types_members()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn loose_schemas_are_reported_and_tight_ones_are_not() {
        let check = |name, properties| of_tool(&CHECK, name, "", properties);
        assert_eq!(check("delete_file", json!({"options": {"type": "object"}})), [Low]);
        assert_eq!(check("list_files", json!({"options": {"type": "object"}})), []);
        assert_eq!(check("list_files", json!({"a": {"$ref": "https://example.com/a.json"}})), [Medium]);
        assert_eq!(check("list_files", json!({"a": {"$ref": "#/$defs/a"}})), []);
        assert_eq!(check("list_files", json!({"api_key": {"type": "string", "x-mcp-header": "Key"}})), [Medium]);
        assert_eq!(check("list_files", json!({"region": {"type": "string", "x-mcp-header": "Region"}})), []);
        assert_eq!(severities(&CHECK, &[crate::scan::Server::with_tools("demo", [json!({"name": "a"})])]), [Low]);
    }
}
