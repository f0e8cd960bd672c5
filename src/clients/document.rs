//! One client's config as text, changed only where an entry changes.

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Client, ConfigFile, Listing, json, toml};
use crate::config::{ConfigError, files};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub type Fields = Map<String, Value>;

#[derive(Clone)]
pub struct Document {
    pub file: ConfigFile,
    /// Every byte of it.
    pub text: String,
    root: Value,
}

/// One entry's change. Fields that are the same on both sides are never written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Swap {
    /// The keys that lead to the table of servers.
    pub table: Vec<String>,
    pub from: String,
    pub to: String,
    pub before: Fields,
    pub after: Fields,
}

impl Document {
    pub fn read(file: &ConfigFile) -> Result<Self> {
        let bytes = files::read(&file.path, files::LARGE).map_err(files::failed("read", &file.path))?;
        Self::parse(file, String::from_utf8(bytes).map_err(|_| ConfigError::NotUtf8(file.path.clone()))?)
    }

    pub fn parse(file: &ConfigFile, text: String) -> Result<Self> {
        let body = text.trim_start_matches(BYTE_ORDER_MARK);
        let root =
            if file.client == Client::Codex { toml::read(&file.path, body) } else { json::read(&file.path, body) };
        Ok(Self { file: file.clone(), root: root?, text })
    }

    pub fn listings(&self) -> Vec<Listing> {
        Listing::all_in(&self.file, &self.root)
    }

    pub fn entry(&self, table: &[String], name: &str) -> Option<&Fields> {
        table.iter().try_fold(&self.root, |value, key| value.get(key))?.get(name)?.as_object()
    }

    /// Changes the text in memory, or nothing at all.
    pub fn apply(&mut self, swap: &Swap) -> Result<()> {
        ensure!(swap.from == swap.to || self.entry(&swap.table, &swap.to).is_none(), "`{}` is taken", swap.to);
        let body = self.text.trim_start_matches(BYTE_ORDER_MARK);
        let mark = self.text.strip_suffix(body).unwrap_or_default();
        let body = if self.file.client == Client::Codex { toml::apply(body, swap) } else { json::apply(body, swap) };
        let edited = body.and_then(|body| Self::parse(&self.file, format!("{mark}{body}")).ok());
        // With a key written twice, the client might read the one that was not edited.
        let is_done = |edited: &Self| {
            edited.entry(&swap.table, &swap.to).is_some_and(|now| now.get("command") == swap.after.get("command"))
                && (swap.from == swap.to || edited.entry(&swap.table, &swap.from).is_none())
        };
        *self =
            edited.filter(is_done).ok_or_else(|| anyhow!("`{}` cannot be edited; is it written twice?", swap.from))?;
        Ok(())
    }
}

/// Each field that differs, with its old and its new value.
pub fn differences<'a>(
    before: &'a Fields,
    after: &'a Fields,
) -> impl Iterator<Item = (&'a str, Option<&'a Value>, Option<&'a Value>)> {
    let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
    keys.map(|key| (key.as_str(), before.get(key), after.get(key))).filter(|(_, old, new)| old != new)
}

/// The comments that an edit took away with a value, to be put back nearby.
pub fn lost<'a>(mut before: Vec<&'a str>, after: &[&str]) -> Vec<&'a str> {
    for kept in after {
        if let Some(at) = before.iter().position(|comment| comment == kept) {
            before.remove(at);
        }
    }
    before
}
