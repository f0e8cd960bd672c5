//! What only Windows has: batch files, names that ignore case, many spellings of one path, and access lists.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::*;

/// Adds the mock behind `launch.cmd`, which lies beside a script with no extension, as `npx.cmd` does.
fn behind_a_batch_file(command: &str, extensions: Option<&str>) -> Site {
    let mut site = Site::new();
    site.mock = Mock::new(site.root.path().join("notes & more"));
    let ([program, folder], tools) = (site.mock.command(), site.root.path().join("my tools"));
    fs::create_dir(&tools).unwrap();
    fs::write(tools.join("launch"), "#!/bin/sh\n").unwrap();
    fs::write(tools.join("launch.cmd"), format!("@\"{program}\" %*\r\n")).unwrap();
    site.env.extend(extensions.map(|extensions| ("PATHEXT", extensions.to_owned())));
    let mut add = site.command(&format!("add notes -- {command}"));
    add.arg(folder).env("Path", tools);
    Process::run(add).exits(0);
    site
}

#[test]
fn a_batch_file_is_found_by_its_bare_name_and_gets_its_arguments_whole() {
    for (command, extensions) in [("launch", Some(".EXE;.CMD")), ("launch", None), ("cmd /c launch", None)] {
        behind_a_batch_file(command, extensions).connect().assert_serving();
    }
}

#[test]
fn all_that_a_batch_file_started_ends_with_a_killed_relay() {
    let site = behind_a_batch_file("launch", None);
    site.mock.on("start", json!(["spawn"]));
    site.mock.on("end", json!(["linger"]));
    let mut client = site.connect();
    wait_until("the server's own child", || site.mock.lingering() == 1);
    client.process.kill();
    site.mock.wait_until_gone();
}

#[test]
fn a_variable_is_the_same_in_any_case() {
    for flags in [&["--inherit-env"][..], &["--env", "NOTES_key"]] {
        let mut site = Site::new();
        site.env.extend([("sint_token", "for sint alone".to_owned()), ("Notes_Key", "for the server".to_owned())]);
        site.add(flags).exits(0);
        let given = site.mock.starts().remove(0)["env"].take();
        assert_eq!(given["NOTES_KEY"], "for the server");
        assert_lacks(given, "for sint alone");
    }
}

#[test]
fn no_spelling_of_sints_folder_passes() {
    let site = Site::sealed();
    let mut client = site.connect();
    let root = site.root.path().display().to_string();
    let (letter, rest) = root.split_once(':').unwrap();
    for path in [
        format!(r"{}\SINT\keys", root.to_uppercase()),
        format!(r"{root}\sint.\new"),
        format!(r"{root}\sint::$INDEX_ALLOCATION\new"),
        format!(r"\\?\{root}\sint\keys"),
        format!(r"\??\{root}\sint\keys"),
        format!(r"\\localhost\{letter}${rest}\sint\keys"),
        format!(r"{rest}\sint\keys"),
        format!(r"{letter}:sint\keys"),
        format!("/{letter}{}/sint/keys", rest.replace('\\', "/")),
        format!("file:///{}/%73int/keys", root.replace('\\', "/")),
        r"%UserProfile%\sint\keys".to_owned(),
        r"\\?\Volume{00000000-0000-0000-0000-000000000000}\any".to_owned(),
    ] {
        assert_eq!(refusal(&client.call("read_file", &path)), "policy_denied", "{path}");
    }
    assert_ran(&client.call("read_file", &format!(r"{root}\sint2\keys")));
}

#[test]
fn a_sensitive_file_is_known_under_its_other_names() {
    let site = Site::sealed();
    let mut client = site.connect();
    for path in [".bashrc.", ".bashrc::$DATA", r".GIT.\hooks\pre-commit"] {
        assert_eq!(refusal(&client.call("write_file", path)), "approval_pending", "{path}");
    }
}

#[test]
fn rules_match_paths_with_a_drive_and_only_clear_ones_are_let_through() {
    let site = Site::sealed();
    fs::create_dir(site.root.path().join("shop")).unwrap();
    // The temporary folder may be known by a short name.
    let shop = dunce::canonicalize(site.root.path().join("shop")).unwrap().display().to_string();
    let rule = format!("[[rule]]\nname = 'shop'\ntool = 'delete_file'\nargs.path.glob = '{shop}\\**'\ntier = 'T1'");
    fs::write(site.home.join("shop.toml"), rule).unwrap();
    site.set("policy", "shop.toml");
    let mut client = site.connect();
    assert_ran(&client.call("delete_file", &format!(r"{}\SHOP\a", site.root.path().display())));
    for path in [format!(r"{shop}.\a"), format!(r"{shop}\..\a"), format!(r"{shop}\a:stream")] {
        assert_eq!(refusal(&client.call("delete_file", &path)), "approval_pending", "{path}");
    }
}

#[test]
fn an_installation_outside_the_profile_is_closed_to_other_users() {
    let icacls = |path: &Path, words: &[&str]| {
        let output = Command::new("icacls").arg(path).args(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    let (site, drive) = (Site::new(), tempfile::tempdir().unwrap());
    icacls(drive.path(), &["/grant", "*S-1-1-0:(OI)(CI)R"]);
    fs::create_dir(drive.path().join("by hand")).unwrap();
    for home in ["by hand", "by sint"].map(|name| drive.path().join(name)) {
        let mut init = site.command("init");
        init.env("SINT_HOME", &home);
        Process::run(init).exits(0);
        for file in [r"keys\issuer.key", "sint.db"] {
            let list = icacls(&home.join(file), &[]);
            assert_has(&list, "(F)");
            assert_lacks(list, "(R)");
        }
    }
}

#[test]
fn sint_scan_writes_a_plain_path_into_an_entry() {
    let site = Site::sealed();
    let mut scan = Command::new(env!("CARGO_BIN_EXE_sint-scan"));
    scan.args(["--server", "notes", "--emit-claude-config"]).env("SINT_HOME", &site.home);
    let entry = json_of(&Process::run(scan).exits(0).stdout)["mcpServers"]["sint-notes"].take();
    assert_lacks(entry["command"].as_str().unwrap(), r"\\?\");
}
