//! Retention: deletes old files, and leaves a signed statement of each so that the rest still verifies.

use std::time::Duration;

use super::verify::verify_chain;
use super::{Checkpoint, Entry, Event, Fault, Ledger, Shelf, open_finished};
use crate::config::Config;
use crate::store::{Store, StoreError};
use crate::time::Timestamp;

impl Ledger {
    /// Deletes the files that have had no entry for `keep`, unless a process here is still writing them.
    pub async fn prune(&self, config: &Config, store: &Store, keep: Duration) -> Result<(), StoreError> {
        let (cutoff, shelf) = (Timestamp::now().minus(keep), || Shelf::of(config, store));
        let files = shelf().with(Shelf::files).await.flatten().map_err(sqlx::Error::Io)?;
        for file in files.into_iter().filter(|file| file.written_at < cutoff) {
            let (name, path) = (file.name.clone(), self.folder.join(&file.name));
            let finished = open_finished(&path);
            if finished.is_none() && path.exists() {
                continue;
            }
            let signed = store.checkpoint(&name).await?.map(|signed| signed.open::<Checkpoint>([&self.key.public()]));
            let checked = shelf().with(move |shelf| match signed {
                Some(None) => Err(Fault::Forged { file: file.name }),
                signed => verify_chain(shelf, &file, signed.flatten().as_ref(), |_, _| Ok(())),
            });
            // Deleting a file that fails would destroy the evidence.
            match checked.await.map_err(sqlx::Error::Io)? {
                Ok(chain) => {
                    store.save_checkpoint(&name, &self.key.sign(&Checkpoint { pruned: true, ..chain.head })).await?;
                    match store.is_shared() {
                        true => store.delete_shipped(&name).await?,
                        false => std::fs::remove_file(&path).map_err(sqlx::Error::Io)?,
                    }
                    self.note(&Entry { code: Some("ledger_pruned"), detail: Some(&name), ..Entry::of(Event::Admin) });
                }
                Err(fault) => tracing::error!("kept past its retention: {fault}"),
            }
        }
        Ok(())
    }
}
