//! `sint serve` as an operator meets it.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn it_never_initialises_and_never_speaks_plain_http_beyond_loopback() {
    let site = Site::new();
    assert_has(site.sint("serve").fails().stderr, "sint init");
    assert!(!site.home.join("keys").exists());
    site.ok("init");
    site.set("mcp.listen", "0.0.0.0:0");
    assert_has(site.sint("serve").exits(2).stderr, "behind_tls");
}

#[test]
fn both_listeners_speak_tls() {
    let mut site = Site::sealed();
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    for (key, file, pem) in
        [("tls_cert", "cert.pem", made.cert.pem()), ("tls_key", "key.pem", made.signing_key.serialize_pem())]
    {
        fs::write(site.home.join(file), pem).unwrap();
        ["mcp", "admin"].iter().for_each(|listener| site.set(&format!("{listener}.{key}"), file));
    }
    let daemon = site.serve();
    site.ok("health");
    let pending = format!("pending --url https://localhost:{}", site.admin.port());
    assert_has(site.sint(&pending).fails().stderr, "cannot reach");
    if cfg!(target_os = "linux") {
        site.env.push(("SSL_CERT_FILE", site.home.join("cert.pem").display().to_string()));
        site.env.push(("AUTH", format!("Bearer {}", site.token("--subject a --scope mcp://*"))));
        assert_has(site.ok(&pending), "No call");
        site.ok(&format!(
            "add far --url https://localhost:{}/mcp/notes --header-from-env Authorization=AUTH",
            daemon.address.port()
        ));
    }
}

#[test]
fn metrics_have_a_credential_that_opens_nothing_else() {
    let site = Site::sealed();
    let daemon = site.serve();
    site.caller(&daemon, "a").call_stateless("read_file").json();
    let bearer = site.ok("approver token --power metrics");
    assert_eq!((site.api("GET /metrics", None).0, site.api("GET /v1/approvals", Some(&bearer)).0), (401, 403));
    let (_, text) = site.api("GET /metrics", Some(&bearer));
    assert_has(text.as_str().unwrap(), r#"sint_decisions_total{server="notes",outcome="forwarded",tier="T0"} 1"#);
    assert_eq!(site.api("GET /readyz", None).0, 200);
    assert!(site.api("GET /openapi.json", None).1["paths"]["/v1/approvals/{id}/approve"]["post"].is_object());
}

#[test]
fn logs_are_json_and_the_ledger_can_go_to_stdout() {
    let site = Site::sealed_with(|mock| mock.on("read_file", json!([{"stderr": "a \"line\""}, "answer"])));
    site.set("log.format", "json");
    site.set("audit.stdout", true);
    let daemon = site.serve();
    site.caller(&daemon, "a").call_stateless("read_file").json();
    let from_server = || daemon.process.stderr().lines().map(json_of).find(|line| line["server"] == "notes");
    assert_eq!(wait_for("the server's log", from_server)["message"], "a \"line\"");
    let echoed = || fs::read_to_string(site.root.path().join("stdout")).unwrap();
    wait_until("the entry", || echoed().contains("read_file"));
    assert_eq!(json_of(echoed().lines().last().unwrap())["event"], "forward");
}

#[test]
fn the_ledger_verifies_after_rotation_and_retention_and_not_with_a_file_missing() {
    let site = Site::sealed();
    site.set("audit.rotate", "1KB");
    let mut client = site.connect();
    (0..12).for_each(|_| assert_ran(&client.call("read_file", "a")));
    client.finish().exits(0);
    let mut files = site.files("audit");
    files.sort();
    assert!(files.len() > 3);
    site.ok("audit verify");

    let kept = fs::read(&files[1]).unwrap();
    fs::remove_file(&files[1]).unwrap();
    site.sql("CREATE TABLE saved AS SELECT * FROM checkpoints; DELETE FROM checkpoints");
    assert_has(site.sint("audit verify").fails().stderr, "the file before it");
    fs::write(&files[1], kept).unwrap();
    site.sql("INSERT INTO checkpoints SELECT * FROM saved");

    site.set("audit.keep", "1s");
    let _daemon = site.serve();
    wait_until("retention", || files.iter().all(|file| !file.exists()));
    assert_has(site.ok("audit verify"), "deleted by retention");
}

#[test]
fn edits_reach_a_running_daemon_and_a_broken_one_changes_nothing() {
    let site = Site::sealed();
    let daemon = site.serve();
    let caller = site.caller(&daemon, "a").in_session();
    site.ok("approver add second");
    let bearer = site.bearer("second");
    wait_until("the new approver", || site.api("GET /v1/approvals", Some(&bearer)).0 == 200);

    site.mock.add_tool(tool("get_more", "Gets more."));
    site.ok("seal notes");
    wait_until("the new lock", || caller.call("get_more").json()["result"].is_object());

    fs::write(site.lock(), "{").unwrap();
    fs::write(site.home.join("sint.toml"), "[approvel]").unwrap();
    wait_until("both reports", || daemon.process.stderr().matches("the last good").count() == 2);
    assert_ran(&caller.call("get_more").json());
}

#[cfg(unix)]
#[test]
fn sigterm_lets_calls_finish_and_exits_zero() {
    let site =
        Site::sealed_with(|mock| mock.on("read_file", json!([{"await": "roots/list_changed"}, "answer"]))).patient();
    let mut daemon = site.serve();
    let caller = site.caller(&daemon, "a").in_session();
    let (running, held) = (caller.begin_call("read_file"), caller.begin_call("delete_file"));
    site.mock.hears("tools/call");
    site.held();
    daemon.terminate();
    assert_eq!(refusal(&Answer::read(held).json()), "approval_pending");
    assert_eq!((site.api("GET /readyz", None).0, caller.call("write_file").status), (503, 503));
    caller.send("POST", &notice("roots/list_changed", json!({})).to_string());
    assert_ran(&Answer::read(running).json());
    daemon.process.wait().exits(0);
    site.mock.wait_until_gone();
}
