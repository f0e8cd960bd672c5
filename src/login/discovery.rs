//! Finds out who issues a server's tokens (RFC 9728), and how (RFC 8414, OpenID Connect).

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::challenge::Challenge;
use super::reach::{Reach, place, unreachable};
use super::{Result, fail};
use crate::mcp::{self, Era, Persona, headers};
use crate::text::brief;

#[derive(Deserialize)]
pub struct Resource {
    /// Sent back exactly as it was spelled.
    pub resource: String,
    pub authorization_servers: Vec<String>,
    pub scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Issuer {
    pub issuer: String,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    pub registration_endpoint: Option<Url>,
    pub revocation_endpoint: Option<Url>,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

/// What the server says to a client with no token. It is asked for its tools, since some let anyone `initialize`.
pub async fn challenge(reach: &Reach, server: &Url, own_headers: HeaderMap) -> Result<Challenge> {
    let client = json!({"name": "sint", "version": env!("CARGO_PKG_VERSION")});
    let persona = Persona { era: Era::Stateless, version: mcp::STATELESS.into(), capabilities: json!({}), client };
    let http = reach.client(server).await?;
    let listing = http
        .post(server.clone())
        .header(CONTENT_TYPE, "application/json")
        .header(headers::VERSION, mcp::STATELESS)
        .header("mcp-method", "tools/list")
        .body(mcp::request(1, "tools/list", &Value::Object(persona.params()).to_string()));
    // An HTTP+SSE server opens with a GET.
    for request in [listing, http.get(server.clone())] {
        let request = request.header(ACCEPT, "application/json, text/event-stream").headers(own_headers.clone());
        let response = request.send().await.map_err(unreachable(server))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Ok(Challenge::among(response.headers()));
        }
    }
    Ok(Challenge::default())
}

impl Resource {
    pub async fn find(reach: &Reach, server: &Url, named: Option<Url>) -> Result<Self> {
        const USUAL: &str = "/.well-known/oauth-protected-resource";
        let usual = || vec![at(server, &format!("{USUAL}{}", path_of(server))), at(server, USUAL)];
        let Some(found) = first::<Self>(reach, named.map_or_else(usual, |url| vec![url])).await? else {
            return fail(format!(
                "{} does not say where to log in; if it takes a fixed key, add it with --header-from-env",
                place(server)
            ));
        };
        // Otherwise it could collect a token that is meant for another server.
        if !covers(&found.resource, server) {
            return fail(format!(
                "the server asks for a token for {}, which is not its own address; check its URL",
                brief(&found.resource, 200)
            ));
        }
        Ok(found)
    }

    /// The first issuer that it lists, or the expected one.
    pub async fn issuer(&self, reach: &Reach, expected: Option<&String>) -> Result<Issuer> {
        let listed = &self.authorization_servers;
        match (listed.iter().find(|name| expected.is_none_or(|expected| expected == *name)), expected) {
            (Some(name), _) => Issuer::find(reach, name).await,
            (None, None) => fail("the server names no authorization server; tell whoever runs it"),
            (None, Some(expected)) => fail(format!(
                "the server's logins are at `{}`, not at {}; if you expect that, give --issuer and a client of theirs",
                brief(&listed.join(" "), 200),
                brief(expected, 200)
            )),
        }
    }
}

impl Issuer {
    async fn find(reach: &Reach, name: &str) -> Result<Self> {
        let shown = brief(name, 200);
        let url: Url = name.parse().or_else(|_| fail(format!("its authorization server, `{shown}`, is not a URL")))?;
        let path = path_of(&url);
        let places = [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        let fault = match first::<Self>(reach, places.iter().map(|path| at(&url, path)).collect()).await? {
            None => "publishes no usable metadata".to_owned(),
            Some(found) if found.issuer != name => format!("claims to be {}", brief(&found.issuer, 200)),
            Some(found) if !lists(&found.code_challenge_methods_supported, "S256") => "lacks PKCE with S256".to_owned(),
            Some(found) => return Ok(found),
        };
        fail(format!("its authorization server, {shown}, {fault}; tell whoever runs it"))
    }
}

pub fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

async fn first<T: DeserializeOwned>(reach: &Reach, mut places: Vec<Url>) -> Result<Option<T>> {
    places.dedup();
    for url in places {
        if let Some(document) = reach.document(url).await? {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn path_of(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

fn at(origin: &Url, path: &str) -> Url {
    let mut url = origin.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// Whether `resource` is the server, or a folder above it.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = path_of(server).strip_prefix(path_of(&resource));
        resource.origin() == server.origin()
            && resource.fragment().is_none()
            && below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_ask_only_for_its_own_token() {
        let check = |resource| covers(resource, &"https://example.com/team/mcp?x=1".parse().unwrap());
        assert!(
            ["https://example.com/team/mcp", "https://EXAMPLE.com/team/", "https://example.com"].into_iter().all(check)
        );
        let others = ["https://example.com/te", "https://example.com/other", "https://example.com:444", "example.com"];
        assert!(!others.into_iter().any(check));
    }
}
