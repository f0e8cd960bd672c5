//! What a server can reach, under each of Linux's mechanisms. These tests need a system that allows both.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use serde_json::json;
use sint::config::{Config, Layout};
use toml_edit::Array;

use crate::support::*;

const MODES: [&str; 2] = ["namespace", "landlock"];

/// The server is a script, which tries each line of `attempts` in the site's root and then becomes the mock.
fn site(mode: &str) -> Site {
    let site = Site::new();
    let ([mock, folder], root) = (site.mock.command(), site.root.path());
    let script = format!(
        r#"while read -r line; do
             (eval "$line") </dev/null >&2 && echo "can $line" || echo "cannot $line"
           done <'{folder}/attempts' >'{folder}/outcomes'
           exec '{mock}' '{folder}'"#
    );
    fs::write(site.mock.folder.join("start"), script).unwrap();
    fs::write(site.mock.folder.join("attempts"), "").unwrap();
    for folder in ["work", "reference"] {
        fs::create_dir(root.join(folder)).unwrap();
        fs::write(root.join(folder).join("note"), "text").unwrap();
    }
    site.ok(&format!("add notes -- /bin/bash {folder}/start"));
    site.set("servers.notes.confine.mode", mode);
    site
}

#[track_caller]
fn check(site: &Site, expected: &[&str]) {
    let attempts: String = expected.iter().map(|line| format!("{}\n", line.split_once(' ').unwrap().1)).collect();
    fs::write(site.mock.folder.join("attempts"), attempts).unwrap();
    assert!(site.connect().tools().is_array());
    let outcomes = fs::read_to_string(site.mock.folder.join("outcomes")).unwrap();
    assert_eq!(outcomes.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn by_default_a_server_is_shown_no_key() {
    let site = Site::sealed();
    site.mock.on("read_file", json!([{"show": site.home.join("keys")}]));
    let shown = || site.connect().call("read_file", "a")["result"]["content"][0]["text"].take();
    assert_eq!(shown(), "");
    site.set("servers.notes.confine.mode", "off");
    assert_ne!(shown(), "");
}

#[test]
fn sints_files_are_out_of_reach_and_their_neighbours_are_not() {
    let expected = [
        "cannot cat sint/keys/issuer.key",
        "cannot head -c1 sint/sint.db",
        "cannot echo >>sint/sint.toml",
        "cannot rm sint/locks/notes.lock.json",
        "cannot mkdir -p sint/audit/more",
        "cannot ln sint/keys/issuer.key work/key",
        "cannot ln -s ../sint/keys work/keys && cat work/keys/issuer.key",
        "cannot mv sint work/sint",
        "cannot mv $PWD $PWD.moved",
        "cannot umount -l sint",
        "cannot cat /proc/$PPID/root$PWD/sint/keys/issuer.key",
        "cannot readlink /proc/$PPID/fd/0",
        "cannot : </proc/$PPID/mem",
        "can echo >$HOME/own && echo >$TMPDIR/own",
        "can echo >work/new && ln work/new reference/new && mv work/note reference/moved",
    ];
    MODES.into_iter().for_each(|mode| check(&site(mode), &expected));
}

#[test]
fn only_a_namespace_leaves_the_folder_above_as_it_was() {
    // Unlike `mv`, `ln` fails between mounts.
    check(
        &site("namespace"),
        &["can echo >new && ln new work/new && mv work renamed", "cannot cat /proc/$PPID/environ"],
    );
    check(&site("landlock"), &["cannot echo >new"]);
}

#[test]
fn a_working_folder_inside_sints_is_no_way_in() {
    for site in MODES.map(site) {
        site.set("servers.notes.cwd", ".");
        check(&site, &["cannot cat keys/issuer.key"]);
    }
}

#[test]
fn locks_kept_elsewhere_can_be_read_but_not_changed_or_swapped() {
    for site in MODES.map(site) {
        let root = site.root.path();
        fs::rename(site.home.join("locks"), root.join("work/locks")).unwrap();
        symlink("../work/locks", root.join("reference/link")).unwrap();
        site.set("paths.locks", root.join("reference/link").to_str().unwrap());
        let expected = [
            "can cat work/locks/notes.lock.json",
            "cannot echo >>work/locks/notes.lock.json",
            "cannot rm reference/link",
            "cannot mv work renamed",
        ];
        check(&site, &expected);
    }
}

#[test]
fn named_folders_are_all_that_a_narrowed_server_reaches() {
    for site in MODES.map(site) {
        let [mock, folder] = site.mock.command();
        site.set("servers.notes.confine.read", Array::from_iter([&mock, "../reference"]));
        site.set("servers.notes.confine.write", Array::from_iter([&folder]));
        check(&site, &["can cat reference/note", "cannot echo >reference/note", "cannot cat work/note"]);
        site.set("servers.notes.confine.write", Array::from_iter([".."]));
        check(&site, &["can echo >work/note", "can echo >$HOME/own", "cannot cat sint/keys/issuer.key"]);
    }
}

#[test]
fn the_network_is_there_unless_it_is_turned_off() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    for site in MODES.map(site) {
        check(&site, &[&format!("can {connect}")]);
        site.set("servers.notes.confine.network", false);
        check(&site, &[&format!("cannot {connect}")]);
    }
}

#[test]
fn what_cannot_be_given_refuses_the_server() {
    let site = Site::sealed();
    site.set("servers.notes.confine.read", Array::from_iter(["missing"]));
    assert_has(site.sint("verify notes").fails().said(), "missing: No such file");
    site.set("servers.notes.confine.mode", "off");
    assert_has(site.sint("verify notes").fails().said(), "`notes` cannot be confined as its config asks");
    assert!(site.mock.starts().is_empty());
}

#[test]
fn without_namespaces_the_default_is_landlock_and_a_demand_for_one_is_refused() {
    // Nothing can be mounted inside a confined server, so a second sint runs there.
    let (inner, outer) = (Site::sealed(), site("namespace"));
    let verify = format!("'{}' --home '{}' verify notes", env!("CARGO_BIN_EXE_sint"), inner.home.display());
    check(&outer, &[&format!("can {verify}")]);
    inner.set("servers.notes.confine.mode", "namespace");
    check(&outer, &[&format!("can {verify} 2>&1 | grep 'does not allow user namespaces'")]);
}

#[test]
fn the_protection_in_force_is_told_in_a_line() {
    let site = site("landlock");
    let told = || {
        let config = Config::load(Layout::in_folder(&site.home)).unwrap();
        sint::upstream::protection(&config, "notes", &config.settings.servers["notes"]).unwrap()
    };
    assert_has(told(), "kept from sint's files (Landlock");
    site.set("servers.notes.confine.mode", "off");
    assert_has(told(), "not confined");
}
