//! The folders of one installation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use etcetera::{AppStrategy, AppStrategyArgs};

use super::ConfigError;

#[derive(Clone, Debug)]
pub struct Layout {
    pub config: PathBuf,
    pub(super) config_was_named: bool,
    /// What a person edits and reviews: the config and the locks.
    pub home: PathBuf,
    /// What sint writes: keys, store and ledger.
    pub state: PathBuf,
    /// The servers' private homes.
    pub servers: PathBuf,
}

impl Layout {
    /// What the usual folders depend on.
    pub const VARIABLES: [&str; 4] = ["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"];

    /// Everything in one folder.
    pub fn in_folder(folder: &Path) -> Self {
        let home = absolute(folder);
        let (config, servers) = (home.join("sint.toml"), home.join("servers"));
        Self { config, config_was_named: false, state: home.clone(), home, servers }
    }

    /// The platform's usual folders.
    pub fn usual() -> Result<Self, ConfigError> {
        if cfg!(windows) {
            // Not in AppData, which roams, and where a packaged client's children are given copies of their own.
            return Ok(Self::in_folder(&std::env::home_dir().ok_or(ConfigError::NoHome)?.join(".sint")));
        }
        let app = AppStrategyArgs { top_level_domain: String::new(), author: String::new(), app_name: "sint".into() };
        let folders = etcetera::choose_app_strategy(app).map_err(|_| ConfigError::NoHome)?;
        let state = folders.state_dir().unwrap_or_else(|| folders.data_dir());
        Ok(Self { state, servers: folders.in_data_dir("servers"), ..Self::in_folder(&folders.config_dir()) })
    }

    pub fn with_config(self, file: &Path) -> Self {
        Self { config: absolute(file), config_was_named: true, ..self }
    }

    pub fn audit(&self) -> PathBuf {
        self.state.join("audit")
    }

    pub fn logins(&self) -> PathBuf {
        self.state.join("logins")
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("sint.db")
    }

    /// The flags and variables with which another process finds this same installation.
    pub fn pointers(&self) -> (Vec<String>, BTreeMap<String, String>) {
        let flag = |name: &str, path: &Path| [name.to_owned(), path.display().to_string()];
        let mut flags = Vec::new();
        let mut variables = BTreeMap::new();
        if self.home == self.state {
            flags.extend(flag("--home", &self.home));
        } else {
            variables.extend(
                Self::VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))),
            );
        }
        if self.config_was_named {
            flags.extend(flag("--config", &self.config));
        }
        (flags, variables)
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}
