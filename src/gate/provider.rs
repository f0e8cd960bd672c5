//! Fetches the provider's keys, and follows their rotation.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jsonwebtoken::jwk::Jwk;
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use super::Installation;
use crate::approval::{Admission, Roster, Vote};
use crate::digest::Digest;
use crate::oidc::{OidcError, fingerprint, is_explained_by};
use crate::outbound::{fetch_json, http_client, is_private};
use crate::text::{brief, head};
use crate::time::Timestamp;
use crate::token::Token;

/// A key that the provider withdraws stops working within this.
const REFRESH: Duration = Duration::from_secs(300);
/// How long the last keys serve while the provider cannot be reached.
const LONGEST: Duration = Duration::from_secs(3600);
/// Between fetches, since anyone can send a token that names an unknown key.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ProviderError {
    #[error("the sign-in provider cannot be used: {0}; check `oidc.issuer`")]
    Unavailable(String),
    #[error(transparent)]
    Token(#[from] OidcError),
}

#[derive(Deserialize)]
pub struct Endpoints {
    issuer: String,
    jwks_uri: Url,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

pub struct Discovered {
    pub endpoints: Endpoints,
    keys: Vec<Jwk>,
    fingerprints: HashSet<Digest>,
    at: Instant,
}

#[derive(Default)]
pub(super) struct Keyring {
    known: ArcSwapOption<Discovered>,
    /// When the last fetch began, and why it failed.
    attempt: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
}

impl Keyring {
    pub(super) fn has(&self, key: &Digest) -> bool {
        self.known.load().as_ref().is_some_and(|known| known.fingerprints.contains(key) && known.at.elapsed() < LONGEST)
    }

    /// Fetches unless what is known is younger than `age` and has the keys of `tokens`.
    async fn discover(&self, issuer: &str, tokens: &[String], age: Duration) -> Result<Arc<Discovered>, ProviderError> {
        let known = |age| self.known.load_full().filter(|own| own.endpoints.issuer == issuer && own.at.elapsed() < age);
        if let Some(known) = known(age).filter(|known| tokens.iter().all(|token| is_explained_by(&known.keys, token))) {
            return Ok(known);
        }
        let (asked, mut attempt) = (Instant::now(), self.attempt.lock().await);
        // One that began while this call waited its turn has the answer already.
        if attempt.as_ref().is_none_or(|(began, _)| *began < asked) {
            tokio::time::sleep_until(attempt.as_ref().map_or(asked, |(began, _)| *began + PAUSE)).await;
            let (began, _) = attempt.insert((Instant::now(), Some("it has not answered".into())));
            let (began, fetched) = (*began, Box::pin(fetch(issuer)).await);
            *attempt = Some((began, fetched.map(|fetched| self.known.store(Some(Arc::new(fetched)))).err()));
        }
        let failure = attempt.as_ref().and_then(|(_, failure)| failure.clone());
        known(LONGEST)
            .filter(|_| failure.is_none())
            .ok_or_else(|| ProviderError::Unavailable(failure.unwrap_or_default()))
    }
}

async fn fetch(issuer: &str) -> Result<Discovered, String> {
    async fn get<T: serde::de::DeserializeOwned>(url: &Url) -> Result<T, String> {
        let client = http_client(url).build().map_err(crate::outbound::describe)?;
        fetch_json(client.get(url.clone())).await.map_err(|why| format!("{url} {why}"))
    }
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<serde_json::Value>,
    }
    let document = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let endpoints: Endpoints = get(&document.parse().map_err(|_| "it is no URL")?).await?;
    let Endpoints { jwks_uri, authorization_endpoint, token_endpoint, .. } = &endpoints;
    if endpoints.issuer != issuer {
        return Err(format!("it calls itself `{}`", brief(&endpoints.issuer, 120)));
    }
    if !authorization_endpoint.iter().chain(token_endpoint).chain([jwks_uri]).all(is_private) {
        return Err("it names an endpoint that is not https".into());
    }
    // A key of a kind that is not understood must not spoil the others.
    let keys = get::<KeySet>(jwks_uri).await?.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
    let keys: Vec<Jwk> = keys.collect();
    Ok(Discovered { endpoints, fingerprints: keys.iter().map(fingerprint).collect(), keys, at: Instant::now() })
}

impl Installation {
    pub async fn discover(&self, issuer: &str, tokens: &[String]) -> Result<Arc<Discovered>, ProviderError> {
        self.keyring.discover(issuer, tokens, LONGEST).await
    }

    /// Only once something has needed the keys, so that no other process asks the provider.
    pub(super) async fn refresh_keys(&self) {
        let rules = self.rules();
        if let Some(oidc) = rules.config.settings.oidc.as_ref().filter(|_| self.keyring.known.load().is_some())
            && let Err(error) = self.keyring.discover(&oidc.issuer, &[], REFRESH).await
        {
            tracing::warn!("{error}");
        }
    }

    /// The keys against which to check `id_tokens`, and any vote of a listed key. Those need no provider.
    pub async fn roster(&self, id_tokens: &[String]) -> Result<Roster, ProviderError> {
        let mut roster = self.rules().config.settings.roster();
        if let Some(Admission { provider, .. }) = roster.sign_in.first_mut().filter(|_| !id_tokens.is_empty()) {
            provider.keys.clone_from(&self.discover(&provider.issuer, id_tokens).await?.keys);
        }
        Ok(roster)
    }

    pub async fn roster_for(&self, votes: impl IntoIterator<Item = &Vote>) -> Result<Roster, ProviderError> {
        let id_tokens: Vec<_> = votes.into_iter().filter_map(|vote| vote.certificate.as_ref()?.id_token()).collect();
        self.roster(&id_tokens).await
    }

    /// An agent's access token, as a capability token.
    pub async fn accept(&self, text: &str) -> Result<Token, ProviderError> {
        let rules = self.rules();
        let settings = &rules.config.settings;
        let (oidc, agents) = settings.oidc.as_ref().zip(settings.agents()).ok_or(OidcError::Unsigned)?;
        let keys = self.discover(&oidc.issuer, &[text.to_owned()]).await?.keys.clone();
        let said = oidc.provider(keys).open(text, Timestamp::now())?;
        // Approvers' ID tokens are in the ledger for all to read.
        if settings.sign_in().is_some_and(|console| said.all("aud").any(|audience| audience == console.client_id)) {
            return Err(OidcError::Audience.into());
        }
        Ok(agents.token(&said, head(&Digest::of(text).to_string(), 16).to_owned(), rules.oidc)?)
    }
}
