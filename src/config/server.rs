//! One server's settings.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::lock::{Given, Launch};
use crate::secret::Masker;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    /// A folder of the server's own
    #[default]
    Private,
    /// The user's
    Real,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub command: Option<String>,
    pub args: Vec<String>,
    /// The names of the variables that it is given. Their values are never stored.
    pub env: Vec<String>,
    pub inherit_env: bool,
    pub cwd: Option<PathBuf>,
    /// Its `PATH`, in which `command` is looked for too.
    pub path: Option<String>,
    pub home: Home,
    pub lock: Option<PathBuf>,
    /// It may ask for sampling that brings tools or asks for the conversation.
    pub wide_sampling: bool,
    /// Methods of an extension that clients may send it.
    pub methods: Vec<String>,
    /// Under `sint serve`, all callers and sessions use one process.
    pub share: bool,
}

impl Server {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.command.is_none() {
            return Err("needs a `command`".into());
        }
        if self.env.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err("`env` takes the names of variables only; set their values in sint's environment".into());
        }
        match self.methods.iter().find(|method| crate::mcp::Method::is_core(method)) {
            Some(method) => Err(format!("`methods` is for extensions, and `{method}` lies in the core protocol")),
            None => Ok(()),
        }
    }

    pub fn launch(&self) -> Launch {
        let everything = self.inherit_env.then(|| "*".to_owned());
        let env: Vec<_> = self.env.iter().cloned().chain(everything).collect();
        Launch::command(self.command.as_deref().unwrap_or_default(), &self.args, &env)
    }

    /// The variables that this server is given and that may hold secrets.
    fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let is_given = |name: &str| {
            self.env.iter().any(|own| own == name) || self.inherit_env && crate::secret::is_secret_name(name)
        };
        super::variables().filter(move |(name, _)| is_given(name))
    }

    pub fn given(&self) -> Given {
        Given::new(self.variables())
    }

    /// Hides the values that this server is given.
    pub fn masker(&self) -> Masker {
        let given = self.variables().map(|(_, value)| value);
        let masked = Masker::PLAIN.words(&self.args);
        let in_args = self.args.iter().zip(masked).filter(|(arg, masked)| *arg != masked).map(|(arg, _)| arg.clone());
        Masker::new(given.chain(in_args))
    }
}
