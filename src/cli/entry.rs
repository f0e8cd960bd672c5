//! The `sint-NAME` entry for a client's config.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::print;
use crate::config::{Config, Server, Settings};
use crate::secret::Masker;
use crate::upstream::is_base;

#[derive(Serialize)]
pub struct Entry {
    pub command: String,
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

impl Entry {
    /// A GUI starts it in some other folder with next to no environment, so it carries all that is not secret.
    pub fn new(config: &Config, name: &str, server: &Server) -> Result<Self> {
        let (flags, mut env) = config.layout.pointers();
        let is_wanted =
            |key: &str| Settings::is_override(key) || is_base(key, server) && !server.env.iter().any(|own| own == key);
        for (key, value) in crate::config::variables() {
            match is_wanted(&key).then(|| Masker::PLAIN.text(&value) == value) {
                Some(true) => drop(env.insert(key, value)),
                Some(false) => {
                    print::note(format_args!("{key} holds a secret, so it is left out. Add it to the entry's \"env\"."))
                }
                None => {}
            }
        }
        let args = ["run".to_owned(), name.to_owned()].into_iter().chain(flags).collect();
        Ok(Self { command: std::env::current_exe()?.display().to_string(), args, env })
    }
}

pub fn emit_all(config: &Config) -> Result<()> {
    if config.settings.servers.is_empty() {
        print::note("No server is configured. Add one with `sint add NAME -- COMMAND`.");
    }
    emit(config, &config.settings.servers)
}

pub fn emit<'a>(config: &Config, servers: impl IntoIterator<Item = (&'a String, &'a Server)>) -> Result<()> {
    let mut entries = BTreeMap::new();
    for (name, server) in servers {
        entries.insert(format!("sint-{name}"), Entry::new(config, name, server)?);
        let names = server.needs().cloned().collect::<Vec<_>>().join(", ");
        if !names.is_empty() {
            print::note(format_args!(
                "sint stores no secrets: add {names} to the \"env\" of sint-{name}, with the values."
            ));
        }
    }
    print::json(&BTreeMap::from([("mcpServers", entries)]));
    Ok(())
}
