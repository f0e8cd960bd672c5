//! Who sint is to an authorization server.

use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::discovery::{Issuer, lists};
use super::reach::Reach;
use super::{LoginError, Result, fail};
use crate::config::{Config, Login};
use crate::text::brief;

#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub proof: Proof,
}

/// How it proves itself at the token endpoint.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    None,
    Basic(String),
    Post(String),
}

const NONE: &str = "none";
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl Client {
    /// In the specification's order: a client that the operator registered, a metadata document, a new registration.
    pub async fn choose(config: &Config, login: &Login, reach: &Reach, issuer: &Issuer, back: &Url) -> Result<Self> {
        if let Some(id) = &login.client_id {
            let secret = login.client_secret.as_ref().map(|secret| secret.located(config).read()).transpose();
            let secret = secret.map_err(|why| LoginError(format!("its client secret cannot be read: {why}")))?;
            return Ok(Self::new(id.clone(), secret, method(issuer, [BASIC, POST, NONE])));
        }
        let document = login.client_metadata.as_ref();
        match (document.zip(issuer.client_id_metadata_document_supported), &issuer.registration_endpoint) {
            (Some((document, true)), _) => Ok(Self::new(document.to_string(), None, NONE)),
            (_, Some(endpoint)) => Self::register(reach, issuer, endpoint, back).await,
            (_, None) => fail(format!("its authorization server registers no clients by itself; {BY_HAND}")),
        }
    }

    /// Each login registers afresh, so a client is never shown to another issuer, or to one that has forgotten it.
    async fn register(reach: &Reach, issuer: &Issuer, endpoint: &Url, back: &Url) -> Result<Self> {
        let wish = json!({
            "client_name": "sint",
            "application_type": "native",
            "redirect_uris": [back],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method(issuer, [NONE, BASIC, POST]),
        });
        let response = reach.send(endpoint, |client, url| client.post(url).json(&wish)).await?;
        let status = response.status();
        if !status.is_success() {
            let said = brief(String::from_utf8_lossy(response.body()).trim(), 200);
            return fail(format!("its authorization server would not register sint ({status}: {said}); {BY_HAND}"));
        }
        let Registered { client_id, client_secret, token_endpoint_auth_method: given } =
            serde_json::from_slice(response.body())
                .or_else(|_| fail(format!("its authorization server gave no client id; {BY_HAND}")))?;
        Ok(Self::new(client_id, client_secret, given.as_deref().unwrap_or(method(issuer, [BASIC, POST, NONE]))))
    }

    fn new(id: String, secret: Option<String>, method: &str) -> Self {
        let proof = match (secret.filter(|secret| !secret.is_empty()), method) {
            (None, _) | (_, NONE) => Proof::None,
            (Some(secret), POST) => Proof::Post(secret),
            (Some(secret), _) => Proof::Basic(secret),
        };
        Self { id, proof }
    }

    pub fn secret(&self) -> Option<&String> {
        match &self.proof {
            Proof::None => None,
            Proof::Basic(secret) | Proof::Post(secret) => Some(secret),
        }
    }
}

const BY_HAND: &str = "register one there for http://127.0.0.1:PORT/callback, and give --client-id and --callback-port";

/// The first of `liked` that the issuer lists, or simply the first.
fn method(issuer: &Issuer, liked: [&'static str; 3]) -> &'static str {
    let [first, ..] = liked;
    liked.into_iter().find(|method| lists(&issuer.token_endpoint_auth_methods_supported, method)).unwrap_or(first)
}
