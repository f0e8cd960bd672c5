//! What only macOS has: its sandbox, and second names for whole folders.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn the_sandbox_hides_the_keys_and_nothing_else() {
    let site = Site::sealed();
    let notes = site.root.path().join("notes");
    fs::create_dir(&notes).unwrap();
    fs::write(notes.join("first"), "water the plants").unwrap();
    let mut client = site.connect();
    let mut shown = |folder| {
        site.mock.on("read_file", json!([{"show": folder}]));
        client.call("read_file", "a")["result"]["content"][0]["text"].take()
    };
    assert_eq!([shown(notes), shown(site.home.join("keys"))], ["water the plants", ""]);
}

#[test]
fn no_spelling_of_sints_folder_passes() {
    let site = Site::sealed();
    let mut client = site.connect();
    let root = site.root.path().canonicalize().unwrap().display().to_string();
    for path in [
        format!("{root}/SINT/keys"),
        format!("{}/sint/keys", site.root.path().display()),
        format!("/System/Volumes/Data{root}/sint/keys"),
        "/.vol/1/2".to_owned(),
    ] {
        assert_eq!(refusal(&client.call("read_file", &path)), "policy_denied", "{path}");
    }
    assert_ran(&client.call("read_file", &format!("{root}/sint2/keys")));
}
