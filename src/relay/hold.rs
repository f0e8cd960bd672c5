//! Keeps a call waiting for approval, and runs it only while its caller still waits.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Conversation, Peer};
use crate::gate::Escalation;
use crate::mcp::{self, Era, Persona, meta};
use crate::upstream::Kind;

const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Progress may only rise, so sint's own steps are too small to get in the way of the server's.
const PROGRESS_STEP: f64 = 1.0 / 1_048_576.0;
/// How far past the wait a call may still start. Clients give up not much later, and some do so in silence.
const OVERRUN: Duration = Duration::from_secs(4);

impl Conversation {
    pub(super) async fn hold(self: &Arc<Self>, mut escalation: Escalation, peer: &Peer, cancelled: &CancellationToken) {
        let request = escalation.request();
        let client = match (request.era(), self.link()) {
            (Era::Initialize, Some(link)) => link.persona(peer.session),
            _ => Persona::of(request),
        };
        let deadline =
            Instant::now() + self.gate.installation().rules().config.settings.approval.wait_for(client.name());
        let token = request.meta(meta::PROGRESS).map(|token| token.raw().to_owned());
        let is_gone = || cancelled.is_cancelled() || peer.reply.is_closed();
        let mut progress = None;
        loop {
            let patience = async {
                tokio::select! {
                    () = sleep_until(deadline) => {}
                    () = cancelled.cancelled() => {}
                    () = peer.reply.closed() => {}
                    () = self.leaving.cancelled() => {}
                    () = report_progress(token.as_deref(), &mut progress, peer) => {}
                }
            };
            let approved = match self.gate.approved(&escalation, patience).await {
                _ if is_gone() => return,
                Ok(approved) => approved,
                Err(denial) => {
                    // With the server gone, "call again once approved" would hide what the client needs to know.
                    let gone = self.end().map(|end| end.unfit.to_rpc());
                    return gone
                        .map_or_else(|| peer.deny(&denial), |gone| peer.fail(Some(escalation.request().id()), &gone));
                }
            };
            let mut opener = self.turn.lock().await;
            self.link().inspect(|link| link.doubt());
            let link = match self.ready(&mut opener, escalation.request()).await {
                _ if is_gone() => return,
                Ok(link) => link,
                Err(miss) => return self.answer_miss(miss, escalation.request().id(), peer),
            };
            if self.leaving.is_cancelled() || Instant::now() > deadline + OVERRUN {
                return peer.deny(&self.gate.too_late(&escalation, &approved));
            }
            let token = peer.renewed.as_ref().map_or_else(|| peer.token.clone(), |renewed| renewed());
            match (self.gate.spend(&token, &mut escalation, approved).await, link) {
                _ if is_gone() => return,
                (Ok(Some(admitted)), Some(link)) => return link.forward(admitted, peer.clone(), progress),
                (Ok(_), _) => {}
                (Err(denial), _) => return peer.deny(&denial),
            }
        }
    }
}

/// Never returns.
async fn report_progress(token: Option<&str>, last: &mut Option<f64>, peer: &Peer) {
    let Some(token) = token else { return std::future::pending().await };
    loop {
        let progress = *last.insert(last.unwrap_or(0.0) + PROGRESS_STEP);
        let params = format!(r#"{{"progressToken":{token},"progress":{progress},"message":"Waiting for approval"}}"#);
        peer.reply.send(mcp::notification("notifications/progress", &params), Kind::Other);
        sleep(PROGRESS_EVERY).await;
    }
}
