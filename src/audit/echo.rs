//! A copy of the ledger on standard output, for a log collector.

use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

const BACKLOG: usize = 8192;

/// It has a thread of its own, because a collector that stops reading must not stop the calls.
pub(super) struct Echo {
    lines: SyncSender<Vec<u8>>,
    thread: JoinHandle<()>,
    behind: bool,
}

impl Echo {
    pub(super) fn start() -> Self {
        let (lines, queued) = sync_channel::<Vec<u8>>(BACKLOG);
        let thread =
            std::thread::spawn(move || drop(queued.iter().try_for_each(|line| std::io::stdout().write_all(&line))));
        Self { lines, thread, behind: false }
    }

    pub(super) fn send(&mut self, line: &[u8]) {
        let behind = self.lines.try_send(line.to_vec()).is_err();
        if behind && !self.behind {
            tracing::warn!("standard output is not being read, so it misses entries; the ledger's files have them all");
        }
        self.behind = behind;
    }

    /// Waits briefly for what is queued.
    pub(super) async fn finish(self) {
        drop(self.lines);
        let _ =
            tokio::time::timeout(std::time::Duration::from_secs(1), tokio::task::spawn_blocking(|| self.thread.join()))
                .await;
    }
}
