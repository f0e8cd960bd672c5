//! Several relays of one installation: one queue, and one admin API among them.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn one_relay_serves_the_approvals_of_all_and_another_takes_over() {
    let site = Site::sealed().patient();
    let (mut first, bearer) = (site.connect(), site.bearer(&owner()));
    assert_eq!(site.api("GET /healthz", None).0, 200);
    let mut second = site.connect();
    let mut approve_over_http = |path| {
        let call = second.begin_call("delete_file", path);
        assert_eq!(site.api(&format!("POST /v1/approvals/{}/approve", site.held()), Some(&bearer)).0, 200);
        assert_ran(&second.answer(&call));
    };
    approve_over_http("a");
    first.process.kill();
    approve_over_http("b");
    assert_eq!(site.mock.starts().len(), 2, "each relay has a child of its own");
}

#[test]
fn a_relay_works_while_another_program_has_the_admin_port() {
    let site = Site::sealed();
    let _taken = wait_for("the port", || TcpListener::bind(site.admin).ok());
    let mut client = site.connect();
    site.approve(&client.hold("delete_file", "a"));
    assert_ran(&client.call("delete_file", "a"));
}

#[test]
fn of_several_that_make_one_approved_call_exactly_one_runs() {
    let site = Site::sealed();
    let mut clients = [site.connect(), site.connect(), site.connect()];
    let id = clients[0].hold("delete_file", "a");
    site.approve(&id);
    let calls = clients.each_mut().map(|client| [(); 3].map(|()| client.begin_call("delete_file", "a")));
    let answers = clients.iter_mut().zip(calls).flat_map(|(client, calls)| calls.map(|call| client.answer(&call)));
    assert_eq!(answers.filter(|answer| refusal(answer) == "approval_pending").count(), 8);
    assert_eq!(site.mock.calls("delete_file"), 1);
}

#[test]
fn of_two_that_wait_one_runs_and_the_other_asks_anew() {
    let site = Site::sealed().patient();
    let mut clients = [site.connect(), site.connect()];
    let calls = clients.each_mut().map(|client| client.begin_call("delete_file", "twice"));
    let first = site.held();
    site.approve(&first);
    site.mock.hears("twice");
    let second = site.held();
    assert_ne!(first, second);
    assert_eq!(site.mock.calls("delete_file"), 1);
    site.approve(&second);
    clients.iter_mut().zip(calls).for_each(|(client, call)| assert_ran(&client.answer(&call)));
    assert_eq!(site.mock.calls("delete_file"), 2);
}

#[test]
fn copies_that_start_together_all_serve_though_the_first_is_killed() {
    let site = Site::sealed();
    let [mut first, second, third] = [site.relay(), site.relay(), site.relay()];
    first.begin_greeting(LATEST);
    wait_until("a server to start", || !site.mock.starts().is_empty());
    first.process.kill();
    for mut client in [second.greeted(LATEST), third.greeted(LATEST)] {
        client.assert_serving();
    }
    site.mock.wait_until_gone();
    site.ok("audit verify");
}
