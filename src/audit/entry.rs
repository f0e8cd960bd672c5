//! One line of the ledger.
//!
//! A line ends with `,"hash":"…"}`: the SHA-256 of the previous line's hash, as 32 bytes, and all before that ending.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::approval::{Authority, Vote};
use crate::digest::Digest;
use crate::key::Statement;
use crate::tier::Tier;
use crate::time::Timestamp;

pub const FORMAT: u64 = 1;
const HASH_KEY: &str = ",\"hash\":\"";
const ENDING: usize = HASH_KEY.len() + 64 + "\"}".len();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first entry of a file
    #[default]
    Open,
    /// A request went to its server
    Forward,
    /// A call was held for approval
    Hold,
    /// A request was refused
    Deny,
    /// An approver voted
    Vote,
    /// Something that a server sent was kept from the client
    Withhold,
    /// A result left a mark on its caller
    Mark,
    /// A server was refused or stopped
    Refuse,
    /// An operator changed something
    Admin,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Entry<'a> {
    pub event: Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<&'a str>,
    /// Where the same process left off in its file before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<&'a Checkpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<&'a str>,
    /// Who made an operator's change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<&'a str>,
    /// The token's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub votes: &'a [Vote],
    /// The public key that a vote rests on, which may since have been removed or rotated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signer: Option<&'a Authority>,
    /// For what people approved: the text that `digest` is the digest of, with its secrets masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<&'a RawValue>,
    /// Whether `arguments` was shortened.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// JSON text, already masked.
    #[serde(skip)]
    pub arguments: Option<&'a str>,
}

impl Entry<'_> {
    pub fn of(event: Event) -> Self {
        Self { event, ..Self::default() }
    }

    pub(super) fn write_line(
        &self,
        seq: u64,
        at: Timestamp,
        previous: &Digest,
        out: &mut Vec<u8>,
    ) -> io::Result<Digest> {
        #[derive(Serialize)]
        struct Line<'a> {
            seq: u64,
            at: Timestamp,
            #[serde(flatten)]
            entry: &'a Entry<'a>,
        }
        serde_json::to_writer(&mut *out, &Line { seq, at, entry: self })?;
        out.pop();
        if let Some(arguments) = self.arguments {
            out.extend_from_slice(b",\"arguments\":");
            out.extend_from_slice(arguments.as_bytes());
        }
        let hash = previous.then(&*out);
        writeln!(out, "{HASH_KEY}{hash}\"}}")?;
        Ok(hash)
    }
}

/// The hash of `line`, if it is the link that follows `previous`.
pub(super) fn follows(previous: &Digest, line: &[u8]) -> Option<Digest> {
    let (body, ending) = line.split_at_checked(line.len().checked_sub(ENDING)?)?;
    let written = ending.strip_prefix(HASH_KEY.as_bytes())?.strip_suffix(b"\"}")?;
    let hash = previous.then(body);
    (hash.to_hex() == written).then_some(hash)
}

/// The parts of a line that lists show and filter on.
#[derive(Debug, Deserialize)]
pub struct Record {
    pub seq: u64,
    pub at: Timestamp,
    pub event: Event,
    pub format: Option<u64>,
    pub file: Option<String>,
    pub previous: Option<Checkpoint>,
    pub server: Option<String>,
    pub caller: Option<String>,
    pub by: Option<String>,
    pub method: Option<String>,
    pub tool: Option<String>,
    pub tier: Option<Tier>,
    pub code: Option<String>,
    pub approval: Option<String>,
    pub detail: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    pub signer: Option<Authority>,
    /// The whole line.
    #[serde(skip)]
    pub line: String,
    #[serde(skip)]
    pub position: super::Position,
}

/// How long a file was, and its last hash, at some moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub file: String,
    pub entries: u64,
    pub hash: Digest,
    /// Retention has deleted the file, having verified it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
}

impl Statement for Checkpoint {
    const PURPOSE: &'static str = "sint checkpoint 1";
}
