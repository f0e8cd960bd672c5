//! Votes, and the credentials that sign them.
//!
//! Everything traces back to an approver's own key, so no key of the daemon's can forge a vote.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::{Approvers, Grant};
use crate::digest::Digest;
use crate::key::{PublicKey, SecretKey, Signed, Statement};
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

impl Certificate {
    fn open(signed: &Signed, approvers: &Approvers, at: Timestamp) -> Result<Self, CredentialError> {
        let claimed: Self = signed.claimed().ok_or(CredentialError::Malformed)?;
        let certificate: Self = signed_by(signed, &claimed.approver, approvers)?;
        if at >= certificate.expires_at { Err(CredentialError::Expired) } else { Ok(certificate) }
    }
}

fn signed_by<S: Statement>(signed: &Signed, approver: &str, approvers: &Approvers) -> Result<S, CredentialError> {
    let statement = approvers.get(approver).and_then(|approver| signed.open(&approver.keys));
    statement.ok_or_else(|| CredentialError::UnknownKey(brief(approver, 64)))
}

/// A signed [`Ballot`], with the certificate of the key that signed it unless that is the approver's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Vote {
    pub ballot: Signed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Signed>,
}

impl Vote {
    /// For display. [`Self::verify`] is for decisions.
    pub fn claimed(&self) -> Option<Ballot> {
        self.ballot.claimed()
    }

    pub fn verify(&self, approvers: &Approvers) -> Result<Ballot, CredentialError> {
        let claimed = self.claimed().ok_or(CredentialError::Malformed)?;
        let Some(certificate) = &self.certificate else { return signed_by(&self.ballot, &claimed.approver, approvers) };
        let certificate = Certificate::open(certificate, approvers, claimed.at)?;
        if certificate.power < Power::Vote {
            return Err(CredentialError::TooWeak);
        }
        let ballot = self.ballot.open([&certificate.key]).filter(|_| certificate.approver == claimed.approver);
        ballot.ok_or_else(|| CredentialError::UnknownKey(brief(&claimed.approver, 64)))
    }
}

/// Someone who can sign as an approver.
#[derive(Clone)]
pub struct Voter {
    pub name: String,
    key: SecretKey,
    certificate: Option<Signed>,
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

    pub fn verify(self, approvers: &Approvers, now: Timestamp) -> Result<(Voter, Certificate), CredentialError> {
        let certificate = Certificate::open(&self.certificate, approvers, now)?;
        // Certificates are on record, so holding one proves nothing without its key.
        if certificate.key != self.key.public() {
            return Err(CredentialError::Malformed);
        }
        let name = certificate.approver.clone();
        Ok((Voter { name, key: self.key, certificate: Some(self.certificate) }, certificate))
    }
}

impl FromStr for Bearer {
    type Err = CredentialError;

    fn from_str(text: &str) -> Result<Self, CredentialError> {
        let read = || {
            let fields = BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(BEARER_PREFIX)?).ok()?;
            let (certificate, key): (Signed, String) = serde_json::from_slice(&fields).ok()?;
            Some(Self { certificate, key: key.parse().ok()? })
        };
        read().ok_or(CredentialError::Malformed)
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

/// The certificate behind either kind of bearer, and the means to sign votes if it is the kind that carries them.
pub fn authenticate(
    bearer: &str,
    approvers: &Approvers,
    now: Timestamp,
) -> Result<(Certificate, Option<Voter>), CredentialError> {
    let Some(encoded) = bearer.strip_prefix(SESSION_PREFIX) else {
        return bearer.parse::<Bearer>()?.verify(approvers, now).map(|(voter, certificate)| (certificate, Some(voter)));
    };
    let parts = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let (certificate, proof): (Signed, Signed) = parts.ok_or(CredentialError::Malformed)?;
    let certificate = Certificate::open(&certificate, approvers, now)?;
    let Session { expires_at } = proof.open([&certificate.key]).ok_or(CredentialError::Malformed)?;
    if now < expires_at && expires_at <= now + LONGEST_SESSION {
        Ok((certificate, None))
    } else {
        Err(CredentialError::Expired)
    }
}
