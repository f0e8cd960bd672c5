//! What the checks look at. It is gathered once, and is the same whatever the transport.

use std::fmt;

use serde_json::Value;

use crate::text::brief;
use crate::tier::{Assessment, classify};

#[derive(Clone, Debug, Default)]
pub struct Server {
    pub name: String,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Value>,
    pub templates: Vec<Value>,
    pub resources: Vec<Value>,
    /// Its command and arguments, if it is started and they are known.
    pub command: Vec<String>,
    pub http: Option<Http>,
    /// Only with `--probe`.
    pub session: Option<Session>,
}

impl Server {
    pub fn with_tools(name: &str, tools: impl IntoIterator<Item = Value>) -> Self {
        Self {
            name: name.to_owned(),
            tools: tools.into_iter().map(|tool| Tool::new(name, tool)).collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub definition: Value,
    pub assessment: Assessment,
}

impl Tool {
    pub fn new(server: &str, definition: Value) -> Self {
        let name = definition.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
        Self { name, assessment: classify(server, &definition), definition }
    }

    pub fn description(&self) -> &str {
        self.definition.get("description").and_then(Value::as_str).unwrap_or_default()
    }
}

/// How a remote server treats strangers.
#[derive(Clone, Debug, Default)]
pub struct Http {
    pub url: String,
    pub is_loopback: bool,
    /// It greets a client that has no credential.
    pub open_to_all: bool,
    /// It greets such a client from a foreign `Origin`.
    pub accepts_any_origin: bool,
    /// The `Access-Control-Allow-Origin` that it gave that client, if it lets the foreign page read answers.
    pub readable_from: Option<String>,
}

/// What a server did while its tools were called.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub calls: Vec<Call>,
    /// Tools that had no inert arguments, or that did not answer.
    pub untested: Vec<String>,
    /// The URI and the text of each resource that was read.
    pub resources: Vec<(String, String)>,
    /// Requests, as `{"method", "params"}`, for what the probing client had not offered.
    pub unsolicited: Vec<Value>,
    /// Each way in which the surface differed afterwards, with whether that is an escalation.
    pub drift: Vec<(String, bool)>,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub tool: String,
    /// A JSON-RPC error, or a result with `isError`.
    pub failed: bool,
    /// Every string of the answer, one to a line.
    pub text: String,
}

/// Whose text it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    Server,
    Instructions,
    Tool(&'a str),
    Prompt(&'a str),
    Resource(&'a str),
}

impl fmt::Display for Owner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server => f.write_str("the server"),
            Self::Instructions => f.write_str("the instructions"),
            Self::Tool(name) => write!(f, "tool `{}`", brief(name, 120)),
            Self::Prompt(name) => write!(f, "prompt `{}`", brief(name, 120)),
            Self::Resource(name) => write!(f, "resource `{}`", brief(name, 120)),
        }
    }
}

/// A string that the model would see.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    pub owner: Owner<'a>,
    /// The key that it is the value of, such as `description` or `default`. Empty if it is itself a key.
    pub key: &'a str,
    pub text: &'a str,
}

/// One server, among the others that the same agent has.
pub struct Subject<'a> {
    pub server: &'a Server,
    /// Every server of the scan, this one included.
    pub all: &'a [Server],
    /// Every string and key of the declarations, at any depth, those of one owner together.
    pub texts: Vec<Text<'a>>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(server: &'a Server, all: &'a [Server]) -> Self {
        let named = |item: &'a Value| item.get("name").and_then(Value::as_str).unwrap_or_default();
        let instructions =
            server.instructions.as_deref().map(|text| Text { owner: Owner::Instructions, key: "instructions", text });
        let mut texts = Vec::from_iter(instructions);
        server.tools.iter().for_each(|tool| collect(Owner::Tool(&tool.name), "", &tool.definition, &mut texts));
        server.prompts.iter().for_each(|prompt| collect(Owner::Prompt(named(prompt)), "", prompt, &mut texts));
        for resource in server.templates.iter().chain(&server.resources) {
            collect(Owner::Resource(named(resource)), "", resource, &mut texts);
        }
        Self { server, all, texts }
    }

    pub fn others(&self) -> impl Iterator<Item = &'a Server> {
        self.all.iter().filter(|other| !std::ptr::eq(*other, self.server))
    }
}

/// Most strings of a schema are these, and no check needs to read them.
fn is_keyword(text: &str) -> bool {
    matches!(
        text,
        "type"
            | "string"
            | "description"
            | "properties"
            | "object"
            | "required"
            | "items"
            | "array"
            | "number"
            | "integer"
            | "boolean"
            | "default"
            | "enum"
            | "title"
            | "anyOf"
            | "null"
            | "additionalProperties"
    )
}

fn collect<'a>(owner: Owner<'a>, key: &'a str, value: &'a Value, texts: &mut Vec<Text<'a>>) {
    match value {
        Value::String(text) if !is_keyword(text) => texts.push(Text { owner, key, text }),
        Value::Array(items) => items.iter().for_each(|item| collect(owner, key, item, texts)),
        Value::Object(members) => {
            for (key, member) in members {
                texts.extend((!is_keyword(key)).then_some(Text { owner, key: "", text: key }));
                collect(owner, key, member, texts);
            }
        }
        _ => {}
    }
}
