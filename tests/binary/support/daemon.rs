//! A running `sint serve`, and plain HTTP to talk to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use super::site::free_address;
use super::{DEADLINE, LATEST, Process, STATELESS, Site, json_of, request, wait_for};

pub struct Daemon {
    pub process: Process,
    pub address: SocketAddr,
}

/// One HTTP client: the headers that it sends with everything.
#[derive(Clone)]
pub struct Caller {
    pub address: SocketAddr,
    pub path: String,
    headers: Vec<(String, String)>,
}

pub struct Answer {
    pub status: u16,
    head: String,
    body: BufReader<TcpStream>,
}

impl Site {
    pub fn serve(&self) -> Daemon {
        self.serve_at(free_address())
    }

    pub fn serve_at(&self, address: SocketAddr) -> Daemon {
        self.set("mcp.listen", address.to_string());
        let mut command = self.command("serve");
        command.stdout(std::fs::File::create(self.root.path().join("stdout")).unwrap());
        let process = Process::start(command);
        wait_for("the daemon", || TcpStream::connect(address).ok());
        Daemon { process, address }
    }

    /// A client of `notes` with a token for everything.
    pub fn caller(&self, daemon: &Daemon, subject: &str) -> Caller {
        Caller::new(daemon.address, "/mcp/notes").bearer(&self.token(&format!("--subject {subject} --scope mcp://*")))
    }
}

impl Daemon {
    #[cfg(unix)]
    pub fn terminate(&self) {
        let id = rustix::process::Pid::from_child(&self.process.child);
        rustix::process::kill_process(id, rustix::process::Signal::TERM).unwrap();
    }
}

impl Caller {
    pub fn new(address: SocketAddr, path: &str) -> Self {
        let caller = Self { address, path: path.to_owned(), headers: Vec::new() };
        caller.with("Host", &address.to_string()).with("Content-Type", "application/json")
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(own, _)| own != name).cloned();
        Self { headers: others.chain([(name.to_owned(), value.to_owned())]).collect(), ..self.clone() }
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.with("Authorization", &format!("Bearer {token}"))
    }

    /// Sends a request and reads nothing yet.
    pub fn begin(&self, verb: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let text = format!("{verb} {} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", self.path, body.len());
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, verb: &str, body: &str) -> Answer {
        Answer::read(self.begin(verb, body))
    }

    pub fn initialize(&self) -> Answer {
        let hello =
            json!({"protocolVersion": LATEST, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        self.send("POST", &request(0, "initialize", hello).to_string())
    }

    #[track_caller]
    pub fn in_session(&self) -> Self {
        self.with("Mcp-Session-Id", &self.initialize().header("mcp-session-id").expect("no session was opened"))
    }

    pub fn begin_call(&self, tool: &str) -> TcpStream {
        self.begin("POST", &request(1, "tools/call", super::tool_call(tool, "a")).to_string())
    }

    pub fn call(&self, tool: &str) -> Answer {
        Answer::read(self.begin_call(tool))
    }

    /// This caller with the headers of a stateless call of `tool`, and that call's body.
    pub fn stateless(&self, tool: &str) -> (Self, String) {
        let mut params = super::tool_call(tool, "a");
        params["_meta"] = json!({sint::mcp::meta::VERSION: STATELESS, sint::mcp::meta::CAPABILITIES: {}});
        let caller =
            self.with("Mcp-Protocol-Version", STATELESS).with("Mcp-Method", "tools/call").with("Mcp-Name", tool);
        (caller, request(1, "tools/call", params).to_string())
    }

    pub fn call_stateless(&self, tool: &str) -> Answer {
        let (caller, body) = self.stateless(tool);
        caller.send("POST", &body)
    }
}

impl Answer {
    pub fn read(stream: TcpStream) -> Self {
        let (mut body, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(body.read_line(&mut head).unwrap(), 0, "the connection closed after: {head}");
        }
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.head.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(": ")?.to_owned()))
    }

    /// The next message of an event stream.
    pub fn event(&mut self) -> Option<Value> {
        self.body.by_ref().lines().find_map(|line| line.unwrap().strip_prefix("data: ").map(json_of))
    }

    pub fn text(mut self) -> String {
        std::io::read_to_string(&mut self.body).unwrap()
    }

    /// The body, or a stream's last message.
    pub fn json(mut self) -> Value {
        let is_stream = self.head.contains("text/event-stream");
        if is_stream { std::iter::from_fn(|| self.event()).last().unwrap() } else { json_of(&self.text()) }
    }
}
