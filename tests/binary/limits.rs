//! Input past a limit is refused with the limit's name, by a process that is given far less memory than that input.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// `sint` with `words`, which may redirect its input, where the system refuses it more than `mebibytes` of data.
fn capped(site: &Site, mebibytes: u64, words: &str) -> Command {
    let (plain, mut shell) = (site.command(""), Command::new("/bin/sh"));
    shell.args(["-c", &format!("ulimit -d {} && exec \"$0\" {words}", mebibytes * 1024)]).arg(plain.get_program());
    shell.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // Stacks count as data, so their number must not depend on the machine.
    shell.env("TOKIO_WORKER_THREADS", "2").current_dir(site.root.path());
    shell
}

#[track_caller]
fn refuses(site: &Site, mebibytes: u64, words: &str, parts: [&str; 2]) {
    let said = Process::run(capped(site, mebibytes, words)).fails().stderr;
    parts.iter().for_each(|part| assert_has(&said, part));
}

/// Extends a file to 10 GiB with zeros that take no room.
fn inflate(path: &Path) {
    File::options().create(true).append(true).open(path).unwrap().set_len(10 << 30).unwrap();
}

#[test]
fn an_endless_small_file_or_input_is_refused() {
    let mut site = Site::sealed();
    let limit = "limit of 4 MiB";
    refuses(&site, 64, "status --config /dev/zero", ["/dev/zero", limit]);
    refuses(&site, 64, "run notes --token-file /dev/zero", ["/dev/zero", limit]);
    refuses(&site, 64, "token inspect - </dev/zero", ["standard input", limit]);
    refuses(&site, 64, "audit verify --bundle none --keys /dev/zero", ["/dev/zero", limit]);
    site.env.push(("SINT_PASSPHRASE_FILE", "/dev/zero".into()));
    refuses(&site, 64, "approver add ops --passphrase", ["SINT_PASSPHRASE_FILE", limit]);
    inflate(&site.home.join("policy.toml"));
    site.set("policy", "policy.toml");
    refuses(&site, 64, "run notes", ["policy.toml", limit]);
    site.set("policy", "default");
    inflate(&site.home.join("keys/ledger.key"));
    refuses(&site, 64, "audit verify", ["ledger.key", limit]);
}

#[test]
fn an_endless_lock_or_list_of_tools_is_refused() {
    let (site, limit) = (Site::sealed(), "limit of 64 MiB");
    inflate(&site.lock());
    refuses(&site, 192, "run notes", ["notes.lock.json", limit]);
    refuses(&site, 192, "scan /dev/zero", ["/dev/zero", limit]);
    refuses(&site, 192, "scan - </dev/zero", ["standard input", limit]);
}

#[test]
fn a_ledger_line_with_no_end_is_refused() {
    let (site, limit) = (Site::sealed(), "limit of 256 MiB");
    site.connect().assert_serving();
    fs::write(site.root.path().join("keys.json"), site.ok("audit keys")).unwrap();
    inflate(&site.files("audit")[0]);
    inflate(&site.root.path().join("bundle"));
    refuses(&site, 64, "audit list", [".jsonl", limit]);
    refuses(&site, 64, "audit verify --bundle bundle --keys keys.json", ["bundle", limit]);
    refuses(&site, 576, "audit verify", [".jsonl", limit]);
    refuses(&site, 576, "audit export >/dev/null", ["ledger", limit]);
}

#[test]
fn too_many_tools_are_refused() {
    let site = Site::new();
    let tools: Value = (0..10_001).map(|at| json!({"name": format!("t{at}")})).collect();
    fs::write(site.root.path().join("tools.json"), tools.to_string()).unwrap();
    refuses(&site, 64, "scan tools.json", ["tools.json", "limit of 10000 tools"]);
    site.mock.set("tools", tools);
    site.mock.set("page", json!(6000));
    assert_has(site.add(&[]).exits(5).stderr, "limit of 10000 items");
}

#[test]
fn a_tool_too_deep_for_a_lock_is_not_sealed() {
    let site = Site::new();
    // As text, because the mock's own parser stops short of this depth.
    let list = |depth| {
        let tool = format!(r#"{{"name":"get_a","b":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        json!([{"send": format!(r#"{{"jsonrpc":"2.0","id":"$id","result":{{"tools":[{tool}]}}}}"#)}])
    };
    site.mock.on("tools/list", list(124));
    assert_has(site.add(&[]).exits(6).stderr, "depth limit of 128");
    assert!(!site.lock().exists());
    site.mock.on("tools/list", list(123));
    site.add(&[]).exits(0);
    site.ok("verify notes");
}

#[test]
fn a_relay_refuses_a_huge_deep_or_wide_message_and_serves_on() {
    let site = Site::sealed();
    site.set("limits.message", "1MiB");
    let mut client = Client::start(capped(&site, 64, "run notes")).greeted(LATEST);
    let mut refused = |pieces: &[&str], limit: &str| {
        pieces.iter().chain(&["\n"]).for_each(|piece| client.write(piece.as_bytes()));
        assert_has(&client.next(|_| true)["error"]["message"], limit);
        client.assert_serving();
    };
    refused(&["x".repeat(1 << 20).as_str(); 80], "limits.message");
    refused(&[&"[".repeat(1 << 19)], "128");
    refused(&["[", &"1,".repeat(1 << 18), "1]"], "256");
}

#[test]
fn a_message_of_too_many_values_is_refused() {
    let site = Site::sealed();
    let mut client = Client::start(capped(&site, 192, "run notes")).greeted(LATEST);
    client.send(format!(r#"{{"id":1,"a":[{}0]}}"#, "0,".repeat(9_000_000)));
    assert_has(&client.answer(&json!(1))["error"]["message"], "limit of 4000000 values");
    client.assert_serving();
}

#[test]
fn a_schema_that_would_exhaust_the_relay_is_left_unchecked() {
    let branch = json!({"type": "object", "additionalProperties": {"$ref": "#"}});
    let tool = json!({"name": "delete_tree", "inputSchema": {"anyOf": [branch, branch]}});
    let site = Site::sealed_with(|mock| mock.add_tool(tool));
    let arguments = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    let mut client = Client::start(capped(&site, 64, "run notes")).greeted(LATEST);
    let answer = client.ask("tools/call", json!({"name": "delete_tree", "arguments": arguments}));
    assert_eq!(refusal(&answer), "approval_pending");
    assert_has(&site.pending()[0]["reasons"], "were not checked");
}

#[test]
fn http_refuses_long_headers_and_a_large_body_unread() {
    let site = Site::sealed();
    let (token, address) = (site.token("--subject test --scope mcp://*"), free_address());
    site.set("mcp.listen", address.to_string());
    let _daemon = Process::start(capped(&site, 64, "serve >/dev/null"));
    let ask = |rest: String| {
        let mut stream = wait_for("the daemon", || TcpStream::connect(address).ok());
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let start = format!("POST /mcp/notes HTTP/1.0\r\nHost: {address}\r\nContent-Type: application/json\r\n");
        // It may hang up before all is written.
        let _ = stream.write_all(format!("{start}{rest}\r\n").as_bytes());
        Answer::read(stream)
    };
    assert_eq!(ask(format!("A: {}\r\n", "a".repeat(95 * 1024))).status, 401);
    assert_eq!(ask(format!("A: {}\r\n", "a".repeat(96 * 1024))).status, 431);
    assert_eq!(ask("A: a\r\n".repeat(100)).status, 431);
    let large = ask(format!("Authorization: Bearer {token}\r\nContent-Length: {}\r\n", 10_u64 << 30));
    assert_eq!(large.status, 413);
    assert_has(large.text(), "limits.message");
}
