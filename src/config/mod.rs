//! Settings, and where keys, locks and state lie.

#[cfg(windows)]
mod acl;
mod confine;
mod edit;
pub mod files;
mod keys;
mod layout;
mod login;
mod notices;
mod oidc;
mod policy;
mod server;
mod settings;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use crate::time::Span;
pub use confine::{Confine, ConfineMode};
pub use edit::Editor;
pub use keys::Keys;
pub use layout::Layout;
pub use login::Login;
pub use notices::{Webhook, WebhookFormat};
pub use oidc::Console;
pub use server::{Credential, Home, Server};
pub use settings::{Endpoint, LogFormat, Settings};

use crate::text::{brief, nearest};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot {verb} {}: {}", path.display(), files::explained(cause))]
    File { verb: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is not UTF-8 text; save it again as UTF-8", .0.display())]
    NotUtf8(PathBuf),
    #[error("{}, line {line}: {cause}", path.display())]
    At { path: PathBuf, line: usize, cause: String },
    #[error("{}: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
    #[error("a SINT_ variable in the environment is wrong: {0}")]
    Variable(String),
    #[error("there is no key at {}; run `sint init`, or point SINT_HOME at the right folder", .0.display())]
    NoKey(PathBuf),
    #[error("{0}")]
    Policy(#[from] crate::policy::Mistakes),
    #[error("no home folder was found for this user; set SINT_HOME")]
    NoHome,
    #[error(
        "`{0}` cannot be a name; use at most 64 letters, digits, `_`, `-`, `.` or `@`, starting with a letter or digit"
    )]
    BadName(String),
}

impl ConfigError {
    pub fn is_missing_file(&self) -> bool {
        matches!(self, Self::File { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    /// Gives the line but never quotes it, since it may hold a secret.
    pub fn in_toml(path: &Path, text: &str, span: Option<std::ops::Range<usize>>, message: &str) -> Self {
        let line = crate::text::head(text, span.map_or(0, |span| span.start)).matches('\n').count() + 1;
        Self::At { path: path.to_owned(), line, cause: with_nearest_name(message) }
    }
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn with_nearest_name(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown field")).zip(nearest_of(message)) {
        Some((unknown, known)) => format!("unknown key `{}`; the nearest known one is `{known}`", brief(unknown, 64)),
        None => brief(&crate::secret::Masker::PLAIN.text(message.trim()), 400),
    }
}

fn nearest_of(message: &str) -> Option<&str> {
    let (unknown, expected) = message.split_once(", expected ")?;
    nearest(unknown.split('`').nth(1)?, expected.split(" for key").next()?.split('`').skip(1).step_by(2))
}

/// Names of servers and approvers become file names and parts of URLs.
pub fn check_name(name: &str) -> Result<&str, ConfigError> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@".contains(c));
    let fits = plain && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if fits { Ok(name) } else { Err(ConfigError::BadName(brief(name, 80))) }
}

/// This process's environment, less what is not Unicode.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// The OS user's name, made fit for [`check_name`].
pub fn user_name() -> String {
    let name = whoami::username().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    check_name(name.trim_matches(['-', '.'])).unwrap_or("operator").to_owned()
}

/// The settings together with the places that they were read from and lead to.
#[derive(Clone, Debug)]
pub struct Config {
    pub layout: Layout,
    pub settings: Settings,
}

impl Config {
    /// Defaults, then the file, then `SINT_SECTION__KEY` variables.
    pub fn load(layout: Layout) -> Result<Self, ConfigError> {
        let text = match files::read_text(&layout.config) {
            Err(error) if error.is_missing_file() && !layout.config_was_named => String::new(),
            other => other?,
        };
        let settings = Settings::layered(&layout.config, &text, variables())?;
        Ok(Self { layout, settings })
    }

    /// A path from the config file, where `~` is the user's home and a relative one starts beside the file.
    pub fn locate(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => self.layout.config.parent().unwrap_or(Path::new("")).join(path),
        }
    }

    pub fn locks(&self) -> PathBuf {
        self.settings.paths.locks.as_ref().map_or_else(|| self.layout.home.join("locks"), |path| self.locate(path))
    }

    pub fn lock_of(&self, name: &str, server: &Server) -> PathBuf {
        server.lock.as_ref().map_or_else(|| self.locks().join(format!("{name}.lock.json")), |path| self.locate(path))
    }

    /// Where this process writes its part of the ledger. A replica's is only on its way to the database.
    pub fn ledger_folder(&self) -> PathBuf {
        let folder = self.layout.audit();
        if self.settings.store.url.is_some() { folder.join("outgoing") } else { folder }
    }

    pub fn keys(&self) -> Keys {
        Keys(self.settings.paths.keys.as_ref().map_or_else(|| self.layout.state.join("keys"), |path| self.locate(path)))
    }

    /// The public keys that signed tokens before the present one, one to a line.
    pub fn retired_issuers(&self) -> PathBuf {
        self.keys().0.join("issuer.retired")
    }

    /// Everything that an agent must not reach.
    pub fn own_paths(&self) -> Vec<PathBuf> {
        let Layout { config, home, state, .. } = self.layout.clone();
        let locks = self.settings.servers.values().filter_map(|server| Some(self.locate(server.lock.as_ref()?)));
        let headers = self.settings.servers.values().flat_map(|server| server.headers.values());
        let secrets = headers
            .chain(self.settings.credentials())
            .filter_map(Credential::file)
            .chain(&self.settings.admin.tls_key)
            .chain(&self.settings.mcp.tls_key)
            .map(|path| self.locate(path));
        [config, home, state, self.locks(), self.keys().0]
            .into_iter()
            .chain(locks)
            .chain(secrets)
            .chain(self.policy_files())
            .collect()
    }
}
