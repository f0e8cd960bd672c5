//! A server's settings and lock, prepared once so that a call needs only look-ups.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::links;
use crate::config::{Config, Home, Server, files};
use crate::digest::Digest;
use crate::json::{self, Json};
use crate::lock::{Drift, Grade, Lock};
use crate::matcher::Places;
use crate::mcp::headers::Mirror;
use crate::mcp::{Method, Request, RpcError, code};
use crate::policy;
use crate::secret::Masker;
use crate::tier::{Assessment, Capability, Tier};

pub struct Sealed {
    pub server: Server,
    pub lock: Lock,
    pub masker: Masker,
    pub(super) tools: HashMap<String, Tool>,
    /// Stands for `resources/read` before the policy.
    pub(super) reading: Tool,
    pub(super) places: Places,
}

pub(super) struct Tool {
    pub(super) assessment: Assessment,
    /// The digest of its sealed definitions, which binds an approval to them.
    pub(super) definition: String,
    identity: Digest,
    pub(super) parameters: Vec<String>,
    /// One for each definition. `None` if any does not compile.
    validators: OnceLock<Option<Vec<jsonschema::Validator>>>,
    /// `None` if its `x-mcp-header` marks are invalid.
    pub(super) mirrors: Option<Arc<[Mirror]>>,
}

impl Sealed {
    /// Compares the launch, since starting a server already runs its code with its secrets.
    pub(super) fn new(config: &Config, name: &str, server: Server, lock: Lock) -> Result<Arc<Self>, Unfit> {
        let drift = lock.launch_drift(&server.launch());
        if drift.grade().is_some() {
            return Err(Unfit::new(name, Cause::Drift(drift)));
        }
        let prepare = |(tool, item): (&String, &crate::lock::Item)| {
            let mut assessment = item.assess(&lock.server);
            if let Some(sealed) = item.tier.filter(|sealed| *sealed > assessment.tier) {
                assessment.tier = sealed;
                assessment.reasons.insert(0, format!("The lock has it as {sealed}."));
            }
            let properties =
                item.definitions.iter().filter_map(|one| one.pointer("/inputSchema/properties")?.as_object());
            let parameters = properties.flat_map(|properties| properties.keys().cloned()).collect();
            let definition = Digest::of(json::to_string(&item.definitions)).to_string();
            let mirrors = item.definitions.last().and_then(Mirror::all_in).map(Arc::from);
            let identity = Digest::of(format!("{name}/{definition}/{}/{}", assessment.tier, lock.server));
            (tool.clone(), Tool { assessment, definition, identity, parameters, mirrors, validators: OnceLock::new() })
        };
        let tools = lock.tools.iter().map(prepare).collect();
        let places = places(config, name, &server);
        let assessment = Assessment {
            tier: Tier::T0,
            reasons: Vec::new(),
            capabilities: [Capability::ReadFiles].into(),
            outward: false,
        };
        let (definition, parameters, validators) = Default::default();
        let reading =
            Tool { assessment, definition, identity: Digest::of(name), parameters, mirrors: None, validators };
        Ok(Arc::new(Self { masker: server.masker(config), server, lock, tools, reading, places }))
    }

    pub fn read_lock(config: &Config, name: &str, server: &Server, path: &Path) -> Result<Lock, Unfit> {
        let text = files::read_text(path).map_err(|error| match error {
            error if error.is_missing_file() => Cause::NoLock(path.to_owned()),
            error => Cause::BadLock(error.to_string()),
        });
        let broken = |error| Cause::BadLock(format!("{}: {error}", path.display()));
        let lock = text.and_then(|text| Lock::parse(&text).map_err(broken));
        lock.map(|lock| lock.given(server.given(config))).map_err(|cause| Unfit::new(name, cause))
    }

    /// The parameters of a call that HTTP mirrors in headers.
    pub fn mirrors(&self, request: &Request) -> Option<Arc<[Mirror]>> {
        self.tools.get(request.subject().filter(|_| request.method() == Method::CallTool)?.as_ref())?.mirrors.clone()
    }

    /// The specification has a client over HTTP leave out a tool whose headers it could not send.
    pub(super) fn can_send(&self, tool: &str) -> bool {
        self.server.url.is_none() || self.tools.get(tool).is_none_or(|tool| tool.mirrors.is_some())
    }

    pub(super) fn about<'a>(&self, server: &'a str, name: &'a str, tool: &'a Tool) -> policy::Tool<'a> {
        let Server { max_tier, approve_all, .. } = self.server;
        policy::Tool { server, name, assessment: &tool.assessment, identity: tool.identity, max_tier, approve_all }
    }

    /// Checks `arguments` against the sealed schema. `None` if that cannot be done.
    pub(super) fn validate(&self, tool: &str, arguments: Option<Json<'_>>) -> Option<Result<(), String>> {
        // The schema is the server's: it may neither fetch anything nor bring a pattern that backtracks.
        let compile = |definition: &serde_json::Value| {
            let options = jsonschema::options().offline().with_pattern_options(jsonschema::PatternOptions::regex());
            options.should_validate_formats(false).build(definition.get("inputSchema").unwrap_or(&true.into())).ok()
        };
        let definitions = &self.lock.tools.get(tool)?.definitions;
        let validators =
            self.tools.get(tool)?.validators.get_or_init(|| definitions.iter().map(compile).collect()).as_ref()?;
        let value = arguments.map_or_else(|| serde_json::json!({}), Json::to_value);
        let described = |error: jsonschema::ValidationError<'_>| {
            crate::text::brief(&format!("at `{}/`, {}", error.instance_path(), error.masked()), 300)
        };
        validators.iter().map(|validator| validator.validate(&value).map_err(described)).reduce(Result::or)
    }

    pub fn assessment(&self, tool: &str) -> Option<&Assessment> {
        self.tools.get(tool).map(|tool| &tool.assessment)
    }
}

fn places(config: &Config, name: &str, server: &Server) -> Places {
    let cwd = server.cwd.as_ref().map(|cwd| config.locate(cwd)).or_else(|| std::env::current_dir().ok());
    let private = (server.home == Home::Private).then(|| links::resolve(&config.layout.servers.join(name)));
    let homes: Vec<_> = std::env::home_dir().into_iter().chain(private.clone()).collect();
    let mut places = Places {
        bases: cwd.into_iter().collect(),
        homes,
        private,
        is_local: server.url.is_none(),
        resolve: links::resolve,
    };
    let values = server.args.iter().map(|arg| arg.rsplit('=').next().unwrap_or(arg));
    let folders: Vec<_> = values.flat_map(|value| places.readings(value)).filter(|path| path.is_dir()).collect();
    places.bases.extend(folders);
    places.bases.sort();
    places.bases.dedup();
    places
}

/// Why a server may not run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("sint refuses the server `{server}`: {}", self.reason())]
pub struct Unfit {
    pub server: String,
    pub cause: Cause,
    /// What a command needs besides the name, if the server is not in the config.
    pub flags: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Cause {
    NotConfigured,
    NoLock(PathBuf),
    BadLock(String),
    Drift(Drift),
    /// It did not start, answer or speak MCP. Never taken for "it offers nothing".
    CannotTell(String),
}

impl Unfit {
    pub fn new(server: &str, cause: Cause) -> Self {
        Self { server: crate::text::brief(server, 64), cause, flags: None }
    }

    pub fn exit_code(&self) -> u8 {
        match &self.cause {
            Cause::Drift(drift) if drift.grade() == Some(Grade::Escalation) => 4,
            Cause::Drift(_) => 3,
            Cause::CannotTell(_) => 5,
            Cause::NotConfigured | Cause::NoLock(_) | Cause::BadLock(_) => 6,
        }
    }

    /// The cause and the command that mends it. It quotes nothing that drifted, since a model may read it.
    fn reason(&self) -> String {
        let name = self.flags.iter().fold(self.server.clone(), |name, flags| format!("{name} {flags}"));
        match &self.cause {
            Cause::NotConfigured => {
                format!("it is not configured and has no lock. Add it with `sint add {name} -- COMMAND`.")
            }
            Cause::NoLock(path) => {
                format!("it has no lock at {}. Review and seal it with `sint seal {name}`.", path.display())
            }
            Cause::BadLock(why) => {
                format!("its lock cannot be used. {why}. Restore the file, or seal again with `sint seal {name}`.")
            }
            Cause::Drift(drift) => format!(
                "its surface has {} since it was sealed ({}). Review that, and accept it if it is right, with `sint seal {name}`.",
                if drift.grade() == Some(Grade::Escalation) { "escalated" } else { "changed" },
                crate::text::counted(drift.changes.len(), "difference"),
            ),
            Cause::CannotTell(why) if why.contains("--login") || why.contains("sint login") => {
                format!("it cannot be checked, because {why}.")
            }
            Cause::CannotTell(why) => format!(
                "it cannot be checked, because {why}. If it lacks a variable, `sint env {name}` shows what is withheld."
            ),
        }
    }

    /// For people: the same, with the differences.
    pub fn report(&self) -> String {
        match &self.cause {
            Cause::Drift(drift) => format!("{self}\n\n{drift}"),
            _ => self.to_string(),
        }
    }

    pub fn to_rpc(&self) -> RpcError {
        RpcError::new(code::SERVER_REFUSED, self.to_string()).with(serde_json::json!({"exit_code": self.exit_code()}))
    }
}
