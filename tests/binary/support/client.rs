//! An MCP client on the standard streams of a relay.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use super::{DEADLINE, Ended, Process};

/// The newest revision that opens with `initialize`.
pub const LATEST: &str = "2025-11-25";
pub const STATELESS: &str = "2026-07-28";

pub struct Client {
    pub process: Process,
    pub name: &'static str,
    pub capabilities: Value,
    pub version: &'static str,
    input: Option<Box<dyn Write>>,
    output: Receiver<String>,
    /// Lines that came, and that no test has asked for yet.
    unread: Vec<String>,
    numbered: u64,
}

impl Client {
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::start(command);
        let (input, output) = (process.child.stdin.take().unwrap(), process.child.stdout.take().unwrap());
        Self::over(process, input, output)
    }

    pub fn over(process: Process, input: impl Write + 'static, from: impl Read + Send + 'static) -> Self {
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || BufReader::new(from).lines().map_while(Result::ok).try_for_each(|l| sender.send(l)));
        let (name, capabilities, input) = ("test", json!({}), Some(Box::new(input) as _));
        // The ids start far from sint's own, so that a missed renumbering shows.
        Self { process, name, capabilities, version: LATEST, input, output, unread: Vec::new(), numbered: 7000 }
    }

    /// Sends the opening request of `version`, and returns its id.
    pub fn begin_greeting(&mut self, version: &'static str) -> Value {
        self.version = version;
        if version == STATELESS {
            return self.begin("server/discover", json!({}));
        }
        let hello = json!({"protocolVersion": version, "capabilities": self.capabilities, "clientInfo": self.info()});
        self.begin("initialize", hello)
    }

    /// Opens the conversation, and returns the answer, which may be an error.
    #[track_caller]
    pub fn greet(&mut self, version: &'static str) -> Value {
        let id = self.begin_greeting(version);
        let answer = self.answer(&id);
        if version != STATELESS && answer["result"].is_object() {
            self.send(notice("initialized", json!({})));
        }
        answer
    }

    #[track_caller]
    pub fn greeted(mut self, version: &'static str) -> Self {
        let answer = self.greet(version);
        assert!(answer["result"].is_object(), "{answer}");
        self
    }

    pub fn write(&mut self, bytes: &[u8]) {
        // A relay that has ended shows as a missing answer, with its stderr.
        let _ = self.input.as_mut().unwrap().write_all(bytes);
    }

    pub fn send(&mut self, line: impl ToString) {
        self.write((line.to_string() + "\n").as_bytes());
    }

    /// Sends a request as this client's revision wants it, and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> Value {
        self.numbered += 1;
        self.begin_as(json!(self.numbered), method, params)
    }

    pub fn begin_as(&mut self, id: Value, method: &str, mut params: Value) -> Value {
        if self.version == STATELESS {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(STATELESS);
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            params["_meta"]["io.modelcontextprotocol/clientInfo"] = self.info();
        }
        self.send(request(id.clone(), method, params));
        id
    }

    pub fn begin_call(&mut self, tool: &str, path: &str) -> Value {
        self.begin("tools/call", tool_call(tool, path))
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.answer(&id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, path: &str) -> Value {
        self.ask("tools/call", tool_call(tool, path))
    }

    /// Makes a call that must be left pending, and returns the id of its approval.
    #[track_caller]
    pub fn hold(&mut self, tool: &str, path: &str) -> String {
        let answer = self.call(tool, path);
        assert_eq!(refusal(&answer), "approval_pending", "{answer}");
        decision(&answer)["approval"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn tools(&mut self) -> Value {
        self.ask("tools/list", json!({}))["result"]["tools"].take()
    }

    /// A round trip to the server. After it, the server has all that was forwarded before.
    #[track_caller]
    pub fn assert_serving(&mut self) {
        assert_ran(&self.call("read_file", "still-there"));
    }

    #[track_caller]
    pub fn answer(&mut self, id: &Value) -> Value {
        self.next(|message| message.is_object() && message["id"] == *id && message["method"].is_null())
    }

    /// The next request or notification with this method.
    #[track_caller]
    pub fn receive(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    #[track_caller]
    pub fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        parse(&self.next_line(wanted))
    }

    /// The first message that is `wanted`, as it was written. Others are kept for later.
    #[track_caller]
    pub fn next_line(&mut self, wanted: impl Fn(&Value) -> bool) -> String {
        if let Some(at) = self.unread.iter().position(|line| wanted(&parse(line))) {
            return self.unread.remove(at);
        }
        let deadline = std::time::Instant::now() + DEADLINE;
        loop {
            match self.output.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now())) {
                Ok(line) if wanted(&parse(&line)) => return line,
                Ok(line) => self.unread.push(line),
                Err(error) => panic!("the message did not come ({error}); these did: {:#?}", self.unread),
            }
        }
    }

    /// Closes the relay's input, then [`Self::wait`]s.
    #[track_caller]
    pub fn finish(mut self) -> Ended {
        self.input = None;
        self.wait()
    }

    /// Waits for the relay to end. `stdout` holds the messages that were never asked for.
    #[track_caller]
    pub fn wait(mut self) -> Ended {
        let ended = self.process.wait();
        self.unread.extend(std::iter::from_fn(|| self.output.recv_timeout(DEADLINE).ok()));
        Ended { stdout: self.unread.join("\n"), ..ended }
    }

    fn info(&self) -> Value {
        json!({"name": self.name, "version": "1"})
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.input = None;
        if !std::thread::panicking() {
            self.process.wait();
        }
    }
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("the relay wrote what is not JSON ({error}): {line}"))
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn notice(name: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params})
}

/// The parameters of a `tools/call`.
pub fn tool_call(tool: &str, path: &str) -> Value {
    json!({"name": tool, "arguments": {"path": path}})
}

/// sint's decision, from a tool result or from an error.
pub fn decision(answer: &Value) -> &Value {
    &answer.pointer("/result/_meta").unwrap_or(&answer["error"]["data"])["sint/decision"]
}

/// The code with which sint held or refused a request, or nothing if it did neither.
pub fn refusal(answer: &Value) -> &str {
    decision(answer)["code"].as_str().unwrap_or_default()
}

#[track_caller]
pub fn assert_ran(answer: &Value) {
    assert_eq!(answer["result"]["content"][0]["text"], "done", "{answer}");
}

#[track_caller]
pub fn names(list: &Value) -> Vec<&str> {
    list.as_array().expect("a list").iter().map(|item| item["name"].as_str().unwrap()).collect()
}
