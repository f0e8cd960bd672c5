//! Lists of globs, checked when they are read and compiled when they are first used.

use std::path::Path;
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};

use super::{Truth, aliases};

#[derive(Clone, Debug)]
pub struct Globs {
    globs: Vec<Glob>,
    compiled: OnceLock<Option<GlobSet>>,
    /// Where file systems mind case: the same globs, minding it too.
    exact: Option<Box<Self>>,
}

impl Globs {
    /// `*` matches anything.
    pub fn of_names(patterns: &[String]) -> Result<Self, String> {
        Self::new(patterns.iter().map(|pattern| Glob::new(pattern)))
    }

    /// `*` stays within one folder and `**` crosses them. A match in another case is at least a doubt.
    pub fn of_paths(patterns: &[String]) -> Result<Self, String> {
        let home = std::env::home_dir().map(|home| globset::escape(&home.to_string_lossy().replace('\\', "/")));
        let build = |ignore_case| {
            Self::new(patterns.iter().map(|pattern| {
                let expanded = pattern
                    .strip_prefix('~')
                    .zip(home.as_ref())
                    .map_or_else(|| pattern.clone(), |(rest, home)| format!("{home}{rest}"));
                GlobBuilder::new(&expanded).literal_separator(true).case_insensitive(ignore_case).build()
            }))
        };
        Ok(Self { exact: cfg!(target_os = "linux").then(|| build(false).map(Box::new)).transpose()?, ..build(true)? })
    }

    fn new(globs: impl Iterator<Item = Result<Glob, globset::Error>>) -> Result<Self, String> {
        Ok(Self {
            globs: globs.collect::<Result<_, _>>().map_err(|error| error.to_string())?,
            compiled: OnceLock::new(),
            exact: None,
        })
    }

    pub fn matches(&self, text: &Path) -> Truth {
        let alias = cfg!(target_os = "macos").then(|| aliases::without_private(text.to_str()?)).flatten();
        let is_match = |set: &GlobSet| set.is_match(text) || alias.is_some_and(|alias| set.is_match(alias));
        match self.compiled.get_or_init(|| GlobSet::new(&self.globs).ok()).as_ref().map(is_match) {
            Some(false) => Truth::No,
            Some(true) => self.exact.as_ref().map_or(Truth::Yes, |exact| exact.matches(text).max(Truth::Doubt)),
            None => Truth::Doubt,
        }
    }
}
