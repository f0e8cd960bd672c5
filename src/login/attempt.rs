//! One login, from discovery to the stored tokens. Until it succeeds, the last one stays as it is.

use oauth2::PkceCodeVerifier;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::callback::{Callback, Expected};
use super::challenge::{Scopes, scopes_in};
use super::client::Client;
use super::discovery::{self, Resource, lists};
use super::reach::Reach;
use super::record::{Record, Slot, VERSION};
use super::{Result, fail, tokens};
use crate::config::{Config, Credential, Server};
use crate::text::brief;

/// Some issuers give a refresh token only with this scope.
const OFFLINE: &str = "offline_access";

pub struct Attempt {
    /// For the user to open.
    pub link: Url,
    slot: Slot,
    record: Record,
    callback: Callback,
    expected: Expected,
    verifier: PkceCodeVerifier,
}

impl Attempt {
    pub async fn begin(config: &Config, name: &str, server: &Server) -> Result<Self> {
        let Some(url) = server.login_url() else {
            return fail("only a server with a `url`, and with no `Authorization` header or user name, has a login");
        };
        let (slot, login) = (Slot::of(config, name)?, &server.login);
        let (last, reach) = (slot.read_for(url)?, Reach::new(url, login.private_network));
        let challenge = discovery::challenge(&reach, url, own_headers(config, server)?).await?;
        let resource = Resource::find(&reach, url, challenge.metadata).await?;
        // A client that was registered by hand belongs to one issuer, and its secret must go to no other.
        let same_client = last.as_ref().filter(|last| login.client_id.as_ref() == Some(&last.client.id));
        let issuer = resource.issuer(&reach, login.issuer.as_ref().or(same_client.map(|last| &last.issuer))).await?;
        for endpoint in [&issuer.authorization_endpoint, &issuer.token_endpoint] {
            reach.check(endpoint).await?;
        }

        let mut scopes = challenge.scopes;
        if scopes.is_empty() {
            scopes = scopes_in(resource.scopes_supported.iter().flatten());
        }
        scopes.extend(scopes_in(&login.scopes));
        if let Some(last) = last.filter(|last| last.issuer == issuer.issuer) {
            scopes.extend(last.scopes.into_iter().chain(last.wanted));
        }
        // Alone, it would take the place of the issuer's default scopes.
        if !scopes.is_empty() && lists(&issuer.scopes_supported, OFFLINE) {
            scopes.insert(OFFLINE.to_owned());
        }

        let callback = Callback::bind(login.callback_port).await?;
        let record = Record {
            version: VERSION,
            url: url.clone(),
            resource: resource.resource,
            client: Client::choose(config, login, &reach, &issuer, &callback.url).await?,
            issuer: issuer.issuer.clone(),
            token_endpoint: issuer.token_endpoint,
            revocation_endpoint: issuer.revocation_endpoint,
            private_network: login.private_network,
            scopes,
            wanted: Scopes::new(),
            tokens: None,
        };
        let (link, state, verifier) = tokens::invite(&record, issuer.authorization_endpoint, callback.url.clone());
        let issuer_names_itself = issuer.authorization_response_iss_parameter_supported == Some(true);
        let expected = Expected { state, issuer: issuer.issuer, issuer_names_itself };
        Ok(Self { link, slot, record, callback, expected, verifier })
    }

    pub fn issuer(&self) -> &str {
        &self.record.issuer
    }

    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.record.scopes.iter().map(String::as_str)
    }

    /// Waits for the browser, and stores the tokens. Returns whether they can be refreshed.
    pub async fn finish(mut self) -> Result<bool> {
        let back = self.callback.url.clone();
        let code = self.callback.code(self.expected).await?;
        let tokens = tokens::redeem(&self.record, code, back, self.verifier).await?;
        let lasts = tokens.refresh.is_some();
        self.record.tokens = Some(tokens);
        self.slot.lock().await?.write(&self.record)?;
        Ok(lasts)
    }
}

/// A gateway in front of the server may want them before it lets the challenge through.
fn own_headers(config: &Config, server: &Server) -> Result<HeaderMap> {
    let header = |(name, credential): (&String, &Credential)| {
        let value = credential.located(config).read().ok().and_then(|value| value.parse::<HeaderValue>().ok());
        let header = name.parse::<HeaderName>().ok().zip(value);
        header.map_or_else(|| fail(format!("its `{}` header has no usable value; set it", brief(name, 64))), Ok)
    };
    server.headers.iter().map(header).collect()
}
