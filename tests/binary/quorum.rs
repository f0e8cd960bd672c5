//! Who must approve a T3 call.

use crate::support::*;

/// Three approvers: the owner, `second` and `third`.
fn panel() -> Site {
    let site = Site::sealed();
    site.ok("approver add second");
    site.ok("approver add third");
    site
}

#[test]
fn a_lone_approver_suffices() {
    let site = Site::sealed();
    let mut client = site.connect();
    site.approve(&client.hold("run_command", "a"));
    assert_ran(&client.call("run_command", "a"));
}

#[test]
fn t3_needs_two_people_and_t2_one() {
    let site = panel();
    let mut client = site.connect();
    let id = client.hold("run_command", "a");
    site.ok(&format!("approve {id} --as second"));
    site.sint(&format!("approve {id} --as second")).fails();
    let vote = |approver| site.api(&format!("POST /v1/approvals/{id}/approve"), Some(&site.bearer(approver)));
    assert_ne!(vote("second").0, 200, "another key of the same person");
    assert_eq!(client.hold("run_command", "a"), id);
    assert_eq!(vote("third").1["status"], "approved");
    assert_ran(&client.call("run_command", "a"));

    site.approve(&client.hold("delete_file", "a"));
    assert_ran(&client.call("delete_file", "a"));
}

#[test]
fn one_denial_ends_it() {
    let site = panel();
    let mut client = site.connect();
    let id = client.hold("run_command", "a");
    site.approve(&id);
    assert_eq!(site.api(&format!("POST /v1/approvals/{id}/deny"), Some(&site.bearer("second"))).1["status"], "denied");
    site.sint(&format!("approve {id} --as third")).fails();
    assert_eq!(refusal(&client.call("run_command", "a")), "approval_denied");
}

#[test]
fn nobody_approves_a_call_made_on_their_behalf() {
    let site = panel();
    let mut client = site.connect_with(&site.token("--subject agent --scope mcp://notes/* --on-behalf-of second"));
    let id = client.hold("delete_file", "a");
    site.sint(&format!("approve {id} --as second")).fails();
    site.ok(&format!("approve {id} --as third"));
    assert_ran(&client.call("delete_file", "a"));
}

#[test]
fn a_quorum_that_cannot_be_met_is_an_error() {
    let site = Site::sealed();
    site.ok("approver add second");
    let mut client = site.connect_with(&site.token("--subject agent --scope mcp://notes/* --on-behalf-of second"));
    assert_eq!(refusal(&client.call("run_command", "a")), "quorum_unreachable");
    assert_has(site.sint("approver remove second").fails().stderr, "quorum");
}

#[test]
fn the_vote_of_a_removed_approver_no_longer_counts() {
    let site = panel();
    let id = site.connect().hold("run_command", "a");
    site.approve(&id);
    site.ok(&format!("approve {id} --as second"));
    let bearer = site.bearer("second");
    site.ok("approver remove second");
    let mut client = site.connect();
    client.hold("run_command", "a");
    assert_eq!(site.api("GET /v1/approvals", Some(&bearer)).0, 401);
    assert_eq!(site.mock.calls("run_command"), 0);
}
