//! The four tiers, and the capabilities that a tool can be seen to have.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The worst ordinary effect of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub enum Tier {
    /// Reads or computes.
    T0,
    /// Adds or edits in the user's own space, searches, or reads the open web.
    T1,
    /// Deletes, moves, changes what is shared, sends to other people, deploys, or acts in a user interface.
    T2,
    /// Runs arbitrary code, moves money, touches credentials, or destroys a whole store.
    T3,
}

impl Tier {
    pub const ALL: [Self; 4] = [Self::T0, Self::T1, Self::T2, Self::T3];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::T0 => "T0",
            Self::T1 => "T1",
            Self::T2 => "T2",
            Self::T3 => "T3",
        }
    }

    pub fn risk(self) -> &'static str {
        match self {
            Self::T0 => "LOW",
            Self::T1 => "MEDIUM",
            Self::T2 => "HIGH",
            Self::T3 => "CRITICAL",
        }
    }

    pub fn needs_approval(self) -> bool {
        self >= Self::T2
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no tier named {0:?}; choose from T0, T1, T2, T3")]
pub struct UnknownTier(String);

impl FromStr for Tier {
    type Err = UnknownTier;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |tier: &Self| tier.as_str().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownTier(text.to_owned()))
    }
}

/// A kind of thing that a tool can do, whatever its tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    Execute,
    ReadFiles,
    WriteFiles,
    Delete,
    Network,
    Credentials,
    Messages,
    Money,
    Permissions,
    Deploy,
    Database,
    Ui,
}

impl Capability {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Execute => "execute",
            Self::ReadFiles => "read_files",
            Self::WriteFiles => "write_files",
            Self::Delete => "delete",
            Self::Network => "network",
            Self::Credentials => "credentials",
            Self::Messages => "messages",
            Self::Money => "money",
            Self::Permissions => "permissions",
            Self::Deploy => "deploy",
            Self::Database => "database",
            Self::Ui => "ui",
        }
    }

    /// Whether it can change something or carry data away, so that a server which gains it deserves a fresh look.
    pub fn is_dangerous(self) -> bool {
        !matches!(self, Self::ReadFiles | Self::Database)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
