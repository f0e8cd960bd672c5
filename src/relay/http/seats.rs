//! Who has which conversation: one for each session, or for each caller where there are no sessions.
//!
//! Every seat has a limit, an owner and an end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Refused;
use crate::gate::{Gate, Installation};
use crate::mcp::{STATELESS, WITH_INITIALIZE};
use crate::relay::{Backoff, Conversation, Lifetime};
use crate::upstream::{Drain, Outbox};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Session(String),
    Stateless { server: String, caller: String },
}

pub(super) struct Seat {
    key: Key,
    server: String,
    caller: String,
    conversation: Arc<Conversation>,
    has_child: bool,
    /// Which shared conversation it uses, if it uses one.
    place: Option<Place>,
    /// A session's own. Stateless requests each get another.
    number: u64,
    active: AtomicUsize,
    last_used: Mutex<Instant>,
    /// A session's messages that belong to no request, and the means to end the GET that is reading them.
    pub(super) stream: Option<(Outbox, Arc<tokio::sync::Mutex<Drain>>)>,
    pub(super) reader: Mutex<CancellationToken>,
    pub(super) ended: CancellationToken,
}

/// A request or stream under way. Its seat is not idle until this is dropped.
pub(super) struct Busy {
    pub(super) seat: Arc<Seat>,
    number: u64,
}

impl Busy {
    fn new(seat: Arc<Seat>, number: u64) -> Self {
        seat.active.fetch_add(1, Ordering::Relaxed);
        Self { seat, number }
    }

    pub(super) fn conversation(&self) -> &Arc<Conversation> {
        &self.seat.conversation
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn session_id(&self) -> Option<&str> {
        match &self.seat.key {
            Key::Session(id) => Some(id),
            Key::Stateless { .. } => None,
        }
    }
}

impl Clone for Busy {
    fn clone(&self) -> Self {
        Self::new(self.seat.clone(), self.number)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        *self.seat.last_used.lock() = Instant::now();
        self.seat.active.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Seat {
    fn idle_for(&self) -> Option<Duration> {
        (self.active.load(Ordering::Relaxed) == 0).then(|| self.last_used.lock().elapsed())
    }
}

/// A server, and the revision that its clients asked for.
type Place = (String, &'static str);
/// Each with how many seats use it.
type SharedConversations = HashMap<Place, (Arc<Conversation>, usize)>;

/// When there is no room, even another caller's seat makes way once it has been idle this long.
const ABANDONED: Duration = Duration::from_secs(300);

/// A session whose id the client has not been given yet. Dropped like this, nobody could ever use or end it.
pub(super) struct Unclaimed<'a>(pub(super) &'a Seats, pub(super) Option<Busy>);

impl Drop for Unclaimed<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|busy| self.0.end_session(busy));
    }
}

pub(super) struct Seats {
    installation: Arc<Installation>,
    seats: DashMap<Key, Arc<Seat>>,
    /// Held while seats are added or removed, so that the limits are exact.
    shared: Mutex<SharedConversations>,
    /// For each server and caller.
    backoffs: DashMap<(String, String), Backoff>,
    numbered: AtomicU64,
    closing: TaskTracker,
}

impl Seats {
    pub(super) fn new(installation: Arc<Installation>) -> Self {
        Self {
            installation,
            seats: DashMap::new(),
            shared: Mutex::default(),
            backoffs: DashMap::new(),
            numbered: AtomicU64::new(1),
            closing: TaskTracker::new(),
        }
    }

    fn next_number(&self) -> u64 {
        self.numbered.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn session(&self, id: &str, server: &str, caller: &str) -> Option<Busy> {
        let seat = self
            .seats
            .get(&Key::Session(id.to_owned()))
            .filter(|seat| seat.server == server && seat.caller == caller)?;
        Some(Busy::new(seat.clone(), seat.number))
    }

    pub(super) fn open_session(&self, server: &str, caller: &str, asked_for: &str) -> Result<Busy, Refused> {
        let revision = WITH_INITIALIZE.into_iter().find(|known| *known == asked_for).unwrap_or_default();
        self.seat(Key::Session(crate::digest::random_id::<16>()), server, caller, revision)
    }

    pub(super) fn stateless(&self, server: &str, caller: &str) -> Result<Busy, Refused> {
        let key = Key::Stateless { server: server.to_owned(), caller: caller.to_owned() };
        let known = self.seats.get(&key).map(|seat| Busy::new(seat.clone(), self.next_number()));
        known.map_or_else(|| self.seat(key, server, caller, STATELESS), Ok)
    }

    fn seat(&self, key: Key, server: &str, caller: &str, revision: &'static str) -> Result<Busy, Refused> {
        let (mut conversations, number) = (self.shared.lock(), self.next_number());
        if let Some(seat) = self.seats.get(&key) {
            return Ok(Busy::new(seat.clone(), number));
        }
        let settings = &self.installation.rules().config.settings;
        let (has_child, shared) =
            settings.servers.get(server).map_or((false, false), |own| (own.url.is_none(), own.share));
        let place = shared.then(|| (server.to_owned(), revision));
        if self.seats.len() >= settings.limits.sessions {
            self.evict(&mut conversations, caller, |_| true, "`limits.sessions`")?;
        }
        let starts_child = has_child && !place.as_ref().is_some_and(|place| conversations.contains_key(place));
        if starts_child && self.children() >= settings.limits.children {
            self.evict(&mut conversations, caller, |seat| seat.has_child && seat.place.is_none(), "`limits.children`")?;
        }
        let backoff = self.backoffs.entry((server.to_owned(), caller.to_owned())).or_default().clone();
        let fresh = || Conversation::new(Gate::new(self.installation.clone(), server), Lifetime::Daemon, backoff);
        let conversation = if let Some(place) = &place {
            let (conversation, users) = conversations.entry(place.clone()).or_insert_with(|| (fresh(), 0));
            *users += 1;
            conversation.clone()
        } else {
            fresh()
        };
        let stream = (revision != STATELESS).then(Outbox::new).map(|(outbox, drain)| {
            outbox.set_attended(false);
            conversation.listen(number, outbox.clone());
            (outbox, Arc::new(drain.into()))
        });
        let (server, caller, active, last_used) =
            (server.to_owned(), caller.to_owned(), 0.into(), Instant::now().into());
        let (reader, ended) = Default::default();
        let seat = Arc::new(Seat {
            key: key.clone(),
            server,
            caller,
            conversation,
            has_child,
            place,
            number,
            active,
            last_used,
            stream,
            reader,
            ended,
        });
        let busy = Busy::new(seat.clone(), number);
        self.seats.insert(key, seat);
        Ok(busy)
    }

    /// Few clients end their sessions, so a caller's oldest idle one makes way for its new one.
    fn evict(
        &self,
        conversations: &mut SharedConversations,
        caller: &str,
        frees: impl Fn(&Seat) -> bool,
        limit: &str,
    ) -> Result<(), Refused> {
        let own = self
            .seats
            .iter()
            .filter(|seat| frees(seat) && (seat.caller == caller || seat.idle_for() > Some(ABANDONED)));
        let oldest = own.filter_map(|seat| Some((seat.idle_for()?, seat.key.clone()))).max_by_key(|(idle, _)| *idle);
        let (_, key) = oldest.ok_or_else(|| Refused::busy(format!("sint is at {limit}; try again later")))?;
        self.remove(conversations, &key);
        Ok(())
    }

    fn children(&self) -> usize {
        self.seats
            .iter()
            .filter(|seat| seat.has_child)
            .map(|seat| Arc::as_ptr(&seat.conversation))
            .collect::<HashSet<_>>()
            .len()
    }

    fn remove(&self, conversations: &mut SharedConversations, key: &Key) {
        let Some((_, seat)) = self.seats.remove(key) else { return };
        seat.ended.cancel();
        seat.conversation.leave(seat.number);
        if let Some(place) = &seat.place
            && let Some((_, users)) = conversations.get_mut(place)
        {
            *users -= 1;
            if *users > 0 {
                return;
            }
            conversations.remove(place);
        }
        self.closing.spawn(async move { seat.conversation.close().await });
    }

    pub(super) fn end_session(&self, busy: &Busy) {
        self.remove(&mut self.shared.lock(), &busy.seat.key);
    }

    /// Ends seats that have been idle too long, or whose server has left the config.
    pub(super) fn sweep(&self) {
        let (mut conversations, settings) = (self.shared.lock(), &self.installation.rules().config.settings);
        let is_over = |seat: &Seat| {
            seat.idle_for().is_some_and(|idle| idle >= settings.limits.idle.0)
                || !settings.servers.contains_key(&seat.server)
        };
        let over: Vec<_> = self.seats.iter().filter(|seat| is_over(seat)).map(|seat| seat.key.clone()).collect();
        over.iter().for_each(|key| self.remove(&mut conversations, key));
        self.backoffs.retain(|_, backoff| !backoff.is_clear());
        self.installation.metrics.set_seats(self.seats.len(), self.children());
    }

    pub(super) async fn close_all(&self, patience: Duration) {
        let seats: Vec<_> = self.seats.iter().map(|seat| seat.clone()).collect();
        let draining =
            futures_util::future::join_all(seats.iter().map(|seat| seat.conversation.drain(patience, patience)));
        let _ = tokio::time::timeout(patience, draining).await;
        // Closed before the seats go, so that what is still open is answered and not just cancelled.
        futures_util::future::join_all(seats.iter().map(|seat| seat.conversation.close())).await;
        let keys: Vec<_> = self.seats.iter().map(|seat| seat.key.clone()).collect();
        keys.iter().for_each(|key| self.remove(&mut self.shared.lock(), key));
        self.closing.close();
        self.closing.wait().await;
    }
}
