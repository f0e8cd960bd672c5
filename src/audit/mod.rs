//! The ledger: one append-only, hash-chained JSON Lines file for each process.
//!
//! The chain exposes an edit. Signed checkpoints in the store expose a file that was cut, deleted or rewritten whole.

mod approved;
mod bundle;
mod chart;
mod echo;
mod entry;
mod list;
mod prune;
mod shelf;
mod ship;
#[cfg(test)]
mod tests;
mod verify;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use approved::{Approved, Basis, signers};
pub use bundle::{PublicKeys, Report, export, verify_bundle};
pub use chart::{Bucket, Tally};
pub use entry::{Checkpoint, Entry, Event, FORMAT, Record};
pub use list::{Filter, Position, latest, to_csv};
use parking_lot::Mutex;
pub use shelf::Shelf;
pub use verify::{Fault, Summary, verify};

use crate::config::files;
use crate::digest::{Digest, random_id};
use crate::key::SecretKey;
use crate::store::{Store, StoreError};
use crate::time::Timestamp;

const EXTENSION: &str = "jsonl";
/// Retention works on whole files, so none may span too long.
const LONGEST_FILE: Duration = Duration::from_secs(24 * 3600);

/// Proof that an entry has reached the operating system. Only [`Ledger::append`] makes one.
pub struct Receipt(());

pub struct Ledger {
    folder: PathBuf,
    key: SecretKey,
    /// The size at which a file is left for the next.
    rotate: u64,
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
    /// The end of the file before, which the next one names.
    previous: Option<Checkpoint>,
    line: Vec<u8>,
    echo: Option<echo::Echo>,
    failing: bool,
}

#[derive(Clone)]
struct Chain {
    file: Arc<File>,
    head: Checkpoint,
    /// How many entries the store's checkpoint covers.
    saved: u64,
    bytes: u64,
    started: Timestamp,
    latest: Timestamp,
}

impl Ledger {
    pub fn new(folder: PathBuf, key: SecretKey, rotate: u64) -> Self {
        Self { folder, key, rotate, writer: Mutex::default(), saving: tokio::sync::Mutex::default() }
    }

    /// Only for a process whose standard output carries nothing else.
    pub fn echo_to_stdout(&self) {
        self.writer.lock().echo = Some(echo::Echo::start());
    }

    pub async fn finish_echo(&self) {
        let echo = self.writer.lock().echo.take();
        if let Some(echo) = echo {
            echo.finish().await;
        }
    }

    pub fn public_key(&self) -> crate::key::PublicKey {
        self.key.public()
    }

    /// Whether the last write failed.
    pub fn is_failing(&self) -> bool {
        self.writer.lock().failing
    }

    pub fn append(&self, at: Timestamp, entry: &Entry<'_>) -> io::Result<Receipt> {
        let writer = &mut *self.writer.lock();
        // Lists rely on each file being in the order of time, so a clock that goes back ends one.
        let is_over = |chain: &Chain| {
            chain.bytes >= self.rotate || at.since(chain.started) > LONGEST_FILE || at + list::SLACK < chain.latest
        };
        if writer.chain.as_ref().is_some_and(is_over) {
            writer.leave();
        }
        let written = self.start(writer, at).and_then(|()| writer.write(at, entry));
        writer.failing = written.is_err();
        // Half a line may be there. It stays the last of its file, where verification expects it.
        written.inspect_err(|_| writer.leave()).map_err(|error| io::Error::new(error.kind(), files::explained(&error)))
    }

    /// For a record whose loss must not change the outcome, such as that of a denial.
    pub fn note(&self, entry: &Entry<'_>) {
        if let Err(error) = self.append(Timestamp::now(), entry) {
            tracing::error!("cannot write to the ledger in {}: {error}", self.folder.display());
        }
    }

    /// Starts a file unless one is open.
    fn start(&self, writer: &mut Writer, at: Timestamp) -> io::Result<()> {
        if writer.chain.is_some() {
            return Ok(());
        }
        let name = format!("{}-{}.{EXTENSION}", at.to_string().replace([':', '-', '.'], ""), random_id::<4>());
        let (path, previous) = (self.folder.join(&name), writer.previous.clone());
        let head = Checkpoint { file: name.clone(), entries: 0, hash: Digest::default(), pruned: false };
        let file = Arc::new(files::open_private(&path)?);
        writer.chain = Some(Chain { file: file.clone(), head, saved: 0, bytes: 0, started: at, latest: at });
        let opening =
            Entry { format: Some(FORMAT), file: Some(&name), previous: previous.as_ref(), ..Entry::of(Event::Open) };
        // The lock says that the file is in use. And a synced entry is only on the disk if the name of its file is too.
        let claim = if cfg!(unix) { file.lock().and_then(|()| File::open(&self.folder)?.sync_all()) } else { Ok(()) };
        claim.and_then(|()| writer.write(at, &opening)).map(drop).inspect_err(|_| {
            writer.chain = None;
            let _ = std::fs::remove_file(&path);
        })
    }

    /// Waits until an entry is on the disk, under a signed checkpoint, and for a replica in the database.
    pub async fn secure(&self, receipt: Receipt, store: &Store) -> Result<Receipt, StoreError> {
        self.checkpoint(store).await.map(|()| receipt)
    }

    /// Signs the head of each chain that has grown, and saves that in the store.
    pub async fn checkpoint(&self, store: &Store) -> Result<(), StoreError> {
        let late = |_| sqlx::Error::Io(io::ErrorKind::TimedOut.into());
        tokio::time::timeout(crate::store::PATIENCE, self.save_heads(store)).await.map_err(late)?
    }

    async fn save_heads(&self, store: &Store) -> Result<(), StoreError> {
        let _saving = self.saving.lock().await;
        // An instance that is not ready gets no calls, so only this can find out that the disk is back.
        if self.is_failing() {
            let _ = self.append(Timestamp::now(), &Entry { code: Some("ledger_resumed"), ..Entry::of(Event::Admin) });
        }
        let grown: Vec<_> = {
            let mut writer = self.writer.lock();
            // Entries in a file that was deleted under this process would be lost unseen.
            if writer.chain.as_ref().is_some_and(|chain| !self.folder.join(&chain.head.file).exists()) {
                writer.leave();
            }
            writer.left.iter().chain(&writer.chain).filter(|chain| chain.saved < chain.head.entries).cloned().collect()
        };
        for Chain { file, head, bytes, .. } in grown {
            // A checkpoint ahead of the disk would make a power cut look like tampering.
            let synced = tokio::task::spawn_blocking(move || file.sync_data()).await.map_err(io::Error::from);
            synced.flatten().map_err(sqlx::Error::Io)?;
            self.ship(store, &head.file, bytes).await?;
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

impl Writer {
    fn write(&mut self, at: Timestamp, entry: &Entry<'_>) -> io::Result<Receipt> {
        let chain = self.chain.as_mut().ok_or(io::ErrorKind::NotFound)?;
        self.line.clear();
        self.line.shrink_to(16 * 1024);
        let hash = entry.write_line(chain.head.entries + 1, at, &chain.head.hash, &mut self.line)?;
        (&*chain.file).write_all(&self.line)?;
        (chain.head.entries, chain.head.hash) = (chain.head.entries + 1, hash);
        (chain.bytes, chain.latest) = (chain.bytes + self.line.len() as u64, chain.latest.max(at));
        self.echo.iter_mut().for_each(|echo| echo.send(&self.line));
        Ok(Receipt(()))
    }

    fn leave(&mut self) {
        if let Some(chain) = self.chain.take() {
            self.previous = Some(chain.head.clone());
            self.left.push(chain);
        }
    }
}

/// A file that no process is writing, and none will.
fn open_finished(path: &std::path::Path) -> Option<File> {
    let mut options = File::options();
    // Windows' locks would keep readers out. There, this open fails while the file has a writer.
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 0b101);
    options.read(true).open(path).ok().filter(|file| cfg!(windows) || file.try_lock().is_ok())
}
