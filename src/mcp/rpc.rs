//! The messages that sint writes itself.

use serde::Serialize;
use serde_json::{Value, json};

use super::Id;
use crate::json::{self, Json};

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;

    // sint's own lie outside the range that JSON-RPC reserves.
    /// The gate did not let the request go.
    pub const DENIED: i64 = -31001;
    /// The server does not match its lock, or has none.
    pub const SERVER_REFUSED: i64 = -31002;
    /// The server ended, could not be reached, or gave an answer that cannot be passed on.
    pub const SERVER_FAILED: i64 = -31003;
    /// A limit on open calls, sessions or servers was reached.
    pub const BUSY: i64 = -31004;
}

#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn with(self, data: Value) -> Self {
        Self { data: Some(data), ..self }
    }

    pub fn unsupported_version(requested: &str) -> Self {
        let data = json!({"supported": [super::STATELESS], "requested": crate::text::head(requested, 64)});
        Self::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version").with(data)
    }

    pub(super) fn read(error: Json<'_>) -> Self {
        Self {
            code: error.get("code").and_then(|code| code.raw().parse().ok()).unwrap_or_default(),
            message: error.get("message").and_then(Json::as_str).unwrap_or_default().into_owned(),
            data: error.get("data").map(Json::to_value),
        }
    }

    pub fn answering(&self, id: Option<&Id>) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"error":{}}}"#, id.map_or("null", Id::raw), json::to_string(self))
    }
}

pub fn result(id: &Id, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.raw())
}

pub fn request(id: u64, method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{},"params":{params}}}"#, json::to_string(method))
}

/// `params` is JSON text, so that an id in it keeps its spelling.
pub fn notification(method: &'static str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}
