//! The whole ledger in one file, which public keys alone can verify.
//!
//! It is the ledger's files one after another, and then one line that is signed with the ledger key and lists them.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::approved::{Approvals, Approved};
use super::lines::{lines_backwards, next_line};
use super::shelf::read_part;
use super::verify::verify_each;
use super::{Fault, Shelf, Summary};
use crate::approval::Roster;
use crate::digest::{Digest, Hasher};
use crate::key::{PublicKey, SecretKey, Signed, Statement};
use crate::store::LedgerFile;
use crate::time::Timestamp;

const FORMAT: u64 = 1;

/// What an auditor trusts.
#[derive(Serialize, Deserialize)]
pub struct PublicKeys {
    pub ledger: PublicKey,
    #[serde(flatten)]
    pub roster: Roster,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    exported_at: Timestamp,
    /// Of all that comes before.
    digest: Digest,
    files: Vec<LedgerFile>,
    checkpoints: Vec<(String, Signed)>,
}

impl Statement for Manifest {
    const PURPOSE: &'static str = "sint bundle";
}

/// What any later format still has.
#[derive(Serialize, Deserialize)]
struct Version {
    format: u64,
}

impl Statement for Version {
    const PURPOSE: &'static str = Manifest::PURPOSE;
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    pub exported_at: Timestamp,
    /// T2 and T3 calls that went unasked, because the policy only observed.
    pub observed: u64,
    pub approved: Vec<Approved>,
}

/// Copies the ledger as it is, faults included, and returns how many entries that was.
pub fn export(shelf: &Shelf, key: &SecretKey, mut to: impl Write) -> io::Result<u64> {
    let (checkpoints, mut files) = shelf.contents()?;
    let (mut hasher, mut line, mut entries) = (Hasher::default(), Vec::new(), 0);
    for file in &mut files {
        let (mut lines, mut bytes) = (shelf.read(file, 0..file.bytes)?, 0);
        while next_line(&mut lines, &mut line)? {
            to.write_all(&line)?;
            hasher.add(&line);
            (bytes, entries) = (bytes + line.len() as u64, entries + 1);
        }
        drop(lines);
        file.bytes = bytes;
    }
    let manifest =
        Manifest { format: FORMAT, exported_at: Timestamp::now(), digest: hasher.finish(), files, checkpoints };
    writeln!(to, "{}", crate::json::to_string(&key.sign(&manifest)))?;
    to.flush().map(|()| entries)
}

/// For a file that is about to be replaced, and may be anything or nothing.
pub fn refuse_newer_bundle(path: &Path) -> Result<(), Fault> {
    match ending_of(path) {
        Err(newer @ Fault::Newer { .. }) => Err(newer),
        _ => Ok(()),
    }
}

/// The signed last line, and how many bytes come before it.
fn ending_of(path: &Path) -> Result<(Signed, u64), Fault> {
    let unreadable = |cause| Fault::Unreadable { file: path.display().to_string(), cause };
    let (length, mut last) = (path.metadata().map_err(unreadable)?.len(), Vec::new());
    lines_backwards(
        length,
        |range| read_part(path, range),
        |line| {
            last = line.to_vec();
            line.is_empty()
        },
    )
    .map_err(unreadable)?;
    let signed: Signed = serde_json::from_slice(&last).map_err(|_| {
        Fault::Bundle("does not end in its list of files, so it was cut or is not from `sint audit export`")
    })?;
    if let Some(Version { format }) = signed.claimed().filter(|own: &Version| own.format > FORMAT) {
        return Err(Fault::Newer { file: path.display().to_string(), format });
    }
    let ending = read_part(path, length.saturating_sub(2)..length).and_then(io::read_to_string);
    if ending.is_ok_and(|ending| ending == "\r\n") {
        return Err(Fault::Bundle("has had its line endings changed, and they are signed; copy it again as binary"));
    }
    Ok((signed, length.saturating_sub(last.len() as u64 + 1)))
}

pub fn verify_bundle(path: &Path, keys: &PublicKeys) -> Result<Report, Fault> {
    let (signed, length) = ending_of(path)?;
    let Manifest { exported_at, digest, files, checkpoints, .. } =
        signed.open([&keys.ledger]).ok_or(Fault::Bundle("is not signed by this ledger key"))?;
    let mut end = 0_u64;
    let place = |file: LedgerFile| {
        end = end.saturating_add(file.bytes);
        (file.name.clone(), (end - file.bytes, file))
    };
    let shelf = Shelf::Bundle { path: path.to_owned(), files: files.into_iter().map(place).collect(), checkpoints };
    let (mut approvals, mut hasher) = (Approvals::new(&keys.roster), Hasher::default());
    let summary = verify_each(&shelf, &keys.ledger, |line, is_signed| {
        hasher.add(line);
        hasher.add(b"\n");
        // A call that needs people goes only once its entry is signed.
        if is_signed { approvals.check(line) } else { Ok(()) }
    })?;
    if hasher.finish() != digest || length != end {
        return Err(Fault::Bundle("was changed after it was exported; copy it as it is, line endings included"));
    }
    Ok(Report { exported_at, observed: approvals.observed, approved: approvals.finish(summary.pruned > 0)?, summary })
}
