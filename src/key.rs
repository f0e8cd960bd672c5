//! Ed25519 keys, and statements signed with them.
//!
//! Every signature covers a purpose as well as its text, so that one kind of statement never passes for another.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::pkcs8::EncodePrivateKey;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Starts every secret key, so that one can be recognised and removed wherever it turns up.
pub const SECRET_PREFIX: &str = "sint_key_";

/// What OpenSSH puts before the 32 bytes of an Ed25519 public key.
const OPENSSH_HEADER: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("this is not a sint secret key, which is one line that starts with `{SECRET_PREFIX}`")]
    NotSecret,
    #[error("this is not an Ed25519 public key; give the whole `ssh-ed25519 AAAA…` line")]
    NotPublic,
}

#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn generate() -> Self {
        Self::from_bytes(&crate::digest::random())
    }

    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(bytes))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// The key as text. There is no `Display`, so that it cannot reach a log by accident.
    pub fn reveal(&self) -> String {
        format!("{SECRET_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
    }

    pub fn pkcs8(&self) -> Vec<u8> {
        self.0.to_pkcs8_der().map(|der| der.as_bytes().to_vec()).unwrap_or_default()
    }

    pub fn sign<S: Statement>(&self, statement: &S) -> Signed {
        let statement = crate::json::to_string(statement);
        let signature = self.0.sign(&signed_bytes::<S>(&statement));
        Signed { statement, signature: BASE64_URL_SAFE_NO_PAD.encode(signature.to_bytes()) }
    }
}

impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let encoded = text.trim().strip_prefix(SECRET_PREFIX).ok_or(KeyError::NotSecret)?;
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok().and_then(|bytes| bytes.try_into().ok());
        Ok(Self::from_bytes(&bytes.ok_or(KeyError::NotSecret)?))
    }
}

/// Written as OpenSSH writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let encoded = text.trim().strip_prefix("ssh-ed25519 ").and_then(|rest| rest.split_whitespace().next());
        let blob = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()).unwrap_or_default();
        let bytes = blob.strip_prefix(OPENSSH_HEADER).and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or(KeyError::NotPublic)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ssh-ed25519 {}", BASE64_STANDARD.encode([OPENSSH_HEADER, &self.0].concat()))
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::text::deserialize_parsed(deserializer)
    }
}

/// Something that can be signed.
pub trait Statement: Serialize + DeserializeOwned {
    const PURPOSE: &'static str;
}

/// A statement's exact text with its signature, so that checking it needs no canonical form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Signed {
    pub statement: String,
    pub signature: String,
}

impl Signed {
    /// The statement, if one of `keys` signed it.
    pub fn open<'k, S: Statement>(&self, keys: impl IntoIterator<Item = &'k PublicKey>) -> Option<S> {
        let signature = Signature::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(&self.signature).ok()?).ok()?;
        let bytes = signed_bytes::<S>(&self.statement);
        let mut keys = keys.into_iter().filter_map(|key| VerifyingKey::from_bytes(&key.0).ok());
        keys.any(|key| key.verify_strict(&bytes, &signature).is_ok()).then(|| self.claimed())?
    }

    /// What the statement says, whoever wrote it: good for choosing a key and for display, never for a decision.
    pub fn claimed<S: Statement>(&self) -> Option<S> {
        serde_json::from_str(&self.statement).ok()
    }
}

fn signed_bytes<S: Statement>(statement: &str) -> Vec<u8> {
    format!("{}\n{statement}", S::PURPOSE).into_bytes()
}
