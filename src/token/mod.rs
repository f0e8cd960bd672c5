//! Capability tokens: JWTs, signed with EdDSA, that say what one agent may call.
//!
//! A token only ever narrows. It never stands in for an approval.

mod delegation;
mod limits;
mod provider;
mod scope;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;
use std::time::Duration;

pub use delegation::{Ancestor, Wish, WishError};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
pub use limits::{Limit, Rate};
pub use provider::Agents;
pub use scope::{Scope, ScopeError};
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, random_id};
use crate::json::Json;
use crate::key::{PublicKey, SecretKey};
use crate::matcher::Places;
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Limit>,
    /// The root first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<Ancestor>,
}

/// A new token, as the API hands it over.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Issued {
    token: String,
    id: String,
    expires_at: Timestamp,
}

impl From<(String, Claims)> for Issued {
    fn from((token, claims): (String, Claims)) -> Self {
        Self { token, expires_at: claims.expires_at(), id: claims.id }
    }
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
            rate: None,
            args: Vec::new(),
            parents: Vec::new(),
        }
    }

    pub fn expires_at(&self) -> Timestamp {
        Timestamp::from_seconds(self.exp)
    }

    /// Its own id and its ancestors'. Revoking any of them revokes it.
    pub fn lineage(&self) -> impl Iterator<Item = &String> {
        self.parents.iter().map(|parent| &parent.id).chain([&self.id])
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
    issuer: Issuer,
    /// Once it has been seen to expire, a clock that goes back does not revive it.
    lapsed: OnceLock<()>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Issuer {
    Own(PublicKey),
    /// With the settings that it was read under, and the servers that it is for unless it is for all.
    Provider {
        key: Digest,
        settings: Digest,
        servers: Option<Vec<String>>,
    },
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
            (token.header.typ.as_deref() == Some(TYPE)).then_some(Self::new(token.claims, Issuer::Own(*issuer)))
        };
        issuers.iter().find_map(signed_by).ok_or(TokenError::Invalid)
    }

    /// What signing `claims` and verifying the result would give.
    pub fn of_issuer(claims: Claims, key: &SecretKey) -> Self {
        Self::new(claims, Issuer::Own(key.public()))
    }

    fn new(claims: Claims, issuer: Issuer) -> Self {
        Self { claims, issuer, lapsed: OnceLock::new() }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        if now >= self.claims.expires_at() {
            self.lapsed.get_or_init(|| ());
        }
        self.lapsed.get().is_some()
    }

    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn issuer(&self) -> &Issuer {
        &self.issuer
    }

    pub fn is_own(&self) -> bool {
        matches!(self.issuer, Issuer::Own(_))
    }

    pub fn is_meant_for(&self, server: &str) -> bool {
        !matches!(&self.issuer, Issuer::Provider { servers: Some(all), .. } if !all.iter().any(|own| own == server))
    }

    /// The names of the person whom it acts for, who therefore cannot approve its calls.
    pub fn principals(&self) -> impl Iterator<Item = &str> {
        let subject = Some(self.caller()).filter(|caller| caller.starts_with(crate::oidc::SUBJECT_PREFIX));
        self.claims.on_behalf_of.as_deref().into_iter().chain(subject)
    }

    /// Whom approvals, grants, marks and tasks belong to: the subject of the root token.
    pub fn caller(&self) -> &str {
        self.claims.parents.first().map_or(&self.claims.subject, |root| &root.subject)
    }

    /// Every rate that its calls count against, with the id of the token that has it.
    pub fn rates(&self) -> impl Iterator<Item = (&str, Rate)> {
        let inherited = self.claims.parents.iter().map(|parent| (parent.id.as_str(), parent.rate));
        inherited.chain([(self.claims.id.as_str(), self.claims.rate)]).filter_map(|(id, rate)| Some((id, rate?)))
    }

    pub fn broken_limit(&self, tool: &str, arguments: Option<Json<'_>>, places: &Places) -> Option<&Limit> {
        self.claims.args.iter().find(|limit| limit.is_broken(tool, arguments, places))
    }

    pub fn reaches(&self, server: &str) -> bool {
        self.claims.scopes.iter().any(|scope| scope.reaches(server))
    }

    pub fn allows(&self, server: &str, name: &str) -> bool {
        // A server may fold `docs/../other` away, so only a scope over every resource covers such a URI.
        let climbs = name.starts_with("resources/")
            && ["..", "%2e", "%2E", "%25"].iter().any(|spelling| name.contains(spelling));
        self.claims.scopes.iter().any(|scope| scope.allows(server, if climbs { "resources/*" } else { name }))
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
