//! What any build wrote, every later build opens. What a later build wrote is refused by name and left as it is.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sqlx::Connection;

use crate::support::*;

/// Oldest first.
fn fixtures() -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap();
    let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix("format-")?.parse::<u32>().ok();
    let mut all: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| number(path).is_some()).collect();
    all.sort_by_key(|path| number(path));
    assert!(!all.is_empty());
    all
}

fn copy(from: &Path, to: &Path) {
    let Ok(entries) = fs::read_dir(from) else { return fs::write(to, fs::read(from).unwrap()).unwrap() };
    fs::create_dir_all(to).unwrap();
    entries.map(Result::unwrap).for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
}

fn open(fixture: &Path) -> Site {
    let mut site = Site::new();
    copy(fixture, site.root.path());
    let programs = Path::new(&site.mock.command()[0]).parent().unwrap().display().to_string();
    site.set("admin.listen", site.admin.to_string());
    site.set("servers.notes.path", &programs);
    site.env = vec![("SINT_PASSPHRASE_FILE", "passphrase".into()), ("PATH", programs)];
    site
}

fn each() -> impl Iterator<Item = Site> {
    fixtures().into_iter().map(|fixture| open(&fixture))
}

fn newest() -> Site {
    open(&fixtures().pop().unwrap())
}

fn text(site: &Site, file: &str) -> String {
    fs::read_to_string(site.root.path().join(file)).unwrap()
}

fn connect(site: &Site, token: &str) -> Client {
    Client::start(site.command(&format!("run notes --token-file {token}.token"))).greeted(STATELESS)
}

fn column(site: &Site, query: String) -> Vec<String> {
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(site.home.join("sint.db"));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut store = sqlx::SqliteConnection::connect_with(&options).await.unwrap();
        let rows = sqlx::query_scalar(sqlx::AssertSqlSafe(query)).fetch_all(&mut store).await.unwrap();
        store.close().await.map(|()| rows).unwrap()
    })
}

#[test]
fn old_locks_and_tokens_mean_what_they_did() {
    for site in each() {
        let lock = fs::read(site.lock()).unwrap();
        site.ok("verify notes");
        assert_has(site.sint("seal notes").exits(0).stderr, "has not changed");
        assert_eq!(fs::read(site.lock()).unwrap(), lock);
        assert_eq!(connect(&site, "root").tools().as_array().unwrap().len(), 5);
        let mut child = connect(&site, "delegated");
        assert_eq!(names(&child.tools()), ["read_file"]);
        assert_ran(&child.call("read_file", "a"));
        assert_eq!(refusal(&child.call("read_file", "b")), "out_of_scope");
        let status = |token| json_of(&site.ok(&format!("token inspect {}", text(&site, token))))["status"].take();
        assert_eq!([status("revoked.token"), status("delegated.token")], ["revoked", "live"]);
        site.ok(&format!("token revoke {}", text(&site, "root.token")));
        assert_eq!(status("delegated.token"), "revoked");
    }
}

#[test]
fn an_old_store_keeps_its_decisions_and_old_keys_still_vote() {
    for site in each() {
        let status = json_of(&site.ok("status --json"));
        assert_eq!(status["stops"][0]["target"], json!({"caller": "agent:stopped", "server": "notes"}));
        assert_has(&status["servers"][0]["refusal"], "changed the server's instructions");
        // sint keeps these for a month at most, and their times are not signed.
        site.sql("UPDATE tasks SET expires_at = 9e12; UPDATE continuations SET expires_at = 9e12");
        let mut client = connect(&site, "root");
        assert_ran(&client.call("delete_file", "approved"));
        assert_eq!(refusal(&client.call("delete_file", "denied")), "approval_denied");
        let pending = site.held();
        assert_eq!(client.hold("delete_file", "pending"), pending);
        site.ok(&format!("approve {pending} --as locked"));
        assert_ran(&client.call("delete_file", "pending"));
        let mut next_round = tool_call("delete_file", "continued");
        next_round["requestState"] = json!("round-1");
        assert_ran(&client.ask("tools/call", next_round));
        assert_eq!(client.ask("tasks/get", json!({"taskId": "mine"}))["result"]["echo"]["taskId"], "mine");
    }
}

#[test]
fn old_ledgers_and_bundles_verify_and_tell_the_same_story() {
    for site in each() {
        let verify = |bundle| json_of(&site.ok(&format!("audit verify --json --bundle {bundle} --keys keys.json")));
        let (old, ledger) = (verify("bundle.jsonl"), json_of(&site.ok("audit verify --json")));
        let story = |one: &Value| json!([one["call"]["params"]["arguments"]["path"], one["basis"], one["approvers"]]);
        let expected = json!([
            ["ran", "votes", ["operator", "locked"]],
            ["first", "votes", ["operator"]],
            ["granted", "grant", ["operator"]],
            ["continued", "votes", ["operator"]],
        ]);
        assert_eq!(old["approved"].as_array().unwrap().iter().map(story).collect::<Value>(), expected);
        assert_eq!(ledger["entries"], text(&site, "bundle.jsonl").lines().count() - 1);
        assert_eq!(ledger["unsigned"], 0);
        assert_eq!(site.ledger().iter().filter(|entry| entry["event"] == "vote").count(), 6);
        assert_has(site.ok("audit list --json --event open"), "\"previous\"");
        assert_eq!(json_of(&site.ok("audit keys")), json_of(&text(&site, "keys.json")));
        site.ok("audit export --out new.jsonl");
        assert_eq!(verify("new.jsonl")["approved"], old["approved"]);
    }
}

#[test]
fn a_bundle_that_was_copied_as_text_is_not_called_forged() {
    let site = newest();
    fs::write(site.root.path().join("copy"), text(&site, "bundle.jsonl").replace('\n', "\r\n")).unwrap();
    assert_has(site.sint("audit verify --bundle copy --keys keys.json").fails().stderr, "line endings");
}

/// Moves `tracker` and its login to a port of this test's own.
fn tracker(site: &Site) -> TcpListener {
    let (server, login) = (TcpListener::bind("127.0.0.1:0").unwrap(), text(site, "sint/logins/tracker.json"));
    let origin = format!("http://{}", server.local_addr().unwrap());
    let moved = login.replace(json_of(&login)["issuer"].as_str().unwrap(), &origin);
    fs::write(site.home.join("logins/tracker.json"), moved).unwrap();
    site.set("servers.tracker.url", format!("{origin}/mcp"));
    server
}

#[test]
fn an_old_login_is_still_sent_to_its_server() {
    for site in each() {
        let server = tracker(&site);
        server.set_nonblocking(true).unwrap();
        let _inspecting = Process::start(site.command("inspect tracker"));
        let (stream, _) = wait_for("a request", || server.accept().ok());
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(DEADLINE))).unwrap();
        let head = BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        assert_has(head.collect::<String>(), "Bearer test-access-token");
    }
}

#[test]
fn the_newest_fixture_has_a_row_in_every_table_that_sqlite_uses() {
    let (fresh, site) = (Site::new(), newest());
    fresh.ok("init");
    let tables = column(&fresh, "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name".into());
    let empty = tables.iter().filter(|table| column(&site, format!("SELECT 'row' FROM {table}")).is_empty());
    assert_eq!(empty.collect::<Vec<_>>(), ["ledger_files", "ledger_pieces"]);
}

/// Makes the number after the last `mark` 99, and returns what it was.
fn raise(file: &Path, mark: &str) -> String {
    let text = fs::read_to_string(file).unwrap();
    let (before, rest) = text.rsplit_once(mark).unwrap();
    let (old, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap());
    fs::write(file, format!("{before}{mark}99{after}")).unwrap();
    old.to_owned()
}

/// `file` has format 99, and had `known` in the newest fixture.
#[track_caller]
fn assert_refused(site: &Site, file: &Path, known: &str, commands: &[&str]) {
    let bytes = fs::read(file).unwrap();
    for command in commands {
        let said = site.sint(command).fails().said();
        assert!(said.contains("format 99, and this sint reads"), "{command}: {said}");
        assert!(said.contains(&format!(" {known}; upgrade sint")), "this build's format needs a fixture: {said}");
        assert!(fs::read(file).unwrap() == bytes, "`{command}` changed {}", file.display());
    }
}

const ADD: &str = "add notes --client-cwd --accept-escalation -- mock mock";

#[test]
fn a_newer_store_is_refused() {
    let site = newest();
    let known = column(&site, "SELECT CAST(format AS TEXT) FROM meta".into()).remove(0);
    site.sql("UPDATE meta SET format = 99");
    let commands = ["init", ADD, "seal notes", "run notes", "pending", "stop", "token list", "audit verify"];
    assert_refused(&site, &site.home.join("sint.db"), &known, &commands);
}

#[test]
fn a_newer_lock_is_refused() {
    let site = newest();
    let known = raise(&site.lock(), "\"format\": ");
    let seal_over = "seal --accept-escalation --out sint/locks/notes.lock.json -- mock mock";
    let commands = [ADD, "seal notes", "seal notes --accept-escalation", seal_over, "verify notes", "run notes"];
    assert_refused(&site, &site.lock(), &known, &commands);
}

#[test]
fn a_newer_ledger_file_is_refused_and_outlasts_retention() {
    let site = newest();
    let mut files = site.files("audit");
    let newer = files.pop().unwrap();
    let known = raise(&newer, "\"format\":");
    // Nothing else in a newer opening need make sense.
    let bytes = fs::read_to_string(&newer).unwrap().replace("\"seq\"", "\"number\"");
    fs::write(&newer, &bytes).unwrap();
    assert_refused(&site, &newer, &known, &["audit verify", "audit list", "audit keys"]);
    site.set("audit.keep", "1s");
    let client = connect(&site, "root");
    wait_until("retention", || {
        files.iter().all(|file| !file.exists()) && client.process.stderr().contains("format 99")
    });
    assert_eq!(fs::read_to_string(&newer).unwrap(), bytes);
}

#[test]
fn a_newer_bundle_is_refused() {
    let site = newest();
    let bundle = site.root.path().join("bundle.jsonl");
    let commands = ["audit verify --bundle bundle.jsonl --keys keys.json", "audit export --out bundle.jsonl"];
    assert_refused(&site, &bundle, &raise(&bundle, r#"\"format\":"#), &commands);
}

#[test]
fn a_newer_token_is_refused() {
    let site = newest();
    let (file, token) = (site.root.path().join("root.token"), text(&site, "root.token"));
    let encoded = token.split('.').nth(1).unwrap();
    let mut claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap()).unwrap();
    let known = std::mem::replace(&mut claims["format"], json!(99)).as_u64().unwrap_or(1);
    let newer = token.replace(encoded, &BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    fs::write(&file, &newer).unwrap();
    let (inspect, delegate) = (format!("token inspect {newer}"), format!("token delegate --from {newer}"));
    assert_refused(&site, &file, &known.to_string(), &["run notes --token-file root.token", &inspect, &delegate]);
}

#[test]
fn a_newer_key_is_refused() {
    let site = newest();
    let key = site.home.join("keys/approvers/locked.key");
    let known = raise(&key, "sint_key_locked");
    let commands = [
        "approver token --as locked",
        "approver add locked",
        "approver add locked --passphrase",
        "approver passphrase --as locked --remove",
    ];
    assert_refused(&site, &key, &known, &commands);
    let issuer = site.home.join("keys/issuer.key");
    fs::write(&issuer, "sint_key_plain99_AAAA\n").unwrap();
    assert_refused(&site, &issuer, &known, &["init", ADD, "token rotate", "run notes"]);
}

#[test]
fn a_newer_login_is_refused() {
    let site = newest();
    let (_server, login) = (tracker(&site), site.home.join("logins/tracker.json"));
    let commands = ["inspect tracker", "seal tracker", "login tracker --no-open", "logout tracker"];
    assert_refused(&site, &login, &raise(&login, "\"version\": "), &commands);
}
