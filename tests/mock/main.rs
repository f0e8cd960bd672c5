//! An MCP server over stdio that does what a script says. Run as `mock FOLDER`.
//!
//! It reads `FOLDER/script.json` afresh for every message, adds each line that it gets to `received.jsonl` and each
//! start to `starts.jsonl`, and holds a shared lock on `alive` for as long as it lives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{env, thread};

use serde::Deserialize;
use serde_json::{Value, json};

const STATELESS: &str = "2026-07-28";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| env::args_os().nth(1).expect("usage: mock FOLDER").into());
/// What this process has been sent.
static HEARD: Mutex<String> = Mutex::new(String::new());

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    /// The revisions that it speaks, newest first.
    versions: Vec<String>,
    capabilities: Value,
    instructions: Option<String>,
    tools: Vec<Value>,
    /// More tools, for a client whose description of itself contains the key.
    tools_for: BTreeMap<String, Vec<Value>>,
    prompts: Vec<Value>,
    resources: Vec<Value>,
    templates: Vec<Value>,
    /// How many items a page holds.
    page: Option<usize>,
    /// What to do in place of the usual answer, by tool or method; and at `start` and at the `end` of input.
    on: BTreeMap<String, Vec<Step>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    /// Gives the usual answer.
    Answer,
    Result(Value),
    Error(i64),
    /// Writes a message, or a string as it is. `"$id"` and `"$progress"` stand for the request's own.
    Send(Value),
    Stderr(String),
    /// Waits until this process has been sent that text.
    Await(String),
    /// Answers with the text of every file in a folder.
    Show(PathBuf),
    Exit(i32),
    /// Starts a process that lingers.
    Spawn,
    /// Stays, deaf to TERM, until it is killed or its script is deleted.
    Linger,
}

fn main() {
    let alive = File::options().create(true).read(true).append(true).open(FOLDER.join("alive")).unwrap();
    alive.lock_shared().unwrap();
    if env::args().nth(2).is_some_and(|word| word == "--linger") {
        linger();
    }
    let variables: BTreeMap<_, _> = env::vars().collect();
    append("starts.jsonl", &json!({"env": variables, "cwd": env::current_dir().ok()}).to_string());
    let perform =
        |moment| Script::read().on.get(moment).into_iter().flatten().for_each(|step| step.run(&Value::Null, ""));
    perform("start");
    let mut session = Session::default();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        append("received.jsonl", &line);
        HEARD.lock().unwrap().push_str(&line);
        session.handle(serde_json::from_str(&line).unwrap_or_default());
    }
    perform("end");
}

impl Script {
    fn read() -> Self {
        let Ok(text) = fs::read(FOLDER.join("script.json")) else { process::exit(0) };
        serde_json::from_slice(&text).expect("the script is not valid")
    }

    fn greeting(&self, mut greeting: Value) -> Value {
        greeting["capabilities"] = self.capabilities.clone();
        if let Some(instructions) = &self.instructions {
            greeting["instructions"] = json!(instructions);
        }
        greeting
    }

    fn page(&self, field: &str, items: &[Value], params: &Value) -> Value {
        let from = params["cursor"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
        let to = self.page.map_or(items.len(), |size| items.len().min(from + size));
        let mut page = json!({field: items[from..to]});
        if to < items.len() {
            page["nextCursor"] = json!(to.to_string());
        }
        page
    }
}

#[derive(Default)]
struct Session {
    hello: Value,
    discovered: bool,
}

impl Session {
    fn handle(&mut self, message: Value) {
        let Some(method) = message["method"].as_str() else { return };
        let mut script = Script::read();
        let usual = match self.usual(&script, method, &message["params"]) {
            Ok(result) => reply(&message, "result", result),
            Err(code) => error(&message, code),
        };
        let tool = message["params"]["name"].as_str().filter(|_| method == "tools/call");
        match script.on.remove(tool.unwrap_or(method)) {
            Some(steps) => drop(thread::spawn(move || steps.iter().for_each(|step| step.run(&message, &usual)))),
            // Like some real servers, it ignores a request whose id is a string.
            None if message["id"].is_u64() => say(&usual),
            None => {}
        }
    }

    fn usual(&mut self, script: &Script, method: &str, params: &Value) -> Result<Value, i64> {
        let stateless = params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some();
        self.discovered |= method == "server/discover";
        if stateless && !script.versions.iter().any(|version| version == STATELESS) {
            return Err(-32601);
        }
        let mut result = match method {
            // The reference servers do the same.
            "initialize" if self.discovered => return Err(-32600),
            "initialize" => {
                self.hello = params.clone();
                let mut spoken = script.versions.iter().filter(|version| *version != STATELESS);
                let asked = spoken.clone().find(|version| params["protocolVersion"] == **version);
                let version = asked.or(spoken.next()).ok_or(-32601)?;
                script.greeting(json!({"protocolVersion": version, "serverInfo": {"name": "mock", "version": "1"}}))
            }
            "server/discover" => script.greeting(json!({"supportedVersions": [STATELESS]})),
            "tools/list" => {
                let client = if stateless { &params["_meta"] } else { &self.hello }.to_string();
                let more = script.tools_for.iter().filter(|(word, _)| client.contains(*word));
                let tools: Vec<_> = script.tools.iter().chain(more.flat_map(|(_, tools)| tools)).cloned().collect();
                script.page("tools", &tools, params)
            }
            "prompts/list" => script.page("prompts", &script.prompts, params),
            "resources/list" => script.page("resources", &script.resources, params),
            "resources/templates/list" => script.page("resourceTemplates", &script.templates, params),
            "tools/call" => json!({"content": [{"type": "text", "text": "done"}], "structuredContent": params}),
            _ => json!({"echo": params}),
        };
        if stateless {
            result["resultType"] = json!("complete");
            if method.ends_with("/list") || method == "server/discover" {
                (result["ttlMs"], result["cacheScope"]) = (json!(1000), json!("public"));
            }
        }
        Ok(result)
    }
}

impl Step {
    fn run(&self, request: &Value, usual: &str) {
        match self {
            Self::Answer => say(usual),
            Self::Result(result) => say(&reply(request, "result", result.clone())),
            Self::Error(code) => say(&error(request, *code)),
            Self::Send(message) => {
                let text = message.as_str().map_or_else(|| message.to_string(), str::to_owned);
                let progress = request["params"]["_meta"]["progressToken"].to_string();
                say(&text.replace("\"$id\"", &request["id"].to_string()).replace("\"$progress\"", &progress));
            }
            Self::Stderr(text) => eprintln!("{text}"),
            Self::Await(text) => {
                while !HEARD.lock().unwrap().contains(text) {
                    pause();
                }
            }
            Self::Show(folder) => {
                let files = fs::read_dir(folder).into_iter().flatten().flatten();
                let text: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
                say(&reply(request, "result", json!({"content": [{"type": "text", "text": text}]})));
            }
            Self::Exit(code) => process::exit(*code),
            Self::Spawn => {
                let mut command = Command::new(env::current_exe().unwrap());
                command.arg(&*FOLDER).arg("--linger").stdin(Stdio::null());
                thread::spawn(move || command.status());
            }
            Self::Linger => linger(),
        }
    }
}

fn linger() -> ! {
    #[cfg(unix)]
    let _deaf = {
        use tokio::signal::unix::{SignalKind, signal};
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        (runtime.block_on(async { signal(SignalKind::terminate()) }), runtime)
    };
    append("lingering", "");
    while FOLDER.join("script.json").exists() {
        pause();
    }
    process::exit(0)
}

fn reply(request: &Value, key: &str, value: Value) -> String {
    json!({"jsonrpc": "2.0", "id": request["id"], key: value}).to_string()
}

fn error(request: &Value, code: i64) -> String {
    reply(request, "error", json!({"code": code, "message": "the mock declines"}))
}

fn say(line: &str) {
    let _ = writeln!(io::stdout().lock(), "{line}");
}

/// In one write, so that the lines of several mocks do not mix.
fn append(file: &str, line: &str) {
    let file = File::options().create(true).append(true).open(FOLDER.join(file));
    let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
}

fn pause() {
    thread::sleep(Duration::from_millis(5));
}
