//! A connection's view of its server's login.
//!
//! With a login, a request costs one look at the file's stamp. Without one it costs nothing until a 401.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use tokio_util::task::TaskTracker;
use url::Url;

use super::challenge::{Challenge, MAX_SCOPES};
use super::echo::Echoes;
use super::record::{Record, Slot, Tokens};
use super::{LoginError, Result, SOME_FLAGS, tokens};
use crate::config::files::Stamp;
use crate::config::{Config, Server};

pub struct Bearer {
    slot: Slot,
    url: Url,
    /// The command that logs in.
    command: String,
    held: Mutex<Held>,
    renewals: TaskTracker,
}

#[derive(Default)]
struct Held {
    /// The file has been there, so it is worth looking at before each request.
    is_watched: bool,
    stamp: Stamp,
    tokens: Option<Arc<Tokens>>,
    echoes: Arc<Echoes>,
}

impl Bearer {
    /// `None` for a server that is sent some other `Authorization`.
    pub fn of(config: &Config, name: &str, server: &Server) -> Option<Arc<Self>> {
        let (url, slot) = (server.login_url()?.clone(), Slot::of(config, name).ok()?);
        let command = match config.settings.servers.get(name).and_then(Server::login_url) {
            Some(saved) if *saved == url => format!("sint login {name}"),
            _ => format!("sint add {name} {SOME_FLAGS} --login"),
        };
        let held = Mutex::new(Held { is_watched: slot.stamp().is_some(), ..Held::default() });
        Some(Arc::new(Self { slot, url, command, held, renewals: TaskTracker::new() }))
    }

    /// The access token as it was last read.
    pub fn held(&self) -> Option<String> {
        self.held.lock().tokens.as_ref().map(|tokens| tokens.access.clone())
    }

    /// The access token to send now.
    pub async fn current(self: &Arc<Self>) -> Result<Option<String>> {
        let has_changed = {
            let held = self.held.lock();
            held.is_watched && held.stamp != self.slot.stamp()
        };
        if has_changed {
            self.load()?;
        }
        let Some(tokens) = self.held.lock().tokens.clone() else { return Ok(None) };
        if !tokens.are_due() {
            return Ok(Some(tokens.access.clone()));
        }
        Box::pin(self.replace(Some(tokens.access.clone()))).await.or_else(|error| {
            // It may be good for a while yet. From here on, only the server's 401 asks for another.
            tracing::warn!("{error}");
            let mut held = self.held.lock();
            held.tokens.iter_mut().for_each(|tokens| Arc::make_mut(tokens).renew_at = None);
            Ok(held.tokens.as_ref().map(|tokens| tokens.access.clone()))
        })
    }

    /// An access token other than `stale`, if one can be had without a person.
    pub async fn replace(self: &Arc<Self>, stale: Option<String>) -> Result<Option<String>> {
        if self.slot.stamp().is_none() {
            return Ok(None);
        }
        // In a task of its own: were it dropped with a cancelled request, a rotated refresh token would be lost.
        let this = self.clone();
        let renewal = self.renewals.spawn(async move { this.renew(stale).await });
        renewal.await.map_err(|_| LoginError("the refresh of its login was cut short".into()))?
    }

    async fn renew(&self, stale: Option<String>) -> Result<Option<String>> {
        let locked = self.slot.lock().await?;
        // Read only now, because whoever had the lock may just have done the work.
        let Some(mut record) = self.load()? else { return Ok(None) };
        let Some(old) = record.tokens.clone() else { return Ok(None) };
        if stale.as_ref() != Some(&old.access) && !old.are_due() {
            return Ok(Some(old.access));
        }
        let Some(refresh) = &old.refresh else { return Ok(None) };
        record.tokens = tokens::refresh(&record, refresh).await.map_err(|why| {
            LoginError(format!("its login was not refreshed: {why}; try again, or run `{}`", self.command))
        })?;
        locked.write(&record)?;
        self.hold(self.slot.stamp(), Some(&record));
        Ok(record.tokens.map(|tokens| tokens.access))
    }

    fn load(&self) -> Result<Option<Record>> {
        // In this order, a write in between is noticed next time.
        let (stamp, record) = (self.slot.stamp(), self.slot.read_for(&self.url)?);
        self.hold(stamp, record.as_ref());
        Ok(record)
    }

    fn hold(&self, stamp: Stamp, record: Option<&Record>) {
        let mut held = self.held.lock();
        record.into_iter().flat_map(Record::secrets).for_each(|secret| Arc::make_mut(&mut held.echoes).learn(secret));
        held.tokens = record.and_then(|record| record.tokens.clone()).map(Arc::new);
        held.is_watched |= stamp.is_some();
        held.stamp = stamp;
    }

    /// Returns when no refresh is under way.
    pub async fn settle(&self) {
        self.renewals.close();
        self.renewals.wait().await;
    }

    pub fn hide(&self, message: Vec<u8>) -> Vec<u8> {
        let echoes = self.held.lock().echoes.clone();
        echoes.removed_from(message)
    }

    /// What to do about a 401 or a 403. It quotes nothing of the server's, since a model may read it.
    pub async fn advise(&self, status: StatusCode, headers: &HeaderMap) -> Result<String> {
        let (challenge, command, is_known) = (Challenge::among(headers), &self.command, self.load()?.is_some());
        Ok(match (status == StatusCode::UNAUTHORIZED, is_known) {
            (false, true) if challenge.lacks_scope && self.remember(challenge.scopes.iter()).await? => {
                format!("it needs a login with more scopes, so run `{command}`")
            }
            // Another login would ask for the same, and so would the one after it.
            (false, true) => "the account that logged in lacks this right, so ask whoever runs the server".into(),
            _ if is_known || challenge.metadata.is_some() => format!("it needs a login, so run `{command}`"),
            _ => format!("check the credentials in its `headers`, or if it has a login, run `{command}`"),
        })
    }

    /// Notes scopes for the next login. Returns whether the last one left any of them out.
    async fn remember(&self, scopes: impl Iterator<Item = &String>) -> Result<bool> {
        let locked = self.slot.lock().await?;
        let Some(mut record) = self.load()? else { return Ok(true) };
        let missing: Vec<_> = scopes.filter(|scope| !record.scopes.contains(*scope)).cloned().collect();
        let (lacks_some, before) = (!missing.is_empty(), record.wanted.len());
        record.wanted.extend(missing.into_iter().take(MAX_SCOPES.saturating_sub(before)));
        if record.wanted.len() > before {
            locked.write(&record)?;
        }
        Ok(lacks_some)
    }
}
