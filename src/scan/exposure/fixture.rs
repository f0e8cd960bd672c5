//! Servers for tests, a line each.

use serde_json::{Value, json};

use crate::scan::{Check, Server, Severity, found_by};

pub fn tool(name: &str, description: &str, properties: Value) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

/// A server whose tools have only their space-separated `names`.
pub fn offering(server: &str, names: &str) -> Server {
    Server::with_tools(server, names.split_whitespace().map(|name| tool(name, "", json!({}))))
}

/// The severities that `check` finds in the first of `servers`.
pub fn severities(check: &Check, servers: &[Server]) -> Vec<Severity> {
    found_by(check, servers).iter().map(|finding| finding.severity).collect()
}

pub fn of_names(check: &Check, names: &str) -> Vec<Severity> {
    severities(check, &[offering("demo", names)])
}

pub fn of_tool(check: &Check, name: &str, description: &str, properties: Value) -> Vec<Severity> {
    severities(check, &[Server::with_tools("demo", [tool(name, description, properties)])])
}
