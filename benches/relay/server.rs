//! An MCP server that answers at once.

use std::cell::LazyCell;
use std::io::{self, BufRead, BufReader, BufWriter, Write};

use serde_json::{Value, json};

use crate::Result;
use crate::stdio::BUFFER;
use crate::workload::{self, Exchange, TOOL};

pub fn serve() -> Result<()> {
    // The large ones are made on first use, to keep them out of the start-up time.
    let makers: [fn() -> Exchange; 3] = [Exchange::small, Exchange::large_result, Exchange::large_arguments];
    let exchanges = makers.map(LazyCell::new);
    let mut input = BufReader::with_capacity(BUFFER, io::stdin().lock());
    let mut output = BufWriter::with_capacity(BUFFER, io::stdout().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        let call = workload::split(&line).filter(|(_, rest)| rest.starts_with(workload::CALL.as_bytes()));
        match call.and_then(|(id, rest)| Some((id, exchanges.iter().find(|known| known.call == rest)?))) {
            Some((id, exchange)) => workload::write(&mut output, id, &exchange.answer)?,
            None => answer_other(&serde_json::from_slice(&line)?, &mut output)?,
        }
        output.flush()?;
        line.clear();
    }
    Ok(())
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
