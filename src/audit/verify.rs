//! Checks every chain against itself and against its signed checkpoint.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::entry::follows;
use super::{Checkpoint, FORMAT, Record, file_names};
use crate::digest::Digest;
use crate::key::{PublicKey, Signed};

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
    #[error("{file}: its checkpoint is not signed by this installation's ledger key")]
    Forged { file: String },
    #[error("{file} has format {format}, and this sint reads format {FORMAT}; upgrade sint")]
    Newer { file: String, format: u64 },
    #[error("cannot read {file}: {cause}")]
    Unreadable { file: String, cause: io::Error },
}

#[derive(Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Summary {
    pub files: usize,
    pub entries: u64,
    /// Entries after their file's last checkpoint. They are chained, but nothing signed vouches for them.
    pub unsigned: u64,
}

/// Stops at the first fault. Read the checkpoints first: a running process only ever adds to its file.
pub fn verify(folder: &Path, checkpoints: Vec<(String, Signed)>, key: &PublicKey) -> Result<Summary, Fault> {
    let mut signed = BTreeMap::new();
    for (file, checkpoint) in checkpoints {
        let checkpoint = checkpoint.open::<Checkpoint>([key]).filter(|checkpoint| checkpoint.file == file);
        signed.insert(file.clone(), checkpoint.ok_or(Fault::Forged { file })?);
    }
    let mut summary = Summary::default();
    let names = file_names(folder).map_err(|cause| Fault::Unreadable { file: folder.display().to_string(), cause })?;
    for name in names {
        let checkpoint = signed.remove(&name);
        let file = File::open(folder.join(&name)).map_err(|cause| Fault::Unreadable { file: name.clone(), cause })?;
        let entries = verify_chain(&name, BufReader::with_capacity(1 << 18, file), checkpoint.as_ref())?;
        summary.files += 1;
        summary.entries += entries;
        summary.unsigned += entries - checkpoint.map_or(0, |checkpoint| checkpoint.entries);
    }
    match signed.pop_first() {
        Some((file, checkpoint)) => Err(Fault::Deleted { file, signed: checkpoint.entries }),
        None => Ok(summary),
    }
}

/// Returns the number of entries.
fn verify_chain(name: &str, mut lines: impl BufRead, checkpoint: Option<&Checkpoint>) -> Result<u64, Fault> {
    let file = || name.to_owned();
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
        if opening.is_some_and(|opening| opening.and_then(|opening| opening.file).as_deref() != Some(name)) {
            return Err(Fault::Misnamed { file: file() });
        }
        if checkpoint.is_some_and(|checkpoint| checkpoint.entries == entries && checkpoint.hash != hash) {
            return Err(Fault::Rewritten { file: file(), entry: entries });
        }
    }
    match checkpoint.filter(|checkpoint| checkpoint.entries > entries) {
        Some(checkpoint) => Err(Fault::Cut { file: file(), entry: entries + 1, signed: checkpoint.entries }),
        None => Ok(entries),
    }
}
