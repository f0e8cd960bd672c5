//! The configs of desktop MCP clients: where they lie, what they start, and changing them reversibly.
//!
//! Nothing here starts a server.

mod document;
mod journal;
mod json;
mod launch;
mod listing;
mod placeholder;
mod places;
mod toml;

pub use document::{Document, Swap};
pub use journal::Journal;
pub use launch::Launch;
pub use listing::{Listing, Route};
pub use places::{Client, ConfigFile};
