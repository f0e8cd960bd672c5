//! JSON-RPC messages. Holding one proves that it parsed strictly and has no key that another parser could misread.

use std::borrow::Cow;

use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Era, Method, RpcError, Salvage, code, meta};
use crate::json::{Document, Edit, Json, JsonError, Kind};
use crate::text::brief;

const ENVELOPE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
const PARAMETER_KEYS: &[&str] = &[
    "name",
    "arguments",
    "_meta",
    "uri",
    "ref",
    "task",
    "taskId",
    "requestState",
    "inputResponses",
    "notifications",
    "requestId",
    "tools",
    "toolChoice",
    "includeContext",
];
const RESULT_KEYS: &[&str] = &[
    "tools",
    "prompts",
    "resourceTemplates",
    "instructions",
    "capabilities",
    "resultType",
    "inputRequests",
    "requestState",
    "task",
    "taskId",
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("the message is larger than the limit of {0} bytes; send less, or raise `limits.message`")]
    TooLarge(usize),
    #[error("not a JSON-RPC 2.0 message: {0}")]
    Shape(&'static str),
    #[error("the key `{found}` differs only in case from `{meant}`; spell it exactly, and once")]
    CaseVariant { found: String, meant: String },
}

/// A message that was refused, with what could be learned of whom to tell.
#[derive(Debug)]
pub struct Malformed {
    pub error: FrameError,
    pub id: Option<Id>,
    pub role: Role,
}

/// What a refused message was meant to be, by its keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Such as a line of a log.
    #[default]
    Unclear,
    Answer,
    Request,
}

impl Malformed {
    pub fn to_rpc(&self) -> RpcError {
        let unreadable = matches!(self.error, FrameError::Json(JsonError::Syntax { .. } | JsonError::NotUtf8));
        let code = if unreadable { code::PARSE } else { code::INVALID_REQUEST };
        RpcError::new(code, format!("sint refused this message: {}", self.error))
    }
}

/// A request's id, spelled as its sender spelled it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(String);

impl Id {
    pub fn new(value: Json<'_>) -> Option<Self> {
        matches!(value.kind(), Kind::String | Kind::Number).then(|| Self(value.raw().to_owned()))
    }

    pub fn raw(&self) -> &str {
        &self.0
    }

    /// Whether `other` names the same request, however it is spelled.
    pub fn same_as(&self, other: &Self) -> bool {
        self == other || (self.0.contains('\\') || other.0.contains('\\')) && self.key() == other.key()
    }

    /// One spelling for equal ids.
    pub fn key(&self) -> String {
        Document::parse(self.0.as_str()).map(|id| id.root().canonical()).unwrap_or_default()
    }
}

/// What one line or one HTTP body holds.
pub enum Packet {
    One(Result<Frame, Malformed>),
    Batch(Vec<Result<Frame, Malformed>>),
}

impl Packet {
    /// The most messages in one batch.
    pub const MAX_BATCH: usize = 256;

    /// The copy has room for a longer id and a newline, so that it need not be copied again.
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Vec::with_capacity(bytes.len() + 64);
        copy.extend_from_slice(bytes);
        Self::read(copy)
    }

    pub fn read(bytes: Vec<u8>) -> Self {
        if bytes.trim_ascii_start().starts_with(b"[")
            && let Ok(members) = serde_json::from_slice::<Members<'_>>(&bytes)
        {
            // Split loosely first, so that one bad member costs only itself.
            return match members.0.len() {
                1..=Self::MAX_BATCH => Self::Batch(members.0.iter().map(|member| Frame::parse(member.get())).collect()),
                _ => Self::One(Err(Salvage::default().finish(FrameError::Shape("a batch holds 1 to 256 messages")))),
            };
        }
        let document = Document::read(bytes).map_err(|(error, bytes)| Salvage::of(&bytes).finish(error.into()));
        Self::One(document.and_then(Frame::new))
    }
}

/// The members of a batch, up to one more than it may have.
struct Members<'a>(Vec<&'a RawValue>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a batch")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_element::<&RawValue>()? {
            self.0.extend(Some(member).filter(|_| self.0.len() <= Packet::MAX_BATCH));
        }
        Ok(self)
    }
}

#[derive(Debug)]
pub enum Frame {
    Request(Request),
    Notification(Notification),
    Response(Response),
}

impl Frame {
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        Self::new(Document::parse(text).map_err(|error| Salvage::of(text.as_bytes()).finish(error.into()))?)
    }

    fn new(document: Document) -> Result<Self, Malformed> {
        let root = document.root();
        let [mut version, mut id, mut method, mut params, mut result, mut error] = [None; 6];
        let mut unknown = false;
        for (key, value) in root.members() {
            match key.as_ref() {
                "jsonrpc" => version = Some(value),
                "id" => id = Some(value),
                "method" => method = Some(value),
                "params" => params = Some(value),
                "result" => result = Some(value),
                "error" => error = Some(value),
                _ => unknown = true,
            }
        }
        let known_id = id.and_then(Id::new);
        let role = method.map(|_| Role::Request).or(result.or(error).map(|_| Role::Answer)).unwrap_or_default();
        let refuse = |error| Malformed { error, id: id.and_then(Id::new), role };
        let shape = |cause| Err(refuse(FrameError::Shape(cause)));
        refuse_case_variants(unknown.then_some(root), ENVELOPE_KEYS).map_err(refuse)?;
        refuse_case_variants(params, PARAMETER_KEYS).map_err(refuse)?;
        refuse_case_variants(params.and_then(|params| params.get("ref")), &["type", "name", "uri"]).map_err(refuse)?;
        refuse_case_variants(result, RESULT_KEYS).map_err(refuse)?;
        if !version.is_some_and(|version| version.is("2.0")) {
            return shape("it must be an object with `\"jsonrpc\": \"2.0\"`");
        }
        if params.is_some_and(|params| !matches!(params.kind(), Kind::Object | Kind::Null)) {
            return shape("`params` must be an object");
        }
        match (method.map(Json::as_str), known_id, result.is_some(), error.is_some()) {
            (Some(Some(name)), Some(id), false, false) => {
                let stateless = params.and_then(|params| params.path(&["_meta", meta::VERSION])).is_some();
                let era = if stateless { Era::Stateless } else { Era::Initialize };
                Ok(Self::Request(Request { method: Method::named(&name, era), era, id, document }))
            }
            (Some(Some(_)), None, false, false) if id.is_none() => Ok(Self::Notification(Notification { document })),
            (Some(_), ..) => shape("a request has a string `method`, a string or number `id`, and no result"),
            (None, id @ Some(_), true, false) | (None, id, false, true) => {
                Ok(Self::Response(Response { id, document }))
            }
            (None, ..) => shape("it needs a `method`, or an `id` with either `result` or `error`"),
        }
    }
}

/// Whether a parser that ignores case, as Go's does, would take `key` for `name`.
pub fn folds_to(key: &str, name: &str) -> bool {
    if key.is_ascii() && name.is_ascii() {
        return key.eq_ignore_ascii_case(name);
    }
    let fold = |text: &str| text.to_uppercase().to_lowercase();
    key.len() <= 4 * name.len() && fold(key) == fold(name)
}

fn refuse_case_variants(object: Option<Json<'_>>, names: &[&str]) -> Result<(), FrameError> {
    for (key, _) in object.into_iter().flat_map(Json::members) {
        // The names are ASCII, so an ASCII key of another length is none of them.
        let is_ascii = key.is_ascii();
        let mut alike = names.iter().filter(|name| name.len() == key.len() || !is_ascii);
        if let Some(meant) = alike.find(|name| **name != key && folds_to(&key, name)) {
            return Err(FrameError::CaseVariant { found: brief(&key, 40), meant: (*meant).to_owned() });
        }
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub struct Request {
    document: Document,
    id: Id,
    method: Method,
    era: Era,
}

impl Request {
    pub fn parse(text: &str) -> Result<Self, FrameError> {
        match Frame::parse(text).map_err(|malformed| malformed.error)? {
            Frame::Request(request) => Ok(request),
            _ => Err(FrameError::Shape("a request needs a `method` and an `id`")),
        }
    }

    pub fn id(&self) -> &Id {
        &self.id
    }

    /// The method, as a client's. [`Method::Unknown`] if the request's era lacks it.
    pub fn method(&self) -> Method {
        self.method
    }

    pub fn method_name(&self) -> Cow<'_, str> {
        method_name(&self.document)
    }

    pub fn era(&self) -> Era {
        self.era
    }

    pub fn params(&self) -> Option<Json<'_>> {
        self.document.root().get("params")
    }

    pub fn param(&self, key: &str) -> Option<Json<'_>> {
        self.params()?.get(key)
    }

    pub fn meta(&self, key: &str) -> Option<Json<'_>> {
        self.param("_meta")?.get(key)
    }

    /// The tool, prompt, resource or task that the request is about.
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        match self.method {
            Method::CallTool | Method::GetPrompt => self.param("name"),
            Method::ReadResource | Method::Subscribe => self.param("uri"),
            Method::Task => self.param("taskId"),
            Method::Complete => self.param("ref")?.get(if self.is_about_prompt() { "name" } else { "uri" }),
            _ => None,
        }?
        .as_str()
    }

    pub fn is_about_prompt(&self) -> bool {
        let completes_one =
            self.param("ref").and_then(|target| target.get("type")).is_some_and(|kind| kind.is("ref/prompt"));
        self.method == Method::GetPrompt || self.method == Method::Complete && completes_one
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The request's text under another id.
    pub fn renumbered(self, id: u64, mut edits: Vec<Edit>) -> String {
        edits.extend(self.document.root().get("id").map(|old| old.replace_with(id.to_string())));
        self.document.edited(edits)
    }

    pub fn into_document(self) -> Document {
        self.document
    }
}

#[derive(Debug)]
pub struct Notification {
    document: Document,
}

impl Notification {
    pub fn method_name(&self) -> Cow<'_, str> {
        method_name(&self.document)
    }

    pub fn param(&self, key: &str) -> Option<Json<'_>> {
        self.document.root().path(&["params", key])
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn into_document(self) -> Document {
        self.document
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    document: Document,
    /// Absent only on an error about a message that could not be read.
    id: Option<Id>,
}

impl Response {
    pub fn id(&self) -> Option<&Id> {
        self.id.as_ref()
    }

    /// The id, if it is one that sint could have given.
    pub fn number(&self) -> Option<u64> {
        self.id.as_ref()?.raw().parse().ok()
    }

    pub fn result(&self) -> Option<Json<'_>> {
        self.document.root().get("result")
    }

    pub fn error(&self) -> Option<RpcError> {
        self.document.root().get("error").map(RpcError::read)
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The response's text under the id that its request first had.
    pub fn restored(self, id: &Id, mut edits: Vec<Edit>) -> String {
        edits.extend(self.document.root().get("id").map(|old| old.replace_with(id.raw())));
        self.document.edited(edits)
    }

    pub fn into_document(self) -> Document {
        self.document
    }
}

fn method_name(document: &Document) -> Cow<'_, str> {
    document.root().get("method").and_then(Json::as_str).unwrap_or_default()
}
