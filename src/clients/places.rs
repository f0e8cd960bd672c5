//! Where each client keeps its config, on Linux, macOS and Windows.

use std::fmt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Windsurf,
}

/// What clients read inside a project's folder.
const IN_PROJECT: &[(Client, &str)] = &[
    (Client::ClaudeCode, ".mcp.json"),
    (Client::Cursor, ".cursor/mcp.json"),
    (Client::Vscode, ".vscode/mcp.json"),
    (Client::Codex, ".codex/config.toml"),
    (Client::Gemini, ".gemini/settings.json"),
];

impl Client {
    /// The user's own configs, whether or not they exist.
    fn files(self, home: &Path) -> Vec<PathBuf> {
        let folder = |variable: &str, usual: &str| {
            std::env::var_os(variable).filter(|set| !set.is_empty()).map_or_else(|| home.join(usual), PathBuf::from)
        };
        let apps = match std::env::consts::OS {
            "macos" => home.join("Library/Application Support"),
            "windows" => folder("APPDATA", "AppData/Roaming"),
            _ => folder("XDG_CONFIG_HOME", ".config"),
        };
        match self {
            Self::ClaudeDesktop => {
                let packages = cfg!(windows).then(|| folder("LOCALAPPDATA", "AppData/Local").join("Packages"));
                let packaged = packages.iter().flat_map(|packages| children(packages, "Claude_"));
                let roots = packaged.map(|package| package.join("LocalCache/Roaming")).chain([apps]);
                roots.map(|root| root.join("Claude/claude_desktop_config.json")).collect()
            }
            Self::ClaudeCode => vec![folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")],
            Self::Cursor => vec![home.join(".cursor/mcp.json")],
            Self::Vscode => {
                let users = ["Code/User", "Code - Insiders/User"].map(|user| apps.join(user));
                let profiles = users.iter().flat_map(|user| children(&user.join("profiles"), ""));
                users.iter().cloned().chain(profiles).map(|folder| folder.join("mcp.json")).collect()
            }
            Self::Codex => vec![folder("CODEX_HOME", ".codex").join("config.toml")],
            Self::Gemini => vec![home.join(".gemini/settings.json")],
            Self::Windsurf => vec![home.join(".codeium/windsurf/mcp_config.json")],
        }
    }

    /// The client whose config is usually called this.
    fn reading(path: &Path) -> Self {
        match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            name if name.ends_with(".toml") => Self::Codex,
            "claude_desktop_config.json" => Self::ClaudeDesktop,
            "mcp_config.json" => Self::Windsurf,
            "settings.json" => Self::Gemini,
            "mcp.json" if path.ends_with(".cursor/mcp.json") => Self::Cursor,
            "mcp.json" => Self::Vscode,
            _ => Self::ClaudeCode,
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConfigFile {
    pub client: Client,
    pub path: PathBuf,
    /// The project that it belongs to, unless it is the user's own.
    pub project: Option<PathBuf>,
}

impl ConfigFile {
    /// The user's own configs that exist.
    pub fn of_user() -> Vec<Self> {
        let Some(home) = std::env::home_dir() else { return Vec::new() };
        let of = |&client: &Client| {
            client.files(&home).into_iter().map(move |path| Self {
                client,
                path: path.components().collect(),
                project: None,
            })
        };
        Client::value_variants().iter().flat_map(of).filter(|file| file.path.is_file()).collect()
    }

    /// The user's own, then those of the project in the working folder.
    pub fn all() -> Vec<Self> {
        let here = IN_PROJECT.iter().map(|(client, path)| Self::at(path.as_ref(), Some(*client)));
        Self::of_user().into_iter().chain(here.filter(|file| file.project.is_some() && file.path.is_file())).collect()
    }

    pub fn at(path: &Path, client: Option<Client>) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let named = Self { client: client.unwrap_or_else(|| Client::reading(&path)), path, project: None };
        if let Some(own) = Self::of_user().into_iter().find(|own| own.real_path() == named.real_path()) {
            return own;
        }
        let inside = IN_PROJECT.iter().find(|(_, inside)| named.path.ends_with(inside));
        let project = inside.and_then(|(_, inside)| named.path.ancestors().nth(inside.split('/').count()));
        Self { project: project.map(Path::to_owned), ..named }
    }

    /// The same for every name that the file goes by.
    pub fn real_path(&self) -> PathBuf {
        std::fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())
    }
}
