//! An approval permits one execution of one exact call, and never triggers it.

use serde_json::json;

use crate::support::*;

#[test]
fn a_waiting_call_runs_once_when_it_is_approved_over_http() {
    let site = Site::sealed().patient();
    let (mut client, bearer) = (site.connect(), site.bearer(&owner()));
    let call = client.begin_call("delete_file", "a");
    let id = site.held();
    client.assert_serving();
    assert_eq!(site.mock.calls("delete_file"), 0);

    let (status, list) = site.api("GET /v1/approvals?status=pending", Some(&bearer));
    assert_eq!((status, &list["approvals"]), (200, &json!(site.pending())));
    let shown = &list["approvals"][0];
    assert_eq!([&shown["server"], &shown["tool"], &shown["tier"]], ["notes", "delete_file", "T2"]);
    assert_eq!(
        [&shown["arguments"], &shown["needed"], &shown["votes"]],
        [&json!({"path": "a"}), &json!(1), &json!([])]
    );
    assert!(shown["reasons"][0].is_string() && shown["digest"].is_string() && !shown["expires_at"].is_null());

    let vote = format!("POST /v1/approvals/{id}/approve");
    assert_eq!(site.api(&vote, Some(&bearer)).0, 200);
    assert_ran(&client.answer(&call));
    assert_eq!(site.api(&vote, Some(&bearer)).0, 409);
    assert_eq!(site.api(&format!("GET /v1/approvals/{id}"), Some(&bearer)).1["status"], "spent");
    assert_eq!(site.api("GET /v1/approvals/unknown", Some(&bearer)).0, 404);
    assert_eq!(site.mock.calls("delete_file"), 1);
}

#[test]
fn approving_runs_nothing_and_the_call_made_again_runs_once() {
    let site = Site::sealed();
    let mut client = site.connect();
    let id = client.hold("delete_file", "a");
    assert_eq!(client.hold("delete_file", "a"), id);
    site.approve(&id);
    client.assert_serving();
    assert_eq!(site.mock.calls("delete_file"), 0);
    assert_ran(&client.call("delete_file", "a"));
    assert_ne!(client.hold("delete_file", "a"), id);
    assert_eq!(site.mock.calls("delete_file"), 1);
}

#[test]
fn an_approval_covers_the_exact_call_and_its_caller_only() {
    let site = Site::sealed();
    let mut client = site.connect();
    let mut send = |params: &str| {
        client.send(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"delete_file",{params}}}}}"#
        ));
        client.answer(&json!(1))
    };
    let approved = r#""arguments":{"path":"a","n":9007199254740993}"#;
    site.approve(decision(&send(approved))["approval"].as_str().unwrap());
    for other in [
        r#""arguments":{"path":"b","n":9007199254740993}"#,
        r#""arguments":{"path":"a","n":9007199254740992}"#,
        r#""arguments":{"path":"a","n":9007199254740993,"force":true}"#,
        r#""arguments":{"path":"a","n":9007199254740993},"extra":1"#,
    ] {
        assert_eq!(refusal(&send(other)), "approval_pending", "{other}");
    }
    let mut stranger = site.connect_with(&site.token("--subject other --scope mcp://notes/*"));
    let same = json!({"name": "delete_file", "arguments": {"path": "a", "n": 9_007_199_254_740_993_u64}});
    assert_eq!(refusal(&stranger.ask("tools/call", same)), "approval_pending");
    assert_ran(&send(r#""_meta":{"trace":1},"arguments":{"n":9007199254740993, "path":"a"}"#));
    assert_eq!(site.mock.calls("delete_file"), 1);
}

#[test]
fn a_call_whose_client_gave_up_does_not_run_and_its_approval_keeps() {
    let site = Site::sealed().patient();
    let mut client = site.connect();
    let call = client.begin_call("delete_file", "a");
    let id = site.held();
    client.send(notice("cancelled", json!({"requestId": call})));
    client.assert_serving();
    site.approve(&id);

    // By the time a later approval has been acted on, the earlier one has been seen too.
    let later = client.begin_call("run_command", "a");
    site.approve(&site.held());
    assert_ran(&client.answer(&later));
    assert_eq!(client.finish().stdout, "");
    assert_eq!(site.mock.calls("delete_file"), 0);
    assert_ran(&site.connect().call("delete_file", "a"));
}

#[test]
fn a_request_outlives_a_relay_that_ends_or_is_killed() {
    let site = Site::sealed().patient();
    let mut client = site.connect();
    client.begin_call("delete_file", "a");
    let id = site.held();
    client.finish().exits(0);
    site.set("approval.wait", "0s");
    let mut client = site.connect();
    assert_eq!(client.hold("delete_file", "a"), id);
    client.process.kill();
    site.approve(&id);
    assert_eq!(site.mock.calls("delete_file"), 0);
    assert_ran(&site.connect().call("delete_file", "a"));
}

#[test]
fn a_crash_in_the_middle_of_a_call_never_runs_it_twice() {
    let site = Site::sealed();
    site.mock.on("delete_file", json!([]));
    let mut client = site.connect();
    let id = client.hold("delete_file", "crash");
    site.approve(&id);
    client.begin_call("delete_file", "crash");
    site.mock.hears("crash");
    client.process.kill();
    assert_ne!(site.connect().hold("delete_file", "crash"), id);
    assert_eq!(site.mock.calls("delete_file"), 1);
}

#[test]
fn a_denial_answers_the_call_and_its_repeats() {
    let site = Site::sealed().patient();
    let mut client = site.connect();
    let call = client.begin_call("delete_file", "a");
    let id = site.held();
    site.ok(&format!("deny {id} --as {} --comment keep-it", owner()));
    for answer in [client.answer(&call), client.call("delete_file", "a")] {
        assert_eq!([&decision(&answer)["outcome"], &decision(&answer)["code"]], ["denied", "approval_denied"]);
        assert_has(answer, "keep-it");
    }
    site.sint(&format!("approve {id} --as {}", owner())).fails();
    assert_eq!((site.pending().len(), site.mock.calls("delete_file")), (0, 0));
}

#[test]
fn a_request_expires_and_a_late_vote_cannot_revive_it() {
    let site = Site::sealed().patient();
    site.set("approval.ttl", "200ms");
    let answer = site.connect().call("delete_file", "a");
    assert_eq!(refusal(&answer), "approval_expired");
    let id = decision(&answer)["approval"].as_str().unwrap();
    assert_has(site.sint(&format!("approve {id} --as {}", owner())).fails().stderr, "expired");
}

#[test]
fn a_row_that_says_approved_is_not_an_approval() {
    let site = Site::sealed();
    site.connect().hold("delete_file", "a");
    site.sql("UPDATE requests SET status = 'approved'");
    site.connect().hold("delete_file", "a");
    assert_eq!(site.mock.calls("delete_file"), 0);
}

#[test]
fn open_requests_are_capped() {
    let site = Site::sealed();
    site.set("approval.max_open", 1);
    let mut client = site.connect();
    client.hold("delete_file", "a");
    assert_eq!(refusal(&client.call("delete_file", "b")), "rate_limited");
}

#[test]
fn progress_only_increases_from_the_wait_into_the_run() {
    let site = Site::sealed().patient();
    let progress = notice("progress", json!({"progressToken": "$progress", "progress": 0, "message": "running"}));
    let more = notice("progress", json!({"progressToken": "$progress", "progress": 1000, "message": "running"}));
    site.mock.on("delete_file", json!([{"send": progress}, {"send": more}, "answer"]));
    let mut client = site.connect();
    let call = client.begin("tools/call", json!({"name": "delete_file", "_meta": {"progressToken": "mine"}}));
    let waiting = client.receive("notifications/progress");
    site.approve(&site.held());
    assert_ran(&client.answer(&call));
    let notices: Vec<_> = [waiting].into_iter().chain(client.finish().stdout.lines().map(json_of)).collect();
    assert!(notices.iter().all(|notice| notice["params"]["progressToken"] == "mine"), "{notices:?}");
    assert!(
        notices.is_sorted_by(|a, b| a["params"]["progress"].as_f64() < b["params"]["progress"].as_f64()),
        "{notices:?}"
    );
    assert_eq!(notices.last().unwrap()["params"]["message"], "running");
}
