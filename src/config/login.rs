//! How `sint login` presents itself for one server. Most servers need none of it.

use serde::{Deserialize, Serialize};
use url::Url;

use super::Credential;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// A client that the operator registered with the authorization server.
    pub client_id: Option<String>,
    pub client_secret: Option<Credential>,
    /// The only authorization server to use.
    pub issuer: Option<String>,
    /// A client metadata document, whose address serves as the client's id.
    pub client_metadata: Option<Url>,
    /// Asked for besides those that the server names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
    /// The authorization server may be on a private network, though the server's URL does not show that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private_network: bool,
}

impl Login {
    pub fn check(&self) -> Result<(), String> {
        if self.client_secret.is_some() && self.client_id.is_none() {
            return Err("a login's client secret needs a client id".into());
        }
        if self.client_metadata.as_ref().is_some_and(|url| url.scheme() != "https" || url.path() == "/") {
            return Err("a login's client metadata needs an https URL with a path".into());
        }
        Ok(())
    }
}
