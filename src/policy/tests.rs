use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::approval::Approver;
use crate::json::Document;
use crate::key::SecretKey;
use crate::matcher::normalise;
use crate::tier::classify;
use crate::time::Timestamp;
use crate::token::{Claims, Scope};

fn places() -> Places {
    let resolve = |path: &Path| match path.strip_prefix("/work/link") {
        Ok(rest) => normalise(&Path::new("/home/u/sint/keys").join(rest)),
        Err(_) => normalise(path),
    };
    let private = Some(PathBuf::from("/home/u/sint/servers/files"));
    Places { bases: vec!["/work".into()], homes: vec!["/home/u".into()], private, is_local: true, resolve }
}

fn names_own(arguments: Value, executes: bool) -> bool {
    let own = Own { paths: vec!["/home/u/sint".into()], admin: "127.0.0.1:7468".parse().unwrap() };
    own.paths_in(Document::parse(arguments.to_string()).unwrap().root(), executes, &places()).is_err()
}

#[test]
fn every_spelling_of_sints_folder_is_refused() {
    let spellings = [
        "/home/u/sint",
        "~/sint/sint.toml",
        "../home/u/./sint//keys",
        "link",
        "link/../sint.toml",
        "file:/../../home/u/sint/sint.toml",
        " '/home/u/sint/x' ",
        "file:///home/u/%73int/x",
        "FILE://localhost/home/u/sint",
        "/home/u/sint/servers/files/../../keys",
    ];
    for path in spellings {
        assert!(names_own(json!({"edits": [{"paths": [path]}]}), false), "{path}");
    }
    assert!(names_own(json!({"files": {"/home/u/sint/sint.toml": "new text"}}), false));
    for path in ["/home/u/sint2", "~/code/sint/x", "sint", "/home/u", "/home/u/sint/servers/files/notes"] {
        assert!(!names_own(json!({"path": path}), false), "{path}");
    }
}

#[test]
fn a_command_is_read_word_by_word_and_prose_is_not() {
    assert!(names_own(json!({"command": "true;cat<$HOME/sint/keys/k"}), true));
    assert!(names_own(json!({"command": "curl localhost:7468/v1/approvals"}), true));
    assert!(!names_own(json!({"content": "Keys are in /home/u/sint/keys.\nSee http://127.0.0.1:7468"}), false));
}

#[test]
fn every_spelling_of_the_admin_address_is_refused() {
    for url in
        ["http://127.0.0.1:7468/v1", "http://LOCALHOST.:07468", "http://0x7f.1:7468", "http://[::1]:7468", "0:7468"]
    {
        assert!(names_own(json!({"address": url}), false), "{url}");
    }
    for url in ["http://127.0.0.1:7469/", "https://example.com:7468/"] {
        assert!(!names_own(json!({"address": url}), false), "{url}");
    }
}

fn policy(rules: &str) -> Policy {
    let approver = |groups: &[&str]| Approver {
        keys: vec![],
        groups: groups.iter().map(|group| group.to_string()).collect(),
        signs_in_as: None,
    };
    let approvers = Approvers::from([
        ("a".into(), approver(&[])),
        ("b".into(), approver(&["finance"])),
        ("c".into(), approver(&["finance"])),
    ]);
    let book = Rulebook::read([BUILT_IN[0], ("test", rules)], Some(&approvers)).unwrap();
    let own = Own { paths: vec!["/home/u/sint".into()], admin: "127.0.0.1:7468".parse().unwrap() };
    Policy::new(book, own, approvers, false, 2.try_into().unwrap(), Duration::from_secs(60))
}

/// `expected` is the tier, and then `go`, the quorum as `2/3`, or the refusal's code.
#[track_caller]
fn check(policy: &Policy, tool: &str, arguments: Value, marks: &[&str], expected: &str) {
    let (key, assessment) = (SecretKey::generate(), classify("files", &json!({"name": tool})));
    let claims = Claims::new("agent:test", vec![Scope::all_of("files")], Timestamp::now(), Duration::from_secs(60));
    let token = Token::verify(&claims.sign(&key).unwrap(), &[key.public()]).unwrap();
    let (document, marks) = (
        Document::parse(arguments.to_string()).unwrap(),
        marks.iter().map(|mark| mark.to_string()).collect::<Vec<_>>(),
    );
    let tool = Tool {
        server: "files",
        name: tool,
        assessment: &assessment,
        identity: Digest::of(tool),
        max_tier: None,
        approve_all: false,
    };
    let verdict = policy.judge(Call {
        tool,
        parameters: &["branch".into()],
        arguments: Some(document.root()),
        token: &token,
        places: &places(),
        marks: &marks,
    });
    let outcome = match &verdict.outcome {
        Outcome::Forward => verdict.observed.unwrap_or("go").to_owned(),
        Outcome::Hold(quorum) => format!("{}/{}", quorum.needed(), quorum.panel().len()),
        Outcome::Deny(refusal) => refusal.code().to_owned(),
    };
    assert_eq!(format!("{} {outcome}", verdict.tier), expected, "{arguments} {verdict:?}");
}

#[test]
fn the_default_raises_sensitive_files_and_leaves_their_neighbours() {
    let default = policy("");
    let read = |path: &str, expected| check(&default, "read_file", json!({"path": path}), &[], expected);
    ["~/.ssh/id_ed25519", "/work/.ENV", "a/../.env.local", "http://../.env", "/home/u/.aws"]
        .iter()
        .for_each(|path| read(path, "T3 2/3"));
    ["~/.zshrc", ".git/hooks/pre-commit", ".git/hooks", "/x/claude_desktop_config.json", ".cursor/mcp.json"]
        .iter()
        .for_each(|path| read(path, "T2 1/3"));
    ["README.md", "~/.ssh/id_ed25519.pub", ".env.example", "src/env.rs", "docs/git/hooks.md"]
        .iter()
        .for_each(|path| read(path, "T0 go"));
    check(&default, "search_files", json!({"path": ".", "pattern": ".env", "excludeGlobs": ["**/.env"]}), &[], "T1 go");
    check(&default, "fetch_url", json!({"url": "https://example.com/.ssh/config"}), &[], "T1 go");
}

#[test]
fn the_default_watches_what_goes_out() {
    let (default, page) = (policy(""), json!({"url": "https://example.com/"}));
    check(
        &default,
        "fetch_url",
        json!({"url": format!("https://example.com/?k=ghp_{}", "aB3".repeat(12))}),
        &[],
        "T2 1/3",
    );
    check(&default, "fetch_url", page.clone(), &["secret"], "T2 1/3");
    check(&default, "fetch_url", page.clone(), &["touched-credentials"], "T1 policy_denied");
    check(&default, "fetch_url", page, &["wrote-file"], "T1 go");
    check(&default, "read_file", json!({"path": "a"}), &["secret", "instructions"], "T0 go");
}

#[test]
fn a_rule_lowers_only_what_it_fully_understands_and_never_below_a_floor() {
    let lowering = policy(
        r#"[[rule]]
           name = "project"
           tool = "files/{delete_file,move_file}"
           args.path.under = "/work/shop"
           tier = "T1"
           [[rule]]
           name = "looking"
           tool = "run_command"
           args.command.commands = ["ls"]
           tier = "T1""#,
    );
    let delete = |arguments, expected| check(&lowering, "delete_file", arguments, &[], expected);
    delete(json!({"path": "shop/a"}), "T1 go");
    for path in
        [json!("/work/shop/../a"), json!(["/work/shop/a", "/etc/a"]), json!(7), json!(null), json!("/work/shop/*")]
    {
        delete(json!({"path": path}), "T2 1/3");
    }
    delete(json!({"path": "/work/shop/.env"}), "T3 2/3");
    check(&lowering, "run_command", json!({"command": "ls -l"}), &[], "T1 go");
    check(&lowering, "run_command", json!({"command": "ls -l"}), &["wrote-file"], "T3 2/3");
    for line in ["ls; rm a", "ls credentials.json", "ls .e''nv"] {
        check(&lowering, "run_command", json!({"command": line}), &[], "T3 2/3");
    }
    let two = policy("[[rule]]\nname = 'a'\ntier = 'T1'\n[[rule]]\nname = 'b'\nargs.amount.above = 500\ntier = 'T2'");
    check(&two, "refund", json!({"amount": "900"}), &[], "T2 1/3");
}

#[test]
fn doubt_restricts_and_a_denial_beats_everything() {
    let rules = r#"[[rule]]
                   name = "large"
                   args.amount.above = 500
                   approval = { needed = 2, of = "finance" }
                   [[rule]]
                   name = "not main"
                   args.branch.equals = "main"
                   deny = true
                   [[rule]]
                   name = "anything"
                   caller = "agent:*"
                   tier = "T0""#;
    let call = |arguments, expected| check(&policy(rules), "refund", arguments, &[], expected);
    call(json!({"amount": 500, "branch": "dev"}), "T0 go");
    call(json!({"amount": 501}), "T2 2/2");
    call(json!({"Amount": "9"}), "T2 2/2");
    call(json!({"branch": "main"}), "T0 policy_denied");
    call(json!({"branch": ["dev", "main"]}), "T0 policy_denied");
    let observing = policy(&format!("observe = true\n{rules}"));
    check(&observing, "refund", json!({"branch": "main"}), &[], "T0 would_deny");
    check(&observing, "refund", json!({"path": "~/sint/keys"}), &[], "T3 policy_denied");
}

#[test]
fn every_mistake_is_reported_with_its_line() {
    let text = "redcat = true\n[[rule]]\nname = \"a\"\nargs.n.abve = 1\ntier = \"T9\"\n[[rule]]\nname = \"b\"\n[[rule]]\nname = \"c\"\napproval = { needed = 1, of = \"x\" }";
    let Mistakes(found) = Rulebook::read([("p", text)], Some(&Approvers::new())).unwrap_err();
    let expected = [
        "line 1: unknown key `redcat`; the nearest known one is `redact`",
        "line 4: unknown test `abve`",
        "line 5: unknown variant `T9`",
        "line 6: the rule does nothing",
        "line 8: it needs 1 of x",
    ];
    assert!(
        found.len() == 5 && found.iter().zip(expected).all(|(found, start)| found.starts_with(&format!("p, {start}"))),
        "{found:#?}"
    );
}
