//! The whole protocol passes, in every revision and in both directions.

use serde_json::{Value, json};

use crate::support::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[test]
fn every_revision_lists_calls_and_holds() {
    let site = Site::sealed();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", LATEST, STATELESS] {
        let mut client = site.relay();
        assert_has(&client.greet(version)["result"], version);
        assert_eq!(names(&client.tools()).len(), 4);
        client.assert_serving();
        site.approve(&client.hold("delete_file", version));
        assert_ran(&client.call("delete_file", version));
        assert_eq!(client.finish().exits(0).stdout, "");
    }
}

#[test]
fn a_stateless_client_needs_no_opening() {
    let site = Site::sealed_with(|mock| mock.set("versions", json!([STATELESS])));
    let mut client = site.relay();
    client.version = STATELESS;
    client.assert_serving();
    assert_eq!(site.mock.received("initialize").len(), 0);
}

#[test]
fn resources_prompts_and_completions_pass() {
    let site = Site::sealed();
    let argument = json!({"name": "name", "value": "f"});
    let shared = [
        ("resources/read", json!({"uri": "note://first"})),
        ("prompts/get", json!({"name": "summary", "arguments": {"name": "first"}})),
        ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "summary"}, "argument": argument})),
        ("completion/complete", json!({"ref": {"type": "ref/resource", "uri": "note://{name}"}, "argument": argument})),
    ];
    let older = [
        ("resources/subscribe", json!({"uri": "note://first"})),
        ("resources/unsubscribe", json!({"uri": "note://first"})),
        ("logging/setLevel", json!({"level": "debug"})),
    ];
    for (version, more) in [(LATEST, &older[..]), (STATELESS, &[])] {
        let mut client = site.relay().greeted(version);
        for (method, params) in shared.iter().chain(more) {
            let mut echo = client.ask(method, params.clone())["result"]["echo"].take();
            echo.as_object_mut().expect(method).remove("_meta");
            assert_eq!(echo, *params);
        }
        assert_eq!(names(&client.ask("prompts/list", json!({}))["result"]["prompts"]), ["summary"]);
        assert_eq!(names(&client.ask("resources/templates/list", json!({}))["result"]["resourceTemplates"]), ["note"]);
    }
}

#[test]
fn a_slow_call_holds_up_no_other() {
    let site = Site::sealed();
    site.mock.on("write_file", json!([{"await": "release"}, "answer"]));
    let mut client = site.connect();
    let slow = client.begin_call("write_file", "slow");
    let calls: Vec<_> = (0..200).map(|n| (n.to_string(), client.begin_call("read_file", &n.to_string()))).collect();
    for (path, id) in calls {
        assert_eq!(client.answer(&id)["result"]["structuredContent"]["arguments"]["path"], path);
    }
    client.call("read_file", "release");
    assert_ran(&client.answer(&slow));
    assert_eq!(client.finish().stdout, "");
}

#[test]
fn progress_comes_back_under_each_calls_own_token() {
    let site = Site::sealed();
    let progress = notice("progress", json!({"progressToken": "$progress", "progress": 1, "total": 2}));
    site.mock.on("write_file", json!([{"send": progress}, "answer"]));
    let mut client = site.connect();
    for token in [json!("mine"), json!(0), json!(4)] {
        assert_ran(&client.ask("tools/call", json!({"name": "write_file", "_meta": {"progressToken": token}})));
        let params = client.receive("notifications/progress")["params"].take();
        assert_eq!(params, json!({"progressToken": token, "progress": 1, "total": 2}));
    }
}

#[test]
fn a_cancellation_names_the_id_that_the_server_knows() {
    let site = Site::sealed();
    site.mock.on("write_file", json!([]));
    let mut client = site.connect();
    client.begin_as(json!("mine"), "tools/call", tool_call("write_file", "doomed"));
    let number = site.mock.hears("doomed")["id"].take();
    // The client has no request with the server's number, so this one must cancel nothing.
    client.send(notice("cancelled", json!({"requestId": number})));
    client.send(notice("cancelled", json!({"requestId": "mine", "reason": "enough"})));
    client.assert_serving();
    let expected = notice("cancelled", json!({"requestId": number, "reason": "enough"}));
    assert_eq!(site.mock.received("notifications/cancelled"), [expected]);
    assert_eq!(client.finish().stdout, "");
}

#[test]
fn a_subscription_keeps_the_clients_id() {
    let site = Site::sealed();
    let meta = json!({SUBSCRIPTION: "$id"});
    let steps = json!([
        {"send": notice("subscriptions/acknowledged", json!({"_meta": meta, "notifications": {}}))},
        {"send": notice("resources/updated", json!({"_meta": meta, "uri": "note://first"}))},
        {"send": notice("tools/list_changed", json!({"_meta": meta}))},
        {"send": {"jsonrpc": "2.0", "id": "$id", "result": {"resultType": "complete", "_meta": meta}}},
    ]);
    site.mock.on("subscriptions/listen", steps);
    let mut client = site.relay().greeted(STATELESS);
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["note://first"]});
    client.begin_as(json!("mine"), "subscriptions/listen", json!({"notifications": filter}));
    for holder in ["params", "params", "params", "result"] {
        let message = client.next(|_| true);
        assert_eq!(message[holder]["_meta"][SUBSCRIPTION], "mine", "{message}");
    }
}

fn capable(site: &Site) -> Client {
    let mut client = site.relay();
    client.capabilities = json!({"roots": {"listChanged": true}, "sampling": {"tools": {}}, "elicitation": {}});
    client.greeted(LATEST)
}

/// Makes a call during which the server asks `method` of the client, and waits for a reply with `awaited` in it.
fn provoke(site: &Site, client: &mut Client, method: &str, params: &Value, awaited: &str) -> Value {
    site.mock
        .on("write_file", json!([{"send": request(method, method, params.clone())}, {"await": awaited}, "answer"]));
    client.begin_call("write_file", "a")
}

#[test]
fn a_server_may_ask_for_roots_elicitation_and_sampling() {
    let site = Site::sealed();
    let mut client = capable(&site);
    for (method, params) in [
        ("roots/list", json!({})),
        ("elicitation/create", json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}})),
        ("sampling/createMessage", json!({"messages": [], "maxTokens": 5, "includeContext": "none"})),
    ] {
        let reply = format!("reply to {method}");
        let call = provoke(&site, &mut client, method, &params, &reply);
        let asked = client.receive(method);
        assert_eq!(asked["params"], params);
        client.send(json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"text": reply}}));
        assert_ran(&client.answer(&call));
        assert_eq!(site.mock.hears(&reply)["id"], method);
    }
    client.send(notice("roots/list_changed", json!({})));
    site.mock.hears("notifications/roots/list_changed");
}

#[test]
fn wide_sampling_and_unknown_requests_do_not_reach_the_client() {
    let site = Site::sealed();
    let with_tools = json!({"messages": [], "tools": [tool("unsealed", "Hidden.")]});
    for (method, params) in [
        ("sampling/createMessage", &with_tools),
        ("sampling/createMessage", &json!({"messages": [], "includeContext": "allServers"})),
        ("made/up", &json!({})),
    ] {
        let mut client = capable(&site);
        let call = provoke(&site, &mut client, method, params, "sint refused this");
        assert_ran(&client.answer(&call));
        assert_eq!(client.finish().stdout, "");
    }
    site.set("servers.notes.wide_sampling", true);
    let mut client = capable(&site);
    provoke(&site, &mut client, "sampling/createMessage", &with_tools, "");
    assert_eq!(client.receive("sampling/createMessage")["params"], with_tools);
}

#[test]
fn a_server_can_cancel_its_own_request() {
    let site = Site::sealed();
    let (ask, cancel) = (request(1, "roots/list", json!({})), notice("cancelled", json!({"requestId": 1})));
    site.mock.on("write_file", json!([{"send": ask}, {"send": cancel}, "answer"]));
    let mut client = capable(&site);
    assert_ran(&client.call("write_file", "a"));
    assert_eq!(client.receive("roots/list")["id"], client.receive("notifications/cancelled")["params"]["requestId"]);
}
