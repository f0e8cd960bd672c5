//! The table of methods, for each era and direction. What it does not list is not relayed.

use serde::{Deserialize, Serialize};

use super::Era;
use crate::json::{Json, Kind};

/// A part of what a server declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Instructions,
    Capabilities,
    Tools,
    Prompts,
    ResourceTemplates,
}

impl Section {
    /// The member of a result that holds it.
    pub fn field(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Capabilities => "capabilities",
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::ResourceTemplates => "resourceTemplates",
        }
    }

    /// The member that names one item of its list.
    pub fn name_field(self) -> &'static str {
        if self == Self::ResourceTemplates { "uriTemplate" } else { "name" }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Instructions | Self::Capabilities => "server",
            Self::Tools => "tool",
            Self::Prompts => "prompt",
            Self::ResourceTemplates => "resource template",
        }
    }
}

/// A client's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Initialize,
    Discover,
    /// Answered with sealed definitions only.
    List(Section),
    ListResources,
    CallTool,
    GetPrompt,
    ReadResource,
    Subscribe,
    Listen,
    Complete,
    /// Reads, feeds or cancels one task, which must be the caller's.
    Task,
    ListTasks,
    /// Names nothing and carries nothing to judge.
    Housekeeping,
    Unknown,
}

impl Method {
    /// Whether a server could take `name` for a method of the core protocol.
    pub fn is_core(name: &str) -> bool {
        [Era::Initialize, Era::Stateless].into_iter().any(|era| Self::named(&name.to_lowercase(), era) != Self::Unknown)
    }

    pub(super) fn named(name: &str, era: Era) -> Self {
        use Era::{Initialize, Stateless};
        match (name, era) {
            ("tools/call", _) => Self::CallTool,
            ("tools/list", _) => Self::List(Section::Tools),
            ("prompts/list", _) => Self::List(Section::Prompts),
            ("prompts/get", _) => Self::GetPrompt,
            ("resources/templates/list", _) => Self::List(Section::ResourceTemplates),
            ("resources/list", _) => Self::ListResources,
            ("resources/read", _) => Self::ReadResource,
            ("completion/complete", _) => Self::Complete,
            ("tasks/get" | "tasks/cancel", _) | ("tasks/result", Initialize) | ("tasks/update", Stateless) => {
                Self::Task
            }
            ("tasks/list", Initialize) => Self::ListTasks,
            ("initialize", Initialize) => Self::Initialize,
            ("resources/subscribe", Initialize) => Self::Subscribe,
            ("ping" | "logging/setLevel" | "resources/unsubscribe", Initialize) => Self::Housekeeping,
            ("server/discover", Stateless) => Self::Discover,
            ("subscriptions/listen", Stateless) => Self::Listen,
            _ => Self::Unknown,
        }
    }
}

/// A client's notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientNotice {
    /// Dropped: sint has sent its own, to be able to ask for the lists.
    Initialized,
    Cancelled,
    Passed,
    Unknown,
}

impl ClientNotice {
    pub fn named(name: &str) -> Self {
        match name.strip_prefix("notifications/") {
            Some("initialized") => Self::Initialized,
            Some("cancelled") => Self::Cancelled,
            Some("progress" | "roots/list_changed" | "tasks/status") => Self::Passed,
            _ => Self::Unknown,
        }
    }
}

/// A server's notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerNotice {
    Progress,
    Cancelled,
    /// Passed on, and the surface is checked again before the next request.
    ListChanged,
    /// About the server as a whole.
    General,
    /// Probably about a request that is open.
    Incidental,
    Unknown,
}

impl ServerNotice {
    pub fn named(name: &str) -> Self {
        match name.strip_prefix("notifications/") {
            Some("progress") => Self::Progress,
            Some("cancelled") => Self::Cancelled,
            Some("tools/list_changed" | "prompts/list_changed") => Self::ListChanged,
            Some("resources/list_changed" | "resources/updated" | "subscriptions/acknowledged") => Self::General,
            Some("message" | "elicitation/complete" | "tasks" | "tasks/status") => Self::Incidental,
            _ => Self::Unknown,
        }
    }
}

/// What a server asks of a client, as a request or inside `inputRequests`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerRequest {
    Roots,
    Plain,
    /// Sampling that brings unsealed tools before the model, or asks to see the conversation.
    WideSampling,
    Unknown,
}

impl ServerRequest {
    /// `request` is any object with `method` and `params`.
    pub fn of(request: Json<'_>) -> Self {
        let widens = |(key, value): (std::borrow::Cow<'_, str>, Json<'_>)| {
            let is = |name| super::folds_to(&key, name);
            let absent = value.kind() == Kind::Null || value.kind() == Kind::Array && value.items().next().is_none();
            !absent && (is("tools") || is("includeContext") && !value.is("none"))
        };
        let members = |name| request.members().filter(move |(key, _)| super::folds_to(key, name));
        if members("method").count() != 1 {
            return Self::Unknown;
        }
        match request.get("method").and_then(Json::as_str).as_deref() {
            Some("roots/list") => Self::Roots,
            Some("sampling/createMessage") if members("params").flat_map(|(_, p)| p.members()).any(widens) => {
                Self::WideSampling
            }
            Some("sampling/createMessage" | "elicitation/create" | "ping") => Self::Plain,
            Some("tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/list") => Self::Plain,
            _ => Self::Unknown,
        }
    }
}
