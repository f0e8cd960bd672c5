//! Whose token a request brings, and where a client without one can get it (RFC 9728).

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use hyper::StatusCode;
use hyper::header::{self, HeaderMap};

use super::{Front, Refused};
use crate::config::check_name;
use crate::gate::ProviderError;
use crate::listener::bearer;
use crate::oidc::OidcError;
use crate::policy::Refusal;
use crate::secret::CAPABILITY_PREFIX;
use crate::time::Timestamp;
use crate::token::Token;

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";
/// Tokens whose signatures need not be checked again.
const KNOWN_TOKENS: usize = 4096;

impl Front {
    /// A provider's token serves only where a `server` is named.
    pub(super) async fn authenticate(&self, headers: &HeaderMap, server: Option<&str>) -> Result<Arc<Token>, Refused> {
        let unauthorized = |error, why: &str| self.challenge(StatusCode::UNAUTHORIZED, error, why, server);
        let invalid = |why: &dyn std::fmt::Display| unauthorized(Some("invalid_token"), &why.to_string());
        let text = bearer(headers.get(header::AUTHORIZATION));
        let text =
            text.ok_or_else(|| unauthorized(None, "sign in, or send a token from `sint token issue` as the bearer"))?;
        let known = self.tokens.get(text).map(|token| token.clone());
        let token = match known.filter(|token| self.installation.trusts(token.issuer())) {
            Some(token) => token,
            None => {
                let is_own =
                    text.starts_with(CAPABILITY_PREFIX) || self.installation.rules().config.settings.agents().is_none();
                let token = Arc::new(match is_own {
                    true => self.installation.verify(text).map_err(|error| invalid(&error))?,
                    false => Box::pin(self.installation.accept(text)).await.map_err(|error| match error {
                        ProviderError::Token(error) => invalid(&error),
                        ProviderError::Unavailable(_) => {
                            tracing::warn!("{error}");
                            Refused::busy("sint cannot reach its sign-in provider")
                        }
                    })?,
                });
                if self.tokens.len() >= KNOWN_TOKENS {
                    self.tokens.clear();
                }
                self.tokens.insert(text.to_owned(), token.clone());
                token
            }
        };
        if !server.map_or(token.is_own(), |server| token.is_meant_for(server)) {
            return Err(invalid(&OidcError::Audience));
        }
        match self.installation.check_token(&token, Timestamp::now()) {
            Err(refusal @ Refusal::Unavailable(_)) => Err(Refused::busy(refusal)),
            Err(refusal) => Err(invalid(&refusal)),
            Ok(()) if server.is_none_or(|server| token.reaches(server)) => Ok(token),
            Ok(()) => {
                let why = "the token has no scope on this server";
                Err(self.challenge(StatusCode::FORBIDDEN, Some("insufficient_scope"), why, server))
            }
        }
    }

    /// As RFC 6750 has it: a request with no token at all is told of no error.
    fn challenge(&self, status: StatusCode, error: Option<&str>, why: &str, server: Option<&str>) -> Refused {
        let mut parameters = vec![("realm", "sint".to_owned())];
        parameters.extend(error.map(|error| ("error", error.to_owned())));
        let rules = self.installation.rules();
        if let Some((agents, name)) = rules.config.settings.agents().zip(server.and_then(|name| check_name(name).ok()))
        {
            parameters.push(("resource_metadata", format!("{}{METADATA}/mcp/{name}", agents.origin())));
            parameters.extend(Some(("scope", agents.scopes_for(server).join(" "))).filter(|(_, all)| !all.is_empty()));
        }
        let parameters: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        Refused::challenge(status, format!("Bearer {}", parameters.join(", ")), why)
    }

    /// It answers for any name, so that a stranger cannot ask which servers there are.
    pub(super) fn metadata(&self, path: &str) -> Result<Response, Refused> {
        let settings = &self.installation.rules().config.settings;
        let server = path.strip_prefix("/mcp/").and_then(|name| check_name(name).ok());
        let both = settings.oidc.as_ref().zip(settings.agents()).filter(|_| path.is_empty() || server.is_some());
        let (oidc, agents) = both.ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "agents do not sign in here"))?;
        let document = serde_json::json!({
            "resource": format!("{}{path}", agents.origin()),
            "authorization_servers": [oidc.issuer],
            "scopes_supported": agents.scopes_for(server),
            "bearer_methods_supported": ["header"],
        });
        Ok(axum::Json(document).into_response())
    }
}
