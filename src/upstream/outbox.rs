//! A queue of messages for one peer.
//!
//! Sending never waits, so routing needs no `await`. Memory stays bounded because whoever reads the messages that
//! end up here waits for [`Outbox::room`] before reading more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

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

/// Every HTTP request has one of these, and a channel would cost it several allocations.
#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// There may be room, or the reader has gone.
    changed: Notify,
}

#[derive(Default)]
struct State {
    messages: VecDeque<Outgoing>,
    bytes: usize,
    senders: usize,
    reader: Option<Waker>,
    unattended: bool,
    closed: bool,
}

pub struct Outbox(Arc<Shared>);

/// The receiving end. It ends when every [`Outbox`] is dropped.
pub struct Drain(Arc<Shared>);

impl Outbox {
    pub fn new() -> (Self, Drain) {
        let shared = Arc::<Shared>::default();
        (Self::of(&shared), Drain(shared))
    }

    fn of(shared: &Arc<Shared>) -> Self {
        shared.state.lock().senders += 1;
        Self(shared.clone())
    }

    /// To a peer that has gone, this does nothing.
    pub fn send(&self, text: String, kind: Kind) {
        self.push(Outgoing { text, kind, route: None });
    }

    pub(super) fn push(&self, message: Outgoing) {
        let mut state = self.0.state.lock();
        if !state.closed && (!state.unattended || state.bytes <= FULL) {
            state.bytes += message.text.len();
            state.messages.push_back(message);
            state.reader.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Ends [`Drain::write_lines`] after what is queued, whoever else still holds this outbox.
    pub fn finish(&self) {
        self.send(String::new(), Kind::Other);
    }

    /// While nobody reads it, nobody waits for it: what does not fit is dropped.
    pub fn set_attended(&self, attended: bool) {
        self.0.state.lock().unattended = !attended;
        self.0.changed.notify_waiters();
    }

    pub fn is_full(&self) -> bool {
        let state = self.0.state.lock();
        state.bytes > FULL && !state.unattended && !state.closed
    }

    pub async fn room(&self) {
        self.until(|| !self.is_full()).await;
    }

    pub fn is_closed(&self) -> bool {
        self.0.state.lock().closed
    }

    pub async fn closed(&self) {
        self.until(|| self.is_closed()).await;
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            let changed = self.0.changed.notified();
            if !holds() {
                changed.await;
            }
        }
    }
}

impl Clone for Outbox {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let state = &mut *self.0.state.lock();
        state.senders -= 1;
        state.reader.take_if(|_| state.senders == 0).into_iter().for_each(Waker::wake);
    }
}

impl Drain {
    pub async fn next(&mut self) -> Option<Outgoing> {
        std::future::poll_fn(|context| self.take(Some(context.waker()))).await
    }

    fn take(&self, reader: Option<&Waker>) -> Poll<Option<Outgoing>> {
        let mut state = self.0.state.lock();
        let Some(message) = state.messages.pop_front() else {
            state.reader = reader.cloned();
            return if state.senders == 0 { Poll::Ready(None) } else { Poll::Pending };
        };
        if state.bytes > FULL {
            self.0.changed.notify_waiters();
        }
        state.bytes -= message.text.len();
        Poll::Ready(Some(message))
    }

    /// Writes one message a line until the queue ends, or an empty message ends it early.
    pub async fn write_lines(mut self, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
        while let Some(Outgoing { text: mut lines, .. }) = self.next().await {
            let mut last = lines.is_empty();
            lines.push_str(if last { "" } else { "\n" });
            while lines.len() < BATCH
                && !last
                && let Poll::Ready(Some(more)) = self.take(None)
            {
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

impl Drop for Drain {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        (state.closed, state.messages) = (true, VecDeque::new());
        self.0.changed.notify_waiters();
    }
}
