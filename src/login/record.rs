//! A server's login as it lies on disk, for its owner alone. It is changed only under a lock that all processes share.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use url::Url;

use super::challenge::Scopes;
use super::client::Client;
use super::reach::Reach;
use super::{Result, fail};
use crate::config::{Config, check_name, files};
use crate::time::Timestamp;

pub const VERSION: u32 = 1;
/// Longer than a refresh can take.
const LOCK_WAIT: Duration = Duration::from_secs(45);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Neither this nor its parts are `Debug`, so that they cannot be logged.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// The only server to which the access token goes.
    pub url: Url,
    pub resource: String,
    pub issuer: String,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
    pub private_network: bool,
    pub client: Client,
    /// What the login asked for.
    pub scopes: Scopes,
    /// What the server has asked for since.
    pub wanted: Scopes,
    /// `None` once the issuer has refused to refresh them.
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// Shortly before they expire. By the wall clock, which runs on while the machine sleeps.
    pub renew_at: Option<Timestamp>,
}

impl Tokens {
    pub fn are_due(&self) -> bool {
        self.refresh.is_some() && self.renew_at.is_some_and(|at| at <= Timestamp::now())
    }
}

impl Record {
    pub fn reach(&self) -> Reach {
        Reach::new(&self.url, self.private_network)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let tokens = self.tokens.iter().flat_map(|tokens| tokens.refresh.iter().chain([&tokens.access]));
        tokens.chain(self.client.secret())
    }
}

/// Where one server's record belongs.
pub struct Slot {
    name: String,
    path: PathBuf,
}

/// The right to change a record. The system takes it back if this process dies.
pub struct Locked<'a> {
    slot: &'a Slot,
    _lock: File,
}

impl Slot {
    pub fn of(config: &Config, name: &str) -> Result<Self> {
        Ok(Self { name: name.to_owned(), path: config.layout.logins().join(format!("{}.json", check_name(name)?)) })
    }

    pub fn stamp(&self) -> files::Stamp {
        files::stamp(&self.path)
    }

    pub fn read(&self) -> Result<Option<Record>> {
        let text = match files::read_text(&self.path) {
            Err(error) if error.is_missing_file() => return Ok(None),
            text => text?,
        };
        self.refuse_newer(&text)?;
        // The parser's own message could quote a token.
        let damaged = |_| fail(format!("its login file is damaged; run `sint logout {}`, and log in again", self.name));
        serde_json::from_str(&text).map(Some).or_else(damaged)
    }

    fn refuse_newer(&self, text: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_str(text) {
            Ok(Versioned { version }) if version > VERSION => fail(format!(
                "its login is in format {version}, and this sint reads format {VERSION}; upgrade sint, or delete {}",
                self.path.display()
            )),
            _ => Ok(()),
        }
    }

    /// A record made for another URL is nobody's.
    pub fn read_for(&self, url: &Url) -> Result<Option<Record>> {
        Ok(self.read()?.filter(|record| record.url == *url))
    }

    /// The lock has a file of its own, since the record's is replaced at each write. A newer record is never locked.
    pub async fn lock(&self) -> Result<Locked<'_>> {
        let (path, started) = (self.path.with_extension("lock"), Instant::now());
        let file = files::open_private(&path).map_err(files::failed("open", &path))?;
        loop {
            match file.try_lock() {
                Ok(()) => {
                    self.refuse_newer(&files::read_text(&self.path).unwrap_or_default())?;
                    return Ok(Locked { slot: self, _lock: file });
                }
                Err(TryLockError::Error(cause)) => return Err(files::failed("lock", &path)(cause).into()),
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_WAIT => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::WouldBlock) => return fail("another sint is still busy with its login; try again"),
            }
        }
    }
}

impl Locked<'_> {
    pub fn write(&self, record: &Record) -> Result<()> {
        // A replaced file keeps its permissions, and a restored one may have come back with wider ones.
        #[cfg(unix)]
        let _ = fs::set_permissions(&self.slot.path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
        Ok(files::replace(&self.slot.path, crate::json::to_pretty(record) + "\n")?)
    }

    pub fn delete(self) -> Result<()> {
        Ok(fs::remove_file(&self.slot.path).map_err(files::failed("delete", &self.slot.path))?)
    }
}
