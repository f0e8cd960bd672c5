//! JSON-RPC batches: each member is judged alone, and the answers go back as one array.

use std::sync::Arc;

use super::{Conversation, Peer};
use crate::mcp::{Frame, Malformed, RpcError, WITH_BATCHES, code};
use crate::upstream::{Kind, Outbox};

impl Conversation {
    pub(super) async fn receive_batch(self: &Arc<Self>, frames: Vec<Result<Frame, Malformed>>, peer: Peer) {
        // The revision is not known until an `initialize` that is under way has been answered.
        let opening = self.link().is_none_or(|link| link.version().is_none());
        if opening {
            tokio::task::yield_now().await;
            drop(self.turn.lock().await);
        }
        if self.link().and_then(|link| link.version()).as_deref() != Some(WITH_BATCHES) {
            let why =
                format!("sint refused this batch: only revision {WITH_BATCHES} has batches; send each message alone");
            return peer.fail(None, &RpcError::new(code::INVALID_REQUEST, why));
        }
        let (reply, mut members) = Outbox::new();
        for frame in frames {
            self.receive_one(frame, Peer { reply: reply.clone(), ..peer.clone() }).await;
        }
        self.tasks.spawn(async move {
            let mut answers = Vec::new();
            // A client that has gone must look gone to the members too, or a held one could still run.
            while let Some(message) = tokio::select! { next = members.next() => next, () = peer.reply.closed() => None }
            {
                match message.kind {
                    Kind::Answer(_) => answers.push(message.text),
                    Kind::Other => peer.reply.send(message.text, Kind::Other),
                }
                peer.reply.room().await;
            }
            if !answers.is_empty() {
                peer.reply.send(format!("[{}]", answers.join(",")), Kind::Answer(None));
            }
        });
    }
}
