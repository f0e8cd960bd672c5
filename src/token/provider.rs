//! Turns a provider's access token into a capability token, by what the config gives its scopes and groups.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::{Ancestor, Claims, Issuer, Rate, Scope, Token};
use crate::digest::Digest;
use crate::oidc::{Assertion, OidcError, SUBJECT_PREFIX, fingerprint};
use crate::tier::Tier;
use crate::time::Timestamp;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agents {
    /// Where clients reach `sint serve`.
    pub url: Url,
    /// For a provider that does not put the resource which a client asks for in its tokens.
    pub audience: Option<String>,
    #[serde(default)]
    pub scopes: BTreeMap<String, Vec<Scope>>,
    #[serde(default)]
    pub groups: BTreeMap<String, Vec<Scope>>,
    /// The subjects that act for no person, besides those that are their own client.
    #[serde(default)]
    pub machines: Vec<String>,
    pub max_tier: Option<Tier>,
    pub rate: Option<Rate>,
}

impl Agents {
    pub fn origin(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// The provider's scopes that give anything on `server`, or on any server.
    pub fn scopes_for(&self, server: Option<&str>) -> Vec<&str> {
        let reaches = |given: &Vec<Scope>| given.iter().any(|scope| server.is_none_or(|server| scope.reaches(server)));
        self.scopes.iter().filter(|(_, given)| reaches(given)).map(|(name, _)| name.as_str()).collect()
    }

    /// `settings` stands for all that the result depends on, so that it lapses when they change.
    pub fn token(&self, said: &Assertion, id: String, settings: Digest) -> Result<Token, OidcError> {
        let places =
            || said.all("aud").filter_map(|audience| audience.trim_end_matches('/').strip_prefix(self.origin()));
        let is_for_all =
            places().any(str::is_empty) || said.all("aud").any(|own| Some(own) == self.audience.as_deref());
        let servers: Vec<_> = places().filter_map(|path| path.strip_prefix("/mcp/")).map(str::to_owned).collect();
        if !is_for_all && servers.is_empty() {
            return Err(OidcError::Audience);
        }
        // With no name, nothing would keep a person from approving their own agent's calls.
        let mut machines = ["client_id", "azp"]
            .into_iter()
            .flat_map(|claim| said.all(claim))
            .chain(self.machines.iter().map(String::as_str));
        if said.name.is_none() && !machines.any(|own| said.subject.strip_prefix(SUBJECT_PREFIX) == Some(own)) {
            return Err(OidcError::Nameless);
        }
        let granted = said.all("scope").chain(said.all("scp")).flat_map(str::split_whitespace);
        let of_groups = said.groups.iter().filter_map(|group| self.groups.get(group));
        let scopes = granted.filter_map(|name| self.scopes.get(name)).chain(of_groups).flatten().cloned().collect();
        // The rate is the subject's, so that a fresh token does not bring a fresh allowance.
        let root = Ancestor { id: said.subject.clone(), subject: said.subject.clone(), rate: self.rate };
        let claims = Claims {
            id,
            exp: said.expires_at.seconds(),
            max_tier: self.max_tier.unwrap_or(Tier::T3),
            on_behalf_of: said.name.clone(),
            parents: vec![root],
            ..Claims::new(&said.subject, scopes, Timestamp::default(), Default::default())
        };
        let servers = Some(servers).filter(|_| !is_for_all);
        Ok(Token::new(claims, Issuer::Provider { key: fingerprint(&said.key), settings, servers }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::oidc::fixture;

    fn token(claims: Value) -> Result<Token, OidcError> {
        let settings = "url = 'https://sint.example'\naudience = 'api://sint'\nmachines = ['1']
                        scopes.read = ['mcp://*/read_*']\ngroups.ops = ['mcp://files/*']";
        let said = fixture::provider().open(&fixture::token(claims), Timestamp::default())?;
        toml::from_str::<Agents>(settings).unwrap().token(&said, String::new(), Digest::default())
    }

    #[test]
    fn the_audience_says_which_servers_a_token_is_for() {
        let meant =
            |aud: Value| token(json!({"aud": aud})).map(|own| ["files", "git"].map(|name| own.is_meant_for(name)));
        assert_eq!(meant(json!("https://sint.example/")), Ok([true, true]));
        assert_eq!(meant(json!(["other", "api://sint"])), Ok([true, true]));
        assert_eq!(meant(json!("https://sint.example/mcp/git")), Ok([false, true]));
        assert_eq!(meant(json!("https://sint.example.org/mcp/git")), Err(OidcError::Audience));
        assert_eq!(meant(json!(null)), Err(OidcError::Audience));
    }

    #[test]
    fn a_token_names_its_person_unless_it_is_a_machine_s() {
        let principals = |mut claims: Value| {
            claims["aud"] = json!("api://sint");
            token(claims).map(|token| token.principals().collect::<Vec<_>>().join(" "))
        };
        assert_eq!(principals(json!({"sub": "2", "email": "Ops@example.com"})), Ok("ops@example.com oidc:2".into()));
        assert_eq!(principals(json!({"sub": "2", "client_id": "2"})), Ok("oidc:2".into()));
        assert_eq!(principals(json!({"sub": "2", "client_id": "3"})), Err(OidcError::Nameless));
    }

    #[test]
    fn only_mapped_scopes_and_groups_allow_anything() {
        let allowed = |mut claims: Value| {
            claims["aud"] = json!("api://sint");
            ["read_file", "move_file"].map(|tool| token(claims.clone()).unwrap().allows("files", tool))
        };
        assert_eq!(allowed(json!({"scope": "openid mcp://*"})), [false, false]);
        assert_eq!(allowed(json!({"scope": "openid read"})), [true, false]);
        assert_eq!(allowed(json!({"scp": ["read"]})), [true, false]);
        assert_eq!(allowed(json!({"scope": "ops"})), [false, false]);
        assert_eq!(allowed(json!({"access": {"groups": ["ops"]}})), [true, true]);
    }
}
