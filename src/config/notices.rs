//! Where people are told that something needs them.

use serde::Deserialize;
use url::Url;

use super::{Config, Credential};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notices {
    pub desktop: bool,
    /// The console's address as its readers reach it, if that is not the admin address.
    pub link: Option<Url>,
    pub webhook: Vec<Webhook>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Source,
    #[serde(default)]
    pub format: WebhookFormat,
    pub secret: Option<Source>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

/// A literal secret parses too and is refused afterwards, because the parser's own error would quote it.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected text, { env = \"NAME\" } or { file = \"PATH\" }")]
pub enum Source {
    Literal(String),
    Kept(Credential),
}

impl Default for Notices {
    fn default() -> Self {
        Self { desktop: true, link: None, webhook: Vec::new() }
    }
}

impl Notices {
    pub(super) fn check(&self) -> Result<(), String> {
        let is_plain = |link: &Url| is_web(link) && !link.authority().contains('@') && link.query().is_none();
        if self.link.as_ref().is_some_and(|link| !is_plain(link) || link.fragment().is_some()) {
            return Err("[notices] `link` must start with https:// or http://, and have no user, `?` or `#`".into());
        }
        let mut numbered = self.webhook.iter().zip(1..);
        numbered.try_for_each(|(hook, at)| hook.check().map_err(|cause| format!("[[notices.webhook]] {at}: {cause}")))
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        self.webhook.iter().flat_map(|hook| hook.secret.iter().chain([&hook.url])).filter_map(|source| match source {
            Source::Literal(_) => None,
            Source::Kept(credential) => Some(credential),
        })
    }
}

impl Webhook {
    fn check(&self) -> Result<(), String> {
        if let Source::Literal(url) = &self.url {
            web_address(url)?;
        }
        match (&self.secret, self.format) {
            (Some(Source::Literal(_)), _) | (None, WebhookFormat::Json) => {
                Err("needs its signing secret as `secret = { env = \"NAME\" }` or `secret = { file = \"PATH\" }`"
                    .into())
            }
            _ => Ok(()),
        }
    }

    pub fn address(&self, config: &Config) -> Result<Url, String> {
        web_address(&self.url.read(config)?)
    }
}

impl Source {
    pub fn read(&self, config: &Config) -> Result<String, String> {
        match self {
            Self::Literal(text) => Ok(text.clone()),
            Self::Kept(credential) => credential.located(config).read(),
        }
    }
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn web_address(text: &str) -> Result<Url, String> {
    text.parse()
        .ok()
        .filter(is_web)
        .ok_or_else(|| "`url` must be an address that starts with https:// or http://".into())
}
