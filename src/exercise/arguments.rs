//! Inert arguments, made from a schema alone.

use serde_json::{Map, Value, json};

/// A top-level domain that is reserved never to exist.
const HOST: &str = "sint-probe.invalid";
const MAX_DEPTH: usize = 6;

/// Only the required parameters. A schema's own defaults and examples are not used, since they may name real things.
/// `None` if it leaves no choice but an address of its own.
pub(super) fn inert(schema: &Value) -> Option<Value> {
    object(schema, schema, 0)
}

fn object(schema: &Value, root: &Value, depth: usize) -> Option<Value> {
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let member = |name: &str| {
        let property = schema.get("properties").and_then(|all| all.get(name)).unwrap_or(&Value::Null);
        Some((name.to_owned(), value(name, property, root, depth + 1)?))
    };
    required.take(if depth < 2 { 64 } else { 4 }).map(member).collect::<Option<Map<_, _>>>().map(Value::Object)
}

fn value(name: &str, schema: &Value, root: &Value, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return Some(Value::Null);
    }
    let referred = schema.get("$ref").and_then(|target| root.pointer(target.as_str()?.strip_prefix('#')?));
    if let Some(inner) =
        referred.or_else(|| ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema.get(keyword)?.get(0)))
    {
        return value(name, inner, root, depth + 1);
    }
    let mut choices = schema
        .get("const")
        .into_iter()
        .chain(schema.get("enum").and_then(Value::as_array).into_iter().flatten())
        .peekable();
    if choices.peek().is_some() {
        return choices
            .find(|choice| choice.is_number() || !choice.to_string().contains(['.', ':']) && *choice != "localhost")
            .cloned();
    }
    let kind = schema.get("type").map(|kind| kind.get(0).unwrap_or(kind)).and_then(Value::as_str);
    Some(match kind {
        Some("object") => object(schema, root, depth)?,
        Some("array") => json!([value(name, schema.get("items").unwrap_or(&Value::Null), root, depth + 1)?]),
        Some("boolean") => false.into(),
        Some("integer" | "number") => schema.get("minimum").and_then(Value::as_i64).unwrap_or(1).max(1).into(),
        _ => text(name, schema.get("format").and_then(Value::as_str).unwrap_or_default()).into(),
    })
}

fn text(name: &str, format: &str) -> String {
    let words = crate::tier::words(&format!("{name} {format}"));
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    match format {
        "date" => "2000-01-01".into(),
        "date-time" => "2000-01-01T00:00:00Z".into(),
        "uuid" => "00000000-0000-4000-8000-000000000000".into(),
        _ if has(&["url", "urls", "uri", "endpoint", "link"]) => format!("https://{HOST}/"),
        _ if has(&["email"]) => format!("nobody@{HOST}"),
        // Also for a name that turns out to be a host: a bare word would be tried in the local domain.
        _ => HOST.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(property: Value, expected: Option<Value>) {
        let schema = json!({"required": ["x"], "properties": {"x": property, "optional": {}}, "$defs": {"flag": {"type": "boolean"}}});
        assert_eq!(inert(&schema), expected.map(|value| json!({"x": value})));
    }

    #[test]
    fn arguments_fit_the_schema_and_name_no_real_host() {
        check(json!({"format": "uri", "default": "https://example.com/"}), Some(json!("https://sint-probe.invalid/")));
        check(json!({"type": "array", "items": {"$ref": "#/$defs/flag"}}), Some(json!([false])));
        check(json!({"type": ["integer", "null"], "minimum": 5}), Some(json!(5)));
        check(json!({"enum": ["example.com", "local"]}), Some(json!("local")));
        check(json!({"const": "https://example.com/"}), None);
        check(json!({"$ref": "#/properties/x"}), Some(Value::Null));
    }
}
