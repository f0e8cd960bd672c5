//! The protocol: frames, revisions, and the table of what happens to each method.

mod frame;
pub mod headers;
mod lines;
mod method;
mod rpc;
mod salvage;
#[cfg(test)]
mod tests;

pub use frame::{Frame, FrameError, Id, Malformed, Notification, Packet, Request, Response, Role, folds_to};
pub use lines::Lines;
pub use method::{ClientNotice, Method, Section, ServerNotice, ServerRequest};
pub use rpc::{RpcError, code, notification, request, result};
pub use salvage::Salvage;
use serde::{Deserialize, Serialize};

/// The revision without a handshake.
pub const STATELESS: &str = "2026-07-28";
/// The revisions that open with `initialize`, newest first.
pub const WITH_INITIALIZE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// The one revision that has JSON-RPC batches.
pub const WITH_BATCHES: &str = "2025-03-26";

/// Keys of `_meta`.
pub mod meta {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub const PROGRESS: &str = "progressToken";
}

/// The two families of revisions. sint follows the client's and never translates between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Era {
    Initialize,
    Stateless,
}

impl Era {
    pub fn revisions(self) -> &'static str {
        match self {
            Self::Initialize => "revisions that open with `initialize`",
            Self::Stateless => STATELESS,
        }
    }
}

/// How a client presents itself. What a server lists may depend on all of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Persona {
    pub era: Era,
    pub version: String,
    pub capabilities: serde_json::Value,
    pub client: serde_json::Value,
}

impl Persona {
    /// The client that sent `request`, which is an `initialize` or any stateless request.
    pub fn of(request: &Request) -> Self {
        let (era, holder, keys) = match request.era() {
            Era::Stateless => {
                (Era::Stateless, request.param("_meta"), [meta::VERSION, meta::CAPABILITIES, meta::CLIENT])
            }
            Era::Initialize => (Era::Initialize, request.params(), ["protocolVersion", "capabilities", "clientInfo"]),
        };
        let [version, capabilities, client] = keys.map(|key| holder?.get(key).map(|value| value.to_value()));
        Self {
            era,
            version: version.as_ref().and_then(|version| version.as_str()).unwrap_or_default().to_owned(),
            capabilities: capabilities.unwrap_or_else(|| serde_json::json!({})),
            client: client.unwrap_or_else(|| serde_json::json!({"name": "unnamed", "version": "0"})),
        }
    }

    pub fn name(&self) -> &str {
        self.client.get("name").and_then(|name| name.as_str()).unwrap_or_default()
    }

    /// The parameters of this client's `initialize`.
    pub fn hello(&self) -> serde_json::Value {
        serde_json::json!({"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": self.client})
    }

    /// The parameters that each of this client's other requests starts from.
    pub fn params(&self) -> serde_json::Map<String, serde_json::Value> {
        let meta = serde_json::json!({
            meta::VERSION: self.version, meta::CAPABILITIES: self.capabilities, meta::CLIENT: self.client,
        });
        (self.era == Era::Stateless).then(|| ("_meta".to_owned(), meta)).into_iter().collect()
    }
}
