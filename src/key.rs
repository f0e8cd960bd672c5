//! Ed25519 keys, and statements signed with them.
//!
//! Every signature covers a purpose as well as its text, so that one kind of statement never passes for another.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::pbkdf2;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::pkcs8::EncodePrivateKey;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Starts every secret key, so that one can be recognised and removed wherever it turns up.
pub const SECRET_PREFIX: &str = "sint_key_";

/// Follows [`SECRET_PREFIX`] in a locked key, and gives the version of its format.
const LOCKED_TAG: &str = "locked1_";

pub const FORMAT: u64 = 1;

const ROUNDS: u32 = 600_000;

/// So that a damaged file cannot keep a command busy for an hour.
const MAX_ROUNDS: u32 = 20_000_000;

/// What OpenSSH puts before the 32 bytes of an Ed25519 public key.
const OPENSSH_HEADER: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("this is not a sint secret key, which is one line that starts with `{SECRET_PREFIX}`")]
    NotSecret,
    #[error("the key has format {0}, and this sint reads format {FORMAT}; upgrade sint")]
    Newer(u64),
    #[error("this is not an Ed25519 public key; give the whole `ssh-ed25519 AAAA…` line")]
    NotPublic,
    #[error("the passphrase is wrong, or the key is damaged")]
    WrongPassphrase,
    #[error("the key could not be encrypted")]
    Cipher,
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

    pub fn lock(&self, passphrase: &str) -> Result<LockedKey, KeyError> {
        let (salt, nonce) = (crate::digest::random(), crate::digest::random());
        let mut locked = LockedKey { public: self.public(), rounds: ROUNDS, salt, nonce, sealed: [0; 48] };
        let mut bytes = self.0.to_bytes().to_vec();
        let (cipher, nonce, header) = locked.cipher(passphrase)?;
        cipher.seal_in_place_append_tag(nonce, header, &mut bytes).map_err(|_| KeyError::Cipher)?;
        locked.sealed = bytes.try_into().map_err(|_| KeyError::Cipher)?;
        Ok(locked)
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

/// A secret key under a passphrase, by PBKDF2-HMAC-SHA256 and AES-256-GCM. Its text is these fields in order.
pub struct LockedKey {
    public: PublicKey,
    rounds: u32,
    salt: [u8; 16],
    nonce: [u8; 12],
    sealed: [u8; 48],
}

impl LockedKey {
    pub fn unlock(&self, passphrase: &str) -> Result<SecretKey, KeyError> {
        let (cipher, nonce, header) = self.cipher(passphrase)?;
        let mut bytes = self.sealed;
        let opened = cipher.open_in_place(nonce, header, &mut bytes).ok().and_then(|opened| opened.first_chunk());
        opened.map(SecretKey::from_bytes).ok_or(KeyError::WrongPassphrase)
    }

    fn cipher(&self, passphrase: &str) -> Result<(LessSafeKey, Nonce, Aad<Vec<u8>>), KeyError> {
        let (rounds, mut key) = (NonZeroU32::new(self.rounds).ok_or(KeyError::NotSecret)?, [0; 32]);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &self.salt, passphrase.as_bytes(), &mut key);
        let key = UnboundKey::new(&AES_256_GCM, &key).map_err(|_| KeyError::Cipher)?;
        Ok((LessSafeKey::new(key), Nonce::assume_unique_for_key(self.nonce), Aad::from(self.header())))
    }

    fn header(&self) -> Vec<u8> {
        [self.public.0.as_slice(), &self.rounds.to_be_bytes(), &self.salt, &self.nonce].concat()
    }

    fn parse(text: &str) -> Option<Self> {
        let encoded = text.trim().strip_prefix(SECRET_PREFIX)?.strip_prefix(LOCKED_TAG)?;
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let (&public, rest) = bytes.split_first_chunk()?;
        let (&rounds, rest) = rest.split_first_chunk()?;
        let (&salt, rest) = rest.split_first_chunk()?;
        let (&nonce, sealed) = rest.split_first_chunk()?;
        let rounds = Some(u32::from_be_bytes(rounds)).filter(|rounds| (1..=MAX_ROUNDS).contains(rounds))?;
        Some(Self { public: PublicKey(public), rounds, salt, nonce, sealed: sealed.try_into().ok()? })
    }
}

/// What a key file holds.
pub enum StoredKey {
    Plain(Box<SecretKey>),
    Locked(LockedKey),
}

impl StoredKey {
    pub fn new(key: SecretKey, passphrase: Option<&str>) -> Result<Self, KeyError> {
        match passphrase {
            Some(passphrase) => key.lock(passphrase).map(Self::Locked),
            None => Ok(Self::Plain(Box::new(key))),
        }
    }

    pub fn public(&self) -> PublicKey {
        match self {
            Self::Plain(key) => key.public(),
            Self::Locked(key) => key.public,
        }
    }

    /// One word either way, so that all of it is masked wherever it turns up.
    pub fn reveal(&self) -> String {
        match self {
            Self::Plain(key) => key.reveal(),
            Self::Locked(key) => {
                let encoded = BASE64_URL_SAFE_NO_PAD.encode([key.header().as_slice(), &key.sealed].concat());
                format!("{SECRET_PREFIX}{LOCKED_TAG}{encoded}")
            }
        }
    }
}

impl FromStr for StoredKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let read = LockedKey::parse(text).map_or_else(|| Self::new(text.parse()?, None), |key| Ok(Self::Locked(key)));
        read.map_err(|error| newer_format(text).map_or(error, KeyError::Newer))
    }
}

/// Any later key starts as `sint_key_locked2_` or `sint_key_plain2_` does.
fn newer_format(text: &str) -> Option<u64> {
    let (tag, _) = text.trim().strip_prefix(SECRET_PREFIX)?.split_once('_')?;
    tag.strip_prefix("locked").or(tag.strip_prefix("plain"))?.parse().ok().filter(|format| *format > FORMAT)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locked_key_opens_only_whole_and_with_its_passphrase() {
        let key = SecretKey::generate();
        let text = StoredKey::new(key.clone(), Some("right")).unwrap().reveal();
        let locked = LockedKey::parse(&text).unwrap();
        assert_eq!((locked.public, locked.rounds), (key.public(), 600_000));
        assert_eq!(locked.unlock("right").unwrap().reveal(), key.reveal());
        assert!(locked.unlock("wrong").is_err());
        assert!(LockedKey { public: SecretKey::generate().public(), ..locked }.unlock("right").is_err());
        assert!(text.replace("locked1", "locked2").parse::<StoredKey>().is_err());
        assert!(StoredKey::Locked(LockedKey { rounds: u32::MAX, ..locked }).reveal().parse::<StoredKey>().is_err());
        assert_eq!(crate::secret::Masker::PLAIN.text(&text), "[masked]");
    }
}
