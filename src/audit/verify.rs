//! Checks every chain against itself and against its signed checkpoint.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use super::entry::follows;
use super::{Checkpoint, FORMAT, Record, Shelf};
use crate::digest::Digest;
use crate::key::PublicKey;
use crate::store::LedgerFile;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{file}, entry {entry}: it does not follow from the entries before it, so it or they were changed")]
    Broken { file: String, entry: u64 },
    #[error("{file}, entry {entry}: it is missing, and a signed checkpoint shows {signed} entries")]
    Cut { file: String, entry: u64, signed: u64 },
    #[error("{file}, entry {entry}: it differs from its signed checkpoint, so the file was rewritten up to there")]
    Rewritten { file: String, entry: u64 },
    #[error("{file}, entry 1: the file is missing, and a signed checkpoint shows {signed} entries")]
    Deleted { file: String, signed: u64 },
    #[error("{file}, entry 1: it does not open this file, so the file was renamed or is no ledger")]
    Misnamed { file: String },
    #[error("{file}, entry 1: the file before it, {previous}, is missing or does not end where this one says")]
    Unlinked { file: String, previous: String },
    #[error("{file}: its checkpoint is not signed by this installation's ledger key")]
    Forged { file: String },
    #[error("{file} has format {format}, and this sint reads format {FORMAT}; upgrade sint")]
    Newer { file: String, format: u64 },
    #[error("{file}, entry {entry}: {why}")]
    Unapproved { file: String, entry: u64, why: String },
    #[error("a later round of the request {0} went, and no call before it has the votes")]
    Unvoted(String),
    #[error("the bundle {0}")]
    Bundle(&'static str),
    #[error("cannot read {file}: {cause}")]
    Unreadable { file: String, cause: io::Error },
}

#[derive(Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Summary {
    pub files: usize,
    pub entries: u64,
    /// Entries after their file's last checkpoint. They are chained, but nothing signed vouches for them.
    pub unsigned: u64,
    /// Files that retention has deleted.
    pub pruned: usize,
}

/// Stops at the first fault.
pub fn verify(shelf: &Shelf, key: &PublicKey) -> Result<Summary, Fault> {
    verify_each(shelf, key, |_, _| Ok(()))
}

/// Also has `check` look at each line, and tells it whether a checkpoint covers that.
pub(super) fn verify_each(
    shelf: &Shelf,
    key: &PublicKey,
    mut check: impl FnMut(&[u8], bool) -> Result<(), String>,
) -> Result<Summary, Fault> {
    let unreadable = |cause| Fault::Unreadable { file: "the ledger".into(), cause };
    let (checkpoints, files) = shelf.contents().map_err(unreadable)?;
    let mut signed = BTreeMap::new();
    for (file, checkpoint) in checkpoints {
        let checkpoint = checkpoint.open::<Checkpoint>([key]).filter(|checkpoint| checkpoint.file == file);
        signed.insert(file.clone(), checkpoint.ok_or(Fault::Forged { file })?);
    }
    let mut summary = Summary::default();
    let (mut heads, mut links) = (BTreeMap::new(), Vec::new());
    for file in files {
        let checkpoint = signed.remove(&file.name);
        let Verified { head, previous } = verify_chain(shelf, &file, checkpoint.as_ref(), &mut check)?;
        summary.files += 1;
        summary.entries += head.entries;
        summary.unsigned += head.entries - checkpoint.map_or(0, |checkpoint| checkpoint.entries);
        links.extend(previous.map(|previous| (file.name.clone(), previous)));
        heads.insert(file.name, head);
    }
    if let Some(deleted) = signed.values().find(|checkpoint| !checkpoint.pruned) {
        return Err(Fault::Deleted { file: deleted.file.clone(), signed: deleted.entries });
    }
    summary.pruned = signed.len();
    heads.append(&mut signed);
    match links
        .into_iter()
        .find(|(_, previous)| heads.get(&previous.file).is_none_or(|head| head.hash != previous.hash))
    {
        Some((file, previous)) => Err(Fault::Unlinked { file, previous: previous.file }),
        None => Ok(summary),
    }
}

pub(super) struct Verified {
    pub(super) head: Checkpoint,
    previous: Option<Checkpoint>,
}

pub(super) fn verify_chain(
    shelf: &Shelf,
    kept: &LedgerFile,
    checkpoint: Option<&Checkpoint>,
    mut check: impl FnMut(&[u8], bool) -> Result<(), String>,
) -> Result<Verified, Fault> {
    let (name, mut previous) = (kept.name.as_str(), None);
    let file = || name.to_owned();
    let mut lines = shelf.read(kept, 0..kept.bytes).map_err(|cause| Fault::Unreadable { file: file(), cause })?;
    let (mut hash, mut entries, mut buffer) = (Digest::default(), 0, Vec::new());
    loop {
        buffer.clear();
        lines.read_until(b'\n', &mut buffer).map_err(|cause| Fault::Unreadable { file: file(), cause })?;
        // A last line without its end is what a crash or a full disk leaves. Its call never went.
        let Some(line) = buffer.strip_suffix(b"\n") else { break };
        entries += 1;
        let opening = (entries == 1).then(|| serde_json::from_slice::<Record>(line).ok());
        if let Some(format) = opening.iter().flatten().find_map(|opening| opening.format).filter(|own| *own > FORMAT) {
            return Err(Fault::Newer { file: file(), format });
        }
        hash = follows(&hash, line).ok_or_else(|| Fault::Broken { file: file(), entry: entries })?;
        previous = previous.or_else(|| opening.as_ref()?.as_ref()?.previous.clone());
        if opening.is_some_and(|opening| opening.and_then(|opening| opening.file).as_deref() != Some(name)) {
            return Err(Fault::Misnamed { file: file() });
        }
        if checkpoint.is_some_and(|checkpoint| checkpoint.entries == entries && checkpoint.hash != hash) {
            return Err(Fault::Rewritten { file: file(), entry: entries });
        }
        check(line, checkpoint.is_some_and(|checkpoint| entries <= checkpoint.entries))
            .map_err(|why| Fault::Unapproved { file: file(), entry: entries, why })?;
    }
    match checkpoint.filter(|checkpoint| checkpoint.entries > entries) {
        Some(checkpoint) => Err(Fault::Cut { file: file(), entry: entries + 1, signed: checkpoint.entries }),
        None => Ok(Verified { head: Checkpoint { file: file(), entries, hash, pruned: false }, previous }),
    }
}
