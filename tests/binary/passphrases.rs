//! Approvers' keys that are locked with a passphrase, or that come from OpenSSH.

use std::fs;
use std::path::PathBuf;

use sint::config::Keys;

use crate::support::*;

const FILE: &str = "SINT_PASSPHRASE_FILE";

fn give(site: &mut Site, variable: &'static str, passphrase: &str) {
    let path = site.root.path().join(variable);
    fs::write(&path, format!("{passphrase}\n")).unwrap();
    site.env.push((variable, path.display().to_string()));
}

fn key(site: &Site, name: &str) -> PathBuf {
    Keys(site.home.join("keys")).approver(name).unwrap()
}

#[track_caller]
fn refuses(site: &Site, words: &str, reason: &str) {
    let said = site.sint(words).exits(2).said();
    assert!(said.contains(reason), "{said}");
}

#[test]
fn a_locked_key_votes_only_with_its_passphrase() {
    let mut site = Site::sealed();
    give(&mut site, FILE, "right horse");
    site.ok("approver add ops --passphrase");
    assert_eq!(site.files_with("right horse"), [] as [PathBuf; 0]);
    site.env.clear();
    let mut client = site.connect();
    let approve = format!("approve {} --as ops", client.hold("delete_file", "a"));
    refuses(&site, &approve, FILE);
    refuses(&site, "approver token --as ops", FILE);
    give(&mut site, FILE, "wrong horse");
    refuses(&site, &approve, "passphrase is wrong");
    give(&mut site, FILE, "right horse");
    site.ok(&approve);
    assert_ran(&client.call("delete_file", "a"));
}

#[test]
fn a_passphrase_is_set_changed_and_removed_on_the_same_key() {
    let mut site = Site::new();
    site.ok("init");
    let path = key(&site, &owner());
    let plain = fs::read(&path).unwrap();
    give(&mut site, FILE, "first");
    site.ok("approver passphrase");
    assert!(Keys::is_locked(&path));
    refuses(&site, "approver passphrase", "SINT_NEW_PASSPHRASE_FILE");
    give(&mut site, "SINT_NEW_PASSPHRASE_FILE", "second");
    site.ok("approver passphrase");
    refuses(&site, "approver passphrase --remove", "passphrase is wrong");
    give(&mut site, FILE, "second");
    site.ok("approver passphrase --remove");
    assert_eq!(fs::read(&path).unwrap(), plain);
}

#[test]
fn a_locked_key_is_enrolled_without_its_passphrase() {
    let mut site = Site::new();
    give(&mut site, FILE, "first");
    let add = format!("approver add {} --passphrase", owner());
    let added = site.ok(&add);
    let locked = fs::read(key(&site, &owner())).unwrap();
    site.env.clear();
    fs::remove_file(site.home.join("sint.toml")).unwrap();
    site.ok("init");
    assert_eq!(site.ok(&add), added);
    assert_eq!(site.ok(&format!("approver add {}", owner())), added);
    assert_eq!(fs::read(key(&site, &owner())).unwrap(), locked);
}

#[test]
fn no_key_is_made_without_a_usable_passphrase() {
    let mut site = Site::new();
    refuses(&site, "approver add ops --passphrase", FILE);
    site.env.push((FILE, "missing".into()));
    refuses(&site, "approver add ops --passphrase", "cannot read");
    give(&mut site, FILE, "");
    refuses(&site, "approver add ops --passphrase", "cannot be empty");
    assert!(!key(&site, "ops").exists());
}

#[test]
fn an_openssh_public_key_is_taken_with_its_comment() {
    let site = Site::new();
    let public = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";
    let mut command = site.command("approver add ops --public-key");
    command.arg(format!("{public} ops@example.com on a laptop\n"));
    Process::run(command).exits(0);
    assert!(site.ok("approver list --json").contains(&format!("\"{public}\"")));
}
