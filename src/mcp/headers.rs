//! The HTTP headers that mirror a stateless request's body: what to send, and whether what came agrees.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::HeaderName;
use serde_json::Value;

use super::{Method, Request, RpcError, code, meta};
use crate::json::{Json, Kind};

pub const VERSION: HeaderName = HeaderName::from_static(VERSION_NAME);
const VERSION_NAME: &str = "mcp-protocol-version";
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const ANNOTATION: &str = "x-mcp-header";

/// A parameter that its schema marks with `x-mcp-header`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    header: String,
    path: Vec<String>,
}

impl Mirror {
    /// `None` if an annotation breaks the specification's rules, which makes the tool unusable over HTTP.
    pub fn all_in(tool: &Value) -> Option<Vec<Self>> {
        let mut mirrors = Vec::new();
        collect(tool.get("inputSchema").unwrap_or(&Value::Null), Some(&[]), &mut mirrors).map(|()| mirrors)
    }
}

/// `path` is `None` below any keyword but `properties`.
fn collect(schema: &Value, path: Option<&[String]>, mirrors: &mut Vec<Mirror>) -> Option<()> {
    schema.as_array().into_iter().flatten().try_for_each(|item| collect(item, None, mirrors))?;
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let is_token = |name: &&str| {
                    !name.is_empty()
                        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
                };
                let header = format!("mcp-param-{}", value.as_str().filter(is_token)?.to_lowercase());
                let primitive = !matches!(schema.get("type")?.as_str(), Some("number" | "object" | "array" | "null"));
                let path = path.filter(|path| {
                    !path.is_empty() && primitive && mirrors.iter().all(|other| other.header != header)
                })?;
                mirrors.push(Mirror { header, path: path.to_vec() });
            }
            "properties" => value.as_object().into_iter().flatten().try_for_each(|(name, property)| {
                collect(property, path.map(|path| [path, std::slice::from_ref(name)].concat()).as_deref(), mirrors)
            })?,
            "default" | "const" | "enum" | "examples" => {}
            _ => collect(value, None, mirrors)?,
        }
    }
    Some(())
}

/// Each header that `request` has a place for, with the value in its body if there is one.
fn places<'a>(request: &'a Request, mirrors: &'a [Mirror]) -> impl Iterator<Item = (&'a str, Option<Json<'a>>)> {
    let name = match request.method() {
        Method::CallTool | Method::GetPrompt => Some("name"),
        Method::ReadResource => Some("uri"),
        Method::Task => Some("taskId"),
        _ => None,
    };
    let standard =
        [(VERSION_NAME, request.meta(meta::VERSION)), ("mcp-method", request.document().root().get("method"))];
    let parameters = mirrors.iter().map(|mirror| {
        let value =
            request.param("arguments").and_then(|all| mirror.path.iter().try_fold(all, |value, key| value.get(key)));
        (mirror.header.as_str(), value.filter(|value| matches!(value.kind(), Kind::String | Kind::Number | Kind::Bool)))
    });
    standard.into_iter().chain(name.map(|key| ("mcp-name", request.param(key)))).chain(parameters)
}

/// The headers to send with a stateless request.
pub fn mirrored(request: &Request, mirrors: &[Mirror]) -> Vec<(String, String)> {
    let encoded = |value: Json<'_>| {
        let text = value.as_str().unwrap_or(value.raw().into());
        let plain =
            text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && wrapped(&text).is_none();
        if plain { text.into_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text.as_bytes())) }
    };
    places(request, mirrors).filter_map(|(header, value)| Some((header.to_owned(), encoded(value?)))).collect()
}

/// Refuses a request whose headers would tell a load balancer something other than its body tells the server.
pub fn check<'h>(request: &Request, mirrors: &[Mirror], sent: impl Fn(&str) -> Vec<&'h [u8]>) -> Result<(), RpcError> {
    let agrees = |header: &str, value: Option<Json<'_>>| match (sent(header).as_slice(), value) {
        ([], None) => true,
        ([bytes], Some(value)) => decoded(bytes).is_some_and(|text| match value.as_str() {
            Some(own) => own == text,
            None => {
                value.raw() == text || value.as_f64().is_some_and(|own| own.abs() < 9e15 && text.parse() == Ok(own))
            }
        }),
        _ => false,
    };
    match places(request, mirrors).find(|(header, value)| !agrees(header, *value)) {
        Some((header, _)) => Err(RpcError::new(
            code::HEADER_MISMATCH,
            format!("Header mismatch: `{header}` is missing, repeated, or not what the body says"),
        )),
        None => Ok(()),
    }
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn decoded(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.is_ascii())?.trim();
    wrapped(text).map_or(Some(text.to_owned()), |encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mirrors(properties: Value) -> Option<Vec<Mirror>> {
        Mirror::all_in(&json!({"inputSchema": {"properties": properties}}))
    }

    fn marked(kind: &str, header: &str) -> Value {
        json!({"type": kind, ANNOTATION: header})
    }

    #[test]
    fn an_annotation_must_be_unique_primitive_and_plainly_reachable() {
        assert_eq!(mirrors(json!({"a": {"properties": {"b": marked("string", "B")}}})).unwrap().len(), 1);
        assert_eq!(mirrors(json!({"a": marked("number", "A")})), None);
        assert_eq!(mirrors(json!({"a": marked("string", "A b")})), None);
        assert_eq!(mirrors(json!({"a": marked("string", "A"), "b": marked("string", "a")})), None);
        assert_eq!(mirrors(json!({"a": {"items": marked("string", "A")}})), None);
    }

    #[test]
    fn what_is_sent_passes_and_any_change_to_it_does_not() {
        let mirrors = mirrors(
            json!({"place": marked("string", "Place"), "n": marked("integer", "N"), "x": marked("string", "X")}),
        )
        .unwrap();
        let params =
            json!({"name": "t", "arguments": {"place": "a\nb", "n": 42}, "_meta": {meta::VERSION: "2026-07-28"}});
        let request = Request::parse(&crate::mcp::request(1, "tools/call", &params.to_string())).unwrap();
        let passes = |name: &str, values: &[&str]| {
            let mut sent = mirrored(&request, &mirrors);
            sent.retain(|(header, _)| header != name);
            sent.extend(values.iter().map(|value| (name.to_owned(), value.to_string())));
            check(&request, &mirrors, |name| {
                sent.iter().filter(|(own, _)| own == name).map(|(_, value)| value.as_bytes()).collect()
            })
            .is_ok()
        };
        assert!(passes("mcp-param-place", &["=?base64?YQpi?="]) && passes("mcp-param-n", &["42.0"]));
        assert!(!passes("mcp-name", &["u"]) && !passes("mcp-name", &["t", "u"]) && !passes("mcp-method", &[]));
        assert!(!passes("mcp-param-n", &["43"]) && !passes("mcp-param-x", &["absent from the body"]));
    }
}
