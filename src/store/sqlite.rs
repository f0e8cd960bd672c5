//! What only SQLite needs: a private file, connections that outlive no fault, and advice for its errors.

use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;
use url::Url;

use super::PATIENCE;

pub(super) const DAMAGED: &str =
    "it is damaged: restore it from a backup, or move it aside, which loses its requests, stops and revocations";

/// A connection keeps the pages that it read while the file was damaged, and stays read-only if it opened so.
static FAILED_AT: Mutex<Option<Instant>> = Mutex::new(None);

pub(super) fn note_failure() {
    *FAILED_AT.lock() = Some(Instant::now());
}

/// Tells when the store's name leads to another file, since connections would go on reading the old one.
pub(super) struct Whereabouts {
    path: PathBuf,
    identity: Mutex<Option<(u64, u64)>>,
}

impl Whereabouts {
    pub(super) fn of(path: &Path) -> Self {
        Self { path: path.to_owned(), identity: identity(path).into() }
    }

    pub(super) fn have_changed(&self) -> bool {
        let now = identity(&self.path);
        let changed = std::mem::replace(&mut *self.identity.lock(), now) != now;
        changed.then(note_failure).is_some()
    }
}

/// It must not open the file: closing any handle to it would drop SQLite's locks.
#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Windows lets nobody move a file that SQLite has open.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}

pub(super) async fn connect(path: &Path) -> sqlx::Result<AnyPool> {
    let url = Url::from_file_path(path).map_err(|()| sqlx::Error::Configuration("not a full path".into()))?;
    if url.has_host() {
        return Err(sqlx::Error::Configuration("SQLite needs a local disk; move SINT_HOME to one".into()));
    }
    AnyPoolOptions::new()
        // One may be a writer that waits for another process. Each has a thread and a cache.
        .max_connections(2)
        .acquire_timeout(PATIENCE)
        .test_before_acquire(false)
        .before_acquire(|_, about| {
            Box::pin(async move { Ok(FAILED_AT.lock().is_none_or(|at| about.age < at.elapsed())) })
        })
        .after_connect(|connection, _| {
            // Without this, the secrets of a settled call would stay in the file's free pages.
            Box::pin(async { sqlx::raw_sql("PRAGMA secure_delete = ON").execute(connection).await.map(drop) })
        })
        .connect(&format!("sqlite://{}", url.path()))
        .await
}

/// The next step, by SQLite's primary result code.
pub(super) fn advice(error: &sqlx::Error) -> Option<&'static str> {
    let own = error.as_database_error()?.try_downcast_ref::<sqlx::sqlite::SqliteError>()?;
    match sqlx::error::DatabaseError::code(own)?.parse::<u32>().ok()? & 0xff {
        10 | 13 => Some("the disk is full or failing: free some space"),
        8 | 14 => Some("it or its folder is read-only, or is not yours: make it writable"),
        11 | 26 => Some(DAMAGED),
        _ => None,
    }
}
