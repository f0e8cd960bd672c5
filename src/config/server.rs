//! One server's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Config, Confine, Login, files};
use crate::lock::{Given, Launch};
use crate::secret::Masker;
use crate::tier::Tier;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    /// A folder of the server's own
    #[default]
    Private,
    /// The user's
    Real,
}

/// Where the value of a header comes from. It is read for each request, so that it can be rotated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Env(String),
    File(PathBuf),
}

impl Credential {
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Env(_) => None,
        }
    }

    pub fn located(&self, config: &Config) -> Self {
        self.file().map_or_else(|| self.clone(), |path| Self::File(config.locate(path)))
    }

    pub fn read(&self) -> Result<String, String> {
        let value = match self {
            Self::Env(name) => std::env::var(name).map_err(|_| format!("{name} is not set in sint's environment")),
            Self::File(path) => files::read_text(path).map_err(|error| error.to_string()),
        };
        value.map(|value| value.trim().to_owned())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub command: Option<String>,
    pub args: Vec<String>,
    /// The names of the variables that it is given. Their values are never stored.
    pub env: Vec<String>,
    pub inherit_env: bool,
    pub cwd: Option<PathBuf>,
    /// Its `PATH`, in which `command` is looked for too.
    pub path: Option<String>,
    pub home: Home,
    pub url: Option<Url>,
    pub headers: BTreeMap<String, Credential>,
    /// Credentials may go to it unencrypted, though it is not on this machine.
    pub plain_http: bool,
    pub login: Login,
    pub lock: Option<PathBuf>,
    pub confine: Confine,
    /// Nothing above this is allowed, even with approval.
    pub max_tier: Option<Tier>,
    /// Everything above T0 needs approval.
    pub approve_all: bool,
    /// It may ask for sampling that brings tools or asks for the conversation.
    pub wide_sampling: bool,
    /// Methods of an extension that clients may send it.
    pub methods: Vec<String>,
    /// Under `sint serve`, all callers and sessions use one process.
    pub share: bool,
}

impl Server {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.command.is_some() == self.url.is_some() {
            return Err("needs either a `command` or a `url`".into());
        }
        if self.url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
            return Err("`url` must start with https:// or http://".into());
        }
        if self.env.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err("`env` takes the names of variables only; set their values in sint's environment".into());
        }
        self.login.check()?;
        match self.methods.iter().find(|method| crate::mcp::Method::is_core(method)) {
            Some(method) => Err(format!("`methods` is for extensions, and `{method}` lies in the core protocol")),
            None => Ok(()),
        }
    }

    /// Its URL, unless it is sent an `Authorization` of another kind, which leaves no room for a login's.
    pub fn login_url(&self) -> Option<&Url> {
        let has_header = self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        self.url.as_ref().filter(|url| !has_header && url.username().is_empty() && url.password().is_none())
    }

    pub fn launch(&self) -> Launch {
        if let Some(url) = &self.url {
            return Launch::url(url.as_str());
        }
        let everything = self.inherit_env.then(|| "*".to_owned());
        let env: Vec<_> = self.env.iter().cloned().chain(everything).collect();
        Launch::command(self.command.as_deref().unwrap_or_default(), &self.args, &env)
    }

    /// The names of the variables that must be set for this server.
    pub fn needs(&self) -> impl Iterator<Item = &String> {
        let in_headers = self.headers.values().filter_map(|credential| match credential {
            Credential::Env(name) => Some(name),
            Credential::File(_) => None,
        });
        self.env.iter().chain(in_headers)
    }

    /// What this server is given that may be secret, each under a name.
    fn secrets(&self, config: &Config) -> impl Iterator<Item = (String, String)> {
        let is_given = |name: &str| {
            self.env.iter().any(|own| own == name) || self.inherit_env && crate::secret::is_secret_name(name)
        };
        let headers = self.headers.iter().filter_map(|(name, credential)| {
            let value = credential.located(config).read().ok()?;
            Some((name.clone(), value.rsplit(' ').next()?.to_owned()))
        });
        super::variables().filter(move |(name, _)| is_given(name)).chain(headers)
    }

    pub fn given(&self, config: &Config) -> Given {
        Given::new(self.secrets(config))
    }

    /// Hides the values that this server is given.
    pub fn masker(&self, config: &Config) -> Masker {
        let masked = Masker::PLAIN.words(&self.args);
        let in_args = self.args.iter().zip(masked).filter(|(arg, masked)| *arg != masked).map(|(arg, _)| arg.clone());
        Masker::new(self.secrets(config).map(|(_, value)| value).chain(in_args))
    }
}
