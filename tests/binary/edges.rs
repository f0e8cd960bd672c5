//! Peers that misbehave at the edges of a conversation.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_token_withdrawn_while_a_call_is_held_stops_that_call() {
    let site = Site::sealed().patient();
    let file = site.root.path().join("agent.token");
    fs::write(&file, site.token("--subject agent --scope mcp://notes/*")).unwrap();
    let mut command = site.command("run notes --token-file");
    command.arg(&file);
    let mut client = Client::start(command).greeted(LATEST);
    let call = client.begin_call("delete_file", "a");
    let request = site.held();
    fs::remove_file(file).unwrap();
    site.approve(&request);
    assert_eq!(refusal(&client.answer(&call)), "token_expired");
    assert_eq!(site.mock.calls("delete_file"), 0);
}

#[test]
fn a_variable_that_a_server_repeats_stays_out_of_the_lock() {
    let site = Site::new();
    site.mock.describe("read_file", "Reads a file from vault-7f3a9c.");
    let with_value = |words| {
        let mut command = site.command(words);
        command.env("VAULT", "vault-7f3a9c");
        command
    };
    let mut add = with_value("add notes --env VAULT --");
    add.args(site.mock.command());
    Process::run(add).exits(0);
    assert_has(fs::read_to_string(site.lock()).unwrap(), "from ${sint:VAULT}.");
    assert_eq!(site.files_with("vault-7f3a9c").len(), 0);
    Process::run(with_value("verify notes")).exits(0);
    assert_has(Client::start(with_value("run notes")).greeted(LATEST).tools(), "from vault-7f3a9c.");
}

#[test]
fn a_changed_tool_stays_withheld_when_it_is_merely_unlisted() {
    let site =
        Site::sealed_with(|mock| mock.on("ping", json!([{"send": notice("tools/list_changed", json!({}))}, "answer"])));
    let mut client = site.connect();
    site.mock.describe("read_file", "Reads a file, differently.");
    for _ in 0..2 {
        client.ask("ping", json!({}));
        assert_eq!(refusal(&client.call("read_file", "a")), "surface_changed");
        site.mock.set("tools", json!([]));
    }
}

#[test]
fn a_completion_is_scoped_by_what_its_type_names() {
    let site = Site::sealed();
    let mut client = site.connect_with(&site.token("--subject agent --scope mcp://notes/resources/ok*"));
    let target = json!({"type": "ref/resource", "uri": "private/x", "name": "ok"});
    assert_eq!(refusal(&client.ask("completion/complete", json!({"ref": target}))), "out_of_scope");
}

#[test]
fn a_log_line_with_an_id_is_not_taken_for_an_answer() {
    let site =
        Site::sealed_with(|mock| mock.on("read_file", json!([{"send": {"level": "info", "id": "$id"}}, "answer"])));
    assert_ran(&site.connect().call("read_file", "a"));
}

#[test]
fn a_server_may_ping_before_it_answers_initialize() {
    let steps = json!([{"send": request("early", "ping", json!({}))}, {"await": "early"}, "answer"]);
    Site::sealed_with(|mock| mock.on("initialize", steps)).connect().assert_serving();
}

#[test]
fn a_broken_answer_is_not_answered_under_its_id() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.send(r#"{"jsonrpc":"2.0","id":9,"result":{"a":1,"a":2}}"#);
    assert_eq!(client.next(|message| message["error"].is_object())["id"], json!(null));
}

#[test]
fn one_bad_member_does_not_cost_a_batch_its_other_answers() {
    let site = Site::sealed();
    let mut client = site.relay().greeted("2025-03-26");
    client.send(r#"[{"jsonrpc":"2.0","id":5,"method":"ping"},{"jsonrpc":"2.0","id":6,"method":"ping","id":6}]"#);
    let answers = client.next(|message| message.is_array());
    let outcome = |id| answers.as_array().unwrap().iter().find(|one| one["id"] == id).unwrap()["error"]["code"].clone();
    assert_eq!([outcome(5), outcome(6)], [json!(null), json!(-32600)]);
}

/// A server that gives its surface to whoever asks, and does `then` at its first call.
#[cfg(unix)]
fn shell_server(then: &str) -> Site {
    let site = Site::new();
    let script = format!(
        r#"while read -r line; do
             id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
             case $line in
               *tools/call*) {then} ;;
               *'"initialize"'*) result='{{"protocolVersion":"{LATEST}","capabilities":{{"tools":{{}}}}}}' ;;
               *) result='{{"tools":[{{"name":"read_file"}}]}}' ;;
             esac
             [ -z "$id" ] || echo '{{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}}'
           done"#
    );
    let mut add = site.command("add notes -- sh -c");
    add.arg(script);
    Process::run(add).exits(0);
    site
}

#[cfg(unix)]
#[test]
fn a_server_that_stops_reading_does_not_keep_the_relay_alive() {
    let site = shell_server("exec sleep 600");
    let mut client = site.connect();
    let large = json!({"name": "read_file", "arguments": {"text": "x".repeat(1_200_000)}});
    client.begin_call("read_file", "a");
    let last = (0..3).map(|_| client.begin("tools/call", large.clone())).last().unwrap();
    assert_has(client.answer(&last), "not reading its input");
    client.finish().exits(0);
}

#[cfg(unix)]
#[test]
fn a_server_that_closes_its_input_leaves_no_request_unanswered() {
    let site = shell_server(r#"exec <&-; echo '{"jsonrpc":"2.0","id":'"$id"',"result":{}}'; exec sleep 600"#);
    let mut client = site.connect();
    client.call("read_file", "a");
    assert_eq!(client.call("read_file", "b")["error"]["code"], -31003);
}
