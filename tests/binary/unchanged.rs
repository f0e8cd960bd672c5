//! An allowed message arrives unchanged.

use serde_json::json;

use crate::support::*;

/// What a parser and a printer would not give back as it was.
const ODD: &str = r#"{"z":1.50,"a":[1E2,-0,123456789012345678901234567890], "t":"\u00e9\/é","_meta":{"x/y":null}}"#;

#[test]
fn a_call_and_its_result_keep_their_bytes() {
    let site = Site::sealed();
    let result = format!(
        r#"{{"id":"$id", "result":{{"content":[],"structuredContent":{ODD},"_meta":{ODD}}},"jsonrpc":"2.0","x":1.0}}"#
    );
    let mut client = site.connect();
    for (tool, needs_approval) in [("read_file", false), ("delete_file", true)] {
        site.mock.on(tool, json!([{"send": result}]));
        let params = format!(r#"{{"arguments":{ODD},"name":"{tool}","later":2.0,"_meta":{ODD}}}"#);
        let call =
            |id: &str| format!(r#"{{"params":{params}, "id":{id},"method":"tools/call","jsonrpc":"2.0","x":1.0}}"#);
        if needs_approval {
            client.send(call("1"));
            site.approve(decision(&client.answer(&json!(1)))["approval"].as_str().unwrap());
        }
        client.send(call("\"mine\""));
        assert_eq!(client.next_line(|_| true), result.replace("$id", "mine"));
        let number = &site.mock.received("tools/call").pop().unwrap()["id"];
        assert_eq!(site.mock.lines().pop().unwrap(), call(&number.to_string()));
    }
}

#[test]
fn errors_and_notifications_keep_their_bytes() {
    let site = Site::sealed();
    let log =
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{{"level":"info","data":{ODD}}}}}"#);
    let error = format!(r#"{{"jsonrpc":"2.0","id":"$id","error":{{"code":-1,"message":"no","data":{ODD}}}}}"#);
    site.mock.on("read_file", json!([{"send": log}, {"send": error}]));
    let mut client = site.connect();
    client.begin_as(json!("mine"), "tools/call", tool_call("read_file", "a"));
    assert_eq!([client.next_line(|_| true), client.next_line(|_| true)], [log, error.replace("$id", "mine")]);
}

#[test]
fn ids_go_upstream_as_small_integers_and_come_back_as_they_were_spelled() {
    let site = Site::sealed();
    let mut client = site.connect();
    for id in ["0", "1", "-1", "1.0", "18446744073709551616", r#""1""#, r#""""#, r#""\u0061""#] {
        client.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"read_file"}}}}"#));
        assert_has(client.next_line(|_| true), &format!(r#""id":{id},"#));
    }
    let numbers: Vec<_> = site.mock.received("tools/call").iter().map(|call| call["id"].as_u64().unwrap()).collect();
    assert!(numbers.is_sorted_by(|a, b| a < b && *b < 100), "{numbers:?}");
}

#[test]
fn the_clients_own_opening_reaches_the_server() {
    let site = Site::sealed();
    let mut client = site.relay();
    let hello = json!({
        "protocolVersion": LATEST, "capabilities": {"experimental": {"x": {}}}, "later": true,
        "clientInfo": {"name": "editor", "version": "2"},
    });
    let greeting = client.ask("initialize", hello.clone())["result"].take();
    assert_eq!([&greeting["instructions"], &greeting["serverInfo"]["name"]], ["Works on notes.", "mock"]);
    client.send(notice("initialized", json!({})));
    client.assert_serving();
    assert_eq!(site.mock.received("initialize").iter().map(|sent| &sent["params"]).collect::<Vec<_>>(), [&hello]);
    assert_eq!(site.mock.received("notifications/initialized").len(), 1);
}

#[test]
fn large_messages_and_characters_split_across_reads_pass_whole() {
    let site = Site::sealed();
    let (mut client, text) = (site.connect(), "é漢🦀".repeat(100_000));
    let line =
        request(1, "tools/call", json!({"name": "write_file", "arguments": {"text": text}})).to_string() + "\r\n";
    line.as_bytes().chunks(4099).for_each(|chunk| client.write(chunk));
    assert!(client.answer(&json!(1))["result"]["structuredContent"]["arguments"]["text"] == text);
}
