//! Logs in to remote servers that use the MCP authorization flow, and keeps their tokens fresh.
//!
//! Only [`Attempt`] needs a person. A relay holds a [`Bearer`], which refreshes silently or says what to run.

mod attempt;
mod bearer;
mod callback;
mod challenge;
mod client;
mod discovery;
mod echo;
mod reach;
mod record;
mod tokens;

pub use attempt::Attempt;
pub use bearer::Bearer;
use record::Slot;

use crate::config::{Config, ConfigError};

/// Stands for a server's flags in advice about one that is not saved, until the command line fills them in.
pub const SOME_FLAGS: &str = "--url URL";

/// Why there is no usable login, as a clause for a sentence. It never holds a token.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoginError(String);

impl From<ConfigError> for LoginError {
    fn from(error: ConfigError) -> Self {
        Self(error.to_string())
    }
}

type Result<T> = std::result::Result<T, LoginError>;

fn fail<T>(why: impl Into<String>) -> Result<T> {
    Err(LoginError(why.into()))
}

pub enum Logout {
    NotLoggedIn,
    Revoked,
    /// The tokens are deleted here, but stay valid until they expire, for this reason.
    Forgotten(LoginError),
}

/// Deletes a server's login, even a damaged one, and asks its issuer to revoke it.
pub async fn logout(config: &Config, name: &str) -> Result<Logout> {
    let slot = Slot::of(config, name)?;
    if slot.stamp().is_none() {
        return Ok(Logout::NotLoggedIn);
    }
    let locked = slot.lock().await?;
    let record = slot.read();
    locked.delete()?;
    let revoked = match record {
        Ok(Some(record)) => tokens::revoke(&record).await,
        Ok(None) => return Ok(Logout::NotLoggedIn),
        Err(_) => fail("its file could not be read"),
    };
    Ok(revoked.map_or_else(Logout::Forgotten, |()| Logout::Revoked))
}
