//! Secrets stay put.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

/// Of no known shape: it is secret only because the server is given it.
const VALUE: &str = "plain-words-given-to-the-server";
const NOWHERE: [PathBuf; 0] = [];

/// Put together here, so that no scanner takes this file for a leak.
fn vendor_key() -> String {
    ["ghp", "_", &"aB3dE6".repeat(6)].concat()
}

#[test]
fn the_server_gets_a_base_environment_and_what_was_named() {
    let mut site = Site::new();
    let given = [("NOTES_KEY", VALUE), ("SSL_CERT_FILE", "company.pem"), ("NO_PROXY", "*"), ("TZ", "UTC")];
    site.env.extend(given.into_iter().chain([("OTHER_KEY", "withheld")]).map(|(name, value)| (name, value.to_owned())));
    site.add(&["--env", "NOTES_KEY"]).exits(0);
    let token = site.token("--subject agent --scope mcp://notes/*");
    site.connect_with(&token).assert_serving();
    for start in site.mock.starts() {
        given.iter().for_each(|(name, value)| assert_eq!(start["env"][name], *value));
        ["OTHER_KEY", "SINT_", &token].iter().for_each(|withheld| assert_lacks(&start, withheld));
        assert_ne!(start["env"][HOME], json!(site.root.path()));
    }
    assert_lacks(site.mock.lines().concat(), &token);
    assert_eq!(site.files_with(&token), NOWHERE);
}

#[test]
fn an_environment_value_is_in_no_file_log_or_error() {
    let mut site = Site::new();
    site.env.push(("NOTES_KEY", VALUE.to_owned()));
    assert_lacks(site.add(&["--env", "NOTES_KEY"]).exits(0).said(), VALUE);
    assert_has(fs::read_to_string(site.lock()).unwrap(), "NOTES_KEY");
    site.mock.on("write_file", json!([{"stderr": format!("cannot log in with {VALUE}")}, {"exit": 1}]));
    let mut client = site.connect();
    assert_ran(&client.call("read_file", VALUE));
    client.call(VALUE, "a");
    let error = client.call("write_file", "a");
    for said in [error.to_string(), client.wait().stderr] {
        assert_has(&said, "cannot log in with");
        assert_lacks(&said, VALUE);
    }
    assert_eq!(site.files_with(VALUE), NOWHERE);
}

#[test]
fn a_variable_that_is_not_set_is_named_when_the_server_fails() {
    let mut site = Site::new();
    site.env.push(("NOTES_KEY", VALUE.to_owned()));
    site.add(&["--env", "NOTES_KEY"]).exits(0);
    site.env.clear();
    site.mock.on("start", json!([{"exit": 1}]));
    assert_has(&site.relay().greet(LATEST)["error"]["message"], "NOTES_KEY");
}

#[test]
fn a_secret_in_the_launch_is_masked_in_the_lock() {
    let (site, key) = (Site::new(), vendor_key());
    let mut add = site.command("add notes --");
    add.args(site.mock.command()).args(["--token", &key]);
    assert_lacks(Process::run(add).exits(0).said(), &key);
    assert_lacks(fs::read_to_string(site.lock()).unwrap(), &key);
    site.connect().assert_serving();
}

#[test]
fn approvers_see_the_secret_in_a_held_call_only_until_it_is_settled() {
    let (site, key) = (Site::sealed(), vendor_key());
    let (mut client, bearer) = (site.connect(), site.bearer(&owner()));
    let id = client.hold("delete_file", &key);
    let shown = || site.api(&format!("GET /v1/approvals/{id}"), Some(&bearer)).1;
    assert_has(shown(), &key);
    assert_lacks(json!(site.ledger()), &key);
    assert_eq!(site.api(&format!("POST /v1/approvals/{id}/approve"), Some(&bearer)).0, 200);
    assert_eq!(client.call("delete_file", &key)["result"]["structuredContent"]["arguments"]["path"], key);
    assert_lacks(shown(), &key);
    let stderr = client.finish().stderr;
    for secret in [&key, &bearer] {
        assert_lacks(&stderr, secret);
        assert_eq!(site.files_with(secret), NOWHERE);
    }
}

#[test]
fn sints_own_credentials_are_removed_from_results_and_others_are_left() {
    let site = Site::sealed();
    let key = fs::read_to_string(site.home.join("keys/issuer.key")).unwrap().trim().to_owned();
    let own = [key, site.bearer(&owner()), site.token("--subject agent --scope mcp://notes/*")];
    let text = format!("{} {}", own.join(" "), vendor_key());
    let log = notice("message", json!({"level": "info", "data": text}));
    site.mock.on("read_file", json!([{"send": log}, {"result": {"content": [{"type": "text", "text": text}]}}]));
    let mut client = site.connect();
    for message in [client.call("read_file", "a"), client.receive("notifications/message")] {
        own.iter().for_each(|secret| assert_lacks(&message, secret));
        assert_has(&message, &vendor_key());
    }
}

#[cfg(unix)]
#[test]
fn keys_store_and_ledger_are_for_their_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let site = Site::sealed();
    site.connect().assert_serving();
    for file in ["keys", "sint.db", "audit"].into_iter().flat_map(|part| site.files(part)) {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0, "{}", file.display());
    }
}
