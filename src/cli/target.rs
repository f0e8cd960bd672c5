//! How a command names a server: by its name in the config, or by how to start it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use url::Url;

use super::{print, usage};
use crate::config::{Config, Credential, Server, check_name};
use crate::gate::{Cause, Unfit};
use crate::lock::Lock;
use crate::login::SOME_FLAGS;
use crate::mcp::Persona;
use crate::probe::{Survey, Target};
use crate::store::Store;
use crate::upstream::{Package, program, reduced_path};

#[derive(Args, Clone, Default)]
pub struct Launch {
    /// Pass this variable on to the server; only its name is stored
    #[arg(long, value_name = "KEY")]
    pub env: Vec<String>,
    /// Pass on the whole environment, secrets included
    #[arg(long)]
    pub inherit_env: bool,
    /// A remote server, in place of a command
    #[arg(long, conflicts_with_all = ["command", "env", "inherit_env"])]
    pub url: Option<Url>,
    /// Send it this header, with the value of this variable
    #[arg(long, value_name = "NAME=KEY", requires = "url", conflicts_with = "command", value_parser = pair)]
    pub header_from_env: Vec<(String, String)>,
    /// Send it this header, with the contents of this file
    #[arg(long, value_name = "NAME=FILE", requires = "url", conflicts_with = "command", value_parser = pair)]
    pub header_from_file: Vec<(String, String)>,
    /// Let those headers cross a network unencrypted
    #[arg(long, requires = "url", conflicts_with = "command")]
    pub plain_http: bool,
    /// The command that starts the server
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, source)| (name.to_owned(), source.to_owned()))
        .ok_or("write it like Authorization=API_TOKEN")
}

/// A server to look at, and the name that it goes by.
pub struct Named {
    pub name: String,
    pub server: Server,
    /// It is the one in the config, and was not given on the command line.
    pub configured: bool,
    /// The flags that describe it, unless it is saved under its name.
    pub typed: Option<String>,
}

impl Launch {
    /// The server that these flags describe, if they describe one. It will start as it would from here and now.
    pub fn server(&self) -> Result<Option<Server>> {
        if self.env.iter().any(|name| name.is_empty() || name.contains('=')) {
            return Err(usage(
                "--env takes a variable's name only, so that no secret lands in a command line; export the value",
            ));
        }
        if let Some(url) = &self.url {
            if !matches!(url.scheme(), "http" | "https") {
                return Err(usage("--url must start with https:// or http://"));
            }
            let mut headers: BTreeMap<_, _> =
                self.header_from_env.iter().map(|(name, key)| (name.clone(), Credential::Env(key.clone()))).collect();
            let is_name = |key: &str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !self.header_from_env.iter().all(|(_, key)| is_name(key)) {
                let why = "takes a variable's name, so that no secret lands in a command line; export the value";
                return Err(usage(format!("--header-from-env {why}")));
            }
            for (name, file) in &self.header_from_file {
                headers.insert(name.clone(), Credential::File(std::path::absolute(file)?));
            }
            return Ok(Some(Server {
                url: Some(url.clone()),
                headers,
                plain_http: self.plain_http,
                ..Server::default()
            }));
        }
        let Some((command, args)) = self.command.split_first() else { return Ok(None) };
        let server = Server {
            command: Some(command.clone()),
            args: args.to_vec(),
            env: self.env.clone(),
            inherit_env: self.inherit_env,
            cwd: std::env::current_dir().ok(),
            ..Server::default()
        };
        Ok(Some(Server { path: Some(reduced_path(&server)), ..server }))
    }

    /// These flags as a shell would take them, with secrets masked.
    pub fn as_typed(&self) -> String {
        let flag = |name: &str, value: String| [name.to_owned(), value];
        let env = self.env.iter().flat_map(|key| flag("--env", key.clone()));
        let headers =
            self.header_from_env.iter().flat_map(|(name, key)| flag("--header-from-env", format!("{name}={key}")));
        let files =
            self.header_from_file.iter().flat_map(|(name, file)| flag("--header-from-file", format!("{name}={file}")));
        let switches = [(self.inherit_env, "--inherit-env"), (self.plain_http, "--plain-http")]
            .into_iter()
            .filter(|(set, _)| *set)
            .map(|(_, name)| name.to_owned());
        let command = if self.command.is_empty() { vec!["COMMAND".to_owned()] } else { self.command.clone() };
        let last = self
            .url
            .as_ref()
            .map_or_else(|| [vec!["--".to_owned()], command].concat(), |url| flag("--url", url.to_string()).into());
        let words = crate::secret::Masker::PLAIN
            .words(&env.chain(headers).chain(files).chain(switches).chain(last).collect::<Vec<_>>());
        words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
    }

    pub fn named(&self, config: &Config, name: Option<&str>) -> Result<Named> {
        match (self.server()?, name) {
            (Some(server), name) => {
                let name = name.map_or_else(|| guess_name(&server), str::to_owned);
                Ok(Named {
                    name: check_name(&name)?.to_owned(),
                    server,
                    configured: false,
                    typed: Some(self.as_typed()),
                })
            }
            (None, Some(name)) => {
                let server = config.settings.servers.get(name).ok_or_else(|| Unfit::new(name, Cause::NotConfigured))?;
                let mut server = Server { inherit_env: server.inherit_env || self.inherit_env, ..server.clone() };
                server.env.extend(self.env.iter().cloned());
                Ok(Named { name: name.to_owned(), server, configured: true, typed: None })
            }
            (None, None) => Err(usage("name a configured server, or give its --url, or its command after `--`")),
        }
    }
}

pub fn quoted(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./@=:".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", crate::text::visible(word).replace('\'', "'\\''")),
    }
}

/// `server-git` for `uvx server-git==1.0`.
fn guess_name(server: &Server) -> String {
    if let Some(host) = server.url.as_ref().and_then(Url::host_str) {
        return check_name(host).unwrap_or("server").to_owned();
    }
    let command = server.command.as_deref().unwrap_or_default();
    let script = server.args.iter().find(|arg| !arg.starts_with('-')).filter(|_| crate::lock::is_interpreter(command));
    let last = script.and_then(|script| Path::new(script).file_name()?.to_str()).unwrap_or(program(command));
    let name = last.split(['@', '=', '.']).next().unwrap_or_default();
    check_name(name).unwrap_or("server").to_owned()
}

impl Named {
    /// A server that is not in the config has its lock in the working folder.
    pub fn lock_path(&self, config: &Config) -> std::path::PathBuf {
        if self.configured {
            config.lock_of(&self.name, &self.server)
        } else {
            format!("{}.lock.json", self.name).into()
        }
    }

    /// Seals what the server offers now, asking in every way that `old` was asked and as `clients` too.
    pub async fn look(
        &self,
        config: &Config,
        old: Option<&Lock>,
        clients: &[Persona],
        varying: &[String],
    ) -> Result<(Lock, Survey), Unfit> {
        let _spinner = print::Spinner::new(format!("Starting `{}` to see what it offers", self.name));
        let target = Target { config, name: &self.name, server: &self.server };
        let flags = self.typed.as_deref().unwrap_or(SOME_FLAGS);
        let sealed = target.seal(old, clients, varying).await;
        sealed.map_err(|failure| self.unfit(Cause::CannotTell(failure.0.replace(SOME_FLAGS, flags))))
    }

    pub fn unfit(&self, cause: Cause) -> Unfit {
        Unfit { flags: self.typed.clone(), ..Unfit::new(&self.name, cause) }
    }

    /// Fixes the version that its launcher fetches, and returns it.
    pub async fn pin(&mut self, config: &Config, package: &Package) -> Result<String, Unfit> {
        let _spinner = print::Spinner::new(format!("Looking up {}", package.name));
        let pinned = package.pin(config, &self.name, &self.server).await;
        let (server, version) = pinned.map_err(|failure| self.unfit(Cause::CannotTell(failure.0)))?;
        self.server = server;
        Ok(version)
    }

    /// The store, if there is one yet. Commands that only look at a server work without.
    pub async fn store(config: &Config) -> Result<Option<Store>> {
        let exists = config.settings.store.url.is_some() || config.layout.store().exists();
        Ok(if exists { Some(Store::open(config).await?) } else { None })
    }
}
