//! Gets, refreshes and revokes tokens, with the `oauth2` crate.

use std::time::Duration;

use oauth2::basic::{BasicClient, BasicErrorResponse, BasicErrorResponseType, BasicTokenResponse, BasicTokenType};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use reqwest::header::CONTENT_TYPE;
use url::{Url, form_urlencoded};

use super::client::Proof;
use super::record::{Record, Tokens};
use super::{LoginError, Result, fail};
use crate::secret::Masker;
use crate::text::brief;
use crate::time::Timestamp;

/// How long before it expires a token is refreshed, at most.
const MARGIN: Duration = Duration::from_secs(60);

type TokenError = RequestTokenError<LoginError, BasicErrorResponse>;

fn client(record: &Record) -> BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet> {
    let client = BasicClient::new(ClientId::new(record.client.id.clone()))
        .set_token_uri(TokenUrl::from_url(record.token_endpoint.clone()));
    match record.client.proof.clone() {
        Proof::None => client,
        Proof::Basic(secret) => client.set_client_secret(ClientSecret::new(secret)),
        Proof::Post(secret) => client.set_client_secret(ClientSecret::new(secret)).set_auth_type(AuthType::RequestBody),
    }
}

/// The link for the user's browser, its `state`, and the PKCE verifier that redeems its code.
pub fn invite(record: &Record, endpoint: Url, back: Url) -> (Url, String, PkceCodeVerifier) {
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let client = client(record).set_auth_uri(AuthUrl::from_url(endpoint)).set_redirect_uri(RedirectUrl::from_url(back));
    let (link, state) = client
        .authorize_url(CsrfToken::new_random)
        .add_scopes(record.scopes.iter().cloned().map(Scope::new))
        .set_pkce_challenge(challenge)
        .add_extra_param("resource", &record.resource)
        .url();
    (link, state.into_secret(), verifier)
}

pub async fn redeem(record: &Record, code: String, back: Url, verifier: PkceCodeVerifier) -> Result<Tokens> {
    let (client, reach) = (client(record).set_redirect_uri(RedirectUrl::from_url(back)), record.reach());
    let request = client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
    match request.add_extra_param("resource", &record.resource).request_async(&reach).await {
        Ok(response) => accept(&response, None),
        Err(RequestTokenError::ServerResponse(said)) => {
            let said = Masker::new(record.secrets().cloned()).given_only(&said.to_string());
            fail(format!("its authorization server gave no token: {}", brief(&said, 300)))
        }
        Err(error) => Err(wordless(error)),
    }
}

/// `None` if the issuer has ended the login. After an error it may still be good.
pub async fn refresh(record: &Record, token: &str) -> Result<Option<Tokens>> {
    let (client, reach, old) = (client(record), record.reach(), RefreshToken::new(token.to_owned()));
    let request = client.exchange_refresh_token(&old).add_extra_param("resource", &record.resource);
    match request.request_async(&reach).await {
        Ok(response) => accept(&response, Some(token)).map(Some),
        Err(RequestTokenError::ServerResponse(said))
            if !matches!(said.error(), BasicErrorResponseType::Extension(_)) =>
        {
            Ok(None)
        }
        Err(error) => Err(wordless(error)),
    }
}

/// Quotes nothing of the answer, which may hold a token, and which an agent may get to read.
fn wordless(error: TokenError) -> LoginError {
    match error {
        RequestTokenError::Request(error) => error,
        _ => LoginError("its authorization server answered with no token".into()),
    }
}

fn accept(response: &BasicTokenResponse, old_refresh: Option<&str>) -> Result<Tokens> {
    let access = response.access_token().secret();
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if *response.token_type() != BasicTokenType::Bearer || access.is_empty() || !access.bytes().all(is_plain) {
        return fail("its authorization server gave something other than a bearer token");
    }
    let life = response.expires_in().filter(|life| !life.is_zero());
    Ok(Tokens {
        access: access.clone(),
        refresh: response.refresh_token().map(|new| new.secret().as_str()).or(old_refresh).map(str::to_owned),
        renew_at: life.map(|life| Timestamp::now() + (life - MARGIN.min(life / 10))),
    })
}

/// RFC 7009. The crate's own request refuses a loopback issuer, which every other step allows.
pub async fn revoke(record: &Record) -> Result<()> {
    let Some(tokens) = &record.tokens else { return Ok(()) };
    let Some(endpoint) = &record.revocation_endpoint else { return fail("its authorization server revokes no tokens") };
    let (id, token) = (&record.client.id, tokens.refresh.as_ref().unwrap_or(&tokens.access));
    let encoded = |text: &String| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let build = |client: &reqwest::Client, url| {
        let request = client.post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (request, proof) = match &record.client.proof {
            Proof::None => (request, vec![("client_id", id)]),
            Proof::Basic(secret) => (request.basic_auth(encoded(id), Some(encoded(secret))), Vec::new()),
            Proof::Post(secret) => (request, vec![("client_id", id), ("client_secret", secret)]),
        };
        request.body(
            form_urlencoded::Serializer::new(String::new()).append_pair("token", token).extend_pairs(proof).finish(),
        )
    };
    let status = record.reach().send(endpoint, build).await?.status();
    if status.is_success() { Ok(()) } else { fail(format!("its authorization server answered {status}")) }
}
