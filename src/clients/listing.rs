//! One server as a client's config lists it, and whether its calls go through sint.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::Fields;
use super::{Client, ConfigFile, Swap};
use crate::upstream::program;

#[derive(Clone)]
pub struct Listing {
    pub client: Client,
    /// The keys that lead to its table.
    pub table: Vec<String>,
    pub name: String,
    pub fields: Fields,
    /// The only project in which it is used.
    pub project: Option<PathBuf>,
    /// A list of the client's that has it by name, and that would miss it under another.
    pub named_in: Option<&'static str>,
    is_excluded: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    /// The client does not start it.
    Disabled,
    Direct,
    Guarded,
    /// It starts a sint that is no longer there.
    Stranded,
}

impl Listing {
    pub(super) fn all_in(file: &ConfigFile, root: &Value) -> Vec<Self> {
        let projects: Vec<_> = root.get("projects").and_then(Value::as_object).into_iter().flatten().collect();
        let shared = ["mcpServers", "servers", "mcp_servers"].map(|key| (vec![key], None));
        let local = projects.iter().map(|project| (vec!["projects", project.0.as_str(), "mcpServers"], Some(*project)));
        let mut all = Vec::new();
        for (table, project) in shared.into_iter().chain(local) {
            let entries = table.iter().try_fold(root, |value, key| value.get(key)).and_then(Value::as_object);
            for (name, entry) in entries.into_iter().flatten() {
                let Some(fields) = entry.as_object().cloned() else { continue };
                let has = |owner: &Value, list: &str| {
                    owner.pointer(list).and_then(Value::as_array).is_some_and(|names| names.iter().any(|n| n == name))
                };
                let disables = |(_, settings): (&String, &Value)| has(settings, "/disabledMcpServers");
                let lists = [
                    ("mcp.allowed", has(root, "/mcp/allowed")),
                    ("disabledMcpServers", project.is_none() && projects.iter().copied().any(disables)),
                ];
                all.push(Self {
                    client: file.client,
                    table: table.iter().map(ToString::to_string).collect(),
                    name: name.clone(),
                    fields,
                    project: project.map(|(folder, _)| folder.into()).or_else(|| file.project.clone()),
                    named_in: lists.into_iter().find_map(|(list, is_in)| is_in.then_some(list)),
                    is_excluded: has(root, "/mcp/excluded") || project.is_some_and(disables),
                });
            }
        }
        all
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str()
    }

    pub fn route(&self) -> Route {
        let flag = |key: &str| self.fields.get(key).and_then(Value::as_bool);
        if self.is_excluded || flag("disabled") == Some(true) || flag("enabled") == Some(false) {
            return Route::Disabled;
        }
        match self.sint().map(Path::new) {
            Some(sint) if sint.is_absolute() && !sint.is_file() => Route::Stranded,
            Some(_) => Route::Guarded,
            None => Route::Direct,
        }
    }

    /// The name that it gives to `sint run`.
    pub fn relayed(&self) -> Option<&str> {
        self.sint().and(self.arguments().skip_while(|word| *word != "run").nth(1)).filter(|name| !name.starts_with('-'))
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.fields.get("args").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    /// Its name, with its project if it has one.
    pub fn label(&self) -> String {
        self.project
            .as_ref()
            .map_or_else(|| self.name.clone(), |folder| format!("{} ({})", self.name, folder.display()))
    }

    pub fn swapped(&self, to: String, after: Fields) -> Swap {
        Swap { table: self.table.clone(), from: self.name.clone(), to, before: self.fields.clone(), after }
    }

    fn sint(&self) -> Option<&str> {
        let is_sint = |command: &&str| {
            program(command) == "sint" || std::env::current_exe().is_ok_and(|own| own == Path::new(command))
        };
        self.text("command").filter(is_sint).filter(|_| self.arguments().any(|word| word == "run"))
    }
}
