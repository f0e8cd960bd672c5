//! What an OpenID Connect provider has signed: the one check behind approvers' sign-ins and agents' access tokens.

use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::text::brief;
use crate::time::Timestamp;

/// Starts the provider's lasting id for a person or a machine, wherever sint names them by it.
pub const SUBJECT_PREFIX: &str = "oidc:";
/// How far the provider's clock may be ahead. An expiry gets no such allowance.
const AHEAD: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OidcError {
    #[error("the token is not signed by a current key of the configured provider; sign in again")]
    Unsigned,
    #[error("the token is from the issuer `{0}`, and `oidc.issuer` names another")]
    Issuer(String),
    #[error("the token's audience is not this service; ask the provider for one that is")]
    Audience,
    #[error("the token has expired, or is not valid yet; sign in again")]
    Expired,
    #[error("the token has no usable `{0}` claim; have the provider send one")]
    Lacks(String),
    #[error(
        "the token does not name its person; have the provider put `oidc.name_claim` in access tokens, or list its `sub` in `oidc.agents.machines`"
    )]
    Nameless,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub issuer: String,
    pub name_claim: String,
    pub groups_claim: String,
    pub keys: Vec<Jwk>,
}

/// A token of the provider's, with its signature, issuer and time checked. Its audience is for its user to check.
pub struct Assertion {
    pub subject: String,
    /// In lower case.
    pub name: Option<String>,
    pub groups: Vec<String>,
    pub expires_at: Timestamp,
    pub key: Jwk,
    claims: Value,
}

impl Provider {
    pub fn open(&self, token: &str, at: Timestamp) -> Result<Assertion, OidcError> {
        let (key, claims) = self.signed(token).ok_or(OidcError::Unsigned)?;
        let text = |name: &str| claim(&claims, name).and_then(Value::as_str);
        let time = |name: &str| Some(Timestamp::from_seconds(claims.get(name)?.as_f64()? as i64));
        let short = |name: &str| text(name).filter(|text| (1..=LONGEST_NAME).contains(&text.len()));
        if text("iss") != Some(&self.issuer) {
            return Err(OidcError::Issuer(brief(text("iss").unwrap_or_default(), 120)));
        }
        let expires_at = time("exp").ok_or_else(|| OidcError::Lacks("exp".into()))?;
        if at >= expires_at || time("nbf").max(time("iat")) > Some(at + AHEAD) {
            return Err(OidcError::Expired);
        }
        Ok(Assertion {
            subject: [SUBJECT_PREFIX, short("sub").ok_or_else(|| OidcError::Lacks("sub".into()))?].concat(),
            // People can often choose their name, and must not choose another's subject.
            name: short(&self.name_claim).map(str::to_ascii_lowercase).filter(|name| !name.starts_with(SUBJECT_PREFIX)),
            groups: texts(claim(&claims, &self.groups_claim)).map(str::to_owned).collect(),
            expires_at,
            key: key.clone(),
            claims,
        })
    }

    fn signed(&self, token: &str) -> Option<(&Jwk, Value)> {
        // With a shared secret, whoever can check a token can make one.
        let header = jsonwebtoken::decode_header(token).ok().filter(|own| own.alg.family() != AlgorithmFamily::Hmac)?;
        let mut validation = Validation::new(header.alg);
        (validation.validate_exp, validation.validate_aud) = (false, false);
        validation.required_spec_claims.clear();
        self.keys.iter().filter(|key| could_sign(key, header.kid.as_deref())).find_map(|key| {
            Some((key, jsonwebtoken::decode(token, &DecodingKey::from_jwk(key).ok()?, &validation).ok()?.claims))
        })
    }
}

impl Assertion {
    /// The strings of a claim, which may be one or a list.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        texts(self.claims.get(name))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.claims.get(name).is_some_and(|value| *value == true || value == "true")
    }
}

/// Whether `token` is signed by one of `keys`, or has no signature that fetching keys anew could explain.
pub fn is_explained_by(keys: &[Jwk], token: &str) -> bool {
    let Ok(header) = jsonwebtoken::decode_header(token) else { return true };
    match header.kid {
        Some(id) => keys.iter().any(|key| key.common.key_id.as_ref() == Some(&id)),
        None => {
            let [issuer, name_claim, groups_claim] = Default::default();
            Provider { issuer, name_claim, groups_claim, keys: keys.to_vec() }.signed(token).is_some()
        }
    }
}

/// Names are compared without their case, and subjects exactly.
pub fn is_same_name(one: &str, other: &str) -> bool {
    if one.starts_with(SUBJECT_PREFIX) { one == other } else { one.eq_ignore_ascii_case(other) }
}

pub fn fingerprint(key: &Jwk) -> Digest {
    Digest::of(crate::json::to_string(key))
}

fn could_sign(key: &Jwk, id: Option<&str>) -> bool {
    key.common.public_key_use != Some(PublicKeyUse::Encryption)
        && id.is_none_or(|id| key.common.key_id.as_deref() == Some(id))
}

/// A name with dots in it may lead into objects, as `realm_access.roles` does.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |value, key| value.get(key)))
}

fn texts(value: Option<&Value>) -> impl Iterator<Item = &str> {
    let items = value.map_or(&[][..], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.iter().filter_map(Value::as_str)
}

/// A provider for tests to sign with.
#[cfg(test)]
pub mod fixture {
    use base64::Engine;
    use jsonwebtoken::{Algorithm, EncodingKey, Header};
    use serde_json::json;

    use super::*;
    use crate::key::SecretKey;

    pub const ISSUER: &str = "https://login.example";

    pub fn provider() -> Provider {
        let x = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(SecretKey::from_bytes(&[7; 32]).public().as_bytes());
        let key = serde_json::from_value(json!({"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": x})).unwrap();
        Provider {
            issuer: ISSUER.into(),
            name_claim: "email".into(),
            groups_claim: "access.groups".into(),
            keys: vec![key],
        }
    }

    /// `claims` are laid over those of a token that never expires.
    pub fn token(claims: Value) -> String {
        let mut all = json!({"iss": ISSUER, "sub": "1", "exp": 200_000_000_000_u64});
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        let header = Header { kid: Some("one".into()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, &all, &EncodingKey::from_ed_der(&SecretKey::from_bytes(&[7; 32]).pkcs8()))
            .unwrap()
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::json;

    use super::fixture::{ISSUER, provider, token};
    use super::*;

    #[test]
    fn a_token_needs_its_issuer_its_time_and_a_subject() {
        let fault = |claims| provider().open(&token(claims), Timestamp::from_seconds(1000)).err();
        assert_eq!(fault(json!({"exp": 1001, "nbf": 1060})), None);
        assert_eq!(fault(json!({"exp": 1000})), Some(OidcError::Expired));
        assert_eq!(fault(json!({"nbf": 1061})), Some(OidcError::Expired));
        assert_eq!(fault(json!({"exp": null})), Some(OidcError::Lacks("exp".into())));
        assert_eq!(fault(json!({"sub": ""})), Some(OidcError::Lacks("sub".into())));
        assert_eq!(fault(json!({"iss": [ISSUER]})), Some(OidcError::Issuer(String::new())));
    }

    #[test]
    fn a_published_secret_signs_nothing() {
        let key = serde_json::from_value(json!({"kty": "oct", "k": "A".repeat(43)})).unwrap();
        let claims = json!({"iss": ISSUER, "sub": "1", "exp": 2000});
        let token = jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(&[0; 32]).unwrap());
        let opened = Provider { keys: vec![key], ..provider() }.open(&token.unwrap(), Timestamp::from_seconds(1000));
        assert_eq!(opened.err(), Some(OidcError::Unsigned));
    }
}
