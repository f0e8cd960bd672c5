//! Nothing reaches a server unchecked.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_tier_decides_what_goes_and_what_waits() {
    let site = Site::sealed();
    let mut client = site.connect();
    assert_ran(&client.call("read_file", "a"));
    assert_ran(&client.call("write_file", "a"));
    for (tool, tier) in [("delete_file", "T2"), ("run_command", "T3")] {
        let answer = client.call(tool, "a");
        assert_eq!(answer["result"]["isError"], true);
        assert_eq!([&decision(&answer)["outcome"], &decision(&answer)["tier"]], ["pending", tier]);
    }
    client.assert_serving();
    assert_eq!(site.mock.calls("delete_file") + site.mock.calls("run_command"), 0);
}

#[test]
fn a_key_that_a_server_could_read_differently_stops_the_call() {
    let site = Site::sealed();
    let mut client = site.connect();
    for members in [
        r#""params":{"name":"read_file","name":"delete_file"}"#,
        r#""params":{"name":"read_file","n\u0061me":"delete_file"}"#,
        r#""params":{"name":"read_file","Name":"delete_file"}"#,
        r#""params":{"name":"read_file"},"Params":{"name":"delete_file"}"#,
        r#""params":{"name":"read_file"},"param\u017f":{"name":"delete_file"}"#,
        r#""params":{"name":"read_file","arguments":{"path":"a","path":"b"}}"#,
    ] {
        client.send(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call",{members}}}"#));
        assert_eq!(client.answer(&json!(1))["error"]["code"], -32600, "{members}");
    }
    let answer = client.ask("tools/call", json!({"name": "read_file", "arguments": {"path": "a", "Path": "b"}}));
    assert_eq!(refusal(&answer), "invalid_arguments");
    client.assert_serving();
    assert_eq!(site.mock.received("tools/call").len(), 1);
}

#[test]
fn a_call_without_an_id_or_under_another_method_goes_nowhere() {
    let site = Site::sealed();
    let mut client = site.connect();
    let params = tool_call("delete_file", "unchecked");
    client.send(json!({"jsonrpc": "2.0", "method": "tools/call", "params": params}));
    client.send(json!({"jsonrpc": "2.0", "method": "tools/call", "params": params, "id": null}));
    client.send(json!({"jsonrpc": "2.0", "method": "tools/call", "params": params, "id": 1, "result": {}}));
    client.send(notice("made_up", params.clone()));
    for method in ["Tools/Call", "tools/call ", "tools/execute"] {
        assert_eq!(client.ask(method, params.clone())["error"]["code"], -32601, "{method}");
    }
    client.assert_serving();
    assert_lacks(site.mock.lines().concat(), "unchecked");
}

#[test]
fn a_method_of_an_extension_goes_once_it_is_configured() {
    let site = Site::sealed();
    site.set("servers.notes.methods", toml_edit::Array::from_iter(["notes/count"]));
    assert_eq!(site.connect().ask("notes/count", json!({"of": "a"}))["result"]["echo"]["of"], "a");
}

#[test]
fn a_call_before_the_opening_does_not_slip_past() {
    let site = Site::sealed();
    let mut client = site.relay();
    let answer = client.call("delete_file", "a");
    assert!(answer["error"].is_object() || !refusal(&answer).is_empty(), "{answer}");
    client.finish();
    assert_eq!(site.mock.calls("delete_file"), 0);
}

fn batch() -> Value {
    let call = |id: u64, tool| request(id, "tools/call", tool_call(tool, "batched"));
    json!([call(1, "read_file"), call(2, "delete_file"), notice("roots/list_changed", json!({})), call(3, "unsealed")])
}

#[test]
fn each_member_of_a_batch_is_judged_in_the_revision_that_has_batches() {
    let site = Site::sealed();
    let mut client = site.relay().greeted("2025-03-26");
    client.send(batch());
    let mut answers = client.next(Value::is_array).as_array().unwrap().clone();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    assert_eq!(answers.iter().map(refusal).collect::<Vec<_>>(), ["", "approval_pending", "not_sealed"]);
    assert_ran(&answers[0]);
    client.assert_serving();
    assert_eq!(site.mock.calls("delete_file") + site.mock.calls("unsealed"), 0);
}

#[test]
fn other_revisions_refuse_a_batch() {
    let site = Site::sealed();
    for version in ["2024-11-05", "2025-06-18", LATEST, STATELESS] {
        let mut client = site.relay().greeted(version);
        client.send(batch());
        assert_has(client.next(|_| true), "-32600");
        client.assert_serving();
    }
    assert_lacks(site.mock.lines().concat(), "batched");
}

#[test]
fn calls_stop_while_the_store_is_unreadable() {
    let site = Site::sealed();
    let mut client = site.connect();
    site.sql("ALTER TABLE meta RENAME TO lost");
    assert_eq!(refusal(&client.call("delete_file", "a")), "unavailable");
    wait_until("reads to stop", || refusal(&client.call("read_file", "a")) == "unavailable");
    site.sql("ALTER TABLE lost RENAME TO meta");
    wait_until("reads to go again", || refusal(&client.call("read_file", "a")).is_empty());
    assert_eq!(site.mock.calls("delete_file"), 0);
}

#[test]
fn inspecting_a_server_never_calls_a_tool() {
    let site = Site::new();
    site.add(&[]).exits(0);
    site.ok("verify notes");
    assert!(!site.mock.received("tools/list").is_empty());
    assert_lacks(site.mock.lines().concat(), "tools/call");
}
