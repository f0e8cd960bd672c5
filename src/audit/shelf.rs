//! Where the ledger's files are read from. Lists, charts and verification work alike on all three places.
//!
//! Everything here blocks, so it belongs on a thread that relays no calls.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tokio::runtime::Handle;

use super::EXTENSION;
use crate::config::Config;
use crate::key::Signed;
use crate::store::{LedgerFile, Store, StoreError};

const BUFFER: usize = 256 * 1024;
/// How much one query asks for.
const FETCH: u64 = 4 * 1024 * 1024;

type Checkpoints = Vec<(String, Signed)>;

pub enum Shelf {
    /// With the store that has its checkpoints.
    Folder(PathBuf, Store),
    Database(Store),
    /// With where each of its files starts.
    Bundle {
        path: PathBuf,
        files: BTreeMap<String, (u64, LedgerFile)>,
        checkpoints: Checkpoints,
    },
}

impl Shelf {
    pub fn of(config: &Config, store: &Store) -> Self {
        if store.is_shared() {
            Self::Database(store.clone())
        } else {
            Self::Folder(config.layout.audit(), store.clone())
        }
    }

    /// Runs `read` where it may block.
    pub async fn with<T: Send + 'static>(self, read: impl FnOnce(&Self) -> T + Send + 'static) -> io::Result<T> {
        Ok(tokio::task::spawn_blocking(move || read(&self)).await?)
    }

    /// By name, which is the order in which they were started.
    pub(super) fn files(&self) -> io::Result<Vec<LedgerFile>> {
        let mut files = match self {
            Self::Folder(folder, _) => files_in(folder)?,
            Self::Database(store) => wait(store.shipped_files())?,
            Self::Bundle { files, .. } => files.values().map(|(_, file)| file.clone()).collect(),
        };
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// The checkpoints and the files, consistent with each other though processes write and prune meanwhile.
    pub(super) fn contents(&self) -> io::Result<(Checkpoints, Vec<LedgerFile>)> {
        // In this order, because a running process only ever adds to its file.
        let (mut checkpoints, files) = (self.checkpoints()?, self.files()?);
        let latest: BTreeMap<_, _> = self.checkpoints()?.into_iter().collect();
        for (name, signed) in &mut checkpoints {
            if files.binary_search_by(|file| file.name.cmp(name)).is_err() {
                latest.get(name).into_iter().for_each(|pruned| signed.clone_from(pruned));
            }
        }
        Ok((checkpoints, files))
    }

    fn checkpoints(&self) -> io::Result<Checkpoints> {
        match self {
            Self::Folder(_, store) | Self::Database(store) => wait(store.checkpoints()),
            Self::Bundle { checkpoints, .. } => Ok(checkpoints.clone()),
        }
    }

    pub(super) fn read<'a>(&'a self, file: &'a LedgerFile, range: Range<u64>) -> io::Result<Box<dyn BufRead + 'a>> {
        match self {
            Self::Folder(folder, _) => read_part(&folder.join(&file.name), range),
            Self::Database(store) => {
                Ok(Box::new(BufReader::new(Shipped { store, file, range, fetched: Cursor::default() })))
            }
            Self::Bundle { path, files, .. } => {
                let (start, _) = files.get(&file.name).ok_or(io::ErrorKind::NotFound)?;
                read_part(path, start + range.start..start + range.end)
            }
        }
    }
}

pub(super) fn read_part(path: &Path, range: Range<u64>) -> io::Result<Box<dyn BufRead>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    Ok(Box::new(BufReader::with_capacity(BUFFER, file.take(range.end.saturating_sub(range.start)))))
}

pub(super) fn files_in(folder: &Path) -> io::Result<Vec<LedgerFile>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str());
        // A file that is gone by now was pruned or shipped meanwhile.
        let about = path.metadata().ok().filter(|_| path.extension().is_some_and(|own| own == EXTENSION));
        if let Some((name, about)) = name.zip(about) {
            files.push(LedgerFile { name: name.to_owned(), bytes: about.len(), written_at: about.modified()?.into() });
        }
    }
    Ok(files)
}

fn wait<T>(query: impl Future<Output = Result<T, StoreError>>) -> io::Result<T> {
    Handle::try_current().map_err(io::Error::other)?.block_on(query).map_err(io::Error::other)
}

struct Shipped<'a> {
    store: &'a Store,
    file: &'a LedgerFile,
    /// What is still to be fetched.
    range: Range<u64>,
    fetched: Cursor<Vec<u8>>,
}

impl Read for Shipped<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.fetched.fill_buf()?.is_empty() && !self.range.is_empty() {
            let Range { start, end } = self.range;
            let (first, mut bytes) = wait(self.store.shipped_pieces(&self.file.name, start..end.min(start + FETCH)))?;
            bytes.truncate(usize::try_from(end - first).unwrap_or(usize::MAX));
            self.range.start = first + bytes.len() as u64;
            if self.range.start <= start {
                return Err(io::Error::other("part of it is missing; if retention has just deleted it, try again"));
            }
            self.fetched = Cursor::new(bytes);
            self.fetched.set_position(start - first);
        }
        self.fetched.read(into)
    }
}
