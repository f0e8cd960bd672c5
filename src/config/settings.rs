//! Every setting and its default. `config/sint.toml` explains them.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::notices::Notices;
use super::oidc::{Console, Oidc};
use super::{ConfigError, Credential, Server, check_name, with_nearest_name};
use crate::approval::{Admission, Approvers, Roster};
use crate::time::Span;
use crate::token::Agents;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub admin: Endpoint,
    pub approval: Approval,
    pub approvers: Approvers,
    pub audit: Audit,
    pub limits: Limits,
    pub log: Log,
    pub mcp: Endpoint,
    pub notices: Notices,
    pub oidc: Option<Oidc>,
    pub paths: Paths,
    /// A built-in policy, or a file.
    pub policy: Option<String>,
    pub servers: BTreeMap<String, Server>,
    pub store: Store,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    listen: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub behind_tls: bool,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub stdout: bool,
    pub rotate: ByteSize,
    pub keep: Option<Span>,
}

impl Default for Audit {
    fn default() -> Self {
        Self { stdout: false, rotate: ByteSize::mib(64), keep: None }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    pub wait: Option<Span>,
    pub ttl: Span,
    pub quorum: Option<NonZeroUsize>,
    pub max_open: usize,
}

impl Default for Approval {
    fn default() -> Self {
        Self { wait: None, ttl: Span::seconds(15 * 60), quorum: None, max_open: 50 }
    }
}

impl Approval {
    /// How long a call of the client with this name waits: safely less than that client will.
    pub fn wait_for(&self, client: &str) -> Duration {
        const KNOWN: [(&str, u64); 4] =
            [("cursor", 25), ("claude-code", 240), ("gemini", 240), ("visual studio code", 240)];
        let client = client.to_lowercase();
        let known = KNOWN.iter().find(|(name, _)| client.starts_with(name)).map(|(_, seconds)| *seconds);
        self.wait.unwrap_or(Span::seconds(known.unwrap_or(40))).0
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    message: ByteSize,
    pub open_calls: usize,
    pub start: Span,
    pub children: usize,
    pub sessions: usize,
    pub connections: usize,
    pub idle: Span,
    pub slow_client: Span,
    pub drain: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: ByteSize::mib(64),
            open_calls: 1024,
            start: Span::seconds(120),
            children: 64,
            sessions: 4096,
            connections: 4096,
            idle: Span::seconds(30 * 60),
            slow_client: Span::seconds(60),
            drain: Span::seconds(25),
        }
    }
}

impl Limits {
    pub fn message(&self) -> usize {
        usize::try_from(self.message.as_u64()).unwrap_or(usize::MAX)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paths {
    pub keys: Option<PathBuf>,
    pub locks: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    #[serde(deserialize_with = "postgres_url")]
    pub url: Option<Url>,
    pub password: Option<Credential>,
}

/// The error does not quote it, since it may hold the password.
fn postgres_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    let url = Url::parse(String::deserialize(from)?.trim()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    url.map(Some)
        .ok_or(D::Error::custom("write `store.url` like postgres://USER@HOST/DATABASE, or leave it out for SQLite"))
}

impl Settings {
    pub(super) fn layered(
        path: &Path,
        text: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, ConfigError> {
        // The file is first read alone, because layering forgets which line a key was on.
        let mut settings: Self =
            toml::from_str(text).map_err(|error| ConfigError::in_toml(path, text, error.span(), error.message()))?;
        let overrides: config::Map<_, _> = variables.into_iter().filter(|(name, _)| Self::is_override(name)).collect();
        if !overrides.is_empty() {
            let variables = config::Environment::with_prefix("SINT").prefix_separator("_").separator("__");
            settings = config::Config::builder()
                .add_source(config::File::from_str(text, config::FileFormat::Toml))
                .add_source(variables.source(Some(overrides)))
                .build()
                .and_then(config::Config::try_deserialize)
                .map_err(|error| ConfigError::Variable(with_nearest_name(&error.to_string())))?;
        }
        settings.check().map_err(|cause| ConfigError::Invalid { path: path.to_owned(), cause })?;
        Ok(settings)
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.admin.listen.unwrap_or((Ipv4Addr::LOCALHOST, 7468).into())
    }

    pub fn mcp_address(&self) -> SocketAddr {
        self.mcp.listen.unwrap_or((Ipv4Addr::LOCALHOST, 7467).into())
    }

    /// How many approvers T3 needs: unless the config says, two wherever there are two.
    pub fn quorum(&self) -> NonZeroUsize {
        self.approval.quorum.or(NonZeroUsize::new(self.seats().min(2))).unwrap_or(NonZeroUsize::MIN)
    }

    /// How many people could approve.
    pub fn seats(&self) -> usize {
        self.sign_in().map_or(self.approvers.len(), |_| usize::MAX)
    }

    /// The T3 quorum in words, such as `2 of 3 approvers`.
    pub fn spoken_quorum(&self) -> String {
        let listed = crate::text::counted(self.approvers.len(), "approver");
        match self.sign_in().map(|console| crate::text::visible(&console.group)) {
            None => format!("{} of {listed}", self.quorum()),
            Some(group) => format!("{} of the group `{group}` and {listed} with keys", self.quorum()),
        }
    }

    /// As yet without the provider's keys.
    pub fn roster(&self) -> Roster {
        let sign_in = self.oidc.as_ref().zip(self.sign_in()).map(|(oidc, Console { client_id, group, .. })| {
            Admission { provider: oidc.provider(Vec::new()), client_id: client_id.clone(), group: group.clone() }
        });
        Roster { approvers: self.approvers.clone(), sign_in: sign_in.into_iter().collect() }
    }

    pub fn sign_in(&self) -> Option<&Console> {
        self.oidc.as_ref()?.approvers.as_ref()
    }

    pub fn agents(&self) -> Option<&Agents> {
        self.oidc.as_ref()?.agents.as_ref()
    }

    /// Those that sint itself uses, and no server.
    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let client_secret = self.sign_in().and_then(|console| console.client_secret.as_ref());
        let of_logins = self.servers.values().filter_map(|server| server.login.client_secret.as_ref());
        self.notices.credentials().chain(&self.store.password).chain(client_secret).chain(of_logins)
    }

    /// Whether a server that inherits the environment must still do without this variable.
    pub fn is_own_secret(&self, variable: &str) -> bool {
        let is_it = |name: &str| name.eq_ignore_ascii_case(variable);
        self.credentials().any(|own| matches!(own, Credential::Env(name) if is_it(name)))
            || self.store.url.is_some() && is_it("PGPASSWORD")
    }

    pub fn is_override(variable: &str) -> bool {
        variable == "SINT_POLICY" || variable.starts_with("SINT_") && variable.contains("__")
    }

    fn check(&self) -> Result<(), String> {
        for name in self.approvers.keys().chain(self.servers.keys()) {
            check_name(name).map_err(|error| error.to_string())?;
        }
        for (name, server) in &self.servers {
            server.check().map_err(|cause| format!("[servers.{name}] {cause}"))?;
        }
        self.notices.check()?;
        self.oidc.iter().try_for_each(|oidc| oidc.check(&self.approvers))?;
        let tls = [(&self.admin.tls_cert, &self.admin.tls_key), (&self.mcp.tls_cert, &self.mcp.tls_key)];
        if tls.iter().any(|(cert, key)| cert.is_some() != key.is_some()) {
            return Err("`tls_cert` and `tls_key` go together; set both or neither".into());
        }
        let mut owners = BTreeMap::new();
        for (name, key) in self.approvers.iter().flat_map(|(name, one)| one.keys.iter().map(move |key| (name, key))) {
            if let Some(other) = owners.insert(key, name).filter(|other| *other != name) {
                return Err(format!("`{other}` and `{name}` share a key, so one person would count twice; remove one"));
            }
        }
        match self.approval.quorum.map(NonZeroUsize::get) {
            Some(needed) if needed > self.seats() => Err(format!(
                "`approval.quorum` is {needed} and cannot be met by {}; add an approver, or lower it in the file",
                crate::text::counted(self.approvers.len(), "approver")
            )),
            _ => Ok(()),
        }
    }
}
