//! A capability token narrows what its holder may do.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_scope_limits_what_is_listed_and_what_is_used() {
    let site = Site::sealed();
    let mut client = site.connect_with(&site.token("--subject agent --scope mcp://notes/read_* --scope mcp://other/*"));
    assert_eq!(names(&client.tools()), ["read_file"]);
    for answer in [
        client.call("write_file", "denied"),
        client.call("delete_file", "denied"),
        client.ask("resources/read", json!({"uri": "note://denied"})),
        client.ask("prompts/get", json!({"name": "summary", "arguments": {"name": "denied"}})),
    ] {
        assert_eq!(refusal(&answer), "out_of_scope", "{answer}");
    }
    client.assert_serving();
    assert_lacks(site.mock.lines().concat(), "denied");
}

#[test]
fn a_highest_tier_refuses_what_is_above_it_and_approves_nothing() {
    let site = Site::sealed();
    let by_token = site.connect_with(&site.token("--subject agent --scope mcp://notes/* --max-tier T2"));
    let by_flag = Client::start(site.command("run notes --max-tier T2")).greeted(LATEST);
    for mut client in [by_token, by_flag] {
        assert_eq!(refusal(&client.call("run_command", "a")), "tier_exceeded");
        client.hold("delete_file", "a");
    }
}

#[test]
fn a_token_file_is_read_again_when_it_changes() {
    let site = Site::sealed();
    let write = |flags: &str| fs::write(site.root.path().join("token"), site.token(flags) + "\n").unwrap();
    write("--subject agent --scope mcp://notes/read_*");
    let mut client = Client::start(site.command("run notes --token-file token")).greeted(LATEST);
    let mut until = |code: &str| wait_until(code, || refusal(&client.call("write_file", "a")) == code);
    until("out_of_scope");
    write("--subject agent --scope mcp://notes/write_* --scope mcp://notes/read_*");
    until("");
    write("--subject agent --scope mcp://notes/* --ttl 1s");
    until("token_expired");
}

#[test]
fn a_token_of_another_installation_or_with_another_body_is_refused() {
    let site = Site::sealed();
    let [narrow, wide] =
        ["read_*", "*"].map(|tools| site.token(&format!("--subject agent --scope mcp://notes/{tools}")));
    let spliced = format!("{}.{}", wide.rsplit_once('.').unwrap().0, narrow.rsplit_once('.').unwrap().1);
    for token in [Site::sealed().token("--subject agent --scope mcp://notes/*"), spliced, "junk".to_owned()] {
        let mut command = site.command("run notes");
        command.env("SINT_TOKEN", &token);
        let mut client = Client::start(command);
        assert_has(&client.greet(LATEST)["error"]["message"], "token");
        client.finish().fails();
    }
    assert_eq!(site.mock.starts().len(), 0);
}
