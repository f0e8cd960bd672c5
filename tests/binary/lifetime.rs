//! Every request gets one answer, and no process outlives its relay.

use serde_json::json;

use crate::support::*;

#[test]
fn when_the_server_dies_every_open_request_is_told_why() {
    let site = Site::sealed().patient();
    site.mock.on("write_file", json!([]));
    site.mock.on("read_file", json!([{"stderr": "out of memory"}, {"exit": 9}]));
    let mut client = site.connect();
    let (running, held) = (client.begin_call("write_file", "a"), client.begin_call("delete_file", "a"));
    site.held();
    let fatal = client.begin_call("read_file", "a");
    for id in [running, fatal, held] {
        let answer = client.answer(&id);
        assert_has(&answer, ": 9)");
        assert_has(&answer["error"]["message"], "out of memory");
    }
    assert_eq!(client.wait().exits(5).stdout, "");
}

#[test]
fn a_second_or_unasked_answer_is_dropped() {
    let site = Site::sealed();
    let unasked = json!({"jsonrpc": "2.0", "id": 999, "result": {}});
    let done = notice("message", json!({"level": "info", "data": "over"}));
    site.mock.on("write_file", json!(["answer", "answer", {"send": unasked}, {"send": done}]));
    let mut client = site.connect();
    assert_ran(&client.call("write_file", "a"));
    client.receive("notifications/message");
    assert_eq!(client.finish().stdout, "");
}

#[test]
fn requests_sent_just_before_the_input_ends_are_answered() {
    let site = Site::sealed();
    let mut client = site.relay();
    client.begin_greeting(LATEST);
    client.send(notice("initialized", json!({})));
    client.begin_call("read_file", "a");
    let answers: Vec<_> = client.finish().exits(0).stdout.lines().map(json_of).collect();
    assert_eq!(answers.len(), 2, "{answers:?}");
    assert_ran(&answers[1]);
}

#[test]
fn an_idle_relay_and_its_server_end_with_the_input() {
    let site = Site::sealed();
    let (client, started) = (site.connect(), std::time::Instant::now());
    client.finish().exits(0);
    assert!(started.elapsed().as_secs() < 10, "it sat out the time allowed for a server that is still starting");
    site.mock.wait_until_gone();
}

#[test]
fn past_the_limit_on_open_calls_a_request_is_answered_and_not_sent() {
    let site = Site::sealed();
    site.set("limits.open_calls", 2);
    site.mock.on("write_file", json!([]));
    let mut client = site.connect();
    let open = [client.begin_call("write_file", "a"), client.begin_call("write_file", "b")];
    assert!(client.call("write_file", "c")["error"].is_object());
    open.iter().for_each(|id| client.send(notice("cancelled", json!({"requestId": id}))));
    client.assert_serving();
    assert_eq!(site.mock.calls("write_file"), 2);
}

/// A relay whose server has started a process of its own. Both ignore TERM and the end of their input.
fn stubborn() -> (Site, Client) {
    let site = Site::sealed();
    site.mock.on("start", json!(["spawn"]));
    site.mock.on("end", json!(["linger"]));
    let client = site.connect();
    wait_until("the server's own child", || site.mock.lingering() == 1);
    (site, client)
}

#[test]
fn a_stubborn_server_and_its_children_end_when_the_input_does() {
    let (site, client) = stubborn();
    client.finish().exits(0);
    site.mock.wait_until_gone();
    assert_eq!(site.mock.lingering(), 2, "its input was closed first");
}

#[test]
fn they_end_when_the_relay_is_killed_outright() {
    let (site, mut client) = stubborn();
    client.process.kill();
    site.mock.wait_until_gone();
}

#[test]
fn the_children_of_a_server_that_dies_end_too() {
    let (site, mut client) = stubborn();
    site.mock.on("read_file", json!([{"exit": 0}]));
    assert!(client.call("read_file", "a")["error"].is_object());
    client.wait().exits(5);
    site.mock.wait_until_gone();
}

#[cfg(unix)]
#[test]
fn term_ends_the_relay_in_good_order() {
    use rustix::process::{Pid, Signal, kill_process};
    let site = Site::sealed();
    site.mock.on("write_file", json!([]));
    let mut client = site.connect();
    let open = client.begin_call("write_file", "unfinished");
    site.mock.hears("unfinished");
    kill_process(Pid::from_child(&client.process.child), Signal::TERM).unwrap();
    assert!(client.answer(&open)["error"].is_object());
    assert!(client.wait().code.is_some());
    site.mock.wait_until_gone();
}

#[cfg(unix)]
#[test]
fn sockets_serve_as_standard_streams() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    let site = Site::sealed();
    let [(input, stdin), (output, stdout)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let mut command = site.command("run notes");
    command.stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout));
    let mut client = Client::over(Process::start(command), input, output).greeted(LATEST);
    client.assert_serving();
    client.finish().exits(0);
}
