//! The folder of secret keys.

use std::path::{Path, PathBuf};

use super::{ConfigError, check_name, files};
use crate::key::{SecretKey, StoredKey};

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

    /// A key that must work with nobody there to give a passphrase.
    pub fn read(path: &Path) -> Result<SecretKey, ConfigError> {
        match Self::stored(path)? {
            StoredKey::Plain(key) => Ok(*key),
            StoredKey::Locked(_) => {
                Err(ConfigError::Invalid { path: path.into(), cause: "this key cannot have a passphrase".into() })
            }
        }
    }

    pub fn stored(path: &Path) -> Result<StoredKey, ConfigError> {
        match files::read_text(path) {
            Err(error) if error.is_missing_file() => Err(ConfigError::NoKey(path.to_owned())),
            text => {
                text?.parse().map_err(|cause| ConfigError::Invalid { path: path.into(), cause: format!("{cause}") })
            }
        }
    }

    pub fn is_locked(path: &Path) -> bool {
        matches!(Self::stored(path), Ok(StoredKey::Locked(_)))
    }

    /// Never replaces a key that exists.
    pub fn read_or_make(path: &Path) -> Result<StoredKey, ConfigError> {
        if !path.exists() {
            Self::write(path, &StoredKey::Plain(Box::new(SecretKey::generate())))?;
        }
        Self::stored(path)
    }

    pub fn write(path: &Path, key: &StoredKey) -> Result<(), ConfigError> {
        files::replace(path, key.reveal() + "\n")
    }
}
