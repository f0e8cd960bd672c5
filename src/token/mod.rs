//! Capability tokens: JWTs, signed with EdDSA, that say what one agent may call.
//!
//! A token only ever narrows. It never stands in for an approval.

mod scope;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
pub use scope::{Scope, ScopeError};
use serde::{Deserialize, Serialize};

use crate::digest::random_id;
use crate::key::{PublicKey, SecretKey};
use crate::tier::Tier;
use crate::time::Timestamp;

const ISSUER: &str = "sint";
const AUDIENCE: &str = "sint:mcp";
/// Also fixes the first characters of every token, by which `secret` recognises one.
const TYPE: &str = "sint+jwt";

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("the token was not issued by this installation, or is damaged; get one from `sint token issue`")]
    Invalid,
    #[error("the token could not be signed: {0}")]
    Signing(jsonwebtoken::errors::Error),
}

/// An unknown claim could be a limit that this build would ignore, so it makes the token invalid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claims {
    iss: String,
    aud: String,
    #[serde(rename = "jti")]
    pub id: String,
    #[serde(rename = "sub")]
    pub subject: String,
    iat: i64,
    exp: i64,
    pub scopes: Vec<Scope>,
    pub max_tier: Tier,
    /// The approver whom the agent works for, and who therefore cannot approve its calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
}

impl Claims {
    pub fn new(subject: &str, scopes: Vec<Scope>, now: Timestamp, ttl: Duration) -> Self {
        Self {
            iss: ISSUER.to_owned(),
            aud: AUDIENCE.to_owned(),
            id: random_id::<8>(),
            subject: subject.to_owned(),
            iat: now.seconds(),
            exp: (now + ttl + Duration::from_millis(999)).seconds(),
            scopes,
            max_tier: Tier::T3,
            on_behalf_of: None,
        }
    }

    pub fn expires_at(&self) -> Timestamp {
        Timestamp::from_seconds(self.exp)
    }

    pub fn sign(&self, key: &SecretKey) -> Result<String, TokenError> {
        let header = Header { typ: Some(TYPE.to_owned()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, self, &EncodingKey::from_ed_der(&key.pkcs8())).map_err(TokenError::Signing)
    }
}

/// Claims whose signature has been checked. Expiry and revocation are the gate's to check, on every call.
#[derive(Clone, Debug)]
pub struct Token {
    claims: Claims,
    issuer: PublicKey,
}

impl Token {
    pub fn verify(text: &str, issuers: &[PublicKey]) -> Result<Self, TokenError> {
        let mut validation = Validation::new(Algorithm::EdDSA);
        validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
        validation.set_issuer(&[ISSUER]);
        validation.set_audience(&[AUDIENCE]);
        validation.validate_exp = false;
        let signed_by = |issuer: &PublicKey| {
            let key = DecodingKey::from_ed_der(issuer.as_bytes());
            let token = jsonwebtoken::decode::<Claims>(text.trim(), &key, &validation).ok()?;
            (token.header.typ.as_deref() == Some(TYPE)).then_some(Self { claims: token.claims, issuer: *issuer })
        };
        issuers.iter().find_map(signed_by).ok_or(TokenError::Invalid)
    }

    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn issuer(&self) -> &PublicKey {
        &self.issuer
    }

    /// Whom approvals, grants, marks and tasks belong to.
    pub fn caller(&self) -> &str {
        &self.claims.subject
    }

    pub fn reaches(&self, server: &str) -> bool {
        self.claims.scopes.iter().any(|scope| scope.reaches(server))
    }

    pub fn allows(&self, server: &str, name: &str) -> bool {
        self.claims.scopes.iter().any(|scope| scope.allows(server, name))
    }

    /// The same token, expired.
    pub fn lapsed(mut self) -> Self {
        self.claims.exp = 0;
        self
    }

    /// The same token with no tier above `tier`.
    pub fn capped(mut self, tier: Tier) -> Self {
        self.claims.max_tier = self.claims.max_tier.min(tier);
        self
    }
}
