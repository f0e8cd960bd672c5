//! The front for a client that started this process and talks over its standard streams.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{Conversation, End, Peer, TokenSource};
use crate::gate::Unfit;
use crate::mcp::{Frame, Lines, Packet, RpcError};
use crate::upstream::{Kind, Outbox};

/// After the client closes its end: how long a server may take to come up, and then to answer.
const DRAIN: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(1));
/// How long a refused relay waits for the request that follows a `server/discover` or an early `initialize`.
const LINGER: Duration = Duration::from_secs(2);
const FLUSH: Duration = Duration::from_secs(2);

pub struct Client {
    input: Option<Box<dyn AsyncRead + Send + Unpin>>,
    lines: Lines,
    output: Outbox,
    writer: JoinHandle<std::io::Result<()>>,
}

impl Client {
    pub fn new(limit: usize) -> Self {
        let ((input, to), (output, drain)) = (standard_streams(), Outbox::new());
        Self { input: Some(input), lines: Lines::new(limit), output, writer: tokio::spawn(drain.write_lines(to)) }
    }

    async fn next(&mut self) -> Option<Packet> {
        loop {
            if let Some(packet) = self.lines.pop() {
                return Some(packet);
            }
            if self.input.as_mut()?.read_buf(self.lines.space()).await.unwrap_or(0) == 0 {
                self.input = None;
                self.lines.end();
            }
        }
    }

    /// Relays until the client leaves, `stop` comes, or the server is refused or ends, which is the error.
    pub async fn relay(
        mut self,
        conversation: Arc<Conversation>,
        token: TokenSource,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Unfit> {
        let output = self.output.clone();
        conversation.listen(0, output.clone());
        let reading = async {
            while let Some(packet) = self.next().await {
                conversation.receive(packet, Peer::new(token(), Some(token.clone()), output.clone(), 0)).await;
                output.room().await;
            }
            conversation.drain(DRAIN.0, DRAIN.1).await;
        };
        // In a task of its own, so that each message wakes one future and not four.
        let (watched, gone) = (conversation.clone(), output.clone());
        let mut over = tokio::spawn(async move {
            tokio::select! { _ = watched.ended() => {}, () = gone.closed() => {} }
        });
        tokio::select! { biased; () = reading => {}, _ = &mut over => {}, () = stop => {} }
        over.abort();
        let end = conversation.end();
        conversation.close().await;
        if let Some(End { unfit, told: false }) = conversation.end() {
            let _ = timeout(LINGER, self.answer_with(&unfit.to_rpc())).await;
        }
        self.flush().await;
        end.map_or(Ok(()), |end| Err(end.unfit))
    }

    /// For a relay that cannot start. Clients show only a generic error for a server that just exits.
    pub async fn refuse(mut self, error: &RpcError) {
        self.answer_with(error).await;
        self.flush().await;
    }

    /// Answers the first request. After `server/discover` it waits a little for the client's fallback too.
    async fn answer_with(&mut self, error: &RpcError) {
        let mut patience = Duration::from_secs(60);
        while let Ok(Some(packet)) = timeout(patience, self.next()).await {
            let Packet::One(Ok(Frame::Request(request))) = packet else { continue };
            self.output.send(error.answering(Some(request.id())), Kind::Answer(Some(error.code)));
            if request.method_name() != "server/discover" {
                return;
            }
            patience = LINGER;
        }
    }

    async fn flush(self) {
        self.output.finish();
        let _ = timeout(FLUSH, self.writer).await;
    }
}

type Streams = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

/// Pipes and sockets are polled directly. tokio's own handles cost a thread hand-off for every message.
#[cfg(unix)]
fn standard_streams() -> Streams {
    use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

    use rustix::fs::FileType;
    use tokio::net::unix::pipe;

    fn pollable(stream: BorrowedFd<'_>) -> Option<OwnedFd> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(stream).ok()?.st_mode);
        matches!(kind, FileType::Fifo | FileType::Socket).then(|| rustix::io::ioctl_fionbio(stream, true).ok())??;
        stream.try_clone_to_owned().ok()
    }
    let input = pollable(std::io::stdin().as_fd()).and_then(|fd| pipe::Receiver::from_owned_fd_unchecked(fd).ok());
    let output = pollable(std::io::stdout().as_fd()).and_then(|fd| pipe::Sender::from_owned_fd_unchecked(fd).ok());
    (
        input.map_or_else(|| Box::new(tokio::io::stdin()) as _, |input| Box::new(input) as _),
        output.map_or_else(|| Box::new(tokio::io::stdout()) as _, |output| Box::new(output) as _),
    )
}

#[cfg(not(unix))]
fn standard_streams() -> Streams {
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}
