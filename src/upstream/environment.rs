//! The environment that a server starts in: what it needs, what the operator named, and nothing else.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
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
    "PROGRAMFILES(X86)",
    "PROGRAMDATA",
    "USERNAME",
];
/// For a client that does not pass PATHEXT on.
const EXTENSIONS: &str = ".COM;.EXE;.BAT;.CMD";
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
    ("pipx", "AppData/Roaming/pip/pip.ini", "PIP_CONFIG_FILE"),
    ("uv", "AppData/Roaming/uv/uv.toml", "UV_CONFIG_FILE"),
    ("uv", "AppData/Roaming/uv/python", "UV_PYTHON_INSTALL_DIR"),
];
const LAUNCHERS: &[&str] = &["npx", "npm", "pnpm", "yarn", "bunx", "uv", "uvx", "pipx"];
const SYSTEM_FOLDERS: &[&str] = &["/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin"];
const WINDOWS_FOLDERS: &[&str] = &["System32", r"System32\WindowsPowerShell\v1.0"];

pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    /// Named by the operator, but not set.
    pub missing: Vec<String>,
    pub cwd: Option<PathBuf>,
    /// Its private home and the folders in it, which must exist.
    pub folders: Vec<PathBuf>,
}

impl Environment {
    pub fn of(config: &Config, name: &str, server: &Server) -> Self {
        let command = launcher(server);
        let named = |name: &str| server.env.iter().any(|own| variable_name(own.into()) == name);
        let mut variables = BTreeMap::new();
        let mut set = |name: &str, value: OsString| drop(variables.insert(OsString::from(name), value));

        let (real, private) = (std::env::home_dir(), config.layout.servers.join(name));
        let is_private = server.home == Home::Private && !server.inherit_env;
        let mut folders = if is_private { vec![private.clone(), private.join("tmp")] } else { Vec::new() };
        for name in if cfg!(windows) { &["TEMP", "TMP"][..] } else { &["TMPDIR"] } {
            let tmp = folders.last().map(OsString::from).or_else(|| std::env::var_os(name));
            tmp.into_iter().for_each(|tmp| set(name, tmp));
        }
        if let Some(home) = folders.first().or(real.as_ref()) {
            set(if cfg!(windows) { "USERPROFILE" } else { "HOME" }, home.into());
            for (name, folder) in
                [("APPDATA", "Roaming"), ("LOCALAPPDATA", "Local")].into_iter().filter(|_| cfg!(windows))
            {
                // The real ones may have been moved.
                let own = std::env::var_os(name).filter(|_| !is_private);
                set(name, own.unwrap_or_else(|| home.join("AppData").join(folder).into()));
            }
        }
        if cfg!(windows) {
            set("PATHEXT", EXTENSIONS.into());
            // Some versions of npx fail without npm's folder, and do not make it.
            let needed = [r"AppData\Local", r"AppData\Roaming\npm"].into_iter().filter(|_| is_private);
            folders.extend(needed.map(|folder| private.join(folder)));
        }
        for (_, file, name) in
            MIRROR_FILES.iter().filter(|(launcher, ..)| is_private && program(command).starts_with(launcher))
        {
            real.iter()
                .map(|home| home.join(file))
                .filter(|path| path.exists())
                .for_each(|path| set(name, path.into()));
        }
        set("PATH", server.path.clone().unwrap_or_else(|| reduced_path(server)).into());

        // sint's own variables may hold its token, and never go to a server.
        let inherited = |name: &str| server.inherit_env && !config.settings.is_own_secret(name);
        let passed =
            |name: &str| !name.starts_with("SINT_") && (inherited(name) || named(name) || is_base(name, server));
        let own = std::env::vars_os().map(|(name, value)| (variable_name(name), value));
        variables.extend(own.filter(|(name, _)| passed(&name.to_string_lossy())));
        let missing = server.env.iter().filter(|name| std::env::var_os(name).is_none()).cloned().collect();
        Self { variables, missing, cwd: server.cwd.as_ref().map(|cwd| config.locate(cwd)), folders }
    }

    /// Finds `command` as the server's own `PATH` would, with PATHEXT on Windows.
    pub fn find(&self, command: &str) -> Option<PathBuf> {
        let cwd = self.cwd.clone().or_else(|| std::env::current_dir().ok())?;
        search(command, self.variables.get(OsStr::new("PATH")), &cwd)
    }
}

fn search(command: &str, path: Option<&OsString>, cwd: &Path) -> Option<PathBuf> {
    let usual = EXTENSIONS.split(';').filter(|_| cfg!(windows) && std::env::var_os("PATHEXT").is_none());
    [""].into_iter().chain(usual).find_map(|extension| which::which_in(format!("{command}{extension}"), path, cwd).ok())
}

/// One spelling for each variable: on Windows `Path` is `PATH`.
pub fn variable_name(name: OsString) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name }
}

/// The server's command, or the one after `cmd /c`, which is how clients' configs on Windows start `npx`.
fn launcher(server: &Server) -> &str {
    let command = server.command.as_deref().unwrap_or_default();
    match server.args.as_slice() {
        [flag, inner, ..] if program(command).eq_ignore_ascii_case("cmd") && flag.eq_ignore_ascii_case("/c") => inner,
        _ => command,
    }
}

/// Whether `server` gets this variable without naming it.
pub fn is_base(name: &str, server: &Server) -> bool {
    let among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    among(BASE) || cfg!(windows) && among(WINDOWS) || among(MIRRORS) && LAUNCHERS.contains(&program(launcher(server)))
}

/// `npx` for `/usr/bin/npx` and for `npx.cmd`.
pub fn program(command: &str) -> &str {
    Path::new(command).file_stem().and_then(|stem| stem.to_str()).unwrap_or(command)
}

/// The system's folders, and those of this process's `PATH` that hold the server's command and its interpreter.
pub fn reduced_path(server: &Server) -> String {
    let (command, path) = (launcher(server), std::env::var_os("PATH"));
    let find = |name: &str| search(name, path.as_ref(), &std::env::current_dir().unwrap_or_default());
    let found = find(command);
    let interpreter = match program(command) {
        "uv" | "uvx" | "pipx" => Some(if cfg!(windows) { "python" } else { "python3" }.to_owned()),
        launcher if LAUNCHERS.contains(&launcher) => Some("node".to_owned()),
        // On Windows npm installs each program as a batch file that looks for `node`.
        _ if found.as_deref().and_then(Path::extension).is_some_and(|own| own.eq_ignore_ascii_case("cmd")) => {
            Some("node".to_owned())
        }
        _ => found.as_deref().and_then(named_by_shebang),
    };
    let programs = found.into_iter().chain(interpreter.and_then(|name| find(&name)));
    let mut folders: Vec<PathBuf> = programs.filter_map(|path| Some(path.parent()?.to_owned())).collect();
    folders.extend(SYSTEM_FOLDERS.iter().map(PathBuf::from).filter(|folder| cfg!(unix) && folder.is_dir()));
    if let Some(root) = std::env::var_os("SYSTEMROOT").filter(|_| cfg!(windows)) {
        folders.extend(WINDOWS_FOLDERS.iter().map(|folder| Path::new(&root).join(folder)));
    }
    // In their present order, so that each name finds the same program as it does now.
    let present: Vec<_> = std::env::split_paths(&path.unwrap_or_default()).collect();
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
