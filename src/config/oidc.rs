//! Single sign-on: the provider, and what its word is worth for approvers and for agents.

use jsonwebtoken::jwk::Jwk;
use serde::Deserialize;
use url::Url;

use super::Credential;
use crate::approval::Approvers;
use crate::oidc::{Provider, SUBJECT_PREFIX};
use crate::outbound::is_private;
use crate::token::Agents;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    /// Kept as it is written, since tokens must spell it the same.
    pub issuer: String,
    name_claim: Option<String>,
    groups_claim: Option<String>,
    pub approvers: Option<Console>,
    pub agents: Option<Agents>,
}

/// The console, as a client of the provider.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Console {
    pub client_id: String,
    pub client_secret: Option<Credential>,
    /// Its members are approvers.
    pub group: String,
    pub scope: Option<String>,
}

impl Oidc {
    pub fn provider(&self, keys: Vec<Jwk>) -> Provider {
        Provider {
            issuer: self.issuer.clone(),
            name_claim: self.name_claim.clone().unwrap_or("email".into()),
            groups_claim: self.groups_claim.clone().unwrap_or("groups".into()),
            keys,
        }
    }

    /// Whether a person could sign in under `name`.
    pub fn could_name(&self, name: &str) -> bool {
        name.starts_with(SUBJECT_PREFIX) || name.contains('@') || self.provider(Vec::new()).name_claim != "email"
    }

    pub(super) fn check(&self, approvers: &Approvers) -> Result<(), String> {
        if !Url::parse(&self.issuer).is_ok_and(|issuer| is_private(&issuer)) {
            return Err("`oidc.issuer` must be the provider's https:// URL, exactly as its tokens have it".into());
        }
        for (name, approver) in approvers {
            // A subject alone would not do: a provider may give each of its clients another.
            let is_enough =
                |names: &&Vec<String>| names.is_empty() || names.iter().any(|own| !own.starts_with(SUBJECT_PREFIX));
            let Some(names) = approver.signs_in_as.as_ref().filter(is_enough) else {
                return Err(format!(
                    "with [oidc], `{name}` could count twice or approve their own agent; under [approvers.{name}], set `signs_in_as` to their names at the provider, or to [] if they have none"
                ));
            };
            if let Some((other, _)) =
                approvers.iter().find(|(other, one)| *other != name && names.iter().any(|own| one.is_known_as(own)))
            {
                return Err(format!(
                    "`{name}` and `{other}` sign in as the same person, who would count twice; remove one"
                ));
            }
        }
        let Some(agents) = &self.agents else { return Ok(()) };
        if !is_private(&agents.url) || agents.url.origin().ascii_serialization() != agents.origin() {
            return Err(
                "`oidc.agents.url` must be where clients reach sint, as https://HOST[:PORT] with no path".into()
            );
        }
        let is_console = |audience: &str| self.approvers.as_ref().is_some_and(|own| own.client_id == audience);
        if agents.audience.as_deref().into_iter().chain([agents.origin()]).any(is_console) {
            return Err(
                "the agents' audience is the approvers' `client_id`, so one token would serve both; register two"
                    .into(),
            );
        }
        let fits_a_header = |name: &str| name.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
        match agents.scopes.keys().find(|name| !fits_a_header(name)) {
            Some(name) => {
                Err(format!("`{}` is no OAuth scope: it has a space or a quote", crate::text::brief(name, 64)))
            }
            None => Ok(()),
        }
    }
}
