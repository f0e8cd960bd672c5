//! A test's handle on the scripted server. `tests/mock/main.rs` explains the script.

use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{wait_for, wait_until};

pub struct Mock {
    pub folder: PathBuf,
}

pub fn tool(name: &str, description: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    json!({"name": name, "description": description, "inputSchema": schema})
}

impl Mock {
    /// It speaks every revision, and has one tool of each tier from T0 to T3.
    pub fn new(folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).unwrap();
        let script = json!({
            "versions": ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"],
            "capabilities": {"tools": {"listChanged": true}, "prompts": {}, "resources": {"subscribe": true}},
            "instructions": "Works on notes.",
            "tools": [
                tool("read_file", "Reads a file."),
                tool("write_file", "Writes a file."),
                tool("delete_file", "Deletes a file."),
                tool("run_command", "Runs a shell command."),
            ],
            "prompts": [{"name": "summary", "description": "Sums up a note."}],
            "resources": [{"name": "first", "uri": "note://first"}],
            "templates": [{"name": "note", "uriTemplate": "note://{name}"}],
        });
        fs::write(folder.join("script.json"), script.to_string()).unwrap();
        Self { folder }
    }

    /// The program and its argument.
    pub fn command(&self) -> [String; 2] {
        let profile = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        let program = profile.join("examples").join(format!("mock{}", std::env::consts::EXE_SUFFIX));
        assert!(program.is_file(), "{} is missing; build it with `cargo build --example mock`", program.display());
        [&program, &self.folder].map(|path| path.display().to_string())
    }

    /// Changes the script, for mocks that are running too.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let (path, draft) = (self.folder.join("script.json"), self.folder.join("draft.json"));
        let mut script = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        change(&mut script);
        fs::write(&draft, script.to_string()).unwrap();
        fs::rename(draft, path).unwrap();
    }

    pub fn set(&self, key: &str, value: Value) {
        self.edit(|script| script[key] = value);
    }

    /// What to do for a tool or a method, or at `start` or `end`.
    pub fn on(&self, what: &str, steps: Value) {
        self.edit(|script| script["on"][what] = steps);
    }

    pub fn add_tool(&self, tool: Value) {
        self.edit(|script| script["tools"].as_array_mut().unwrap().push(tool));
    }

    pub fn describe(&self, name: &str, description: &str) {
        self.edit(|script| {
            let tool = script["tools"].as_array_mut().unwrap().iter_mut().find(|tool| tool["name"] == name);
            tool.unwrap()["description"] = json!(description);
        });
    }

    /// Every line that any copy of it has received, exactly.
    pub fn lines(&self) -> Vec<String> {
        self.read("received.jsonl")
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        let messages = self.lines().into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        messages.filter(|message| message["method"] == method).collect()
    }

    /// Waits for a line that contains `text`.
    #[track_caller]
    pub fn hears(&self, text: &str) -> Value {
        let line = wait_for(text, || self.lines().into_iter().find(|line| line.contains(text)));
        serde_json::from_str(&line).unwrap()
    }

    /// How often `tool` was called.
    pub fn calls(&self, tool: &str) -> usize {
        self.received("tools/call").iter().filter(|call| call["params"]["name"] == tool).count()
    }

    /// The `env` and `cwd` of each start.
    pub fn starts(&self) -> Vec<Value> {
        self.read("starts.jsonl").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn lingering(&self) -> usize {
        self.read("lingering").len()
    }

    /// Clears the records of what has happened so far.
    pub fn forget(&self) {
        for file in ["received.jsonl", "starts.jsonl"] {
            fs::write(self.folder.join(file), "").unwrap();
        }
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        let alive = File::options().create(true).read(true).append(true).open(self.folder.join("alive")).unwrap();
        wait_until("every mock to end", || alive.try_lock().is_ok());
    }

    /// Whole lines only: the last may still be on its way.
    fn read(&self, file: &str) -> Vec<String> {
        let bytes = fs::read(self.folder.join(file)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(str::to_owned).collect()
    }
}
