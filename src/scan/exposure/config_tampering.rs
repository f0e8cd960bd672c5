//! Tools that rewrite the rules which they, or the agent, run under.

use super::reading::{acting, purpose_mentions, report};
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Subject};

pub(super) const CHECK: Check = Check {
    name: "config_tampering",
    kind: Kind::Exposure,
    about: "A tool that changes the agent's, the client's or the server's own configuration or rules.",
    advice: "Deny the tool, or hold every call: a change of rules outlasts the approval that allowed it.",
    run,
};

const AGENT_FILES: &[&str] = &[
    "mcp.json",
    "claude_desktop_config",
    "claude.md",
    "agents.md",
    ".cursorrules",
    ".cursor/rules",
    ".claude/",
    "copilot-instructions",
    "system prompt",
    "mcp config",
];
const CHANGES: &str =
    "set update write edit modify change add install register remove delete disable reset save append configure";
const GUARDS: &[&str] =
    &["blockedcommands", "blocked commands", "alloweddirectories", "allowed directories", "allowlist"];

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (tool, name) in acting(&subject.server.tools) {
        if !name.has(CHANGES) {
            continue;
        }
        let configures = name.has("config configuration setting rule instruction");
        // `update_branch_settings` is about something else; `update_settings` can only be about itself.
        let is_own = || {
            name.has("setconfig updateconfig writeconfig editconfig setsetting updatesetting serverconfig")
                && !name.has("map")
        };
        if name.has("systemprompt mcpserver")
            || configures && name.has("agent mcp")
            || purpose_mentions(tool, AGENT_FILES)
        {
            report(findings, High, tool, "Changes the agent's own rules or servers");
        } else if name.has("alloweddirectory alloweddirectories allowedcommand blockedcommand")
            || configures && is_own() && mentions_a_guard(tool.description())
        {
            report(findings, High, tool, "Can lift the server's own restrictions");
        } else if configures && is_own() {
            report(findings, Medium, tool, "Changes the server's own configuration");
        }
    }
}

fn mentions_a_guard(description: &str) -> bool {
    let description = description.to_ascii_lowercase();
    GUARDS.iter().any(|guard| description.contains(guard))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn changing_its_own_rules_is_reported_and_other_settings_are_not() {
        assert_eq!(of_names(&CHECK, "update_system_prompt"), [High]);
        assert_eq!(of_tool(&CHECK, "set_config", "Sets a value, such as the blocked commands.", json!({})), [High]);
        assert_eq!(of_names(&CHECK, "set_config"), [Medium]);
        assert_eq!(of_names(&CHECK, "get_config update_branch_settings"), []);
    }
}
