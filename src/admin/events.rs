//! Changes as server-sent events, whichever process made them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::request::Parts;
use axum::response::sse::{Event, Sse};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;

use super::auth::Admin;
use super::{ApprovalView, Problem, Shared};
use crate::approval::Power;
use crate::gate::Installation;
use crate::json;

const QUIET: Duration = Duration::from_secs(10);
/// A run of changes is sent in one go.
const PACE: Duration = Duration::from_millis(50);

/// Follow changes
///
/// `approval` carries a request that was opened or changed, and `change` says that anything in the store did. The
/// stream ends when its bearer does.
#[utoipa::path(get, path = "/v1/events", responses((status = 200, description = "Events", body = str, content_type = "text/event-stream"), Problem))]
pub(super) async fn events(
    State(installation): Shared,
    _: Admin,
    parts: Parts,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, Problem> {
    let (changes, seen) = (installation.changes(), installation.store.version().await?);
    let batches = stream::unfold(Follower { installation, parts, changes, seen }, Follower::next);
    Ok(Sse::new(stream::iter([Event::default().comment("")]).chain(batches.flat_map(stream::iter)).map(Ok)))
}

struct Follower {
    installation: Arc<Installation>,
    parts: Parts,
    changes: watch::Receiver<i64>,
    seen: i64,
}

impl Follower {
    async fn next(mut self) -> Option<(Vec<Event>, Self)> {
        tokio::time::sleep(PACE).await;
        let changed = tokio::time::timeout(QUIET, self.changes.changed()).await.is_ok();
        // Held calls have secrets in them, so a removed approver's stream must end too.
        Admin::authenticate(&self.parts, &self.installation, Power::Read).await.ok()?;
        if !changed {
            return Some((vec![Event::default().comment("")], self));
        }
        let version = *self.changes.borrow_and_update();
        let approvals = self.installation.store.requests_changed(self.seen, version).await.ok()?;
        self.seen = self.seen.max(version);
        let event = |name: &str, data: String| Event::default().event(name).data(data);
        let each =
            approvals.into_iter().map(|approval| event("approval", json::to_string(&ApprovalView::from(approval))));
        Some((each.chain([event("change", format!("{{\"version\":{version}}}"))]).collect(), self))
    }
}
