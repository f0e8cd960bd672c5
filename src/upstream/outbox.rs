//! A queue of messages for one peer.
//!
//! Sending never waits, so routing needs no `await`. Memory stays bounded because whoever reads the messages that
//! end up here waits for [`Outbox::room`] before reading more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc};

use super::remote::Route;

const FULL: usize = 1024 * 1024;
/// Small messages that are ready together are written together, up to this size.
const BATCH: usize = 64 * 1024;

#[derive(Debug)]
pub struct Outgoing {
    pub text: String,
    pub kind: Kind,
    pub(super) route: Option<Box<Route>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// With its code, if it is an error.
    Answer(Option<i64>),
    Other,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    shrunk: Notify,
    unattended: AtomicBool,
}

#[derive(Clone)]
pub struct Outbox {
    sender: mpsc::UnboundedSender<Outgoing>,
    backlog: Arc<Backlog>,
}

/// The receiving end. It ends when every [`Outbox`] is dropped.
pub struct Drain {
    receiver: mpsc::UnboundedReceiver<Outgoing>,
    backlog: Arc<Backlog>,
}

impl Outbox {
    pub fn new() -> (Self, Drain) {
        let ((sender, receiver), backlog) = (mpsc::unbounded_channel(), Arc::<Backlog>::default());
        (Self { sender, backlog: backlog.clone() }, Drain { receiver, backlog })
    }

    /// To a peer that has gone, this does nothing.
    pub fn send(&self, text: String, kind: Kind) {
        self.push(Outgoing { text, kind, route: None });
    }

    pub(super) fn push(&self, message: Outgoing) {
        if self.is_attended() || self.backlog.bytes.load(Ordering::Relaxed) <= FULL {
            self.backlog.bytes.fetch_add(message.text.len(), Ordering::Relaxed);
            let _ = self.sender.send(message);
        }
    }

    /// Ends [`Drain::write_lines`] after what is queued, whoever else still holds this outbox.
    pub fn finish(&self) {
        self.send(String::new(), Kind::Other);
    }

    /// While nobody reads it, nobody waits for it: what does not fit is dropped.
    pub fn set_attended(&self, attended: bool) {
        self.backlog.unattended.store(!attended, Ordering::Relaxed);
        self.backlog.shrunk.notify_waiters();
    }

    fn is_attended(&self) -> bool {
        !self.backlog.unattended.load(Ordering::Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.backlog.bytes.load(Ordering::Relaxed) > FULL && self.is_attended() && !self.is_closed()
    }

    pub async fn room(&self) {
        while self.is_full() {
            let shrunk = self.backlog.shrunk.notified();
            if self.is_full() {
                tokio::select! { () = shrunk => {}, () = self.closed() => {} }
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub async fn closed(&self) {
        self.sender.closed().await;
    }
}

impl Drain {
    pub async fn next(&mut self) -> Option<Outgoing> {
        self.receiver.recv().await.inspect(|message| self.taken(message))
    }

    fn taken(&self, message: &Outgoing) {
        if self.backlog.bytes.fetch_sub(message.text.len(), Ordering::Relaxed) > FULL {
            self.backlog.shrunk.notify_waiters();
        }
    }

    /// Writes one message a line until the queue ends, or an empty message ends it early.
    pub async fn write_lines(mut self, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
        while let Some(Outgoing { text: mut lines, .. }) = self.next().await {
            let mut last = lines.is_empty();
            lines.push_str(if last { "" } else { "\n" });
            while lines.len() < BATCH
                && !last
                && let Ok(more) = self.receiver.try_recv()
            {
                self.taken(&more);
                last = more.text.is_empty();
                lines.extend([more.text.as_str(), if last { "" } else { "\n" }]);
            }
            to.write_all(lines.as_bytes()).await?;
            to.flush().await?;
            if last {
                break;
            }
        }
        Ok(())
    }
}
