//! Votes, and the credentials that sign them.
//!
//! Everything traces back to an approver's own key or their provider's, so no key of the daemon's can forge a vote.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::{Grant, Person, Roster, SignIn};
use crate::digest::Digest;
use crate::key::{PublicKey, SecretKey, Signed, Statement};
use crate::oidc::OidcError;
use crate::text::brief;
use crate::time::Timestamp;

const BEARER_PREFIX: &str = "sint_adm_";
const SESSION_PREFIX: &str = "sint_ses_";
/// Ten minutes, and as much again for a browser whose clock is ahead.
const LONGEST_SESSION: std::time::Duration = std::time::Duration::from_secs(20 * 60);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialError {
    #[error("this is not an approver's credential; get one from `sint approver token`")]
    Malformed,
    #[error("the credential is not signed by a configured key of `{0}`; see `sint approver list`")]
    UnknownKey(String),
    #[error("the credential has expired; get a new one from `sint approver token`")]
    Expired,
    #[error("the credential is read-only; get one that can vote from `sint approver token`")]
    TooWeak,
    #[error("`{name}` is not in the group `{group}` at the provider, and so is no approver")]
    NotInGroup { name: String, group: String },
    #[error("`{0}` is the name of a listed approver who does not sign in as that; see their `signs_in_as`")]
    NameTaken(String),
    #[error(transparent)]
    Provider(#[from] OidcError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    Deny,
}

/// What an approver signs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ballot {
    pub request: String,
    pub digest: Digest,
    pub approver: String,
    pub decision: Choice,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
}

impl Statement for Ballot {
    const PURPOSE: &'static str = "sint vote 1";
}

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Power {
    /// Reads `/metrics` and nothing else
    Metrics,
    /// Reads everything, held calls included
    Read,
    /// Also votes, and changes things
    Vote,
}

/// An approver's word that another key acts for them, for a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    pub approver: String,
    pub key: PublicKey,
    pub power: Power,
    pub expires_at: Timestamp,
}

impl Statement for Certificate {
    const PURPOSE: &'static str = "sint certificate 1";
}

/// The word of an approver, or of their provider, that a key acts for them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(untagged)]
pub enum Warrant {
    Certificate(Signed),
    SignIn(SignIn),
}

impl Warrant {
    pub fn id_token(&self) -> Option<String> {
        if let Self::SignIn(sign_in) = self { Some(sign_in.id_token()) } else { None }
    }

    fn open(&self, roster: &Roster, at: Timestamp) -> Result<(Certificate, Person), CredentialError> {
        let (certificate, person): (Certificate, _) = match self {
            Self::SignIn(sign_in) => roster.admit(sign_in, at)?,
            Self::Certificate(signed) => roster
                .signed_by(signed, &signed.claimed::<Certificate>().ok_or(CredentialError::Malformed)?.approver)?,
        };
        if at >= certificate.expires_at { Err(CredentialError::Expired) } else { Ok((certificate, person)) }
    }
}

/// A signed [`Ballot`], with the certificate of the key that signed it unless that is the approver's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Vote {
    pub ballot: Signed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Warrant>,
}

impl Vote {
    /// For display. [`Self::verify`] is for decisions.
    pub fn claimed(&self) -> Option<Ballot> {
        self.ballot.claimed()
    }

    pub fn verify(&self, roster: &Roster) -> Result<(Ballot, Person), CredentialError> {
        let claimed = self.claimed().ok_or(CredentialError::Malformed)?;
        let Some(warrant) = &self.certificate else { return roster.signed_by(&self.ballot, &claimed.approver) };
        let (certificate, person) = warrant.open(roster, claimed.at)?;
        if certificate.power < Power::Vote {
            return Err(CredentialError::TooWeak);
        }
        let ballot = self.ballot.open([&certificate.key]).filter(|_| person.is(&claimed.approver));
        Ok((ballot.ok_or_else(|| CredentialError::UnknownKey(brief(&claimed.approver, 64)))?, person))
    }
}

/// Someone who can sign as an approver.
#[derive(Clone)]
pub struct Voter {
    pub name: String,
    key: SecretKey,
    certificate: Option<Warrant>,
}

impl Voter {
    pub fn new(name: &str, key: SecretKey) -> Self {
        Self { name: name.to_owned(), key, certificate: None }
    }

    pub fn vote(
        &self,
        request: &str,
        digest: Digest,
        decision: Choice,
        comment: Option<String>,
        at: Timestamp,
    ) -> Vote {
        let ballot = Ballot {
            request: request.to_owned(),
            digest,
            approver: self.name.clone(),
            decision,
            at,
            comment,
            grant: None,
        };
        self.sign(&ballot)
    }

    pub fn sign(&self, ballot: &Ballot) -> Vote {
        Vote { ballot: self.key.sign(ballot), certificate: self.certificate.clone() }
    }

    pub fn certify(&self, key: PublicKey, power: Power, expires_at: Timestamp) -> Signed {
        self.key.sign(&Certificate { approver: self.name.clone(), key, power, expires_at })
    }

    pub fn bearer(&self, power: Power, expires_at: Timestamp) -> Bearer {
        let key = SecretKey::generate();
        Bearer { certificate: self.certify(key.public(), power, expires_at), key }
    }
}

/// A certificate together with its secret key, so that a plain HTTP client can have its votes signed.
pub struct Bearer {
    certificate: Signed,
    key: SecretKey,
}

impl Bearer {
    pub fn reveal(&self) -> String {
        let fields = crate::json::to_string(&(&self.certificate, self.key.reveal()));
        format!("{BEARER_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(fields))
    }
}

/// What a browser, whose key cannot leave it, signs in place of showing that key.
#[derive(Serialize, Deserialize)]
struct Session {
    expires_at: Timestamp,
}

impl Statement for Session {
    const PURPOSE: &'static str = "sint session 1";
}

/// What an `Authorization` header holds, not yet checked.
pub struct Presented {
    pub warrant: Warrant,
    proof: Proof,
}

/// Certificates are on record, so holding one proves nothing without its key.
enum Proof {
    Key(Box<SecretKey>),
    Session(Signed),
}

impl FromStr for Presented {
    type Err = CredentialError;

    fn from_str(text: &str) -> Result<Self, CredentialError> {
        fn parts<T: serde::de::DeserializeOwned>(text: &str, prefix: &str) -> Option<(Warrant, T)> {
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(prefix)?).ok()?).ok()
        }
        let session =
            parts(text, SESSION_PREFIX).map(|(warrant, proof)| Self { warrant, proof: Proof::Session(proof) });
        let bearer = || {
            let (warrant, key): (_, String) = parts(text, BEARER_PREFIX)?;
            Some(Self { warrant, proof: Proof::Key(Box::new(key.parse().ok()?)) })
        };
        session.or_else(bearer).ok_or(CredentialError::Malformed)
    }
}

impl Presented {
    /// Its certificate, and the means to sign votes if it is the kind that carries them.
    pub fn verify(self, roster: &Roster, now: Timestamp) -> Result<(Certificate, Option<Voter>), CredentialError> {
        let (certificate, Person { name, .. }) = self.warrant.open(roster, now)?;
        match self.proof {
            Proof::Key(key) if certificate.key == key.public() => {
                Ok((certificate, Some(Voter { name, key: *key, certificate: Some(self.warrant) })))
            }
            Proof::Key(_) => Err(CredentialError::Malformed),
            Proof::Session(proof) => {
                let Session { expires_at } = proof.open([&certificate.key]).ok_or(CredentialError::Malformed)?;
                let is_live = now < expires_at && expires_at <= now + LONGEST_SESSION;
                if is_live { Ok((certificate, None)) } else { Err(CredentialError::Expired) }
            }
        }
    }
}
