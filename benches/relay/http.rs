//! The client's end of Streamable HTTP, with just enough HTTP/1.1 to keep its own cost out of the figures.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::load::Transport;
use crate::stdio::BUFFER;
use crate::{Result, workload};

/// One message's head, in lower case, and its body.
#[derive(Default)]
pub struct Message {
    pub head: String,
    pub body: Vec<u8>,
}

impl Message {
    /// False if the connection has ended.
    pub fn read(&mut self, from: &mut BufReader<TcpStream>) -> Result<bool> {
        self.head.clear();
        while !self.head.ends_with("\r\n\r\n") {
            if from.read_line(&mut self.head)? == 0 {
                return Ok(false);
            }
        }
        self.head.make_ascii_lowercase();
        self.body.resize(self.header("\ncontent-length: ").map_or(Ok(0), str::parse)?, 0);
        from.read_exact(&mut self.body)?;
        Ok(true)
    }

    fn header(&self, start: &str) -> Option<&str> {
        self.head.split_once(start)?.1.lines().next()
    }
}

/// A connection and a session for each call in flight. Answers are read in the order of their calls.
pub struct Connections {
    address: SocketAddr,
    head: String,
    idle: Vec<Session>,
    busy: VecDeque<Session>,
    body: Vec<u8>,
    answer: Message,
}

struct Session {
    stream: BufReader<TcpStream>,
    head: String,
    request: Vec<u8>,
}

impl Session {
    fn post(&mut self, body: &[u8]) -> Result<()> {
        self.request.clear();
        write!(self.request, "{}content-length: {}\r\n\r\n", self.head, body.len())?;
        self.request.extend_from_slice(body);
        Ok(self.stream.get_mut().write_all(&self.request)?)
    }
}

impl Connections {
    pub fn to(address: SocketAddr, server: &str, token: &str) -> Self {
        let head = format!(
            "POST /mcp/{server} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n"
        );
        Self { address, head, idle: Vec::new(), busy: VecDeque::new(), body: Vec::new(), answer: Message::default() }
    }

    fn open(&mut self) -> Result<Session> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        let mut session =
            Session { stream: BufReader::with_capacity(BUFFER, stream), head: self.head.clone(), request: Vec::new() };
        for message in workload::opening() {
            session.post(message.as_bytes())?;
            if !self.answer.read(&mut session.stream)? || !self.answer.head.starts_with("http/1.1 20") {
                return Err(format!("the opening was answered with {}", self.answer.head).into());
            }
            session.head.extend(self.answer.header("\nmcp-session-id: ").map(|id| format!("mcp-session-id: {id}\r\n")));
        }
        Ok(session)
    }
}

impl Transport for Connections {
    fn send(&mut self, id: u64, call: &[u8]) -> Result<()> {
        let mut session = self.idle.pop().map_or_else(|| self.open(), Ok)?;
        self.body.clear();
        workload::write(&mut self.body, id, call)?;
        session.post(&self.body)?;
        self.busy.push_back(session);
        Ok(())
    }

    fn receive(&mut self) -> Result<&[u8]> {
        let mut session = self.busy.pop_front().ok_or("no call is open")?;
        self.answer.read(&mut session.stream)?.then_some(()).ok_or("the relay closed a connection")?;
        self.idle.push(session);
        Ok(&self.answer.body)
    }
}
