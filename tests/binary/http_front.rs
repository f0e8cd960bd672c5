//! `sint serve`: who gets in, and whose conversation is whose.

use serde_json::json;

use crate::support::*;

#[test]
fn every_request_needs_a_live_capability_token_for_that_server() {
    let site = Site::sealed();
    let daemon = site.serve();
    let nobody = Caller::new(daemon.address, "/mcp/notes");
    let check = |caller: Caller, status, challenge: &str| {
        let answer = caller.initialize();
        assert_eq!((answer.status, answer.header("www-authenticate").unwrap().as_str()), (status, challenge));
    };
    check(nobody.clone(), 401, r#"Bearer realm="sint""#);
    let invalid = r#"Bearer realm="sint", error="invalid_token""#;
    check(nobody.bearer(&site.bearer(&owner())), 401, invalid);
    let brief = nobody.bearer(&site.token("--subject a --scope mcp://* --ttl 0s"));
    wait_until("the token to expire", || brief.send("GET", "").status == 401);
    check(brief, 401, invalid);
    let elsewhere = nobody.bearer(&site.token("--subject a --scope mcp://other/*"));
    check(elsewhere, 403, r#"Bearer realm="sint", error="insufficient_scope""#);
    assert_eq!(site.mock.starts().len(), 0);
}

#[test]
fn odd_requests_never_reach_the_server() {
    let site = Site::sealed();
    site.set("limits.message", "2KiB");
    let daemon = site.serve();
    let caller = site.caller(&daemon, "a").in_session();
    assert_eq!(caller.with("Host", "evil.example").call("read_file").status, 403);
    assert_eq!(caller.with("Origin", "https://evil.example").call("read_file").status, 403);
    assert_eq!(caller.with("Content-Type", "text/plain").call("read_file").status, 415);
    assert_eq!(caller.call(&"x".repeat(3000)).status, 413);
    assert_eq!(caller.send("POST", r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}"#).status, 400);
    let (stateless, body) = site.caller(&daemon, "a").stateless("write_file");
    let mismatch = stateless.with("Mcp-Name", "read_file").send("POST", &body);
    assert_eq!((mismatch.status, mismatch.json()["error"]["code"].take()), (400, json!(-32020)));
    assert_eq!(site.mock.received("tools/call").len(), 0);
    assert_ran(&caller.call("read_file").json());
}

#[test]
fn a_session_belongs_to_its_caller_and_ends_with_its_server() {
    let site = Site::sealed();
    let daemon = site.serve();
    let first = site.caller(&daemon, "first").in_session();
    let intruder = first.bearer(&site.token("--subject second --scope mcp://*"));
    assert_eq!(
        [intruder.call("read_file"), intruder.send("GET", ""), intruder.send("DELETE", "")].map(|a| a.status),
        [404; 3]
    );
    assert_ran(&first.call("read_file").json());
    assert_eq!(first.send("DELETE", "").status, 200);
    site.mock.wait_until_gone();
    assert_eq!(first.call("read_file").status, 404);
}

#[test]
fn each_session_and_each_stateless_caller_has_a_child_unless_it_is_shared() {
    for (share, children) in [(false, 4), (true, 2)] {
        let site = Site::sealed();
        site.set("servers.notes.share", share);
        let daemon = site.serve();
        for caller in ["first", "second"].map(|subject| site.caller(&daemon, subject)) {
            assert_ran(&caller.in_session().call("read_file").json());
            (0..2).for_each(|_| assert_ran(&caller.call_stateless("read_file").json()));
        }
        assert_eq!((site.mock.starts().len(), site.mock.received("initialize").len()), (children, children / 2));
    }
}

#[test]
fn at_the_cap_a_caller_gives_up_its_own_idle_session_and_never_anothers() {
    let site = Site::sealed();
    site.set("limits.children", 1);
    let daemon = site.serve();
    let first = site.caller(&daemon, "first");
    let old = first.in_session();
    assert_eq!(site.caller(&daemon, "second").initialize().status, 503);
    assert_ran(&first.in_session().call("read_file").json());
    assert_eq!(old.call("read_file").status, 404);
}

#[test]
fn an_idle_session_and_a_slow_client_are_ended() {
    let site = Site::sealed();
    site.set("limits.idle", "1s");
    site.set("limits.slow_client", "1s");
    let daemon = site.serve();
    let mut silent = std::net::TcpStream::connect(daemon.address).unwrap();
    silent.set_read_timeout(Some(DEADLINE)).unwrap();
    let caller = site.caller(&daemon, "a").in_session();
    site.mock.wait_until_gone();
    assert_eq!(caller.call("read_file").status, 404);
    assert_eq!(std::io::read_to_string(&mut silent).unwrap(), "");
}

#[test]
fn a_held_call_runs_for_a_client_that_waits_and_not_for_one_that_left() {
    let site = Site::sealed().patient();
    let daemon = site.serve();
    let caller = site.caller(&daemon, "a").in_session();
    let abandoned = caller.begin_call("delete_file");
    let request = site.held();
    drop(abandoned);
    assert_ran(&caller.call("read_file").json());
    site.approve(&request);
    assert_ran(&caller.call("read_file").json());
    assert_eq!(site.mock.calls("delete_file"), 0);
    assert_ran(&caller.call("delete_file").json());
    assert_eq!(site.mock.calls("delete_file"), 1);
}

#[test]
fn closing_a_stateless_request_cancels_it() {
    let site = Site::sealed_with(|mock| mock.on("read_file", json!([])));
    let daemon = site.serve();
    let (caller, body) = site.caller(&daemon, "a").stateless("read_file");
    let stream = caller.begin("POST", &body);
    let call = site.mock.hears("tools/call");
    drop(stream);
    assert_eq!(site.mock.hears("notifications/cancelled")["params"]["requestId"], call["id"]);
}

#[test]
fn a_crashed_child_is_restarted_and_checked_again() {
    let site = Site::sealed_with(|mock| mock.on("write_file", json!([{"exit": 3}])));
    let daemon = site.serve();
    let caller = site.caller(&daemon, "a").in_session();
    assert_eq!(caller.call("write_file").json()["error"]["code"], -31003);
    assert_ran(&caller.call("read_file").json());
    site.mock.describe("read_file", "Reads a file, differently.");
    caller.call("write_file").json();
    assert_eq!(caller.call("read_file").json()["error"]["code"], -31002);
    assert_eq!(site.mock.calls("read_file"), 1);
}

#[test]
fn a_refused_server_does_not_stop_the_others() {
    let site = Site::sealed();
    site.set("servers.unsealed.command", "nothing");
    let daemon = site.serve();
    let mut caller = site.caller(&daemon, "a");
    assert_ran(&caller.call_stateless("read_file").json());
    caller.path = "/mcp/unsealed".into();
    assert_has(&caller.initialize().json()["error"]["message"], "sint seal unsealed");
}

#[test]
fn a_shared_server_never_shows_one_caller_what_is_anothers() {
    let question = request("q", "elicitation/create", json!({"message": "private"}));
    let updated = |uri| json!({"send": notice("resources/updated", json!({"uri": uri}))});
    let steps = json!([{"send": question}, {"await": "not clear which client"}, updated("note://a"), updated("note://b"), "answer"]);
    let site = Site::sealed_with(|mock| mock.on("write_file", steps));
    site.set("servers.notes.share", true);
    let daemon = site.serve();
    let [first, second] = [("first", "note://a"), ("second", "note://b")].map(|(subject, uri)| {
        let caller = site.caller(&daemon, subject).in_session();
        caller.send("POST", &request(1, "resources/subscribe", json!({"uri": uri})).to_string()).json();
        caller
    });
    let mut stream = second.send("GET", "");
    assert_ran(&first.call("write_file").json());
    assert_eq!(stream.event().unwrap()["params"]["uri"], "note://b");
    first.send("POST", &request(2, "resources/unsubscribe", json!({"uri": "note://b"})).to_string()).json();
    assert_eq!(site.mock.received("resources/unsubscribe").len(), 0);
}

#[test]
fn an_abandoned_opening_leaves_no_child_and_an_ended_session_no_open_request() {
    let site = Site::sealed_with(|mock| mock.on("read_file", json!([])));
    let daemon = site.serve();
    let caller = site.caller(&daemon, "a");
    let session = caller.in_session();
    let call = session.begin_call("read_file");
    site.mock.hears("tools/call");
    session.send("DELETE", "");
    assert_eq!(Answer::read(call).json()["error"]["code"], -31003);

    site.mock.on("initialize", json!([]));
    let opening = caller.begin("POST", &request(0, "initialize", json!({"abandoned": true})).to_string());
    site.mock.hears("abandoned");
    drop(opening);
    site.mock.wait_until_gone();
}

#[test]
fn new_sessions_do_not_reset_the_back_off() {
    let site = Site::sealed();
    site.mock.on("start", json!([{"exit": 1}]));
    let daemon = site.serve();
    let caller = site.caller(&daemon, "a");
    let mut openings = 0;
    wait_until("an opening that starts nothing", || {
        assert_eq!(caller.initialize().json()["error"]["code"], -31002);
        openings += 1;
        site.mock.starts().len() < openings
    });
}
