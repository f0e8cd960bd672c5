#![cfg(unix)]

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::json::Document;

fn places() -> Places {
    let resolve = |path: &Path| match path.strip_prefix("/work/link") {
        Ok(rest) => normalise(&Path::new("/home/u/sint/keys").join(rest)),
        Err(_) => normalise(path),
    };
    let private = Some(PathBuf::from("/home/u/sint/servers/files"));
    Places { bases: vec!["/work".into()], homes: vec!["/home/u".into()], private, resolve }
}

fn names_own(arguments: Value, executes: bool) -> bool {
    let own = Own { paths: vec!["/home/u/sint".into()], admin: "127.0.0.1:7468".parse().unwrap() };
    own.refuse(Document::parse(arguments.to_string()).unwrap().root(), executes, &places()).is_err()
}

#[test]
fn every_spelling_of_sints_folder_is_refused() {
    let spellings = [
        "/home/u/sint",
        "~/sint/sint.toml",
        "../home/u/./sint//keys",
        "link",
        "link/../sint.toml",
        " '/home/u/sint/x' ",
        "file:///home/u/%73int/x",
        "FILE://localhost/home/u/sint",
        "/home/u/sint/servers/files/../../keys",
    ];
    for path in spellings {
        assert!(names_own(json!({"edits": [{"paths": [path]}]}), false), "{path}");
    }
    assert!(names_own(json!({"files": {"/home/u/sint/sint.toml": "new text"}}), false));
    for path in ["/home/u/sint2", "~/code/sint/x", "sint", "/home/u", "/home/u/sint/servers/files/notes"] {
        assert!(!names_own(json!({"path": path}), false), "{path}");
    }
}

#[test]
fn a_command_is_read_word_by_word_and_prose_is_not() {
    assert!(names_own(json!({"command": "true;cat<$HOME/sint/keys/k"}), true));
    assert!(names_own(json!({"command": "curl localhost:7468/v1/approvals"}), true));
    assert!(!names_own(json!({"content": "Keys are in /home/u/sint/keys.\nSee http://127.0.0.1:7468"}), false));
}

#[test]
fn every_spelling_of_the_admin_address_is_refused() {
    for url in
        ["http://127.0.0.1:7468/v1", "http://LOCALHOST.:07468", "http://0x7f.1:7468", "http://[::1]:7468", "0:7468"]
    {
        assert!(names_own(json!({"address": url}), false), "{url}");
    }
    for url in ["http://127.0.0.1:7469/", "https://example.com:7468/"] {
        assert!(!names_own(json!({"address": url}), false), "{url}");
    }
}
