//! Bad input gets an error that names its cause. The relay keeps serving, and nothing is lost.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const LIMIT: usize = 64 * 1024;

fn limited() -> Site {
    let site = Site::sealed();
    site.set("limits.message", "64KiB");
    site
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_bad_message_of_the_client_fails_alone() {
    let site = limited();
    site.mock.on("write_file", json!([{"await": "release"}, "answer"]));
    let mut client = site.connect();
    let open = client.begin_call("write_file", "a");
    let call = |value: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"read_file","arguments":{{"bad":{value}}}}},"id":1}}"#
        )
    };
    let (one, none) = (json!(1), Value::Null);
    for (line, id, code, cause) in [
        ("{broken".into(), &none, -32700, "invalid JSON"),
        (b"\"\xff\"".to_vec(), &none, -32700, "UTF-8"),
        ("42".into(), &none, -32600, "JSON-RPC"),
        ("[]".into(), &none, -32600, "JSON-RPC"),
        (r#"{"id":1,"method":"ping"}"#.into(), &one, -32600, "jsonrpc"),
        (call("NaN").into(), &one, -32700, "invalid JSON"),
        (call(r#"{"k":1,"k":2}"#).into(), &one, -32600, "duplicate key `k`"),
        (call(&nested(20_000)).into(), &one, -32600, "128"),
        (call(&json!("x".repeat(4 * LIMIT)).to_string()).into(), &one, -32600, "limits.message"),
    ] {
        client.write(&[&line[..], b"\n"].concat());
        let answer = client.next(|_| true);
        assert_eq!((&answer["id"], &answer["error"]["code"]), (id, &json!(code)), "{answer}");
        assert_has(&answer["error"]["message"], cause);
    }
    client.send("");
    assert_ran(&client.call("read_file", "release"));
    assert_ran(&client.answer(&open));
    assert_lacks(site.mock.lines().concat(), "\"bad\"");
    assert_eq!(client.finish().exits(0).stdout, "");
}

#[test]
fn a_bad_first_message_does_not_spoil_the_opening() {
    let site = Site::sealed();
    let mut client = site.relay();
    client.send("{broken");
    assert_eq!(client.next(|_| true)["error"]["code"], -32700);
    client.greeted(LATEST).assert_serving();
}

#[test]
fn a_bad_answer_of_the_server_fails_its_request_alone() {
    let site = limited();
    let mut client = site.connect();
    for (result, cause) in [
        (r#"{"k":}"#.to_owned(), "invalid JSON"),
        (r#"{"k":1,"k":2}"#.to_owned(), "duplicate key `k`"),
        (nested(200), "128"),
        (json!({"k": "x".repeat(4 * LIMIT)}).to_string(), "limits.message"),
    ] {
        site.mock.on("write_file", json!([{"send": format!(r#"{{"jsonrpc":"2.0","result":{result},"id":"$id"}}"#)}]));
        assert_has(&client.call("write_file", "a")["error"]["message"], cause);
        client.assert_serving();
    }
}

#[test]
fn a_broken_config_is_named_with_its_line_and_left_as_it_is() {
    let site = Site::sealed();
    let path = site.home.join("sint.toml");
    let good = fs::read_to_string(&path).unwrap();
    let line = format!("line {}", good.lines().count() + 2);
    for (addition, cause) in
        [("mesage = \"1MiB\"", "`message`"), ("start = \"soon\"", "length of time"), ("start =", "")]
    {
        let broken = format!("{good}[limits]\n{addition}\n");
        fs::write(&path, &broken).unwrap();
        let mut client = site.relay();
        let to_client = client.greet(LATEST)["error"]["message"].to_string();
        for said in [to_client, client.wait().fails().stderr, site.add(&[]).fails().stderr] {
            ["sint.toml", &line, cause].iter().for_each(|part| assert_has(&said, part));
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), broken);
    }
}

#[test]
fn a_wrong_variable_is_named() {
    let mut site = Site::sealed();
    site.env.push(("SINT_APPROVAL__WIAT", "1s".to_owned()));
    assert_has(site.sint("pending").fails().stderr, "`wait`");
}

#[test]
fn a_running_relay_outlasts_a_broken_config_or_lock() {
    let site = Site::sealed();
    let mut client = site.connect();
    let id = client.hold("delete_file", "a");
    for (file, complaint) in [(site.home.join("sint.toml"), "last good settings"), (site.lock(), "last good lock")] {
        let good = fs::read(&file).unwrap();
        let replace = |bytes: &[u8]| {
            fs::write(file.with_extension("new"), bytes).unwrap();
            fs::rename(file.with_extension("new"), &file).unwrap();
        };
        replace(b"{broken");
        wait_until(complaint, || client.process.stderr().contains(complaint));
        client.assert_serving();
        assert_eq!(client.hold("delete_file", "a"), id);
        replace(&good);
    }
}
