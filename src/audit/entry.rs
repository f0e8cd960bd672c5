//! One line of the ledger.
//!
//! A line ends with `,"hash":"…"}`: the SHA-256 of the previous line's hash, as 32 bytes, and all before that ending.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::approval::Counted;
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

#[derive(Clone, Copy, Default)]
pub struct Entry<'a> {
    pub event: Event,
    pub format: Option<u64>,
    pub file: Option<&'a str>,
    /// Where the same process left off in its file before.
    pub previous: Option<&'a Checkpoint>,
    pub server: Option<&'a str>,
    pub caller: Option<&'a str>,
    /// Who made an operator's change.
    pub by: Option<&'a str>,
    /// The token's id.
    pub token: Option<&'a str>,
    pub method: Option<&'a str>,
    pub tool: Option<&'a str>,
    pub tier: Option<Tier>,
    pub digest: Option<Digest>,
    pub code: Option<&'a str>,
    pub approval: Option<&'a str>,
    pub detail: Option<&'a str>,
    pub votes: &'a [Counted],
    /// For what people approved: the text that `digest` is the digest of, with its secrets masked.
    pub call: Option<&'a RawValue>,
    /// Whether `arguments` was shortened.
    pub cut: bool,
    /// JSON text, already masked.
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
        write!(out, r#"{{"seq":{seq},"at":"{at}""#)?;
        member(out, "event", Some(self.event))?;
        member(out, "format", self.format)?;
        member(out, "file", self.file)?;
        member(out, "previous", self.previous)?;
        member(out, "server", self.server)?;
        member(out, "caller", self.caller)?;
        member(out, "by", self.by)?;
        member(out, "token", self.token)?;
        member(out, "method", self.method)?;
        member(out, "tool", self.tool)?;
        member(out, "tier", self.tier)?;
        self.digest.inspect(|digest| raw(out, [b",\"digest\":\"", &digest.to_hex(), b"\""]));
        member(out, "code", self.code)?;
        member(out, "approval", self.approval)?;
        member(out, "detail", self.detail)?;
        member(out, "votes", Some(self.votes).filter(|votes| !votes.is_empty()))?;
        member(out, "call", self.call)?;
        member(out, "cut", self.cut.then_some(true))?;
        self.arguments.inspect(|arguments| raw(out, [b",\"arguments\":", arguments.as_bytes()]));
        let hash = previous.then(&*out);
        raw(out, [HASH_KEY.as_bytes(), &hash.to_hex(), b"\"}\n"]);
        Ok(hash)
    }
}

#[inline]
fn member(out: &mut Vec<u8>, key: &str, value: Option<impl Serialize>) -> io::Result<()> {
    let Some(value) = value else { return Ok(()) };
    raw(out, [b",\"", key.as_bytes(), b"\":"]);
    Ok(serde_json::to_writer(out, &value)?)
}

#[inline]
fn raw<const N: usize>(out: &mut Vec<u8>, parts: [&[u8]; N]) {
    parts.into_iter().for_each(|part| out.extend_from_slice(part));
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
