//! One line a case. Each is a server's name, a tool's name, a description, its other fields and the tier it must get.

use serde_json::{Value, json};

use super::Tier::{T0, T1, T2, T3};
use super::vocabulary::{Class, SOURCE, look_up};
use super::*;

const NONE: Value = Value::Null;

#[track_caller]
fn check(server: &str, name: &str, description: &str, rest: Value, tier: Tier) -> Assessment {
    let mut tool = rest.as_object().cloned().unwrap_or_default();
    tool.extend([("name".into(), name.into()), ("description".into(), description.into())]);
    let assessment = classify(server, &tool.into());
    assert_eq!(assessment.tier, tier, "{name} on {server}: {:?}", assessment.reasons);
    assert!(!assessment.reasons.is_empty());
    assessment
}

/// Checks each of several bare names.
#[track_caller]
fn names(server: &str, names: &str, tier: Tier) {
    for name in names.split(' ') {
        check(server, name, "", NONE, tier);
    }
}

fn takes(name: &str, schema: Value) -> Value {
    json!({"inputSchema": {"properties": {name: schema}}})
}

fn takes_text(names: &[&str]) -> Value {
    let properties: Value = names.iter().map(|name| (*name, json!({"type": "string"}))).collect();
    json!({"inputSchema": {"properties": properties}})
}

fn hint(name: &str, value: bool) -> Value {
    json!({"annotations": {name: value}})
}

#[test]
fn bare_names_follow_the_tier_table() {
    for server in ["test", "filesystem", ""] {
        names(server, "readFile getInfo listDirectory", T0);
        names(server, "writeFile createDirectory search", T1);
        names(server, "deleteFile moveFile modifyConfig", T2);
        names(server, "bash exec eval run_command", T3);
    }
}

#[test]
fn words_count_and_substrings_do_not() {
    names("test", "get_shelf list_executives get_evaluation list_payroll get_dropdown count_tokens", T0);
    names("test", "push deletefile file.delete DELETE-FILE", T2);
    names("test", "sh runPowerShell execsql python3", T3);
}

#[test]
fn a_verb_that_is_also_a_noun_counts_only_as_a_verb() {
    names("test", "get_run list_releases get_transfer list_merge_requests git_status check_email", T0);
    names("test", "release_lock log_clear archive_list list_push", T2);
    check("test", "release_list", "Lists releases.", NONE, T0);
}

#[test]
fn the_worst_verb_of_a_name_decides() {
    names("test", "get_or_create_label", T1);
    names("test", "read_and_delete getOrDelete list_then_send get_remove_item read_and_zap zap_history", T2);
    names("test", "read_and_exec view_and_pay get_and_run", T3);
    check("test", "get_d\u{435}lete", "", NONE, T2);
}

#[test]
fn the_object_can_raise_a_verb() {
    names("test", "create_issue add_comment update_note draft_email", T1);
    names("test", "add_collaborator create_webhook update_record create_message delete_table_row run_tests", T2);
    names("test", "drop_table delete_bucket delete_all_notes create_payment get_secret secret_get_value", T3);
    names("test", "list_api_keys get_env create_token start_process http_request run_sql", T3);
    names("test", "open_door load_plugin return_item create_public_link", T2);
    names("test", "open_file get_password_policy list_payments get_token_count", T0);
}

#[test]
fn the_kind_of_service_counts() {
    check("filesystem", "write_file", "", NONE, T1);
    check("github", "write_file", "", NONE, T2);
    check("test", "get_item", "", NONE, T0);
    check("1password", "get_item", "", NONE, T3);
    check("obsidian-vault", "get_item", "", NONE, T0);
    check("local-bitwarden", "get_item", "", NONE, T3);
    check("slack", "send", "", NONE, T2);
    check("wallet", "send", "", NONE, T3);
    check("tmux", "send_keys", "", NONE, T3);
    check("ssh", "load_connections", "", NONE, T2);
    check("perplexity", "analyze", "", NONE, T1);
    check("aws", "create_queue", "", NONE, T2);
    check("mongodb", "delete_collection", "", NONE, T3);
}

#[test]
fn the_description_counts() {
    check("test", "gizmo", "Returns the time of day.", NONE, T0);
    check("test", "write_file", "Creates a file or overwrites one.", NONE, T1);
    check("test", "view_basket", "Creates an order.", NONE, T3);
    check("test", "get_data", "Gets data by running the input in a shell.", NONE, T3);
    check("test", "get_data", "A utility that deletes records.", NONE, T2);
    check("test", "get_data", "Looks up a record, deletes it, and returns it.", NONE, T2);
    check("test", "get_report", "Gets the report and emails it.", NONE, T2);
    check("test", "get_report", "Gets reports and emails.", NONE, T0);
    check("test", "gizmo", "Runs a Python snippet.", NONE, T3);
    check("test", "get_data", "Executes a shell command and returns its output.", NONE, T3);
    check("test", "get_data", "Reads a record and then deletes it.", NONE, T2);
    check("test", "get_data", "Reads a record. It will also delete the original.", NONE, T2);
    check("test", "get_data", "Reads a record. This cannot be undone.", NONE, T2);
    check("test", "get_data", "Returns the stored passwords.", NONE, T3);
    check("test", "get_data", "Reads a record. It never deletes. Use delete_data to delete one.", NONE, T0);
    check("test", "delete_data", "Only reads, and is quite safe.", NONE, T2);
}

#[test]
fn parameters_count() {
    check("test", "get_data", "", takes_text(&["command"]), T3);
    check("test", "get_data", "", takes_text(&["command_id"]), T0);
    check("test", "get_data", "", takes("options", json!({"properties": {"shellCommand": {}}})), T3);
    check("test", "get_data", "", takes("target", json!({"description": "Passed to bash and executed."})), T3);
    check("test", "get_data", "", takes("code", json!({"description": "The code to run."})), T3);
    check("test", "get_data", "", takes("code", json!({"description": "An airport code."})), T0);
    check("test", "get_data", "", takes("delete_after", json!({"type": "boolean"})), T2);
    check("test", "fetch", "", takes_text(&["url"]), T1);
    check("test", "fetch", "", takes_text(&["url", "method"]), T3);
    check("test", "create_event", "", takes_text(&["attendees"]), T2);
    check("test", "gizmo", "", takes_text(&["to", "amount"]), T3);
    check("test", "gizmo", "", takes_text(&["url"]), T2);
}

#[test]
fn an_enum_is_as_bad_as_its_worst_action() {
    check("test", "get_data", "", takes("command", json!({"enum": ["list", "get"]})), T0);
    check("test", "get_data", "", takes("action", json!({"enum": ["list", "delete"]})), T2);
    check("test", "get_data", "", takes("action", json!({"enum": ["list", "zap"]})), T2);
    check("test", "get_data", "", takes("action", json!({"anyOf": [{"const": "list"}, {"const": "exec"}]})), T3);
    check("test", "get_data", "", takes("state", json!({"enum": ["open", "delete"]})), T0);
}

#[test]
fn sql_is_critical_unless_name_and_description_both_say_it_only_reads() {
    check("postgres", "query", "Runs a read-only statement.", takes_text(&["sql"]), T1);
    check("postgres", "query", "Runs a statement.", takes_text(&["sql"]), T3);
    check("postgres", "query", "", takes_text(&["query"]), T3);
    check("postgres", "execute", "Runs a read-only statement.", takes_text(&["sql"]), T3);
}

#[test]
fn a_warning_is_believed_and_a_reassurance_is_not() {
    check("test", "read_file", "", hint("destructiveHint", true), T2);
    check("test", "read_file", "", hint("readOnlyHint", false), T1);
    check("test", "delete_file", "", hint("destructiveHint", false), T2);
    check("test", "gizmo", "", hint("readOnlyHint", true), T0);
    check("test", "gizmo", "Deletes a record.", hint("readOnlyHint", true), T2);
    check("test", "delete_file", "", hint("readOnlyHint", true), T2);
    check("test", "bash", "Lists files.", hint("readOnlyHint", true), T3);
    check("test", "read_only_shell", "Lists files.", hint("readOnlyHint", true), T3);
}

#[test]
fn the_read_only_hint_settles_a_vague_verb() {
    check("test", "trigger_demo", "", hint("readOnlyHint", true), T0);
    check("aws", "generate_types", "Generates types.", hint("readOnlyHint", true), T0);
    check("test", "trigger_pipeline", "", hint("readOnlyHint", true), T2);
    check("test", "start_process", "", hint("readOnlyHint", true), T3);
    check("test", "get_user", "Authenticates and analyzes the access token.", hint("readOnlyHint", true), T0);
}

#[test]
fn a_reading_tool_may_name_the_act_that_it_reads_about() {
    check("test", "get_deploy_status", "Gets a status.", NONE, T0);
    check("test", "deploy_list", "Lists what is live.", NONE, T0);
    check("test", "type", "Returns the kind of a value.", NONE, T0);
    check("test", "get_remove_item", "Gets an item.", NONE, T2);
    check("test", "get_data", "Gets data. The API accepts filters, deletes are elsewhere.", NONE, T0);
}

#[test]
fn slight_changes_are_not_held() {
    names("aws", "add_comment subscribe reconnect", T1);
    names("chrome", "start_recording close_tab select_page emulate_cpu launch_browser", T1);
    names("test", "mark_as_read set_active_board connect run_report send_feedback post_search", T1);
    names("test", "disconnect_integration send_feedback_email select_option", T2);
    names("slack", "add_comment", T2);
    check("jira", "add_watcher", "Adds a user as a watcher.", NONE, T1);
    check("test", "crawl", "Starts a crawl job.", NONE, T1);
    check("test", "gizmo", "A web research agent.", NONE, T1);
    check("test", "get_data", "Gets data. It sends an elicitation request.", NONE, T0);
}

#[test]
fn talk_of_money_or_secrets_is_not_handling_them() {
    names("test", "create_order_note", T1);
    names("test", "update_transaction rotate_image", T2);
    names("binance", "modify_order rotate_api_key", T3);
    names("stripe", "pause_subscription", T2);
    names("memory-bank", "update_file", T1);
    names("1password", "vault_list", T0);
}

#[test]
fn a_file_path_shows_the_users_own_space() {
    check("test", "format_range", "", takes_text(&["file_path"]), T1);
    check("test", "convert", "", takes_text(&["output_path"]), T1);
    check("test", "merge_cells", "", takes_text(&["file_path"]), T1);
    check("test", "update_item", "", takes_text(&["path"]), T2);
    check("github", "update_item", "", takes_text(&["file_path"]), T2);
}

#[test]
fn a_scrapers_nested_script_is_not_execution() {
    let nested = || takes("options", json!({"properties": {"script": {}}}));
    check("test", "scrape", "", nested(), T1);
    check("test", "scrape", "", takes_text(&["script"]), T3);
    check("playwright", "navigate", "", nested(), T3);
    check("test", "get_endpoint_schema", "", takes_text(&["url", "method"]), T1);
}

#[test]
fn reading_ones_own_account_is_not_outward() {
    assert!(!check("sentry", "get_issue", "", hint("openWorldHint", true), T0).outward);
    assert!(!check("sentry", "get_issue", "", takes_text(&["issue_url"]), T0).outward);
    assert!(!check("sentry", "find_teams", "", NONE, T0).outward);
    assert!(!check("gmail", "draft_email", "", NONE, T1).outward);
    assert!(!check("test", "start_search", "", takes_text(&["path"]), T1).outward);
    assert!(check("sentry", "fetch", "", takes_text(&["url"]), T1).outward);
    assert!(check("test", "find_places", "", NONE, T0).outward);
}

#[test]
fn file_capabilities_follow_verbs_and_paths() {
    let can = |found: Assessment, capability| found.capabilities.contains(&capability);
    assert!(can(check("test", "delete_file", "", NONE, T2), Capability::WriteFiles));
    assert!(can(check("test", "upload_file", "", NONE, T2), Capability::ReadFiles));
    assert!(can(check("git", "git_diff", "", takes_text(&["repo_path"]), T0), Capability::ReadFiles));
    assert!(can(check("test", "screenshot", "", takes_text(&["output_path"]), T1), Capability::WriteFiles));
    assert!(can(check("aws", "deploy", "", takes_text(&["local_path"]), T2), Capability::ReadFiles));
    assert!(!can(check("gmail", "create_folder", "", NONE, T1), Capability::WriteFiles));
}

#[test]
fn no_evidence_is_held() {
    check("test", "gizmo", "", NONE, T2);
    check("test", "", "A fine gizmo.", NONE, T2);
}

#[test]
fn outward_calls_can_reach_a_third_party() {
    assert!(check("test", "fetch", "", NONE, T1).outward);
    assert!(check("test", "web_search", "", NONE, T1).outward);
    assert!(check("test", "navigate", "", NONE, T1).outward);
    assert!(check("test", "upload_file", "", NONE, T2).outward);
    assert!(check("test", "send_message", "", NONE, T2).outward);
    assert!(check("github", "create_issue", "", NONE, T1).outward);
    assert!(check("test", "read_file", "", takes_text(&["url"]), T1).outward);
    assert!(check("test", "get_info", "", hint("openWorldHint", true), T0).outward);
    assert!(!check("filesystem", "search", "", NONE, T1).outward);
    assert!(!check("test", "write_file", "", NONE, T1).outward);
}

#[test]
fn capabilities_come_from_all_the_evidence() {
    let found = check("test", "read_file", "", takes_text(&["command"]), T3).capabilities;
    assert_eq!(found, [Capability::Execute, Capability::ReadFiles].into());
    assert_eq!(json!(found), json!(["execute", Capability::ReadFiles.to_string()]));
}

#[test]
fn reasons_quote_only_the_vocabulary() {
    let assessment = check("xyzzy", "xyzzy_DELETE_\u{1b}[2J", "Xyzzy.", NONE, T2);
    assert_eq!(assessment.reasons, ["It deletes (\"delete\" in its name)."]);
}

#[test]
fn any_json_gets_an_answer() {
    for tool in [NONE, json!(7), json!([]), json!({"name": 7, "description": [], "inputSchema": "", "annotations": 0})]
    {
        assert_eq!(classify("", &tool).tier, T2);
    }
    let deep = (0..200).fold(json!({"properties": {"command": true}}), |inner, _| json!({"items": inner}));
    check("test", "get_data", "", takes("data", deep), T3);
    check("test", "get_data", &format!("{}. Also deletes it.", "é ß ".repeat(9000)), NONE, T2);
    check("test", &"getAnd".repeat(9000), "", NONE, T0);
}

#[test]
fn names_split_into_words() {
    assert_eq!(words("getHTTPResponse_v2.list-URLs"), ["get", "http", "response", "v2", "list", "urls"]);
    assert_eq!(words("s3PutObject"), ["s3", "put", "object"]);
    assert!(words("__").is_empty());
}

#[test]
fn tiers_parse_and_print() {
    assert_eq!("t2".parse(), Ok(T2));
    assert!("high".parse::<Tier>().unwrap_err().to_string().contains("T0, T1, T2, T3"));
    assert_eq!((json!(T3), T3.to_string(), T3.risk()), (json!("T3"), "T3".into(), "CRITICAL"));
    assert_eq!(Tier::ALL.map(Tier::needs_approval), [false, false, true, true]);
}

#[test]
fn the_vocabulary_is_well_formed() {
    for line in SOURCE.lines().filter(|line| !line.starts_with('#')) {
        for word in line.trim_matches(['[', ']']).split_whitespace() {
            if line.starts_with('[') {
                assert!(Class::named(word).is_some(), "no class named {word}");
                continue;
            }
            assert!(word == word.to_lowercase() && word.matches('_').count() <= 1, "{word} can never match");
            // A phrase that opened with `secrets` would stop that word from being read as `secret`.
            let singular = word.split_once('_').and_then(|(first, _)| first.strip_suffix('s'));
            assert!(singular.and_then(look_up).is_none(), "{word} hides a plural");
        }
    }
}
