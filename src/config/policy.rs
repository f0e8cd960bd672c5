//! Finds the policy in force, and those that it extends.

use std::path::PathBuf;

use super::{Config, ConfigError, files};
use crate::policy::{BUILT_IN, Rulebook};

const MAX_DEPTH: usize = 8;

struct Source {
    name: String,
    text: String,
}

impl Config {
    pub fn rulebook(&self) -> Result<Rulebook, ConfigError> {
        let sources = self.policy_sources(&mut Vec::new())?;
        Ok(Rulebook::read(
            sources.iter().rev().map(|source| (source.name.as_str(), source.text.as_str())),
            // How many could sign in is not known.
            Some(&self.settings.approvers).filter(|_| self.settings.sign_in().is_none()),
        )?)
    }

    pub fn policy_name(&self) -> &str {
        self.settings.policy.as_deref().unwrap_or("default")
    }

    /// Also one that is named and missing, so that its arrival is noticed.
    pub fn policy_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if !BUILT_IN.iter().any(|(name, _)| *name == self.policy_name()) {
            let _ = self.policy_sources(&mut paths);
        }
        paths
    }

    /// The policy itself first.
    fn policy_sources(&self, paths: &mut Vec<PathBuf>) -> Result<Vec<Source>, ConfigError> {
        let (mut sources, mut next) = (Vec::new(), Some(self.policy_name().to_owned()));
        while let Some(name) = next {
            let source = match BUILT_IN.iter().find(|(own, _)| *own == name) {
                Some((_, text)) => Source { name, text: (*text).to_owned() },
                None => {
                    let beside = paths.last().and_then(|child| child.parent()).filter(|_| !name.starts_with('~'));
                    let path = beside.map_or_else(|| self.locate(name.as_ref()), |folder| folder.join(&name));
                    paths.push(path.clone());
                    let invalid = |cause: &str| ConfigError::Invalid { path: path.clone(), cause: cause.into() };
                    if sources.len() >= MAX_DEPTH {
                        return Err(invalid(
                            "policies extend each other in a circle; end the chain with a built-in one",
                        ));
                    }
                    let missing = "there is no such policy; name a file, or default, strict, read-only or observe";
                    let text = files::read_text(&path)
                        .map_err(|error| if error.is_missing_file() { invalid(missing) } else { error })?;
                    Source { name: path.display().to_string(), text }
                }
            };
            next = Rulebook::parent_of(&source.text);
            sources.push(source);
        }
        Ok(sources)
    }
}
