//! `sint install`, `uninstall` and `doctor`, on clients' configs in a scratch home.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

const CURSOR: &str = ".cursor/mcp.json";
const SECRET: &str = "correct-horse-battery";

/// Every folder in which a client is looked for lies in the scratch one.
fn desktop() -> Site {
    let mut site = Site::new();
    let root = site.root.path().display().to_string();
    site.env.extend(["APPDATA", "LOCALAPPDATA"].map(|name| (name, root.clone())));
    site
}

fn write(site: &Site, path: &str, text: impl ToString) -> PathBuf {
    let path = site.root.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text.to_string()).unwrap();
    path
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn entry(mock: &Mock) -> Value {
    let [command, folder] = mock.command();
    json!({"command": command, "args": [folder], "env": {"NOTES_KEY": SECRET}})
}

fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

/// Starts an entry as a client would.
fn connect(site: &Site, entry: &Value) -> Client {
    assert_eq!(Path::new(entry["command"].as_str().unwrap()).file_stem().unwrap(), "sint");
    let mut command = site.command("");
    command.env_remove("SINT_HOME").args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    command.envs(entry["env"].as_object().unwrap().iter().map(|(key, value)| (key, value.as_str().unwrap())));
    Client::start(command).greeted(LATEST)
}

fn failed_checks(site: &Site) -> Vec<String> {
    let ended = site.sint("doctor --json");
    let problems = json_of(&ended.stdout)["problems"].as_array().unwrap().clone();
    ended.exits(i32::from(!problems.is_empty()));
    assert!(problems.iter().all(|problem| problem["mend"] != ""));
    problems.iter().map(|problem| problem["check"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_server_keeps_its_variables_folder_and_home_and_sint_keeps_no_secret() {
    let site = desktop();
    let notes = with(entry(&site.mock), "cwd", json!(site.mock.folder));
    let path = write(&site, CURSOR, json!({"mcpServers": {"My notes!": notes}}));
    let said = site.sint("install").exits(0).said();
    assert_has(said.split_whitespace().collect::<Vec<_>>().join(" "), "cursor My notes! 2 2 protected");
    assert_lacks(said, SECRET);

    let mut client = connect(&site, &json_of(&read(&path))["mcpServers"]["sint-My-notes"]);
    client.assert_serving();
    client.hold("delete_file", "a");
    for start in site.mock.starts() {
        assert_eq!(start["env"]["NOTES_KEY"], SECRET);
        assert_eq!(start["env"][HOME], json!(site.root.path()));
        assert!(Path::new(start["cwd"].as_str().unwrap()).ends_with("mock"));
    }
    for file in site.files_with(SECRET) {
        assert!(file.starts_with(site.home.join("backups")), "{}", file.display());
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o077, 0);
    }
}

#[test]
fn comments_and_line_ends_survive_and_uninstall_gives_back_every_byte() {
    let site = desktop();
    let [command, folder] = site.mock.command().map(|word| json!(word));
    let jsonc = format!(
        "\u{feff}{{\n\t// above\n\t\"mcpServers\": {{\n\t\t\"notes\": {{\n\t\t\t\"command\": {command}, // beside\n\
         \t\t\t\"args\": [{folder}],\n\t\t}},\n\t}},\n\t\"other\": 1.50\n}}\n"
    );
    // TOML quotes a path with backslashes in its own way.
    let [command, folder] = site.mock.command().map(toml_edit::Value::from);
    let toml = format!(
        "\u{feff}other = 1.50\n\n# above\n[mcp_servers.notes]\ncommand = {command} # beside\nargs = [{folder}]\n\n\
         [mcp_servers.notes.env]\nA = 'b'\n\n[last]\n"
    );
    let originals = [jsonc, toml].map(|text| text.replace('\n', "\r\n"));
    let paths =
        [write(&site, ".gemini/settings.json", &originals[0]), write(&site, ".codex/config.toml", &originals[1])];
    let texts = || paths.each_ref().map(|path| read(path));

    assert_has(site.ok("install --dry-run"), "would be protected");
    assert_eq!((texts(), site.mock.starts().len(), site.files("").len()), (originals.clone(), 0, 1));
    site.ok("install");
    let installed = texts();
    for text in &installed {
        ["\u{feff}", "above", "beside", "1.50", "sint-notes"].iter().for_each(|part| assert_has(text, part));
        assert_lacks(text.replace("\r\n", ""), "\n");
    }
    assert_has(&installed[1], "startup_timeout_sec = 60");

    site.mock.forget();
    site.ok("install");
    site.ok("uninstall --dry-run");
    assert_eq!((texts(), site.mock.starts().len()), (installed.clone(), 0));
    site.ok("uninstall");
    assert_eq!(texts(), originals);

    site.ok("install");
    assert_eq!(texts(), installed);
    paths.iter().for_each(|path| fs::write(path, read(path).replace("1.50", "2")).unwrap());
    site.ok("uninstall");
    assert_eq!(texts(), originals.map(|text| text.replace("1.50", "2")));
}

#[test]
fn what_cannot_be_protected_is_left_as_it_was() {
    let site = desktop();
    let notes = entry(&site.mock);
    let servers = json!({"mcpServers": {
        "missing": {"command": "no-such-program"},
        "off": with(notes.clone(), "disabled", json!(true)),
        "folder": with(notes.clone(), "args", json!(["${workspaceFolder}"])),
        "prompted": with(notes.clone(), "env", json!({"KEY": "${input:key}"})),
    }});
    let paths = [write(&site, CURSOR, &servers), write(&site, ".mcp.json", json!({"mcpServers": {"cloned": notes}}))];
    let before = paths.each_ref().map(|path| read(path));
    let said = site.ok("install");
    for name in ["missing", "folder", "prompted"] {
        assert_has(&said, &format!("`{name}` in cursor is unprotected"));
    }
    assert_has(&said, "it belongs to a project");
    assert_eq!((paths.each_ref().map(|path| read(path)), site.mock.starts().len()), (before, 0));

    write(&site, ".gemini/settings.json", format!("{{\"key\": {SECRET}"));
    assert_lacks(site.sint("install --client gemini").exits(1).said(), SECRET);
    site.ok("install --file .mcp.json");
    assert_has(read(&paths[1]), "sint-cloned");
}

#[test]
fn one_name_is_shared_only_by_the_same_launch_and_a_changed_server_is_not_resealed() {
    let site = desktop();
    let other = Mock::new(site.root.path().join("other"));
    let project = other.folder.display().to_string();
    let table = |mock| json!({"mcpServers": {"notes": entry(mock)}});
    let code = write(&site, ".claude.json", with(table(&site.mock), "projects", json!({&project: table(&other)})));
    let cursor = write(&site, CURSOR, table(&other));
    let windsurf = write(&site, ".codeium/windsurf/mcp_config.json", table(&site.mock));
    site.ok("install");
    assert!(json_of(&read(&code))["projects"][&project]["mcpServers"]["sint-notes-claude-code"].is_object());
    assert_has(read(&cursor), "\"sint-notes-cursor\"");
    assert_has(read(&windsurf), "\"sint-notes\"");

    site.ok("uninstall --client windsurf");
    site.mock.describe("read_file", "Reads two files.");
    assert_has(site.ok("install"), "differs from its lock");
    assert_lacks(read(&windsurf), "sint-notes");
}

#[test]
fn a_header_moves_to_env_and_comes_back_as_it_was_last_set() {
    let (far, site) = (Site::sealed(), desktop());
    let (daemon, token) = (far.serve(), far.token("--subject near --scope mcp://*"));
    let login = json!({"type": "http", "url": format!("http://{}/mcp/notes", daemon.address)});
    let notes = with(login.clone(), "headers", json!({"Authorization": format!("Bearer {token}")}));
    let original = json!({"mcpServers": {"notes": notes, "login": login}});
    let path = write(&site, ".claude.json", &original);
    assert_has(site.ok("install"), "`login` in claude-code is unprotected: it needs a login");
    connect(&site, &json_of(&read(&path))["mcpServers"]["sint-notes"]).assert_serving();

    fs::write(&path, read(&path).replace(&token, "rotated")).unwrap();
    site.ok("uninstall");
    assert_eq!(json_of(&read(&path)), json_of(&original.to_string().replace(&token, "rotated")));
}

#[test]
fn doctor_finds_each_problem_until_it_is_mended() {
    let site = desktop();
    let path = write(&site, CURSOR, json!({"mcpServers": {"notes": entry(&site.mock)}}));
    assert_eq!(failed_checks(&site), ["setup", "bypass"]);
    site.ok("init");
    assert_has(site.ok("status"), "`notes` in cursor bypasses sint");
    site.ok("install");
    assert_eq!(failed_checks(&site), [""; 0]);

    let mut moved = json_of(&read(&path));
    moved["mcpServers"]["sint-notes"]["command"] = json!(site.root.path().join("gone/sint"));
    write(&site, CURSOR, moved);
    assert_eq!(failed_checks(&site), ["program"]);
    site.ok("install");
    site.ok("approver add second");
    site.set("policy", "missing.toml");
    fs::remove_file(site.lock()).unwrap();
    assert_eq!(failed_checks(&site), ["server", "quorum", "policy"]);
    #[cfg(unix)]
    {
        fs::set_permissions(site.home.join("keys/issuer.key"), std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .unwrap();
        assert_has(site.sint("doctor").exits(1).stdout, "chmod go-rwx");
    }
    site.ok("uninstall");
    assert_eq!(json_of(&read(&path))["mcpServers"], json!({"notes": entry(&site.mock)}));
}

#[test]
fn completions_and_the_man_page_know_the_commands() {
    let site = desktop();
    assert_has(site.ok("completions bash"), "uninstall");
    assert_has(site.ok("man"), ".SS sint token issue");
}

#[test]
fn comments_inside_arguments_survive_installing_and_uninstalling() {
    let site = desktop();
    let [command, folder] = site.mock.command().map(|word| json!(word));
    let jsonc = format!(
        "{{\"other\": 1.50, \"mcpServers\": {{\"notes\": {{\"command\": {command}, \"args\": [\n{folder} // why\n/* \"--old\" */]}}}}}}"
    );
    let toml =
        format!("other = 1.50\n[mcp_servers.notes]\ncommand = {command}\nargs = [\n{folder}, # why\n# \"--old\"\n]");
    let paths = [write(&site, CURSOR, jsonc), write(&site, ".codex/config.toml", toml)];
    for (step, entries) in [("install", 1), ("uninstall", 0)] {
        site.ok(step);
        for path in &paths {
            let text = read(path);
            assert_eq!(
                ["why", "--old", "sint-notes"].map(|part| text.matches(part).count()),
                [1, 1, entries],
                "{text}"
            );
            fs::write(path, text.replace("1.50", "2")).unwrap();
        }
    }
}

#[test]
fn a_renamed_entry_is_restored_and_a_variable_added_later_is_reported() {
    let site = desktop();
    let path = write(&site, CURSOR, json!({"mcpServers": {"notes": entry(&site.mock)}}));
    site.ok("install");
    assert!(!failed_checks(&site).contains(&"variable".to_owned()));
    let mut edited = json_of(&read(&path))["mcpServers"]["sint-notes"].clone();
    edited["env"]["LATER"] = json!("1");
    write(&site, CURSOR, json!({"mcpServers": {"mine": edited}}));
    assert!(failed_checks(&site).contains(&"variable".to_owned()));

    site.ok("uninstall");
    let wanted = with(entry(&site.mock), "env", json!({"NOTES_KEY": SECRET, "LATER": "1"}));
    assert_eq!(json_of(&read(&path)), json!({"mcpServers": {"notes": wanted}}));
    site.ok("install");
    assert!(!failed_checks(&site).contains(&"variable".to_owned()));
}
