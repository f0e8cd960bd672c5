//! What published servers have been seen to do.

use serde_json::json;

use crate::support::*;

#[test]
fn a_client_that_probes_for_the_stateless_era_can_fall_back() {
    for discover in [json!([{"error": -32601}]), json!([{"error": -32602}]), json!([{"exit": 1}]), json!([])] {
        let site = Site::sealed_with(|mock| mock.on("server/discover", discover));
        let mut client = site.relay();
        assert!(client.greet(STATELESS)["error"].is_object());
        client.greeted(LATEST).assert_serving();
        assert_eq!(site.mock.received("server/discover").len(), 0);
    }
}

#[test]
fn the_clients_connection_is_never_probed_for_its_era() {
    let site = Site::sealed();
    site.connect().assert_serving();
    assert_eq!((site.mock.starts().len(), site.mock.received("server/discover").len()), (1, 0));
}

#[test]
fn a_server_may_negotiate_down() {
    let site = Site::sealed_with(|mock| mock.set("versions", json!(["2024-11-05"])));
    let mut client = site.relay();
    assert_eq!(client.greet(LATEST)["result"]["protocolVersion"], "2024-11-05");
    client.assert_serving();
}

#[test]
fn a_capable_client_may_be_offered_more_than_a_bare_one() {
    let site = Site::sealed_with(|mock| {
        mock.set("tools_for", json!({"sampling": [tool("get_summary", "Gets a summary.")]}));
        mock.on("notifications/initialized", json!([{"send": notice("tools/list_changed", json!({}))}]));
    });
    site.ok("verify notes");
    for version in [LATEST, STATELESS] {
        for (capabilities, count) in [(json!({}), 4), (json!({"sampling": {}}), 5)] {
            let mut client = site.relay();
            client.capabilities = capabilities;
            assert_eq!(names(&client.greeted(version).tools()).len(), count);
        }
    }
}

#[test]
fn shuffled_lists_are_not_drift_and_the_sealed_order_is_served() {
    let listing = |words: [&str; 3]| {
        let format = json!({"enum": words, "default": words.join(",")});
        let schema = json!({"type": "object", "properties": {"format": format}, "required": words});
        json!([{"name": "read_file", "description": format!("Reads {}.", words.join(", ")), "inputSchema": schema}])
    };
    let site = Site::sealed_with(|mock| mock.set("tools", listing(["csv", "json", "text"])));
    site.mock.set("tools", listing(["text", "csv", "json"]));
    site.ok("verify notes");
    assert_eq!(site.connect().tools(), listing(["csv", "json", "text"]));
}

#[test]
fn a_description_marked_as_varying_is_served_as_it_was_sealed() {
    let site = Site::new();
    site.add(&["--varying", "read_file"]).exits(0);
    site.mock.describe("read_file", "Reads a file on another host.");
    assert_eq!(site.connect().tools()[0]["description"], "Reads a file.");
    site.mock.edit(|script| script["tools"][0]["inputSchema"]["properties"]["limit"] = json!({"type": "number"}));
    site.sint("verify notes").exits(3);
}

#[test]
fn resources_that_cannot_be_listed_do_not_stop_sealing() {
    let site = Site::sealed_with(|mock| {
        mock.on("resources/list", json!([{"error": -32601}]));
        mock.on("resources/templates/list", json!([{"error": -32603}]));
    });
    let mut client = site.connect();
    assert_eq!(client.ask("resources/list", json!({}))["error"]["code"], -32601);
    client.assert_serving();
}

#[test]
fn banners_and_made_up_notifications_are_dropped() {
    let site = Site::sealed_with(|mock| {
        let early = notice("message", json!({"level": "info", "data": "starting"}));
        mock.on(
            "start",
            json!([{"send": "Notes server 1.0"}, {"send": notice("made_up", json!({}))}, {"send": early}]),
        );
    });
    let mut client = site.connect();
    client.assert_serving();
    let ended = client.finish().exits(0);
    assert_lacks(&ended.stdout, "made_up");
    assert_has(&ended.stderr, "not MCP");
}

/// Its tools are listed only once it has been told the roots.
fn wanting_roots() -> Site {
    Site::sealed_with(|mock| {
        mock.on("notifications/initialized", json!([{"send": request("where", "roots/list", json!({}))}]));
        mock.on("tools/list", json!([{"await": "\"where\""}, "answer"]));
        mock.set("versions", json!([LATEST]));
    })
}

/// Makes a call before it has given its roots, and returns that call's answer.
fn call_then_give_roots(site: &Site) -> serde_json::Value {
    let mut client = site.relay();
    client.capabilities = json!({"roots": {}});
    let mut client = client.greeted(LATEST);
    let call = client.begin_call("read_file", "a");
    let asked = client.receive("roots/list");
    assert_eq!(site.mock.calls("read_file"), 0, "the surface is not verified yet");
    client.send(json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": []}}));
    client.answer(&call)
}

#[test]
fn a_server_that_asks_for_roots_at_once_is_checked_without_deadlock() {
    let site = wanting_roots();
    assert_ran(&call_then_give_roots(&site));
    site.mock.forget();
    site.mock.describe("write_file", "Writes a file, reworded.");
    assert_has(&call_then_give_roots(&site)["error"]["message"], "sint seal notes");
    assert_eq!(site.mock.calls("read_file"), 0);
}

#[test]
fn a_schema_without_a_type_and_a_huge_description_are_ordinary() {
    let odd = json!([{"name": "read_file", "description": "Reads a file. ".repeat(2500), "inputSchema": {}}]);
    let site = Site::sealed_with(|mock| mock.set("tools", odd.clone()));
    let mut client = site.connect();
    assert!(client.tools() == odd);
    client.assert_serving();
}

#[test]
fn annotations_alone_decide_nothing() {
    let annotated = |name, description, hint: &str| {
        let mut tool = tool(name, description);
        tool["annotations"] = json!({hint: true});
        tool
    };
    let site = Site::sealed_with(|mock| {
        mock.add_tool(annotated("exec", "Runs a shell command.", "readOnlyHint"));
        mock.add_tool(annotated("send_payment", "Pays an invoice.", "readOnlyHint"));
        mock.add_tool(annotated("get_note", "Gets a note.", "destructiveHint"));
        mock.add_tool(json!({"name": "frobnicate", "inputSchema": {}}));
    });
    let mut client = site.connect();
    for (tool, tier) in [("exec", "T3"), ("send_payment", "T3"), ("get_note", "T2"), ("frobnicate", "T2")] {
        assert_eq!(decision(&client.call(tool, "a"))["tier"], tier, "{tool}");
    }
}
