//! Scopes: `mcp://SERVER/NAME`, where `*` stands for any run of characters.
//!
//! `NAME` is a tool's name, `prompts/NAME` or `resources/URI`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a scope; write mcp://SERVER/TOOL with `*` as the only wildcard, such as mcp://files/read_*")]
pub struct ScopeError(String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    server: String,
    name: String,
}

impl Scope {
    pub fn all_of(server: &str) -> Self {
        Self { server: server.to_owned(), name: "*".to_owned() }
    }

    pub fn reaches(&self, server: &str) -> bool {
        matches(&self.server, server)
    }

    pub fn allows(&self, server: &str, name: &str) -> bool {
        self.reaches(server) && matches(&self.name, name)
    }

    /// Whether this allows all that `other` does. Only a `*` can match one of `other`'s, so matching is enough.
    pub fn covers(&self, other: &Self) -> bool {
        self.allows(&other.server, &other.name)
    }
}

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let mut parts = middle.split('*').filter(|part| !part.is_empty());
    between.and_then(|text| parts.try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

impl FromStr for Scope {
    type Err = ScopeError;

    fn from_str(text: &str) -> Result<Self, ScopeError> {
        let path = text.strip_prefix("mcp://").map(|path| if path == "*" { "*/*" } else { path });
        match path.and_then(|path| path.split_once('/')) {
            Some((server, name)) if !server.is_empty() && !name.is_empty() && text.len() <= 512 => {
                Ok(Self { server: server.to_owned(), name: name.to_owned() })
            }
            _ => Err(ScopeError(crate::text::brief(text, 80))),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mcp://{}/{}", self.server, self.name)
    }
}

impl Serialize for Scope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Scope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::text::deserialize_parsed(deserializer)
    }
}
