//! An MCP server that answers at once.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::thread;

use serde_json::{Value, json};

use crate::Result;
use crate::http::Message;
use crate::stdio::BUFFER;
use crate::workload::{self, Exchange, TOOL};

/// The large ones are made on first use, to keep them out of the start-up time.
static EXCHANGES: [LazyLock<Exchange>; 4] = [
    LazyLock::new(Exchange::small),
    LazyLock::new(Exchange::large_result),
    LazyLock::new(Exchange::large_prose),
    LazyLock::new(Exchange::large_arguments),
];

pub fn over_stdio() -> Result<()> {
    let mut input = BufReader::with_capacity(BUFFER, io::stdin().lock());
    let mut output = BufWriter::with_capacity(BUFFER, io::stdout().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        answer(&line, &mut output)?;
        output.flush()?;
        line.clear();
    }
    Ok(())
}

pub fn over_http(address: &str) -> Result<()> {
    for stream in TcpListener::bind(address)?.incoming() {
        let stream = stream?;
        thread::spawn(|| drop(serve_connection(stream)));
    }
    Ok(())
}

fn serve_connection(stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut request) = (BufReader::with_capacity(BUFFER, stream), Message::default());
    let (mut body, mut response) = (Vec::new(), Vec::new());
    while request.read(&mut stream)? {
        let is_post = request.head.starts_with("post");
        is_post.then(|| answer(&request.body, &mut body)).transpose()?;
        let status = if !is_post {
            "405 Not Allowed"
        } else if body.is_empty() {
            "202 Accepted"
        } else {
            "200 OK"
        };
        write!(
            response,
            "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            body.len()
        )?;
        response.append(&mut body);
        stream.get_mut().write_all(&response)?;
        response.clear();
    }
    Ok(())
}

fn answer(message: &[u8], output: &mut impl Write) -> io::Result<()> {
    let call = workload::split(message).filter(|(_, rest)| rest.starts_with(workload::CALL.as_bytes()));
    match call.and_then(|(id, rest)| Some((id, EXCHANGES.iter().find(|known| known.call.trim_ascii_end() == rest)?))) {
        Some((id, exchange)) => workload::write(output, id, &exchange.answer),
        None => answer_other(&serde_json::from_slice(message)?, output),
    }
}

fn answer_other(request: &Value, output: &mut impl Write) -> io::Result<()> {
    let Some(id) = request.get("id") else { return Ok(()) };
    let (outcome, body) = match request.get("method").and_then(Value::as_str) {
        Some("initialize") => ("result", greeting(request)),
        Some("tools/list") => ("result", tools()),
        Some("tools/call") => ("error", json!({"code": -32602, "message": "the call was changed on its way"})),
        _ => ("error", json!({"code": -32601, "message": "Method not found"})),
    };
    writeln!(output, "{}", json!({"jsonrpc": "2.0", "id": id, outcome: body}))
}

fn greeting(request: &Value) -> Value {
    json!({
        "protocolVersion": request.pointer("/params/protocolVersion"),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "bench", "version": "1"},
    })
}

fn tools() -> Value {
    json!({"tools": [{
        "name": TOOL,
        "description": "Returns a fixed text.",
        "inputSchema": {"type": "object", "properties": {"label": {"type": "string"}}},
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    }]})
}
