//! What the console stands on: pairing, events, grants, resealing and the ledger's routes.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use base64::Engine;
use serde_json::{Value, json};
use sint::digest::Digest;
use sint::key::{SecretKey, Statement};
use sint::time::Timestamp;

use crate::support::*;

fn admin(site: &Site, path: &str) -> Caller {
    site.api("GET /healthz", None);
    Caller::new(site.admin, path).bearer(&site.bearer(&owner()))
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Session {
    expires_at: Timestamp,
}

impl Statement for Session {
    const PURPOSE: &'static str = "sint session 1";
}

/// Plays the browser: returns the running command, the route to claim at, and the link's code.
fn start_pairing(site: &Site) -> (Process, Caller, String) {
    let mut command = site.command("console --no-open");
    command.stdout(Stdio::piped());
    let mut process = Process::start(command);
    let link = BufReader::new(process.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let code = link.split_once("#pair=").unwrap().1.to_owned();
    (process, Caller::new(site.admin, &format!("/v1/pairings/{}/claim", Digest::of(&code))), code)
}

fn claim(key: &SecretKey, code: &str) -> String {
    let secret = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, code.as_bytes());
    let proof = aws_lc_rs::hmac::sign(&secret, key.public().to_string().as_bytes());
    json!({"key": key.public(), "proof": hex::encode(proof)}).to_string()
}

#[test]
fn a_link_pairs_one_key_once_and_its_certificate_is_no_use_to_another() {
    let (site, key) = (Site::sealed(), SecretKey::generate());
    let (_serving, route, code) = start_pairing(&site);
    let certificate = route.send("POST", &claim(&key, &code)).json()["certificate"].take();
    assert_eq!(route.send("POST", &claim(&SecretKey::generate(), &code)).status, 404);
    let status = |key: &SecretKey, seconds| {
        let proof = key.sign(&Session { expires_at: Timestamp::now() + std::time::Duration::from_secs(seconds) });
        let bearer = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(json!([certificate, proof]).to_string());
        site.api("GET /v1/approvals", Some(&format!("sint_ses_{bearer}"))).0
    };
    assert_eq!([status(&key, 60), status(&SecretKey::generate(), 60), status(&key, 86_400)], [200, 401, 401]);
}

#[test]
fn knowing_only_the_digest_of_the_link_gets_nothing_signed() {
    let site = Site::sealed();
    let (mut console, route, _) = start_pairing(&site);
    let _waiting = route.begin("POST", &claim(&SecretKey::generate(), "a guess"));
    assert_has(console.wait().exits(1).stderr, "nothing was signed");
}

#[test]
fn events_tell_of_requests_that_other_processes_open_and_settle() {
    let site = Site::sealed();
    let _daemon = site.serve();
    let mut events = admin(&site, "/v1/events").send("GET", "");
    let mut next_status =
        || std::iter::from_fn(|| events.event()).find_map(|event| event.get("status").cloned()).unwrap();
    let request = site.connect().hold("delete_file", "a");
    assert_eq!(next_status(), "pending");
    site.approve(&request);
    assert_eq!(next_status(), "approved");
}

#[test]
fn a_grant_covers_one_tool_under_one_folder_until_it_is_revoked() {
    let site = Site::sealed();
    let mut client = site.connect();
    let request = client.hold("delete_file", "/work/shop/a");
    let shown = site.pending().remove(0);
    // On Windows it has gained a drive.
    let folder = shown["folder"].as_str().unwrap();
    assert_eq!(folder.replace('\\', "/").rsplit(':').next(), Some("/work/shop"));
    site.ok(&format!("approve {request} --for 10m --under {folder}"));
    ["/work/shop/a", "/work/shop/deep/b"].iter().for_each(|path| assert_ran(&client.call("delete_file", path)));
    assert_eq!(site.ledger().last().unwrap()["approval"], request);
    for path in ["/work/shop/../c", "/work/shop/.bashrc", "relative"] {
        assert_eq!(refusal(&client.call("delete_file", path)), "approval_pending", "{path}");
    }
    let mut other = site.connect_with(&site.token("--subject other --scope mcp://*"));
    assert_eq!(refusal(&other.call("delete_file", "/work/shop/a")), "approval_pending");
    assert_has(site.ok("grants"), &request);
    site.ok(&format!("grants --revoke {request}"));
    assert_eq!(refusal(&client.call("delete_file", "/work/shop/d")), "approval_pending");

    std::fs::write(site.home.join("kept.toml"), shown["rule"].as_str().unwrap()).unwrap();
    site.set("policy", "kept.toml");
    let mut client = site.connect();
    assert_ran(&client.call("delete_file", "/work/shop/e"));
    assert_nothing_leaves(&mut client, "/work/shop/e");
    let mut other = site.connect_with(&site.token("--subject other --scope mcp://*"));
    assert_eq!(refusal(&other.call("delete_file", "/work/shop/e")), "approval_pending");
}

fn assert_nothing_leaves(client: &mut Client, inside: &str) {
    for (key, outside) in
        [("destination", "/srv/a"), ("pattern", "../../*"), ("searchIn", "/srv"), ("output", "/srv/x\ny")]
    {
        let call = json!({"name": "delete_file", "arguments": {"path": inside, key: outside}});
        assert_eq!(refusal(&client.ask("tools/call", call)), "approval_pending", "{key}");
    }
    let arguments = json!({"path": inside, "pattern": "*.txt", "content": "// a comment"});
    assert_ran(&client.ask("tools/call", json!({"name": "delete_file", "arguments": arguments})));
}

#[cfg(unix)]
#[test]
fn a_grant_stays_with_the_folder_that_was_there_at_the_vote() {
    use std::os::unix::fs::symlink;

    let site = Site::sealed();
    let at = |path: &str| site.root.path().join(path).display().to_string();
    ["real", "other"].iter().for_each(|folder| std::fs::create_dir(at(folder)).unwrap());
    symlink("real", at("link")).unwrap();
    let mut client = site.connect();
    site.ok(&format!("approve {} --for 10m --under {}", client.hold("delete_file", &at("link/a")), at("link")));
    assert_ran(&client.call("delete_file", &at("link/b")));
    assert_nothing_leaves(&mut client, &at("real/b"));

    std::fs::remove_dir(at("real")).unwrap();
    symlink("other", at("real")).unwrap();
    for path in ["other/c", "real/c", "link/c"] {
        assert_eq!(refusal(&client.call("delete_file", &at(path))), "approval_pending", "{path}");
    }
}

#[test]
fn a_grant_leaves_no_approval_over_and_none_is_given_for_t3_or_a_raised_call() {
    let site = Site::sealed();
    let mut client = site.connect();
    for (tool, path) in [("run_command", "a"), ("delete_file", ".zshrc")] {
        let request = client.hold(tool, path);
        assert_has(site.sint(&format!("approve {request} --for 10m")).fails().stderr, "a grant is for a T2 call");
    }
    let request = client.hold("delete_file", "a");
    site.ok(&format!("approve {request} --for 10m"));
    assert_ran(&client.call("delete_file", "a"));
    site.ok(&format!("grants --revoke {request}"));
    assert_eq!(refusal(&client.call("delete_file", "a")), "approval_pending");
}

#[test]
fn a_forged_grant_covers_nothing() {
    let site = Site::sealed();
    let mut client = site.connect();
    site.ok(&format!("approve {} --for 10m", client.hold("delete_file", "a")));
    site.sql(r#"UPDATE grants SET vote = replace(vote, '\"caller\":\"agent:', '\"caller\":\"other:')"#);
    assert_has(site.ok("grants"), "other:");
    let mut other = site.connect_with(&site.token(&format!("--subject other:{} --scope mcp://*", owner())));
    assert_eq!(refusal(&other.call("delete_file", "a")), "approval_pending");
}

#[test]
fn resealing_takes_the_quorum_and_only_for_what_they_saw() {
    let site = Site::sealed();
    site.ok("approver add second");
    let _daemon = site.serve();
    let reseal = || admin(&site, "/v1/servers/notes/reseal").send("POST", "").json();
    let approve_all = |asked: &Value| {
        let id = asked["approval"]["id"].as_str().unwrap();
        [owner(), "second".into()].iter().for_each(|name| drop(site.ok(&format!("approve {id} --as {name}"))));
    };
    site.mock.describe("read_file", "Reads a file, newly.");
    let first = reseal();
    assert_has(&first["approval"]["arguments"]["changes"], "newly");
    approve_all(&first);
    site.mock.describe("read_file", "Reads a file, otherwise.");
    let second = reseal();
    assert_eq!((&second["resealed"], &second["approval"]["needed"]), (&json!(false), &json!(2)));
    site.sint("verify notes").exits(3);
    approve_all(&second);
    assert_eq!(reseal()["resealed"], true);
    site.ok("verify notes");
}

#[test]
fn the_ledger_is_paged_counted_verified_and_exported_as_text() {
    let site = Site::sealed();
    let mut client = site.connect();
    (0..5).for_each(|_| assert_ran(&client.call("read_file", "a")));
    client.call("=HYPERLINK(1)", "a");
    let get = |path: &str| admin(&site, path).send("GET", "");
    let first = get("/v1/audit?event=forward&limit=3").json();
    let second =
        get(&format!("/v1/audit?event=forward&limit=3&cursor={}", first["next_cursor"].as_str().unwrap())).json();
    let numbers = [first, second]
        .map(|page| page["entries"].as_array().unwrap().iter().map(|entry| entry["seq"].clone()).collect::<Value>());
    assert_eq!(numbers, [json!([6, 5, 4]), json!([3, 2])]);
    let total = |kind: &str| {
        get("/v1/audit/chart").json()["buckets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one[kind].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!([total("forward"), total("deny")], [5, 1]);
    assert_eq!(get("/v1/audit/chain").json()["intact"], true);
    for csv in [get("/v1/audit?format=csv").text(), site.ok("audit list --csv")] {
        assert_has(csv, r#""'=HYPERLINK(1)""#);
    }
    assert_has(get("/").header("content-security-policy").unwrap(), "default-src 'none'");
}
