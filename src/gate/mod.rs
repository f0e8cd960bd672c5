//! One request in; forward, deny or escalate out. This is the library's front door.
//!
//! ```
//! use std::sync::Arc;
//!
//! use serde_json::json;
//! use sint::config::{Layout, Server};
//! use sint::gate::{Decision, Gate, Installation};
//! use sint::lock::{Declared, Lock, View};
//! use sint::mcp::{Era, Request, Section};
//!
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! let folder = tempfile::tempdir()?;
//! let installation = Installation::create(Layout::in_folder(folder.path())).await?;
//!
//! // `sint add` seals what a live server declares. Here the declarations are written out.
//! let server = Server { command: Some("files-server".into()), ..Server::default() };
//! let declared = ["read_file", "delete_file"].map(|name| Declared::new(Section::Tools, json!({"name": name})));
//! let view = View { era: Era::Initialize, declared: declared.into() };
//! let lock = Lock::seal("files", server.launch(), &[view], |_, _| false);
//! installation.adopt("files", server, lock)?;
//!
//! let gate = Gate::new(installation.clone(), "files");
//! let token = Arc::new(installation.mint("files")?);
//! let call = |tool: &str| {
//!     let params = json!({"name": tool, "arguments": {"path": "notes.txt"}});
//!     Request::parse(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string())
//! };
//!
//! assert!(matches!(gate.check(&token, call("read_file")?).await, Decision::Forward(_)));
//! assert!(matches!(gate.check(&token, call("delete_file")?).await, Decision::Escalate(_)));
//! assert!(matches!(gate.check(&token, call("format_disk")?).await, Decision::Deny(_)));
//! # Ok(())
//! # }
//! ```

mod denial;
mod escalation;
mod history;
mod inspect;
mod installation;
mod links;
mod load;
mod metrics;
mod operator;
mod provider;
mod record;
mod release;
mod sealed;
mod surface;
mod watch;

use std::sync::{Arc, OnceLock};

pub use denial::Denial;
pub use escalation::{Approved, Escalation};
pub use installation::{Installation, News, OpenError, Rules};
pub use links::resolve as follow_links;
pub use load::Weight;
pub use metrics::Metrics;
pub use operator::ChangeError;
use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
pub use provider::ProviderError;
use record::Case;
pub use record::{Admitted, Ticket};
pub use sealed::{Cause, Sealed, Unfit};
use surface::Standing;

use crate::json::{Json, Kind};
use crate::mcp::{Method, Request, Section};
use crate::policy::{Call, Outcome, Refusal, Verdict};
use crate::text::brief;
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::Token;

#[must_use]
pub enum Decision {
    /// It is on record, and may go to the server.
    Forward(Admitted),
    Deny(Denial),
    /// It needs people first: see [`Gate::approved`].
    Escalate(Box<Escalation>),
}

/// The gate in front of one running server.
pub struct Gate {
    installation: Arc<Installation>,
    server: String,
    /// What `sint seal` needs besides the name, for a server that is not in the config.
    flags: Option<String>,
    standing: RwLock<Standing>,
    /// For each tier, so that the usual outcome is counted without a look-up.
    forwarded: [OnceLock<Counter>; 4],
}

impl Gate {
    pub fn new(installation: Arc<Installation>, server: &str) -> Self {
        Self {
            installation,
            server: server.to_owned(),
            flags: None,
            standing: RwLock::default(),
            forwarded: Default::default(),
        }
    }

    pub fn sealed_by(self, flags: Option<String>) -> Self {
        Self { flags, ..self }
    }

    pub fn unfit(&self, cause: Cause) -> Unfit {
        Unfit { flags: self.flags.clone(), ..Unfit::new(&self.server, cause) }
    }

    pub fn installation(&self) -> &Arc<Installation> {
        &self.installation
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn sealed(&self) -> Result<Arc<Sealed>, Unfit> {
        self.installation.sealed(&self.server)
    }

    // Rare paths are boxed, here and elsewhere, because every call pays to move the largest future that it could need.
    pub async fn check(&self, token: &Arc<Token>, request: Request) -> Decision {
        let case = self.case(token, request);
        let verdict = self.judge(&case).await;
        let admitted = match verdict.outcome.clone() {
            Outcome::Forward => self.charge_and_admit(case, &verdict).await,
            Outcome::Deny(refusal) => Err(self.deny(&case, verdict.tier, refusal)),
            Outcome::Hold(quorum) => return Box::pin(self.escalate(case, verdict, quorum)).await,
        };
        admitted.map_or_else(Decision::Deny, Decision::Forward)
    }

    /// The verdict on `request`, with nothing recorded and nothing spent.
    pub async fn explain(&self, token: &Arc<Token>, request: Request) -> Verdict {
        self.judge(&self.case(token, request)).await
    }

    fn case(&self, token: &Arc<Token>, request: Request) -> Case {
        Case { request, token: token.clone(), sealed: self.sealed().ok(), at: Timestamp::now() }
    }

    async fn judge(&self, case: &Case) -> Verdict {
        let verdict = match case.request.method() {
            Method::CallTool => self.judge_call(case).await,
            Method::Initialize | Method::Discover | Method::Housekeeping => {
                Ok(Verdict::plain(Tier::T0, Outcome::Forward))
            }
            _ => Box::pin(self.judge_other(case)).await,
        };
        verdict.unwrap_or_else(|refusal| Verdict::plain(case.sealed_tier(), Outcome::Deny(refusal)))
    }

    /// What every request needs: a live token, and a server that is still the sealed one.
    fn preconditions<'c>(&self, case: &'c Case) -> Result<&'c Sealed, Refusal> {
        self.installation.check_token(&case.token, case.at)?;
        if !matches!(case.request.method(), Method::List(_)) {
            self.installation.check_stops(&self.server, case.token.caller(), case.at)?;
        }
        let sealed = case.sealed.as_ref().filter(|sealed| !self.standing.read().is_stopped(sealed));
        sealed.map(Arc::as_ref).ok_or(Refusal::SurfaceChanged)
    }

    fn require_sealed(&self, sealed: &Sealed, section: Section, name: &str) -> Result<(), Refusal> {
        match sealed.lock.item(section, name) {
            None => Err(Refusal::NotSealed(section.noun())),
            Some(_) if self.standing.read().is_withheld(section, name) => Err(Refusal::SurfaceChanged),
            Some(_) => Ok(()),
        }
    }

    async fn judge_call(&self, case: &Case) -> Result<Verdict, Refusal> {
        let sealed = self.preconditions(case)?;
        let name = case.request.subject().unwrap_or_default();
        self.require_sealed(sealed, Section::Tools, &name)?;
        let tool =
            sealed.tools.get(name.as_ref()).filter(|_| sealed.can_send(&name)).ok_or(Refusal::NotSealed("tool"))?;
        if !case.token.allows(&self.server, &name) {
            return Err(Refusal::OutOfScope);
        }
        let arguments = case.request.param("arguments").filter(|arguments| arguments.kind() != Kind::Null);
        if arguments.is_some_and(|arguments| arguments.kind() != Kind::Object) {
            return Err(Refusal::BadArguments("`arguments` must be an object".into()));
        }
        if let Some(responses) = case.request.param("inputResponses") {
            self.learn_roots(responses);
        }
        let (rules, about, token) = (self.installation.rules(), sealed.about(&self.server, &name, tool), &*case.token);
        let marks =
            if rules.policy.reads_marks(about, token) { Box::pin(self.marks_of(case)).await? } else { Vec::new() };
        let call = Call {
            tool: about,
            parameters: &tool.parameters,
            arguments,
            token,
            places: &self.places(sealed),
            marks: &marks,
        };
        let mut verdict = rules.policy.judge(call);
        // Nobody should be asked about a call that the server would refuse, or would read in some other way.
        if let Outcome::Hold(_) = verdict.outcome {
            match sealed.validate(&name, arguments) {
                Some(fits) => fits.map_err(Refusal::BadArguments)?,
                None => verdict.grounds.push("Its schema cannot be used, so its arguments were not checked.".into()),
            }
        }
        Ok(verdict)
    }

    async fn judge_other(&self, case: &Case) -> Result<Verdict, Refusal> {
        let Case { request, token, .. } = case;
        let sealed = self.preconditions(case)?;
        let subject = request.subject().unwrap_or_default();
        let in_scope = |kind: &str, name: &str| {
            if token.allows(&self.server, &format!("{kind}/{name}")) { Ok(()) } else { Err(Refusal::OutOfScope) }
        };
        match request.method() {
            Method::Unknown if !sealed.server.methods.iter().any(|method| *method == request.method_name()) => {
                return Err(Refusal::UnknownMethod(brief(&request.method_name(), 64)));
            }
            _ if !token.reaches(&self.server) => return Err(Refusal::OutOfScope),
            Method::Unknown => in_scope("methods", &request.method_name())?,
            Method::Complete if !request.is_about_prompt() => in_scope("resources", &subject)?,
            Method::GetPrompt | Method::Complete => {
                self.require_sealed(sealed, Section::Prompts, &subject)?;
                in_scope("prompts", &subject)?;
            }
            Method::ReadResource | Method::Subscribe => in_scope("resources", &subject)?,
            Method::Listen => {
                let filter = request.param("notifications").into_iter().flat_map(Json::members);
                let mut uris = filter.flat_map(|(_, wanted)| wanted.items()).filter_map(Json::as_str);
                uris.try_for_each(|uri| in_scope("resources", &uri))?;
            }
            Method::Task => match self.installation.store.owns_task(&self.server, &subject, token.caller()).await {
                Ok(true) => {}
                Ok(false) => return Err(Refusal::NoSuchTask),
                Err(error) => return Err(unavailable("store", &error)),
            },
            _ => return Ok(Verdict::plain(Tier::T0, Outcome::Forward)),
        }
        let (rules, places) = (self.installation.rules(), self.places(sealed));
        if request.method() != Method::ReadResource {
            request.params().map(|params| rules.policy.own.paths_in(params, false, &places)).transpose()?;
            return Ok(Verdict::plain(Tier::T0, Outcome::Forward));
        }
        // Otherwise a `file:` resource would be a way round every rule on paths.
        let tool = sealed.about(&self.server, "resources/read", &sealed.reading);
        let marks = if rules.policy.reads_marks(tool, token) { self.marks_of(case).await? } else { Vec::new() };
        let verdict = rules.policy.judge(Call {
            tool,
            parameters: &[],
            arguments: request.params(),
            token,
            places: &places,
            marks: &marks,
        });
        if matches!(verdict.outcome, Outcome::Hold(_)) { Err(Refusal::NeedsTool) } else { Ok(verdict) }
    }
}

/// The operator gets the cause, and the agent only the fact.
fn unavailable(part: &'static str, error: &dyn std::error::Error) -> Refusal {
    tracing::error!("the {part} is unavailable, so a call did not go: {error}");
    Refusal::Unavailable(part)
}
