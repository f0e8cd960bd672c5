//! The record comes first, and shows when it was tampered with.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn the_server_finds_a_call_on_record_when_it_gets_it() {
    let site = Site::sealed();
    site.set("servers.notes.confine.mode", "off");
    let mut client = site.connect();
    site.approve(&client.hold("delete_file", "delete_file"));
    for tool in ["read_file", "delete_file"] {
        site.mock.on(tool, json!([{"show": site.home.join("audit")}]));
        let answer = client.call(tool, tool);
        let mut entries = answer["result"]["content"][0]["text"].as_str().unwrap().lines().map(json_of);
        assert!(entries.any(|entry| entry["event"] == "forward" && entry["arguments"]["path"] == tool), "{answer}");
    }
}

#[test]
fn a_call_that_cannot_be_recorded_does_not_go() {
    let site = Site::sealed();
    let _ = fs::remove_dir_all(site.home.join("audit"));
    fs::write(site.home.join("audit"), "a file where the folder should be").unwrap();
    let mut client = site.connect();
    assert_eq!(refusal(&client.call("read_file", "a")), "unavailable");
    fs::remove_file(site.home.join("audit")).unwrap();
    client.assert_serving();
    assert_eq!(site.mock.calls("read_file"), 1);
}

#[test]
fn every_decision_is_listed() {
    let site = Site::sealed();
    let mut client = site.connect();
    client.call("unsealed", "a");
    client.ask("resources/read", json!({"uri": "note://first"}));
    let id = client.hold("delete_file", "a");
    site.approve(&id);
    client.call("delete_file", "a");
    client.process.kill();

    let ledger = site.ledger();
    let find = |event: &str, key: &str, value: &str| {
        let found = ledger.iter().find(|entry| entry["event"] == event && entry[key] == value);
        found.unwrap_or_else(|| panic!("no {event} of {value} in {ledger:#?}"))
    };
    assert_eq!(find("deny", "tool", "unsealed")["code"], "not_sealed");
    assert_eq!(find("forward", "method", "resources/read")["arguments"]["uri"], "note://first");
    let [hold, vote, forward] = ["hold", "vote", "forward"].map(|event| find(event, "approval", &id));
    assert_eq!([&vote["digest"], &forward["digest"]], [&hold["digest"]; 2]);
    assert_eq!((&forward["caller"], &forward["votes"]), (&json!(format!("agent:{}", owner())), &vote["votes"]));
    site.ok("audit verify");
}

#[test]
fn long_arguments_are_cut_unless_a_person_was_asked() {
    let site = Site::sealed();
    let (mut client, long) = (site.connect(), "word ".repeat(2000));
    client.call("write_file", &long);
    client.call("delete_file", &long);
    let ledger = site.ledger();
    let of = |tool: &str| ledger.iter().find(|entry| entry["tool"] == tool).unwrap();
    assert!(of("write_file")["cut"] == true && of("write_file").to_string().len() < 3000);
    assert_eq!(of("delete_file")["arguments"]["path"], long);
}

#[test]
fn verify_names_the_first_bad_entry() {
    let site = Site::sealed();
    let mut client = site.connect();
    for path in ["second", "third", "fourth"] {
        client.call("read_file", path);
    }
    client.finish().exits(0);
    site.ok("audit verify");

    let file = site.files_with("\"third\"").pop().unwrap();
    let (name, whole) = (file.file_name().unwrap().to_str().unwrap(), fs::read_to_string(&file).unwrap());
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let check = |entry: usize| assert_has(site.sint("audit verify").fails().said(), &format!("{name}, entry {entry}"));
    for (tampered, entry) in [
        (whole.replace("\"third\"", "\"other\""), 3),
        ([lines[0], lines[2], lines[3]].concat(), 2),
        ([lines[0], lines[1], lines[3], lines[2]].concat(), 3),
        (lines[..3].concat(), 4),
    ] {
        fs::write(&file, tampered).unwrap();
        check(entry);
    }
    fs::remove_file(&file).unwrap();
    check(1);
}
