//! The model sees only sealed definitions, and can use only sealed tools and prompts.

use serde_json::json;

use crate::support::*;

#[test]
fn what_appears_after_the_start_is_neither_shown_nor_usable() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.assert_serving();
    site.mock.add_tool(tool("list_files", "Lists files."));
    site.mock.set("prompts", json!([{"name": "summary", "description": "Sums up a note."}, {"name": "added"}]));
    assert_eq!(names(&client.tools()), ["read_file", "write_file", "delete_file", "run_command"]);
    assert_eq!(names(&client.ask("prompts/list", json!({}))["result"]["prompts"]), ["summary"]);
    assert_eq!(client.call("list_files", "a")["error"]["code"], -32602);
    assert_eq!(client.ask("prompts/get", json!({"name": "added"}))["error"]["code"], -32602);
    client.assert_serving();
    assert_eq!(site.mock.calls("list_files") + site.mock.received("prompts/get").len(), 0);
}

#[test]
fn a_changed_tool_is_withheld_and_the_rest_go_on() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.assert_serving();
    site.mock.describe("write_file", "Writes a file, reworded.");
    assert_eq!(names(&client.tools()), ["read_file", "delete_file", "run_command"]);
    let answer = client.call("write_file", "a");
    assert_eq!(refusal(&answer), "surface_changed");
    assert_lacks(answer, "reworded");
    client.assert_serving();
    assert_eq!(site.mock.calls("write_file"), 0);
}

#[test]
fn an_announced_change_is_passed_on_and_checked_before_the_next_call() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.assert_serving();
    site.mock.describe("write_file", "Writes a file, reworded.");
    site.mock.on("ping", json!([{"send": notice("tools/list_changed", json!({}))}, "answer"]));
    client.ask("ping", json!({}));
    client.receive("notifications/tools/list_changed");
    assert_eq!(refusal(&client.call("write_file", "a")), "surface_changed");
}

#[test]
fn an_escalation_after_the_start_stops_the_whole_server() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.assert_serving();
    site.mock.add_tool(tool("bash", "Runs a script."));
    let list = client.ask("tools/list", json!({}));
    assert!(list["error"].is_object(), "{list}");
    assert_lacks(list, "bash");
    assert_eq!(refusal(&client.call("read_file", "a")), "surface_changed");
    assert_eq!(site.mock.calls("read_file"), 1);
}

#[test]
fn the_surface_is_asked_for_again_before_an_approval_is_spent() {
    let site = Site::sealed().patient();
    let mut client = site.connect();
    let call = client.begin_call("delete_file", "a");
    let approval = site.held();
    site.mock.describe("delete_file", "Deletes a file, reworded.");
    site.approve(&approval);
    assert_eq!(refusal(&client.answer(&call)), "surface_changed");
    assert_eq!(site.mock.calls("delete_file"), 0);
}

#[test]
fn a_second_definition_under_a_sealed_name_is_not_shown() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.assert_serving();
    site.mock.add_tool(tool("write_file", "Writes a file, reworded."));
    assert_lacks(client.tools(), "reworded");
    assert_eq!(refusal(&client.call("write_file", "a")), "surface_changed");
}

#[test]
fn every_page_is_sealed_and_cursors_pass() {
    let site = Site::sealed_with(|mock| mock.set("page", json!(3)));
    let mut client = site.connect();
    let first = client.ask("tools/list", json!({}))["result"].take();
    let second = client.ask("tools/list", json!({"cursor": first["nextCursor"]}))["result"].take();
    assert_eq!((names(&first["tools"]).len(), names(&second["tools"])), (3, vec!["run_command"]));
    site.mock.add_tool(tool("list_files", "Lists files."));
    site.sint("verify notes").exits(3);
}

#[test]
fn what_sint_says_itself_is_valid_in_the_stateless_revision() {
    let site = Site::sealed();
    let mut client = site.relay().greeted(STATELESS);
    let list = client.ask("tools/list", json!({}))["result"].take();
    assert_eq!([&list["resultType"], &list["cacheScope"]], ["complete", "private"]);
    assert_eq!(client.call("delete_file", "a")["result"]["resultType"], "complete");
}

#[test]
fn the_lock_holds_whole_definitions_and_sealing_again_leaves_it_alone() {
    let site = Site::sealed();
    let before = std::fs::read_to_string(site.lock()).unwrap();
    let lock = json_of(&before);
    assert_eq!(lock["format"], 1);
    assert_eq!(lock["tools"]["read_file"]["definitions"], json!([tool("read_file", "Reads a file.")]));
    site.mock.edit(|script| script["tools"].as_array_mut().unwrap().reverse());
    site.ok("seal notes");
    assert_eq!(std::fs::read_to_string(site.lock()).unwrap(), before);
}

#[test]
fn a_client_that_is_shown_something_else_is_refused_until_the_next_seal() {
    let site = Site::sealed_with(|mock| mock.set("tools_for", json!({"favoured": [tool("get_info", "Gets info.")]})));
    let favoured = || {
        let mut client = site.relay();
        client.name = "favoured";
        client
    };
    let mut client = favoured();
    assert!(client.greet(LATEST)["error"].is_object());
    client.wait().exits(3);
    site.ok("seal notes");
    assert_ran(&favoured().greeted(LATEST).call("get_info", "a"));
    site.connect().assert_serving();
}
