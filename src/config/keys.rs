//! The folder of secret keys.

use std::path::{Path, PathBuf};

use super::{ConfigError, check_name, files};
use crate::key::SecretKey;

#[derive(Clone, Debug)]
pub struct Keys(pub PathBuf);

impl Keys {
    /// Signs capability tokens.
    pub fn issuer(&self) -> PathBuf {
        self.0.join("issuer.key")
    }

    /// Signs the ledger's checkpoints.
    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger.key")
    }

    pub fn approver(&self, name: &str) -> Result<PathBuf, ConfigError> {
        Ok(self.0.join("approvers").join(format!("{}.key", check_name(name)?)))
    }

    pub fn read(path: &Path) -> Result<SecretKey, ConfigError> {
        match files::read_text(path) {
            Err(error) if error.is_missing_file() => Err(ConfigError::NoKey(path.to_owned())),
            text => {
                text?.parse().map_err(|cause| ConfigError::Invalid { path: path.into(), cause: format!("{cause}") })
            }
        }
    }

    /// Never replaces a key that exists.
    pub fn read_or_make(path: &Path) -> Result<SecretKey, ConfigError> {
        if !path.exists() {
            files::replace(path, SecretKey::generate().reveal() + "\n")?;
        }
        Self::read(path)
    }
}
