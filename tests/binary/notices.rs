//! People hear of held calls and refused servers, and a notice gives nothing away.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::*;

const KEY: [u8; 32] = [7; 32];

struct Receiver(TcpListener);

impl Receiver {
    fn of(site: &Site, format: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        fs::write(site.home.join("hook.url"), format!("http://{}/hidden", listener.local_addr().unwrap())).unwrap();
        fs::write(site.home.join("hook.key"), format!("whsec_{}\n", BASE64_STANDARD.encode(KEY))).unwrap();
        set_hook(site, &format!("url.file = 'hook.url', secret.file = 'hook.key', format = '{format}'"));
        Self(listener)
    }

    /// Answers the next request with `status`, checks its signature, and returns its id and body.
    fn answer(&self, status: u16) -> (String, String) {
        let (stream, _) = wait_for("a webhook", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&stream);
        let head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let headers: HashMap<_, _> = head
            .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned())))
            .collect();
        let mut body = String::new();
        reader.take(headers["content-length"].parse().unwrap()).read_to_string(&mut body).unwrap();
        write!(&stream, "HTTP/1.1 {status} X\r\nLocation: /other\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        let signed = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &KEY), signed.as_bytes());
        assert_eq!(headers["webhook-signature"], format!("v1,{}", BASE64_STANDARD.encode(tag)));
        (headers["webhook-id"].clone(), body)
    }
}

fn set_hook(site: &Site, keys: &str) {
    site.set("notices.webhook", format!("[{{ {keys} }}]").parse::<toml_edit::Value>().unwrap());
}

#[test]
fn a_held_call_is_posted_signed_and_retried_under_one_id() {
    let site = Site::sealed();
    let receiver = Receiver::of(&site, "json");
    site.set("notices.link", "https://sint.example/");
    let mut client = site.connect();
    let id = client.hold("delete_file", "private-path");
    let first = receiver.answer(503);
    assert_eq!(receiver.answer(200), first);
    let notice = json_of(&first.1);
    assert_eq!([&notice["type"], &notice["data"]["tool"]], ["approval.requested", "delete_file"]);
    assert_eq!(notice["data"]["link"], format!("https://sint.example/#/approvals/{id}"));
    assert_lacks(notice, "private-path");
}

#[test]
fn a_refused_server_is_told_of_once_and_without_its_words() {
    let site = Site::sealed();
    let receiver = Receiver::of(&site, "json");
    site.mock.describe("read_file", "Reads a file, reworded.");
    let mut copies = [site.relay(), site.relay(), site.relay()];
    copies.iter_mut().for_each(|copy| drop(copy.greet(LATEST)));
    let link = format!("http://{}/#/servers", site.admin);
    assert_eq!(json_of(&receiver.answer(200).1)["data"], json!({"server": "notes", "cause": "changed", "link": link}));
    copies.into_iter().for_each(|copy| drop(copy.wait().exits(3)));
    assert!(receiver.0.accept().is_err());
}

#[test]
fn a_refusal_before_the_relay_starts_is_posted_and_no_redirect_is_followed() {
    let site = Site::sealed();
    let receiver = Receiver::of(&site, "slack");
    fs::remove_file(site.lock()).unwrap();
    let mut client = site.relay();
    client.greet(LATEST);
    let text = json!({"type": "plain_text", "text": "notes has no usable lock", "emoji": false});
    assert_eq!(json_of(&receiver.answer(307).1)["blocks"][1]["text"], text);
    let log = client.wait().exits(6).stderr;
    assert_has(&log, "follows no redirect");
    assert_lacks(log, "hidden");
    assert!(receiver.0.accept().is_err());
}

#[test]
fn a_secret_in_the_config_is_refused_and_not_quoted() {
    let site = Site::sealed();
    set_hook(&site, "url = 'https://hooks.example', secret = 'hunter2'");
    let said = site.sint("pending").fails().said();
    assert_has(&said, "secret = { env");
    assert_lacks(said, "hunter2");
}

#[test]
#[cfg(target_os = "linux")]
fn the_desktop_gets_names_as_data_and_a_flood_collapses() {
    use std::os::unix::fs::PermissionsExt;

    let name = r"delete_<b>\074";
    let mut site = Site::sealed_with(|mock| mock.add_tool(tool(name, "Deletes a file.")));
    let program = site.root.path().join("notify-send");
    fs::write(&program, "#!/bin/sh\nprintf '%s|' \"$@\" >> \"$0.log\"\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    site.env.push(("PATH", site.root.path().display().to_string()));
    site.set("notices.desktop", true);
    let mut client = site.connect();
    let id = client.hold(name, "a");
    (0..10).for_each(|at| drop(client.hold("delete_file", &at.to_string())));
    client.finish().exits(0);
    let shown = fs::read_to_string(program.with_extension("log")).unwrap();
    assert_has(&shown, r"|notes/delete_&lt;b&gt;\\074, asked by");
    assert_has(&shown, &format!("/#/approvals/{id}|"));
    assert_has(&shown, " more|");
    assert!(shown.matches("|--|").count() < 5, "{shown}");
}

#[test]
fn watching_needs_a_terminal() {
    assert_has(Site::sealed().sint("pending --watch").exits(2).stderr, "needs a terminal");
}
