//! An approver's sign-in: the code flow with PKCE, whose nonce has the provider certify the browser's key.
//!
//! The browser keeps the state between the two steps, so each may reach another replica.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use serde::{Deserialize, Serialize};
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};
use utoipa::ToSchema;

use super::auth::Body;
use super::{Problem, Shared};
use crate::approval::SignIn;
use crate::config::{Console, Settings};
use crate::gate::ProviderError;
use crate::key::PublicKey;
use crate::outbound::{describe, fetch_json, http_client};
use crate::time::Timestamp;

fn configured(settings: &Settings) -> Result<(&str, &Console), Problem> {
    let both = settings.oidc.as_ref().map(|oidc| oidc.issuer.as_str()).zip(settings.sign_in());
    both.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "sign-in is not configured; see [oidc.approvers]"))
}

fn endpoint(url: Option<&Url>) -> Result<Url, ProviderError> {
    url.cloned().ok_or_else(|| ProviderError::Unavailable("it has no code flow".into()))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Offer {
    /// Null if approvers do not sign in.
    issuer: Option<String>,
}

/// Whether approvers can sign in
#[utoipa::path(get, path = "/v1/sign-in", security(()), responses((status = 200, description = "With whom", body = Offer)))]
pub(super) async fn offer(State(installation): Shared) -> Json<Offer> {
    Json(Offer { issuer: configured(&installation.rules().config.settings).ok().map(|(issuer, _)| issuer.to_owned()) })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Begin {
    #[schema(value_type = String)]
    key: PublicKey,
    redirect_uri: String,
    state: String,
    /// Of the method S256.
    code_challenge: String,
}

/// Begin a sign-in
#[utoipa::path(post, path = "/v1/sign-in", security(()), request_body = Begin, responses((status = 200, description = "Where to send the browser", body = String), Problem))]
pub(super) async fn begin(State(installation): Shared, Body(begin): Body<Begin>) -> Result<Json<String>, Problem> {
    let rules = installation.rules();
    let (issuer, console) = configured(&rules.config.settings)?;
    let mut url = endpoint(installation.discover(issuer, &[]).await?.endpoints.authorization_endpoint.as_ref())?;
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &console.client_id),
        ("redirect_uri", &begin.redirect_uri),
        ("scope", console.scope.as_deref().unwrap_or("openid email profile")),
        ("state", &begin.state),
        ("nonce", &SignIn::nonce(&begin.key)),
        ("code_challenge", &begin.code_challenge),
        ("code_challenge_method", "S256"),
    ]);
    Ok(Json(url.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Finish {
    #[schema(value_type = String)]
    key: PublicKey,
    redirect_uri: String,
    code: String,
    code_verifier: String,
    /// As the provider sent it back, if it did.
    iss: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SignedIn {
    certificate: SignIn,
    approver: String,
    /// All that they go by.
    names: Vec<String>,
    groups: Vec<String>,
    expires_at: Timestamp,
}

/// Finish a sign-in
#[utoipa::path(post, path = "/v1/sign-in/finish", security(()), request_body = Finish, responses((status = 200, description = "The key's certificate", body = SignedIn), Problem))]
pub(super) async fn finish(State(installation): Shared, Body(finish): Body<Finish>) -> Result<Json<SignedIn>, Problem> {
    #[derive(Deserialize)]
    struct Tokens {
        id_token: String,
    }
    let rules = installation.rules();
    let (issuer, console) = configured(&rules.config.settings)?;
    if finish.iss.as_ref().is_some_and(|own| own != issuer) {
        return Err(Problem::bad_request("the answer came from another issuer than `oidc.issuer`"));
    }
    let endpoints = &installation.discover(issuer, &[]).await?.endpoints;
    let url = endpoint(endpoints.token_endpoint.as_ref())?;
    let mut request = http_client(&url).build().map_err(|error| ProviderError::Unavailable(describe(error)))?.post(url);
    let secret = console.client_secret.as_ref().map(|secret| secret.located(&rules.config).read()).transpose();
    let secret = secret.map_err(ProviderError::Unavailable)?;
    let methods = endpoints.token_endpoint_auth_methods_supported.as_ref();
    let mut form = vec![
        ("grant_type", "authorization_code"),
        ("client_id", &console.client_id),
        ("redirect_uri", &finish.redirect_uri),
        ("code", &finish.code),
        ("code_verifier", &finish.code_verifier),
    ];
    match &secret {
        Some(secret) if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) => {
            let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encoded(&console.client_id), Some(encoded(secret)));
        }
        secret => form.extend(secret.as_deref().map(|secret| ("client_secret", secret))),
    }
    let form = Serializer::new(String::new()).extend_pairs(form).finish();
    let tokens = fetch_json(request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form));
    let refused = |why| Problem::new(StatusCode::BAD_GATEWAY, format!("the sign-in provider {why}; sign in again"));
    let Tokens { id_token } = tokens.await.map_err(refused)?;
    let certificate = SignIn::new(finish.key, &id_token);
    let (own, person) = installation.roster(&[id_token]).await?.admit(&certificate, Timestamp::now())?;
    installation.record_change(&person.name, "signed_in", &finish.key.to_string())?;
    let (names, groups) = (person.names, person.groups.unwrap_or_default());
    Ok(Json(SignedIn { certificate, approver: person.name, names, groups, expires_at: own.expires_at }))
}
