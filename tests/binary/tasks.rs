//! A task belongs to its caller.

use serde_json::json;

use crate::support::*;

#[test]
fn only_its_caller_sees_reads_or_cancels_a_task() {
    let site = Site::sealed();
    let task = |id| json!({"taskId": id, "status": "working"});
    site.mock.on("write_file", json!([{"result": {"task": task("mine")}}]));
    site.mock.on("tasks/list", json!([{"result": {"tasks": [task("mine"), task("theirs")]}}]));
    let mut client = site.connect();
    assert_eq!(client.ask("tools/call", json!({"name": "write_file", "task": {}}))["result"]["task"], task("mine"));

    let mut stranger = site.connect_with(&site.token("--subject other --scope mcp://notes/*"));
    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        assert_eq!(stranger.ask(method, json!({"taskId": "mine"}))["error"]["code"], -32602);
        assert_eq!(client.ask(method, json!({"taskId": "theirs"}))["error"]["code"], -32602);
        assert_eq!(client.ask(method, json!({"taskId": "mine"}))["result"]["echo"]["taskId"], "mine");
        assert_eq!(site.mock.received(method).len(), 1);
    }
    assert_eq!(client.ask("tasks/list", json!({}))["result"]["tasks"], json!([task("mine")]));
    assert_eq!(stranger.ask("tasks/list", json!({}))["result"]["tasks"], json!([]));
}

#[test]
fn a_stateless_task_is_still_its_callers_after_a_restart() {
    let site = Site::sealed();
    site.mock.on("write_file", json!([{"result": {"resultType": "task", "taskId": "mine", "status": "working"}}]));
    assert_eq!(site.relay().greeted(STATELESS).call("write_file", "a")["result"]["taskId"], "mine");
    let mut client = site.relay().greeted(STATELESS);
    assert_eq!(client.ask("tasks/update", json!({"taskId": "mine"}))["result"]["echo"]["taskId"], "mine");
    assert_eq!(refusal(&client.ask("tasks/update", json!({"taskId": "theirs"}))), "unknown_task");
}

#[test]
fn a_held_call_that_asked_for_a_task_gets_an_error() {
    let site = Site::sealed();
    let answer = site.connect().ask("tools/call", json!({"name": "delete_file", "task": {}}));
    assert_eq!(refusal(&answer), "approval_pending");
    assert!(!(-32768..=-32000).contains(&answer["error"]["code"].as_i64().unwrap()), "{answer}");
}
