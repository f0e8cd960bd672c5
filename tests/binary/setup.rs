//! From nothing to a protected server: `init`, `add`, the emitted entry, and the demo.

use std::fs;
use std::process::Command;

use crate::support::*;

/// Starts the entry for `notes` as a desktop client would: from some other folder, with no environment.
fn start_entry(site: &Site, emitted: &str) -> Client {
    let entry = json_of(emitted)["mcpServers"]["sint-notes"].take();
    let mut command = Command::new(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    command.env_clear().current_dir(&site.mock.folder);
    for (name, value) in entry["env"].as_object().into_iter().flatten() {
        command.env(name, value.as_str().unwrap());
    }
    Client::start(command).greeted(LATEST)
}

#[test]
fn every_emitted_entry_works_as_pasted() {
    let site = Site::new();
    let added = site.add(&[]).exits(0);
    assert_has(&added.stderr, "delete_file");
    for emitted in [added.stdout, site.ok("--emit-claude-config")] {
        let mut client = start_entry(&site, &emitted);
        site.approve(&client.hold("delete_file", "a"));
        assert_ran(&client.call("delete_file", "a"));
    }
}

#[test]
fn a_server_found_by_path_and_relative_arguments_starts_the_same_from_anywhere() {
    let site = Site::new();
    let [program, _] = site.mock.command();
    let mut add = site.command("--home sint add notes -- mock mock");
    add.env_remove("SINT_HOME").env("PATH", std::path::Path::new(&program).parent().unwrap());
    start_entry(&site, &Process::run(add).exits(0).stdout).assert_serving();
    let starts = site.mock.starts();
    assert_eq!(starts.first(), starts.last(), "it is sealed and run in one folder and environment");
}

#[test]
fn the_entry_finds_an_installation_in_the_usual_folders() {
    let site = Site::new();
    let usual = site.root.path().join(if cfg!(windows) { ".sint" } else { ".config/sint" });
    fs::create_dir_all(&usual).unwrap();
    fs::rename(site.home.join("sint.toml"), usual.join("sint.toml")).unwrap();
    let mut add = site.command("add notes --");
    add.env_remove("SINT_HOME").args(site.mock.command());
    start_entry(&site, &Process::run(add).exits(0).stdout).assert_serving();
}

#[test]
fn a_server_that_is_not_in_the_config_runs_against_a_lock_file() {
    let site = Site::new();
    site.ok("init");
    let with_mock = |words| {
        let mut command = site.command(words);
        command.args(site.mock.command());
        command
    };
    let other = Site::new();
    let mut add = other.command("add notes --");
    add.args(site.mock.command());
    Process::run(add).exits(0);
    fs::copy(other.lock(), site.root.path().join("notes.json")).unwrap();
    let mut client = Client::start(with_mock("run --server notes --lock notes.json --")).greeted(LATEST);
    client.assert_serving();
    client.hold("delete_file", "a");
}

#[test]
fn init_twice_keeps_the_keys_and_the_config_keeps_its_comments() {
    let site = Site::new();
    let path = site.home.join("sint.toml");
    fs::write(&path, format!("# Mine.\n{}", fs::read_to_string(&path).unwrap())).unwrap();
    let keys = || site.files("keys").into_iter().map(|key| fs::read(key).unwrap()).collect::<Vec<_>>();
    site.ok("init");
    let before = keys();
    site.ok("init");
    site.add(&[]).exits(0);
    assert_eq!(keys(), before);
    assert_has(site.ok("approver list"), &owner());
    assert_has(fs::read_to_string(&path).unwrap(), "# Mine.");
}

#[test]
fn the_demo_runs_by_itself_without_a_terminal_and_leaves_nothing() {
    let site = Site::new();
    let scratch = site.root.path().join("scratch");
    fs::create_dir(&scratch).unwrap();
    let mut demo = site.command("demo");
    demo.envs(["TMPDIR", "TMP"].map(|name| (name, &scratch)));
    let said = Process::run(demo).exits(0).said();
    ["T2", "T3", "Deleted", "0 of 2 votes", "refuses the server"].iter().for_each(|step| assert_has(&said, step));
    assert_lacks(&said, "\x1b[");
    assert_eq!(site.files(""), [site.home.join("sint.toml")]);
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
}
