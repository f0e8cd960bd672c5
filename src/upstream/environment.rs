//! The environment that a server starts in: what it needs, what the operator named, and nothing else.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::{Config, Home, Server};

/// Language, time zone, and the proxy and certificates without which nothing reaches a company's network.
const BASE: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];
const WINDOWS: &[&str] = &[
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "COMSPEC",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMFILES",
    "PROGRAMDATA",
    "USERNAME",
];
/// For package launchers only, since a mirror's address may carry a password.
const MIRRORS: &[&str] = &[
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_CAFILE",
    "NPM_CONFIG_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY",
    "NPM_CONFIG_USERCONFIG",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_CERT",
    "PIP_CONFIG_FILE",
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "UV_CONFIG_FILE",
    "UV_PYTHON",
    "UV_PYTHON_INSTALL_DIR",
];
/// Where launchers look in the real home, and the variable that points them there from a private one.
const MIRROR_FILES: &[(&str, &str, &str)] = &[
    ("npx", ".npmrc", "NPM_CONFIG_USERCONFIG"),
    ("npm", ".npmrc", "NPM_CONFIG_USERCONFIG"),
    ("pipx", ".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    ("uv", ".config/uv/uv.toml", "UV_CONFIG_FILE"),
    ("uv", ".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"),
];
const LAUNCHERS: &[&str] = &["npx", "npm", "pnpm", "yarn", "bunx", "uv", "uvx", "pipx"];
const SYSTEM_FOLDERS: &[&str] = &["/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin"];

pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    /// Named by the operator, but not set.
    pub missing: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// Its private home and temporary folder, which must exist.
    pub folders: Vec<PathBuf>,
}

impl Environment {
    pub fn of(config: &Config, name: &str, server: &Server) -> Self {
        let command = server.command.as_deref().unwrap_or_default();
        let named =
            |name: &str| server.env.iter().any(|own| own == name || cfg!(windows) && own.eq_ignore_ascii_case(name));
        let mut variables = BTreeMap::new();
        let mut set = |name: &str, value: OsString| drop(variables.insert(OsString::from(name), value));

        let (real, private) = (std::env::home_dir(), config.layout.servers.join(name));
        let is_private = server.home == Home::Private && !server.inherit_env;
        let folders = if is_private { vec![private.clone(), private.join("tmp")] } else { Vec::new() };
        if let Some(home) = folders.first().or(real.as_ref()) {
            set(if cfg!(windows) { "USERPROFILE" } else { "HOME" }, home.into());
            for (name, folder) in
                [("APPDATA", "Roaming"), ("LOCALAPPDATA", "Local")].into_iter().filter(|_| cfg!(windows))
            {
                set(name, home.join("AppData").join(folder).into());
            }
        }
        for name in if cfg!(windows) { &["TEMP", "TMP"][..] } else { &["TMPDIR"] } {
            folders
                .last()
                .map(OsString::from)
                .or_else(|| std::env::var_os(name))
                .into_iter()
                .for_each(|tmp| set(name, tmp));
        }
        for (_, file, name) in
            MIRROR_FILES.iter().filter(|(launcher, ..)| is_private && program(command).starts_with(launcher))
        {
            real.iter()
                .map(|home| home.join(file))
                .filter(|path| path.exists())
                .for_each(|path| set(name, path.into()));
        }
        set("PATH", server.path.clone().unwrap_or_else(|| reduced_path(command)).into());

        // sint's own variables may hold its token, and never go to a server.
        let inherited = |name: &str| server.inherit_env && !config.settings.is_own_secret(name);
        let passed =
            |name: &str| !name.starts_with("SINT_") && (inherited(name) || named(name) || is_base(name, command));
        variables.extend(std::env::vars_os().filter(|(name, _)| passed(&name.to_string_lossy())));
        let missing = server.env.iter().filter(|name| std::env::var_os(name).is_none()).cloned().collect();
        Self { variables, missing, cwd: server.cwd.as_ref().map(|cwd| config.locate(cwd)), folders }
    }

    /// Finds `command` as the server's own `PATH` would, with PATHEXT on Windows.
    pub fn find(&self, command: &str) -> Option<PathBuf> {
        let cwd = self.cwd.clone().or_else(|| std::env::current_dir().ok())?;
        which::which_in(command, self.variables.get(std::ffi::OsStr::new("PATH")), cwd).ok()
    }
}

/// Whether every server that `command` starts gets this variable.
pub fn is_base(name: &str, command: &str) -> bool {
    let among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    among(BASE) || cfg!(windows) && among(WINDOWS) || among(MIRRORS) && LAUNCHERS.contains(&program(command))
}

/// `npx` for `/usr/bin/npx` and for `npx.cmd`.
pub fn program(command: &str) -> &str {
    Path::new(command).file_stem().and_then(|stem| stem.to_str()).unwrap_or(command)
}

/// The system's folders, and those of this process's `PATH` that hold `command` and its interpreter.
pub fn reduced_path(command: &str) -> String {
    let found = which::which(command).ok();
    let interpreter = match program(command) {
        "uv" | "uvx" | "pipx" => Some("python3".to_owned()),
        launcher if LAUNCHERS.contains(&launcher) => Some("node".to_owned()),
        _ => found.as_deref().and_then(named_by_shebang),
    };
    let programs = found.into_iter().chain(interpreter.and_then(|name| which::which(name).ok()));
    let mut folders: Vec<PathBuf> = programs.filter_map(|path| Some(path.parent()?.to_owned())).collect();
    folders.extend(SYSTEM_FOLDERS.iter().map(PathBuf::from).filter(|folder| cfg!(unix) && folder.is_dir()));
    folders
        .extend(std::env::var_os("SYSTEMROOT").filter(|_| cfg!(windows)).map(|root| Path::new(&root).join("System32")));
    // In their present order, so that each name finds the same program as it does now.
    let present: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.sort_by_key(|folder| (present.iter().position(|own| own == folder).unwrap_or(usize::MAX), folder.clone()));
    folders.dedup();
    std::env::join_paths(folders).unwrap_or_default().to_string_lossy().into_owned()
}

/// `node` for a script that starts with `#!/usr/bin/env node`.
fn named_by_shebang(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(128).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(&start).lines().next()?.strip_prefix("#!/usr/bin/env ")?.to_owned();
    line.split_whitespace().find(|word| !word.starts_with('-')).map(str::to_owned)
}
