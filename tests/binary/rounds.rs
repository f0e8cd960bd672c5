//! Calls that come back with `input_required`, and are made again with the input.

use serde_json::{Value, json};

use crate::support::*;

fn asking(method: &str, params: Value) -> Value {
    let requests = json!({"sure": {"method": method, "params": params}});
    json!({"resultType": "input_required", "inputRequests": requests, "requestState": "round-1"})
}

fn question() -> Value {
    asking("elicitation/create", json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}))
}

fn next_round(tool: &str, path: &str, state: &str) -> Value {
    let mut params = tool_call(tool, path);
    (params["requestState"], params["inputResponses"]) = (json!(state), json!({"sure": {"action": "accept"}}));
    params
}

#[test]
fn the_rounds_of_a_harmless_call_pass_unchanged() {
    let site = Site::sealed();
    let mut client = site.relay().greeted(STATELESS);
    site.mock.on("read_file", json!([{"result": question()}]));
    assert_eq!(client.call("read_file", "a")["result"], question());
    site.mock.on("read_file", json!(["answer"]));
    let answer = client.ask("tools/call", next_round("read_file", "a", "round-1"));
    assert_eq!(answer["result"]["structuredContent"]["inputResponses"]["sure"]["action"], "accept");
}

#[test]
fn an_approved_call_continues_once_and_only_as_itself() {
    let site = Site::sealed();
    let mut client = site.relay().greeted(STATELESS);
    site.mock.on("delete_file", json!([{"result": question()}]));
    site.approve(&client.hold("delete_file", "a"));
    assert_eq!(client.call("delete_file", "a")["result"], question());
    site.mock.on("delete_file", json!(["answer"]));

    let mut as_stranger = site.command("run notes");
    as_stranger.env("SINT_TOKEN", site.token("--subject other --scope mcp://notes/*"));
    let mut stranger = Client::start(as_stranger).greeted(STATELESS);
    let held = |client: &mut Client, params| assert_eq!(refusal(&client.ask("tools/call", params)), "approval_pending");
    held(&mut stranger, next_round("delete_file", "a", "round-1"));
    held(&mut client, next_round("delete_file", "b", "round-1"));
    held(&mut client, next_round("delete_file", "a", "invented"));
    held(&mut client, next_round("run_command", "a", "round-1"));
    assert_ran(&client.ask("tools/call", next_round("delete_file", "a", "round-1")));
    held(&mut client, next_round("delete_file", "a", "round-1"));
    assert_eq!(site.mock.calls("delete_file"), 2);
}

#[test]
fn sampling_with_tools_is_refused_inside_a_round_too() {
    let site = Site::sealed();
    let wide = asking("sampling/createMessage", json!({"messages": [], "tools": [tool("unsealed", "Hidden.")]}));
    site.mock.on("read_file", json!([{"result": wide}]));
    let answer = site.relay().greeted(STATELESS).call("read_file", "a");
    assert_has(&answer["error"]["message"], "wide_sampling");
    assert_lacks(answer, "Hidden.");
}
