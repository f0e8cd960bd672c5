//! The ledger: one append-only, hash-chained JSON Lines file for each process.
//!
//! The chain exposes an edit. Signed checkpoints in the store expose a file that was cut, deleted or rewritten whole.

mod entry;
mod list;
#[cfg(test)]
mod tests;
mod verify;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

pub use entry::{Checkpoint, Entry, Event, FORMAT, Record};
pub use list::{Filter, latest};
use parking_lot::Mutex;
pub use verify::{Fault, Summary, verify};

use crate::config::files;
use crate::digest::{Digest, random_id};
use crate::key::SecretKey;
use crate::store::{Store, StoreError};
use crate::time::Timestamp;

const EXTENSION: &str = "jsonl";

/// Proof that an entry has reached the operating system. Only [`Ledger::append`] makes one.
pub struct Receipt(Arc<File>);

impl Receipt {
    /// Waits until it has reached the disk.
    pub async fn synced(self) -> io::Result<Self> {
        tokio::task::spawn_blocking(move || self.0.sync_data().map(|()| self)).await?
    }
}

pub struct Ledger {
    folder: PathBuf,
    key: SecretKey,
    writer: Mutex<Writer>,
    /// Held while checkpoints are saved, so that an older one never replaces a newer.
    saving: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Writer {
    /// Made on first use, so that a process which records nothing leaves no file.
    chain: Option<Chain>,
    /// Files that were left, and whose last checkpoint is not yet in the store.
    left: Vec<Chain>,
    line: Vec<u8>,
}

#[derive(Clone)]
struct Chain {
    file: Arc<File>,
    head: Checkpoint,
    /// How many entries the store's checkpoint covers.
    saved: u64,
}

impl Ledger {
    pub fn new(folder: PathBuf, key: SecretKey) -> Self {
        Self { folder, key, writer: Mutex::default(), saving: tokio::sync::Mutex::default() }
    }

    pub fn append(&self, at: Timestamp, entry: &Entry<'_>) -> io::Result<Receipt> {
        let mut writer = self.writer.lock();
        let Writer { chain, left, line } = &mut *writer;
        let current = match chain {
            Some(current) => current,
            None => chain.insert(self.start(at, line)?),
        };
        match current.write(at, entry, line) {
            Ok(()) => Ok(Receipt(current.file.clone())),
            Err(error) => {
                // Half a line may be there. It stays the last of its file, where verification expects it.
                left.extend(chain.take());
                Err(error)
            }
        }
    }

    /// For a record whose loss must not change the outcome, such as that of a denial.
    pub fn note(&self, entry: &Entry<'_>) {
        if let Err(error) = self.append(Timestamp::now(), entry) {
            tracing::error!("cannot write to the ledger in {}: {error}", self.folder.display());
        }
    }

    fn start(&self, at: Timestamp, line: &mut Vec<u8>) -> io::Result<Chain> {
        let name = format!("{}-{}.{EXTENSION}", at.to_string().replace([':', '-', '.'], ""), random_id::<4>());
        let path = self.folder.join(&name);
        let head = Checkpoint { file: name.clone(), entries: 0, hash: Digest::default() };
        let mut chain = Chain { file: Arc::new(files::open_private(&path)?), head, saved: 0 };
        let opening = Entry { format: Some(FORMAT), file: Some(&name), ..Entry::of(Event::Open) };
        // A synced entry is only on the disk if the name of its file is too.
        let named = || if cfg!(unix) { File::open(&self.folder)?.sync_all() } else { Ok(()) };
        chain.write(at, &opening, line).and_then(|()| named()).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        Ok(chain)
    }

    /// Signs the head of each chain that has grown, and saves that in the store.
    pub async fn checkpoint(&self, store: &Store) -> Result<(), StoreError> {
        let _saving = self.saving.lock().await;
        let grown: Vec<_> = {
            let mut writer = self.writer.lock();
            // Entries in a file that was deleted under this process would be lost unseen.
            let deleted = writer.chain.take_if(|chain| !self.folder.join(&chain.head.file).exists());
            writer.left.extend(deleted);
            writer.left.iter().chain(&writer.chain).filter(|chain| chain.saved < chain.head.entries).cloned().collect()
        };
        for Chain { file, head, .. } in grown {
            // A checkpoint ahead of the disk would make a power cut look like tampering.
            Receipt(file).synced().await.map_err(sqlx::Error::Io)?;
            store.save_checkpoint(&head.file, &self.key.sign(&head)).await?;
            let mut writer = self.writer.lock();
            let Writer { chain, left, .. } = &mut *writer;
            left.iter_mut()
                .chain(chain)
                .filter(|own| own.head.file == head.file)
                .for_each(|own| own.saved = head.entries);
        }
        self.writer.lock().left.retain(|chain| chain.saved < chain.head.entries);
        Ok(())
    }
}

impl Chain {
    fn write(&mut self, at: Timestamp, entry: &Entry<'_>, line: &mut Vec<u8>) -> io::Result<()> {
        line.clear();
        let hash = entry.write_line(self.head.entries + 1, at, &self.head.hash, line)?;
        let written = (&*self.file).write_all(line);
        line.clear();
        line.shrink_to(16 * 1024);
        written?;
        (self.head.entries, self.head.hash) = (self.head.entries + 1, hash);
        Ok(())
    }
}

/// The names of the ledger's files, oldest first.
fn file_names(folder: &std::path::Path) -> io::Result<Vec<String>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.extend(entry?.file_name().into_string().ok().filter(|name| name.ends_with(&format!(".{EXTENSION}"))));
    }
    names.sort();
    Ok(names)
}
