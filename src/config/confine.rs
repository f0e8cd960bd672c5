//! What a server that sint starts may reach.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfineMode {
    /// The best that the system has, and a warning if it has nothing.
    #[default]
    Auto,
    /// The best that the system has, and a refusal if it has nothing.
    Required,
    Namespace,
    Landlock,
    Off,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Confine {
    pub mode: ConfineMode,
    /// With either list, even an empty one, it reaches only what they name and what programs need to start.
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub network: bool,
}

impl Default for Confine {
    fn default() -> Self {
        Self { mode: ConfineMode::Auto, read: None, write: None, network: true }
    }
}

impl Confine {
    pub fn names_folders(&self) -> bool {
        self.read.is_some() || self.write.is_some()
    }

    /// Whether the server must be refused rather than run unconfined.
    pub fn is_demanded(&self) -> bool {
        self.names_folders() || !self.network || !matches!(self.mode, ConfineMode::Auto | ConfineMode::Off)
    }
}
