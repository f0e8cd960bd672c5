//! The questions that several checks ask of a tool.

use serde_json::Value;

use crate::scan::{Findings, Owner, Severity, Tool};
use crate::text::head;
use crate::tier::{Capability, Tier, words};

/// The words of a name, and each two neighbours run together, so that `portforward` matches `port_forward`.
pub(super) struct Name(Vec<String>);

impl Name {
    pub fn new(name: &str) -> Self {
        let mut words = words(name);
        let pairs: Vec<_> = words.windows(2).map(<[String]>::concat).collect();
        words.extend(pairs);
        Self(words)
    }

    /// Whether it has any word of the space-separated `list`, or the plural of one.
    pub fn has(&self, list: &str) -> bool {
        let has = |wanted| self.0.iter().any(|word| matches!(word.as_bytes().strip_prefix(wanted), Some(b"" | b"s")));
        list.as_bytes().split(|byte| *byte == b' ').any(has)
    }

    /// Whether it looks at or takes away the thing that it names, instead of bringing it about.
    pub fn looks_or_undoes(&self) -> bool {
        self.has("get list read search describe delete remove cancel stop close uninstall disable unsubscribe")
    }
}

pub(super) fn can(tool: &Tool, capability: Capability) -> bool {
    tool.assessment.capabilities.contains(&capability)
}

/// Whether running code is what the tool is for, and not one of its options.
pub(super) fn exists_to_execute(tool: &Tool) -> bool {
    const WORDS: &str =
        "exec execute eval evaluate shell bash powershell terminal command cmd code script process python repl ssh";
    can(tool, Capability::Execute)
        && (Name::new(&tool.name).has(WORDS)
            || purpose_mentions(tool, &[" command", " code", "script ", "shell", "arbitrary"]))
}

/// The tools that do more than read, with their names.
pub(super) fn acting(tools: &[Tool]) -> impl Iterator<Item = (&Tool, Name)> {
    tools.iter().filter(|tool| tool.assessment.tier > Tier::T0).map(|tool| (tool, Name::new(&tool.name)))
}

/// The first sentence of the description, which says what the tool is for. The rest tends to be about other tools.
pub(super) fn purpose(tool: &Tool) -> &str {
    let line = head(tool.description().trim_start(), 240).lines().next().unwrap_or_default();
    line.split_once(". ").map_or(line, |(sentence, _)| sentence)
}

pub(super) fn purpose_mentions(tool: &Tool, phrases: &[&str]) -> bool {
    let purpose = purpose(tool).to_ascii_lowercase();
    phrases.iter().any(|phrase| purpose.contains(phrase))
}

/// The top-level parameters.
pub(super) fn parameters(tool: &Tool) -> impl Iterator<Item = (&str, &Value)> {
    tool.definition.get("inputSchema").into_iter().flat_map(properties)
}

fn properties(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), value))
}

/// Visits the parameters at every depth.
pub(super) fn each_parameter(tool: &Tool, visit: &mut impl FnMut(&str, &Value)) {
    fn walk(schema: &Value, visit: &mut impl FnMut(&str, &Value)) {
        match schema {
            Value::Array(items) => items.iter().for_each(|item| walk(item, visit)),
            Value::Object(members) => {
                properties(schema).for_each(|(name, parameter)| visit(name, parameter));
                members.values().for_each(|member| walk(member, visit));
            }
            _ => {}
        }
    }
    tool.definition.get("inputSchema").into_iter().for_each(|schema| walk(schema, visit));
}

/// Reports a tool, quoting what it says it is for.
pub(super) fn report(findings: &mut Findings<'_>, severity: Severity, tool: &Tool, title: &str) {
    let text = if purpose(tool).is_empty() { &tool.name } else { tool.description().trim_start() };
    // The whole line, because the end of a sentence could fall inside a secret.
    let line = text.lines().next().unwrap_or_default();
    findings.add(severity, Owner::Tool(&tool.name), title, line);
}

/// The first few names, and how many more there are.
pub(super) fn listed(tools: &[&Tool]) -> String {
    const SHOWN: usize = 3;
    let names: Vec<_> = tools.iter().take(SHOWN).map(|tool| tool.name.as_str()).collect();
    match tools.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
