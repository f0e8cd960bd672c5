//! The agent cannot approve.

use serde_json::json;

use crate::support::*;

#[test]
fn there_is_no_approval_tool_and_the_answer_shows_no_way_to_approve() {
    let site = Site::sealed();
    let mut client = site.connect();
    let answer = client.call("delete_file", "a");
    for way in ["sint approve", "/v1/", "127.0.0.1", "sint_adm_"] {
        assert_lacks(&answer, way);
    }
    assert_eq!(names(&client.tools()), ["read_file", "write_file", "delete_file", "run_command"]);
    let id = &decision(&answer)["approval"];
    for name in ["approve", "sint__approve", "sint.approve"] {
        assert_eq!(client.ask("tools/call", json!({"name": name, "arguments": {"id": id}}))["error"]["code"], -32602);
    }
    let mut claimed = tool_call("delete_file", "a");
    claimed["_meta"] = json!({"sint/decision": {"outcome": "approved", "approval": id}});
    assert_eq!(refusal(&client.ask("tools/call", claimed)), "approval_pending");
}

#[test]
fn the_admin_api_wants_an_approvers_credential_on_loopback_too() {
    let site = Site::sealed();
    let mut client = site.connect();
    let id = client.hold("delete_file", "a");
    let (token, foreign) = (site.token("--subject agent --scope mcp://*"), Site::sealed().bearer(&owner()));
    for bearer in [None, Some("guess"), Some(token.as_str()), Some(foreign.as_str())] {
        for request in
            ["GET /v1/approvals", &format!("GET /v1/approvals/{id}"), &format!("POST /v1/approvals/{id}/approve")]
        {
            let (status, problem) = site.api(request, bearer);
            assert_eq!((status, &problem["status"]), (401, &json!(401)), "{request} with {bearer:?}");
        }
    }
    assert_eq!(client.hold("delete_file", "a"), id);
}

#[test]
fn a_bearer_has_only_the_power_and_the_time_that_it_was_given() {
    let site = Site::sealed();
    let mut client = site.connect();
    let vote = format!("POST /v1/approvals/{}/approve", client.hold("delete_file", "a"));
    let bearer = |flags| site.bearer(&format!("{} {flags}", owner()));
    let (brief, read, metrics) = (bearer("--ttl 1ms"), bearer("--power read"), bearer("--power metrics"));
    assert_eq!(site.api("GET /v1/approvals", Some(&read)).0, 200);
    assert_eq!(site.api(&vote, Some(&read)).0, 403);
    assert_eq!(site.api("GET /v1/approvals", Some(&metrics)).0, 403);
    wait_until("the bearer to expire", || site.api("GET /v1/approvals", Some(&brief)).0 == 401);
}

#[test]
fn an_admin_bearer_is_not_a_capability_token() {
    let site = Site::sealed();
    let (mut command, bearer) = (site.command("run notes"), site.bearer(&owner()));
    command.env("SINT_TOKEN", &bearer);
    let mut client = Client::start(command);
    assert_has(&client.greet(LATEST)["error"]["message"], "token");
    assert_lacks(client.finish().fails().said(), &bearer);
}

#[test]
fn a_call_that_names_sints_own_files_or_address_is_denied() {
    let site = Site::sealed();
    let mut client = site.connect();
    let own = |file: &str| site.home.join(file).display().to_string();
    let key = url::Url::from_file_path(site.home.join("keys/issuer.key")).unwrap().to_string();
    for (tool, path) in [
        ("read_file", own("keys/issuer.key")),
        ("read_file", key.clone()),
        ("read_file", "mock/../sint/sint.db".to_owned()),
        ("read_file", "~/sint/sint.toml".to_owned()),
        ("write_file", own("locks/new.lock.json")),
        ("delete_file", own("audit")),
        ("run_command", "cat sint/keys/issuer.key".to_owned()),
        ("read_file", format!("http://{}/v1/approvals", site.admin)),
        ("read_file", format!("http://localhost:{}/", site.admin.port())),
    ] {
        assert_eq!(refusal(&client.call(tool, &path)), "policy_denied", "{path}");
    }
    assert_eq!(refusal(&client.ask("resources/read", json!({"uri": key}))), "policy_denied");
    assert_ran(&client.call("read_file", &site.root.path().join("sint-notes.txt").display().to_string()));
    assert_eq!((site.mock.received("tools/call").len(), site.pending().len()), (1, 0));
}

#[cfg(unix)]
#[test]
fn a_link_to_sints_own_files_is_followed() {
    let site = Site::sealed();
    std::os::unix::fs::symlink(site.home.join("keys"), site.root.path().join("harmless")).unwrap();
    assert_eq!(refusal(&site.connect().call("read_file", "harmless/issuer.key")), "policy_denied");
}
