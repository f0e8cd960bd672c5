//! Retention: deletes old files, and leaves a signed statement of each so that the rest still verifies.

use std::fs::File;
use std::io::BufReader;
use std::time::Duration;

use super::verify::verify_chain;
use super::{Checkpoint, Entry, Event, Ledger, file_names};
use crate::store::{Store, StoreError};
use crate::time::Timestamp;

impl Ledger {
    /// Deletes the files that no process is writing and that have had no entry for `keep`.
    pub async fn prune(&self, store: &Store, keep: Duration) -> Result<(), StoreError> {
        let cutoff = Timestamp::now().minus(keep);
        let is_old = |name: &String| {
            self.folder
                .join(name)
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|at| Timestamp::from(at) < cutoff)
        };
        for name in file_names(&self.folder).map_err(sqlx::Error::Io)?.into_iter().filter(is_old) {
            let path = self.folder.join(&name);
            let Some(file) = File::open(&path).ok().filter(|file| file.try_lock().is_ok()) else { continue };
            let signed = store.checkpoint(&name).await?.map(|signed| signed.open::<Checkpoint>([&self.key.public()]));
            let own = name.clone();
            let checked = tokio::task::spawn_blocking(move || match signed {
                Some(None) => Err(super::Fault::Forged { file: own }),
                signed => verify_chain(&own, BufReader::new(file), signed.flatten().as_ref()),
            });
            // Deleting a file that fails would destroy the evidence.
            match checked.await {
                Ok(Ok(chain)) => {
                    store.save_checkpoint(&name, &self.key.sign(&Checkpoint { pruned: true, ..chain.head })).await?;
                    std::fs::remove_file(&path).map_err(sqlx::Error::Io)?;
                    self.note(&Entry { code: Some("ledger_pruned"), detail: Some(&name), ..Entry::of(Event::Admin) });
                }
                Ok(Err(fault)) => tracing::error!("kept past its retention: {fault}"),
                Err(_) => {}
            }
        }
        Ok(())
    }
}
