//! The calls and their answers, as bytes.
//!
//! sint changes nothing in them but the id, so both ends check a message by comparing it. Parsing would add the same
//! cost to the floor and to sint, and flatter the ratio.

use std::io::{self, Write};

use serde_json::json;

pub const TOOL: &str = "get_text";
pub const CALL: &str = r#","method":"tools/call","params":"#;
const HEAD: &str = r#"{"jsonrpc":"2.0","id":"#;
const MEGABYTE: usize = 1_000_000;
/// Like a source file, it has line ends and quotes, which JSON must escape.
const CODE: &str = "    let total = items.iter().map(|item| item.price).sum(); // in \"cents\"\n";

/// A call and its answer, each from just after the id to the end of the line.
pub struct Exchange {
    pub call: Vec<u8>,
    pub answer: Vec<u8>,
}

impl Exchange {
    pub fn small() -> Self {
        Self::new("short", &filled(CODE, 100))
    }

    pub fn large_result() -> Self {
        Self::new("long", &filled(CODE, MEGABYTE))
    }

    /// It is full of words, such as `you` and `other`, that make sint read on for orders.
    pub fn large_prose() -> Self {
        Self::new("prose", &filled(include_str!("../../LICENSE"), MEGABYTE))
    }

    pub fn large_arguments() -> Self {
        Self::new(&filled(CODE, MEGABYTE), &filled(CODE, 100))
    }

    fn new(label: &str, text: &str) -> Self {
        let params = json!({"name": TOOL, "arguments": {"label": label}});
        let result = json!({"content": [{"type": "text", "text": text}]});
        Self {
            call: format!("{CALL}{params}}}\n").into_bytes(),
            answer: format!(",\"result\":{result}}}\n").into_bytes(),
        }
    }
}

fn filled(with: &str, size: usize) -> String {
    let mut text = with.repeat(size.div_ceil(with.len()));
    text.truncate(size);
    text
}

pub fn write(out: &mut impl Write, id: u64, rest: &[u8]) -> io::Result<()> {
    write!(out, "{HEAD}{id}")?;
    out.write_all(rest)
}

/// `initialize`, and the notification that follows its answer.
pub fn opening() -> [String; 2] {
    let params =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}});
    [
        json!({"jsonrpc": "2.0", "id": "open", "method": "initialize", "params": params}).to_string(),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string(),
    ]
}

/// The id and the rest of a message that [`write`] made, less its line end.
pub fn split(message: &[u8]) -> Option<(u64, &[u8])> {
    let message = message.strip_prefix(HEAD.as_bytes())?;
    let (id, rest) = message.split_at(message.iter().position(|byte| !byte.is_ascii_digit())?);
    Some((str::from_utf8(id).ok()?.parse().ok()?, rest.trim_ascii_end()))
}
