//! How a listed server starts, in sint's terms, and the entry that takes its place.
//!
//! An error here is a reason to leave the entry alone. It never quotes a value.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::document::Fields;
use super::{Client, Listing, placeholder};
use crate::config::{Credential, Home, Server};

const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];
pub(super) const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
/// Fields whose work the client would no longer do, or that sint would undo.
const CLIENT_ONLY: &[(&[&str], &str)] = &[
    (&["oauth", "auth"], "it needs a login; run `sint add NAME --url URL --login`, and remove the client's setting"),
    (&["authProviderType", "headersHelper"], "it needs a login that only the client can do"),
    (&["envFile"], "its variables are in a file; move them to `env`"),
    (&["bearer_token_env_var", "env_http_headers"], "the client makes its headers; move them to `http_headers`"),
];
/// Codex gives up after ten, and sint checks a server's surface before it answers.
const CODEX_START_SECONDS: u8 = 60;

pub struct Launch {
    pub server: Server,
    /// What the client would set. They are for sealing, and are never stored.
    pub values: BTreeMap<String, String>,
}

impl Listing {
    pub fn launch(&self) -> Result<Launch> {
        for (keys, why) in CLIENT_ONLY {
            if let Some(key) = keys.iter().find(|key| self.fields.contains_key(**key)) {
                bail!("{why} (`{key}`)");
            }
        }
        if let Some(list) = self.named_in {
            bail!(
                "the client's `{list}` has it by name, and would miss it under a new one; take it off that list first"
            );
        }
        let launch = match (self.text("command"), URL_KEYS.iter().find_map(|key| self.text(key))) {
            (Some(command), None) => self.local(command)?,
            (None, Some(url)) => self.remote(url)?,
            _ => bail!("it needs either a command or a URL"),
        };
        if let Some(key) = launch.server.needs().find(|key| key.starts_with("SINT_")) {
            bail!("{key} would be read by sint, and kept from the server");
        }
        Ok(launch)
    }

    /// Its fields once it starts sint instead. What is already in `env` stays as it is written.
    pub fn through(&self, command: &str, args: &[String], more_env: BTreeMap<String, String>) -> Fields {
        let mut fields = self.fields.clone();
        let mut env = self.fields.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
        let headers = self.headers().map(|(name, value)| (header_variable(name), value.clone()));
        for (key, value) in headers.chain(more_env.into_iter().map(|(key, value)| (key, value.into()))) {
            env.entry(key).or_insert(value);
        }
        fields.retain(|key, _| !URL_KEYS.contains(&key.as_str()) && !HEADER_KEYS.contains(&key.as_str()));
        fields.extend([("command".into(), json!(command)), ("args".into(), json!(args))]);
        fields.extend((!env.is_empty()).then(|| ("env".into(), env.into())));
        fields.entry("type").and_modify(|kind| *kind = json!("stdio"));
        let seconds = fields.get("startup_timeout_sec").and_then(Value::as_f64).unwrap_or_default();
        if self.client == Client::Codex
            && seconds < CODEX_START_SECONDS.into()
            && !fields.contains_key("startup_timeout_ms")
        {
            fields.insert("startup_timeout_sec".into(), CODEX_START_SECONDS.into());
        }
        fields
    }

    fn local(&self, command: &str) -> Result<Launch> {
        let args = self.list("args")?.iter().map(|arg| self.literal(arg)).collect::<Result<_>>()?;
        let env = self.fields.get("env").and_then(Value::as_object).into_iter().flatten();
        let values: BTreeMap<_, _> = env.map(|(key, value)| self.variable(key, value)).collect::<Result<_>>()?;
        let mut env: Vec<_> = values.keys().cloned().chain(self.list("env_vars")?).collect();
        env.sort();
        env.dedup();
        let command = Some(self.literal(command)?);
        let server = Server { command, args, env, cwd: self.folder()?, home: Home::Real, ..Server::default() };
        Ok(Launch { server, values })
    }

    fn remote(&self, url: &str) -> Result<Launch> {
        ensure!(self.text("type") != Some("ws"), "it speaks WebSocket, which sint does not");
        let url = Some(self.literal(url)?.parse().ok().context("its URL is not valid")?);
        let values = self.headers().map(|(name, value)| self.variable(&header_variable(name), value));
        let headers = self.headers().map(|(name, _)| (name.clone(), Credential::Env(header_variable(name)))).collect();
        let server = Server { url, headers, home: Home::Real, ..Server::default() };
        Ok(Launch { server, values: values.collect::<Result<_>>()? })
    }

    /// `None` if it starts wherever the client is working.
    fn folder(&self) -> Result<Option<PathBuf>> {
        let Some(cwd) = self.text("cwd") else {
            let has_no_projects = self.client == Client::ClaudeDesktop;
            return Ok(self.project.clone().or_else(|| std::env::home_dir().filter(|_| has_no_projects)));
        };
        let cwd = self.project.clone().unwrap_or_default().join(self.literal(cwd)?);
        ensure!(cwd.is_absolute(), "its `cwd` depends on where the client is working; write it out in full");
        Ok(Some(cwd))
    }

    fn headers(&self) -> impl Iterator<Item = (&String, &Value)> {
        HEADER_KEYS.iter().filter_map(|key| self.fields.get(*key)?.as_object()).flatten()
    }

    fn list(&self, key: &str) -> Result<Vec<String>> {
        let list = self.fields.get(key).filter(|list| !list.is_null()).cloned().unwrap_or_else(|| json!([]));
        serde_json::from_value(list).ok().with_context(|| format!("its `{key}` is not a list of strings"))
    }

    /// Text that moves to sint's config, where no client expands it.
    fn literal(&self, text: &str) -> Result<String> {
        ensure!(
            !placeholder::is_in(self.client, text),
            "how it starts has a ${{…}} that only the client can fill in; write it out"
        );
        Ok(text.to_owned())
    }

    /// A placeholder stays in the file for the client to fill in, but sealing needs a value now.
    fn variable(&self, key: &str, value: &Value) -> Result<(String, String)> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let value =
            placeholder::expand(self.client, &text, placeholder::from_environment).or_else(|| std::env::var(key).ok());
        let value =
            value.with_context(|| format!("only the client can fill in {key}; export {key} and install again"))?;
        Ok((key.to_owned(), value))
    }
}

/// The variable that carries a header's value.
pub(super) fn header_variable(header: &str) -> String {
    format!("MCP_HEADER_{}", header.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}
