//! The client's end of the stdio transport.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::load::Transport;
use crate::{Result, workload};

/// What a pipe holds on Linux.
pub const BUFFER: usize = 64 * 1024;

pub struct Connection {
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    // Last, so that the pipes are closed before it is waited for.
    relay: Reaped,
}

impl Connection {
    pub fn open(relay: Command) -> Result<Self> {
        let (relay, input, output) = spawn(relay)?;
        let mut connection = Self {
            input: BufWriter::with_capacity(BUFFER, input),
            output: BufReader::with_capacity(BUFFER, output),
            line: Vec::new(),
            relay: Reaped(relay),
        };
        connection.initialize()?;
        Ok(connection)
    }

    fn initialize(&mut self) -> Result<()> {
        let [hello, thanks] = workload::opening();
        writeln!(self.input, "{hello}")?;
        self.input.flush()?;
        let greeting: Value = serde_json::from_slice(self.receive()?)?;
        if greeting.get("result").is_none() {
            return Err(format!("`initialize` was answered with {greeting}").into());
        }
        Ok(writeln!(self.input, "{thanks}")?)
    }

    /// In bytes, as Linux counts it: with the pages of the program and its libraries, which processes share.
    pub fn peak_memory(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.relay.0.id()))?;
        let kilobytes = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kilobytes.ok_or("the system gives no peak")?.parse::<f64>()? * 1024.0)
    }
}

impl Transport for Connection {
    fn send(&mut self, id: u64, call: &[u8]) -> Result<()> {
        workload::write(&mut self.input, id, call)?;
        // One write for each call, as real clients do; batches would favour the floor, which sees no messages.
        Ok(self.input.flush()?)
    }

    fn receive(&mut self) -> Result<&[u8]> {
        self.line.clear();
        if self.output.read_until(b'\n', &mut self.line)? == 0 {
            return Err("the relay ended with a request unanswered".into());
        }
        Ok(&self.line)
    }
}

pub fn spawn(mut command: Command) -> Result<(Child, ChildStdin, ChildStdout)> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("the child has no pipes")?;
    Ok((child, input, output))
}

struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
