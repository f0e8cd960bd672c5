use std::time::Duration;

use super::*;
use crate::key::SecretKey;

fn load(text: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Settings::layered(Path::new("sint.toml"), text, variables).map_err(|error| error.to_string())
}

#[test]
fn an_unknown_key_gives_its_line_and_the_nearest_name() {
    let error = load("\n[approval]\nwiat = \"1s\"\n", &[]).unwrap_err();
    assert_eq!(error, "sint.toml, line 3: unknown key `wiat`; the nearest known one is `wait`");
    assert!(load("", &[("SINT_APPROVAL__TLL", "1s")]).unwrap_err().contains("`tll`; the nearest known one is `ttl`"));
}

#[test]
fn variables_override_the_file_and_leave_the_rest() {
    let text =
        "approval.ttl = \"1m\"\napproval.wait = \"2s\"\n[servers.\"My.Files\"]\ncommand = \"x\"\nargs = [\"01\"]";
    let variables = [("SINT_APPROVAL__TTL", "5s"), ("SINT_LIMITS__MESSAGE", "1KiB"), ("SINT_HOME", "/elsewhere")];
    let settings = load(text, &variables).unwrap();
    assert_eq!((settings.approval.ttl, settings.limits.message()), (Span::seconds(5), 1024));
    assert_eq!(settings.approval.wait_for("cursor-vscode"), Duration::from_secs(2));
    assert_eq!(settings.servers["My.Files"].args, ["01"]);
}

#[test]
fn the_wait_depends_on_the_client_unless_it_is_set() {
    let wait = |client| Settings::default().approval.wait_for(client).as_secs();
    assert_eq!([wait("claude-ai"), wait("cursor-vscode"), wait("claude-code")], [40, 25, 240]);
}

#[test]
fn a_quorum_that_cannot_be_met_and_a_shared_key_are_errors() {
    assert!(load("approval.quorum = 2", &[]).unwrap_err().contains("cannot be met"));
    let key = SecretKey::generate().public();
    let shared = format!("approvers.a.keys = [\"{key}\"]\napprovers.b.keys = [\"{key}\"]");
    assert!(load(&shared, &[]).unwrap_err().contains("share a key"));
}

#[test]
fn the_example_loads() {
    assert!(!load(include_str!("../../config/sint.toml"), &[]).unwrap().servers.is_empty());
}

#[test]
fn edits_keep_comments_and_a_second_approver_fixes_the_quorum() {
    let folder = tempfile::tempdir().unwrap();
    let layout = Layout::in_folder(folder.path());
    std::fs::write(&layout.config, "# mine\r\n[servers.s]\r\ncommand = \"a\"\r\nwide_sampling = true # why\r\n")
        .unwrap();
    let mut editor = Editor::open(layout.clone()).unwrap();
    editor.initialise().unwrap();
    editor.add_key("second", SecretKey::generate().public(), &[]).unwrap();
    let server = Server { command: Some("b".into()), ..editor.config.settings.servers["s"].clone() };
    editor.set_server("s", &server);
    let settings = editor.save().unwrap().settings;
    assert_eq!((settings.approval.quorum.unwrap().get(), &settings.servers["s"]), (2, &server));
    let text = files::read_text(&layout.config).unwrap();
    assert!(text.starts_with("# mine\r\n[servers.s]\r\ncommand = \"b\"\r\nwide_sampling = true # why\r\n"), "{text}");

    let mut editor = Editor::open(layout).unwrap();
    assert!(editor.remove("approvers", "second"));
    assert!(editor.save().unwrap_err().to_string().contains("cannot be met"));
}

#[test]
fn a_file_is_replaced_while_another_process_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sint.toml");
    std::fs::write(&path, "old").unwrap();
    let reader = std::fs::File::open(&path).unwrap();
    files::replace(&path, "new").unwrap();
    assert_eq!([std::io::read_to_string(reader).unwrap(), files::read_text(&path).unwrap()], ["old", "new"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
