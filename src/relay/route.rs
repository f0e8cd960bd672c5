//! Takes each message from the server to the client that it is for, under that client's ids.

use std::collections::BTreeSet;

use super::link::{Asked, Books, Link, Open};
use crate::json::{Edit, Json};
use crate::mcp::{Era, Frame, Id, Method, Notification, Request, Response, RpcError, ServerNotice, code, meta};
use crate::text::brief;
use crate::upstream::{Event, Failure, Inbox, Kind, Outbox};

/// How many messages may wait for the answer to `initialize`, and how many requests for the client's answers.
const MAX_PENDING: usize = 256;

impl Link {
    /// Runs until the server is gone, and then answers every open request.
    pub(super) async fn pump(&self, mut inbox: Inbox) -> Failure {
        let failure = loop {
            let sent_to = match inbox.next().await {
                Ok(Event::Frame(Frame::Response(response), _)) => self.response(response).await,
                Ok(Event::Frame(Frame::Notification(notification), about)) => self.notification(notification, about),
                Ok(Event::Frame(Frame::Request(request), about)) => self.request(request, about),
                Ok(Event::Failed(number, failure)) => self.take(number).map(|open| self.fail(open, &failure)),
                Err(failure) => break failure,
            };
            // One slow reader must not hold up a server that others use too.
            let sent_to = sent_to.filter(|to| to.is_full() && !self.is_shared());
            if sent_to.is_some() || self.upstream.is_flooded() {
                let room = async {
                    sent_to.as_ref()?.room().await;
                    Some(())
                };
                // A client that never reads must not keep a server alive that has been told to end.
                tokio::select! { _ = async { tokio::join!(room, self.upstream.ebb()) } => {}, () = self.upstream.over() => {} }
            }
        };
        let open = {
            let mut books = self.books.lock();
            books.failure = Some(failure.clone());
            std::mem::take(&mut books.open)
        };
        open.into_values().for_each(|open| drop(self.fail(open, &failure)));
        self.answered.notify_waiters();
        self.over.cancel();
        failure
    }

    fn take(&self, number: u64) -> Option<Open> {
        self.books.lock().close(number)
    }

    fn fail(&self, open: Open, failure: &Failure) -> Outbox {
        let caution = if open.method == Method::CallTool { ". The call may or may not have run" } else { "" };
        open.peer.fail(Some(&open.id), &RpcError::new(code::SERVER_FAILED, format!("No answer: {failure}{caution}.")));
        self.answered.notify_waiters();
        open.peer.reply
    }

    async fn response(&self, response: Response) -> Option<Outbox> {
        let Open { id, peer, ticket, method, .. } = self.take(response.number()?)?;
        match self.gate.release(&ticket, &response).await {
            Ok(mut edits) => {
                if method == Method::Listen {
                    let tag = response.result().and_then(|result| result.path(&["_meta", meta::SUBSCRIPTION]));
                    edits.extend(tag.map(|tag| tag.replace_with(id.raw())));
                }
                let kind = Kind::Answer(response.error().map(|error| error.code));
                peer.reply.send(response.restored(&id, edits), kind);
            }
            Err(error) => {
                peer.fail(Some(&id), &error);
                self.retire_if_stopped();
            }
        }
        self.answered.notify_waiters();
        Some(peer.reply)
    }

    /// `about` is the request on whose stream it came, where the transport has streams.
    fn notification(&self, notification: Notification, about: Option<u64>) -> Option<Outbox> {
        let notice = ServerNotice::named(&notification.method_name());
        if notice == ServerNotice::ListChanged {
            self.doubt();
        }
        let mut edits = self.gate.screen(notification.document());
        let mut books = self.books.lock();
        let subscription = notification.param("_meta").and_then(|all| all.get(meta::SUBSCRIPTION));
        let to = match notice {
            ServerNotice::Unknown => {
                tracing::warn!("dropped `{}`, which is no MCP notification", brief(&notification.method_name(), 64));
                return None;
            }
            ServerNotice::Progress => self.progress(&mut books, &notification, &mut edits)?,
            ServerNotice::Cancelled if self.opened_as.era == Era::Stateless => {
                edits.extend(subscription.and_then(|tag| restore(&books, tag)).map(|(edit, _)| edit));
                let number = notification.param("requestId")?;
                let (edit, to) = restore(&books, number)?;
                // This is how a server ends a subscription, and no answer need follow.
                let listen = number
                    .raw()
                    .parse()
                    .ok()
                    .filter(|number| books.open.get(number).is_some_and(|open| open.method == Method::Listen));
                books.close(listen?);
                edits.push(edit);
                Some(to)
            }
            ServerNotice::Cancelled => {
                let Asked { session, .. } = books.asked.remove(&Id::new(notification.param("requestId")?)?.key())?;
                Some(self.listeners.lock().get(&session)?.clone())
            }
            _ if subscription.is_some() => {
                let (edit, to) = restore(&books, subscription?)?;
                edits.push(edit);
                Some(to)
            }
            ServerNotice::Incidental => Some(self.addressee(&books, about)?.1),
            ServerNotice::General
                if self.is_shared()
                    && let Some(uri) = notification.param("uri").and_then(Json::as_str) =>
            {
                let sessions: BTreeSet<_> = books
                    .subscribed
                    .iter()
                    .filter(|(own, _)| uri.starts_with(own))
                    .map(|(_, session)| *session)
                    .collect();
                let subscribers: Vec<_> =
                    sessions.iter().filter_map(|session| self.listeners.lock().get(session).cloned()).collect();
                let text = notification.into_document().edited(edits);
                subscribers.into_iter().for_each(|to| drop(self.deliver(&mut books, Some(to), text.clone())));
                return None;
            }
            ServerNotice::ListChanged | ServerNotice::General => None,
        };
        self.deliver(&mut books, to, notification.into_document().edited(edits))
    }

    /// The outer `None` drops the notification, and the inner sends it to the listeners.
    fn progress(
        &self,
        books: &mut Books,
        notification: &Notification,
        edits: &mut Vec<Edit>,
    ) -> Option<Option<Outbox>> {
        let token = notification.param(meta::PROGRESS)?;
        let Some(number) = books.progress.get(&token.canonical()) else {
            return (books.has_tasks && self.listeners.lock().len() == 1).then_some(None);
        };
        let open = books.open.get(number)?;
        let progress = open.progress.as_ref()?;
        let value = notification.param("progress").and_then(Json::as_f64);
        if progress.floor.is_some() && value <= progress.floor {
            return None;
        }
        edits.push(token.replace_with(&progress.token));
        Some(Some(open.peer.reply.clone()))
    }

    fn request(&self, request: Request, about: Option<u64>) -> Option<Outbox> {
        let nobody = |why| RpcError::new(code::DENIED, format!("sint refused this: {why}"));
        let mut books = self.books.lock();
        if books.early.is_some() && request.method_name() == "ping" {
            // The answer to `initialize`, which the client is waiting for, may itself be waiting for this.
            self.upstream.answer(request.id(), Ok(serde_json::json!({})));
            return None;
        }
        let routed =
            self.gate.allow_asking(request.document().root()).and_then(|kind| match self.addressee(&books, about) {
                _ if self.opened_as.era == Era::Stateless => {
                    Err(nobody("this revision asks the client through `inputRequests`"))
                }
                _ if books.asked.len() >= MAX_PENDING => Err(nobody("too many requests to the client are open")),
                None => Err(nobody("it is not clear which client of a shared server is meant")),
                Some((session, to)) => Ok((session, to, kind)),
            });
        let (session, to, kind) = routed.map_err(|error| self.upstream.answer(request.id(), Err(error))).ok()?;
        books.asked.insert(request.id().key(), Asked { id: request.id().clone(), session, kind });
        self.asked_early.notify_one();
        let edits = self.gate.screen(request.document());
        self.deliver(&mut books, Some(to), request.into_document().edited(edits))
    }

    /// The session that a message with no tag is for, and the best way to it. `None` if that could be several.
    fn addressee(&self, books: &Books, about: Option<u64>) -> Option<(u64, Outbox)> {
        let listeners = self.listeners.lock();
        let way = |open: &Open| {
            let reply = Some(&open.peer.reply).filter(|reply| !reply.is_closed());
            Some((open.peer.session, reply.or(listeners.get(&open.peer.session))?.clone()))
        };
        if let Some(open) = about.and_then(|number| books.open.get(&number)) {
            return way(open);
        }
        let mut open = books.open.values().rev().filter(|open| open.method != Method::Listen);
        match open.next() {
            _ if books.has_many_callers => None,
            Some(newest) => way(newest).filter(|_| open.all(|other| other.peer.session == newest.peer.session)),
            None => {
                listeners.first_key_value().filter(|_| listeners.len() == 1).map(|(session, to)| (*session, to.clone()))
            }
        }
    }

    /// To `to`, or else to every listener. Returns the outbox that the server should wait for.
    fn deliver(&self, books: &mut Books, to: Option<Outbox>, text: String) -> Option<Outbox> {
        match (&mut books.early, to) {
            (Some(early), _) if early.len() < MAX_PENDING && text.len() < 1 << 20 => early.push(text),
            (Some(_), _) => tracing::warn!("dropped a message that came before the server had been checked"),
            (None, Some(to)) if self.is_shared() && to.is_full() => {
                tracing::warn!("dropped a message for a client that is far behind")
            }
            (None, Some(to)) => {
                to.send(text, Kind::Other);
                return Some(to);
            }
            (None, None) => return self.broadcast(&text),
        }
        None
    }

    fn broadcast(&self, text: &str) -> Option<Outbox> {
        let listeners = self.listeners.lock();
        // On a shared server, a listener that is far behind misses it, rather than hold up the rest.
        let only = listeners.values().next().filter(|_| !self.is_shared());
        listeners
            .values()
            .filter(|to| only.is_some() || !to.is_full())
            .for_each(|to| to.send(text.to_owned(), Kind::Other));
        only.cloned()
    }

    pub(super) fn release_early(&self) {
        let mut books = self.books.lock();
        books.early.take().into_iter().flatten().for_each(|text| drop(self.broadcast(&text)));
    }
}

/// The edit that turns the number of an open request back into its client's id.
fn restore(books: &Books, number: Json<'_>) -> Option<(Edit, Outbox)> {
    let open = books.open.get(&number.raw().parse().ok()?)?;
    Some((number.replace_with(open.id.raw()), open.peer.reply.clone()))
}
