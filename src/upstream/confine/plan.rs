//! What one server may reach, as resolved paths, whichever mechanism enforces it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{Config, Server, files};
use crate::upstream::Environment;

/// What programs read in order to start. Those that a system lacks are passed over.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /proc /sys /run/systemd/resolve \
    /System/Library /System/Volumes/Preboot /Library /private/var/db /private/var/select";
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom";
/// Where an interpreter in a `bin` folder keeps the rest of itself.
const BESIDE_BIN: &str = "lib lib64 libexec pyvenv.cfg";
/// Variables that name certificates and launchers' settings.
const POINTERS: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    GIT_SSL_CAINFO NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE UV_PYTHON_INSTALL_DIR";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Nothing,
    Read,
    Write,
}

/// The maps are sorted, so a folder comes before what it holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// sint's own paths, with the most that can be done beneath each.
    pub guarded: BTreeMap<PathBuf, Reach>,
    /// The folders and links that lead to them. Moving one would let a forgery take their place.
    pub pinned: BTreeSet<PathBuf>,
    /// The server's private home, which is its own wherever it lies.
    pub home: Option<PathBuf>,
    /// All else that it may reach, if it is narrowed.
    pub granted: Option<BTreeMap<PathBuf, Reach>>,
    pub network: bool,
}

impl Plan {
    pub fn of(config: &Config, server: &Server, environment: &Environment) -> Result<Self, String> {
        let home = environment.folders.first().map(|home| resolved(home));
        let mut plan = Self { home, network: server.confine.network, ..Self::default() };
        let mut own = Vec::new();
        for path in config.own_paths().into_iter().chain([config.layout.servers.clone()]) {
            plan.pin(&path);
            own.push((resolved(&path), if is_public(config, &path) { Reach::Read } else { Reach::Nothing }));
        }
        own.sort();
        for (path, reach) in own {
            if reach < plan.limit(&path) {
                plan.guarded.insert(path, reach);
            }
        }
        if server.confine.names_folders() {
            plan.granted = Some(grants(config, server, environment)?);
        }
        Ok(plan)
    }

    /// The most that the guards allow at `path`.
    pub fn limit(&self, path: &Path) -> Reach {
        let above = self.guarded.iter().filter(|(guarded, _)| path.starts_with(guarded));
        above.map(|(_, reach)| *reach).min().unwrap_or(Reach::Write)
    }

    fn pin(&mut self, path: &Path) {
        for (folder, name) in path.ancestors().filter_map(|step| step.parent().zip(step.file_name())) {
            let folder = resolved(folder);
            if self.pinned.insert(folder.join(name))
                && let Ok(target) = folder.join(name).read_link()
            {
                self.pin(&folder.join(target));
            }
        }
    }
}

/// A folder that is missing cannot be covered, and the server could make it and fill it.
pub fn make_own_folders(config: &Config) {
    let Config { layout, settings } = config;
    let moved = [&settings.paths.keys, &settings.paths.locks].into_iter().flatten().map(|path| config.locate(path));
    for folder in [&layout.home, &layout.state, &layout.servers].into_iter().cloned().chain(moved) {
        // Where sint cannot make it, nor can the server.
        let _ = files::make_private_folder(&folder);
    }
}

/// Locks, policies and the config are often kept in a repository, where a server would see them as deleted if they
/// were hidden. Anything else is taken for a secret, as is a config that may hold the store's password.
fn is_public(config: &Config, path: &Path) -> bool {
    if path == config.layout.config {
        return config.settings.store.url.is_none();
    }
    let is_lock = config.settings.servers.iter().any(|(name, server)| config.lock_of(name, server) == path);
    is_lock || path == config.locks() || path.extension().is_some_and(|extension| extension == "toml")
}

fn grants(config: &Config, server: &Server, environment: &Environment) -> Result<BTreeMap<PathBuf, Reach>, String> {
    let existing = |path: PathBuf| path.canonicalize().ok();
    let needed = needed_to_start(server, environment).into_iter().filter_map(existing);
    let devices = DEVICES.split_whitespace().map(PathBuf::from).filter_map(existing);
    let mut granted: BTreeMap<_, _> = needed.map(|path| (path, Reach::Read)).collect();
    for (paths, reach) in [(&server.confine.read, Reach::Read), (&server.confine.write, Reach::Write)] {
        for path in paths.iter().flatten().map(|path| config.locate(path)) {
            granted.insert(path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))?, reach);
        }
    }
    granted.extend(devices.map(|path| (path, Reach::Write)));
    Ok(granted)
}

fn needed_to_start(server: &Server, environment: &Environment) -> Vec<PathBuf> {
    let variable = |name: &str| environment.variables.get(OsStr::new(name));
    let program = server.command.as_deref().and_then(|command| environment.find(command));
    let searched = variable("PATH").into_iter().flat_map(std::env::split_paths);
    let mut needed: Vec<_> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    for folder in searched.filter(|folder| folder.is_absolute()) {
        match folder.parent() {
            Some(modules) if folder.ends_with("node_modules/.bin") => needed.push(modules.to_owned()),
            Some(prefix) if folder.ends_with("bin") => {
                needed.extend(BESIDE_BIN.split_whitespace().map(|name| prefix.join(name)).chain([folder.clone()]));
            }
            _ => {}
        }
    }
    needed.extend(POINTERS.split_whitespace().filter_map(variable).map(PathBuf::from).chain(program));
    needed
}

/// With links followed, as far as the path exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((folder, name)) => resolved(folder).join(name),
        None => path.to_owned(),
    })
}
