//! sint sits between an MCP client and its servers. It checks every call against a capability token and a risk tier,
//! holds the dangerous ones until people approve, and refuses a server that no longer matches its sealed lock.
//!
//! To use the checks in a program of your own, start at [`gate`].
//!
//! Each module below imports only from those after it.

// No input may cause a panic, and standard output may be carrying the protocol.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]
#![deny(clippy::print_stdout, clippy::print_stderr, clippy::allow_attributes_without_reason)]

// The order is the design, and the blank lines keep rustfmt from sorting it.
pub mod cli;

pub mod clients;

pub mod admin;

pub mod relay;

pub mod exercise;

pub mod probe;

pub mod upstream;

pub mod login;

pub mod gate;

pub mod queue;

pub mod audit;

pub mod store;

pub mod listener;

pub mod config;

pub mod outbound;

pub mod policy;

pub mod approval;
pub mod token;

pub mod matcher;
pub mod oidc;

pub mod lock;

pub mod scan;

pub mod tier;

pub mod mcp;

pub mod key;
pub mod secret;

pub mod digest;
pub mod json;
pub mod time;

pub mod text;
