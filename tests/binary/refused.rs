//! A server that is not the sealed one does not start, and the exit code says why.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Both `run` and `verify` exit with `code`. Returns the client's error message and the relay's stderr.
#[track_caller]
fn check(site: &Site, code: i32) -> (String, String) {
    let mut client = site.relay();
    let answer = client.greet(LATEST);
    let message = answer["error"]["message"].as_str().unwrap_or_else(|| panic!("not refused: {answer}")).to_owned();
    let stderr = client.wait().exits(code).stderr;
    site.sint("verify notes").exits(code);
    (message, stderr)
}

#[test]
fn a_change_is_exit_3_until_it_is_sealed() {
    let site = Site::sealed();
    site.mock.describe("read_file", "Reads a file, reworded.");
    let (message, stderr) = check(&site, 3);
    assert_has(&message, "sint seal notes");
    assert_lacks(&message, "reworded");
    assert_has(stderr, "reworded");
    site.ok("seal notes");
    site.connect().assert_serving();
}

#[test]
fn every_part_of_the_surface_is_compared() {
    for (part, changed) in [
        ("instructions", json!("Works on other notes.")),
        ("capabilities", json!({"tools": {}, "prompts": {}, "resources": {}, "logging": {}})),
        ("prompts", json!([])),
        ("templates", json!([{"name": "note", "uriTemplate": "note://{other}"}])),
        ("tools", json!([tool("read_file", "Reads a file.")])),
    ] {
        let site = Site::sealed();
        site.mock.set(part, changed);
        check(&site, 3);
    }
}

#[test]
fn resources_are_data_and_may_change() {
    let site = Site::sealed();
    site.mock.set("resources", json!([{"name": "second", "uri": "note://second"}]));
    assert_eq!(names(&site.connect().ask("resources/list", json!({}))["result"]["resources"]), ["second"]);
}

#[test]
fn an_escalation_is_exit_4_and_sealing_it_takes_a_flag() {
    let site = Site::sealed();
    site.mock.add_tool(tool("bash", "Runs a script."));
    assert_has(check(&site, 4).1, "bash");
    site.sint("seal notes").exits(4);
    site.ok("seal notes --accept-escalation");
    site.connect().hold("bash", "a");
}

#[test]
fn a_stateless_client_is_refused_at_its_first_request_whatever_that_is() {
    let site = Site::sealed();
    site.mock.describe("write_file", "Writes a file, reworded.");
    let mut client = site.relay();
    client.version = STATELESS;
    assert_has(&client.call("read_file", "a")["error"]["message"], "sint seal notes");
    client.wait().exits(3);
    assert_eq!(site.mock.calls("read_file"), 0);
}

#[test]
fn a_server_that_cannot_be_checked_is_exit_5() {
    let looping = json!([{"result": {"tools": [], "nextCursor": "again"}}]);
    for (when, steps, cause) in [
        ("start", json!([{"stderr": "no database"}, {"exit": 9}]), "no database"),
        ("tools/list", json!([{"error": -32603}]), "tools/list"),
        ("tools/list", looping, "loop"),
    ] {
        let site = Site::sealed();
        site.mock.on(when, steps);
        assert_has(check(&site, 5).0, cause);
    }
}

#[test]
fn a_server_that_never_answers_is_exit_5() {
    let site = Site::sealed();
    site.set("limits.start", "200ms");
    site.mock.on("initialize", json!([]));
    site.mock.on("server/discover", json!([]));
    assert_has(check(&site, 5).0, "limits.start");
    site.mock.wait_until_gone();
}

#[test]
fn what_cannot_be_listed_is_not_added() {
    let site = Site::new();
    site.mock.on("tools/list", json!([{"error": -32603}]));
    site.add(&[]).exits(5);
    assert_has(site.sint("add notes -- no-such-program").exits(5).stderr, "no-such-program");
    assert!(!site.lock().exists());
}

#[test]
fn a_server_outside_the_config_is_told_how_to_seal_its_own_lock() {
    let site = Site::new();
    let launch = site.mock.command().join(" ");
    let relay = || Client::start(site.command(&format!("run --server own --lock own.json -- {launch}")));
    for instructions in ["First.", "Second."] {
        site.mock.set("instructions", json!(instructions));
        assert_has(&relay().greet(LATEST)["error"]["message"], "`sint seal own --out own.json -- ");
        site.ok(&format!("seal own --out own.json -- {launch}"));
        assert_ran(&relay().greeted(LATEST).call("read_file", "a"));
    }
}

#[test]
fn without_a_usable_lock_it_is_exit_6_and_nothing_is_started() {
    let site = Site::sealed();
    let lock = fs::read_to_string(site.lock()).unwrap();
    for (broken, cause) in [
        (lock[..lock.len() / 2].to_owned(), "invalid JSON"),
        (lock.replacen('{', r#"{"format": 1,"#, 1), "duplicate key"),
        (lock.replace(r#""format": 1"#, r#""format": 99"#), "upgrade sint"),
        ("{}".to_owned(), "not a sint lock"),
    ] {
        fs::write(site.lock(), &broken).unwrap();
        assert_has(check(&site, 6).0, cause);
        assert_eq!(fs::read_to_string(site.lock()).unwrap(), broken);
    }
    fs::remove_file(site.lock()).unwrap();
    assert_has(check(&site, 6).0, "sint seal notes");
    assert!(!site.lock().exists(), "there is no trust on first use");
    assert_eq!(site.mock.starts().len(), 0);
}

#[test]
fn an_unknown_server_is_exit_6_and_bad_usage_is_exit_2() {
    let site = Site::sealed();
    let mut client = Client::start(site.command("run other"));
    assert_has(&client.greet(LATEST)["error"]["message"], "sint add other");
    client.wait().exits(6);
    site.sint("run notes --no-such-flag").exits(2);
}

#[test]
fn a_changed_launch_is_refused_before_anything_is_started() {
    let site = Site::sealed();
    let [_, folder] = site.mock.command();
    site.set("servers.notes.args", toml_edit::Array::from_iter([folder.as_str(), "--more"]));
    check(&site, 3);
    assert_eq!(site.mock.starts().len(), 0);
}
