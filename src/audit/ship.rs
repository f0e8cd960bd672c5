//! Copies a replica's files to the database, where they outlive it.

use std::io::{self, Read};

use super::shelf::{files_in, read_part};
use super::verify::refuse_newer;
use super::{Ledger, Shelf, open_finished};
use crate::store::{Store, StoreError};

const PIECE: u64 = 256 * 1024;

impl Ledger {
    /// Makes the database's copy of a file `length` bytes long.
    ///
    /// It asks how long the copy is each time, so a commit whose answer was lost leaves neither a gap nor a double.
    pub(super) async fn ship(&self, store: &Store, name: &str, length: u64) -> Result<(), StoreError> {
        let path = self.folder.join(name);
        // A file that was deleted under this process gets its checkpoint all the same, which is what exposes that.
        if !store.is_shared() || !path.exists() {
            return Ok(());
        }
        let mut start = store.shipped_length(name).await?;
        while start < length {
            let mut piece = vec![0; PIECE.min(length - start) as usize];
            let mut read = || -> io::Result<_> {
                read_part(&path, start..length)?.read_exact(&mut piece)?;
                path.metadata()?.modified()
            };
            let written_at = read().map_err(sqlx::Error::Io)?;
            store.ship(name, start, &piece, written_at.into()).await?;
            start += piece.len() as u64;
        }
        Ok(())
    }

    /// Ships and deletes the files that nobody writes any more, those of a process that crashed among them.
    pub async fn ship_finished(&self, store: &Store) -> Result<(), StoreError> {
        if !store.is_shared() {
            return Ok(());
        }
        // An empty file may be one that its writer is about to lock.
        for file in files_in(&self.folder).map_err(sqlx::Error::Io)?.into_iter().filter(|file| file.bytes > 0) {
            let path = self.folder.join(&file.name);
            let is_known = || refuse_newer(&Shelf::Folder(self.folder.clone(), store.clone()), &file).is_ok();
            if let Some(finished) = open_finished(&path).filter(|_| is_known()) {
                self.ship(store, &file.name, finished.metadata().map_err(sqlx::Error::Io)?.len()).await?;
                std::fs::remove_file(path).map_err(sqlx::Error::Io)?;
            }
        }
        Ok(())
    }
}
