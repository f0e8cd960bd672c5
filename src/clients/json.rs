//! Configs in JSON, with or without comments.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, ScannerOptions};
use serde_json::Value;

use super::document::{Fields, Swap, differences, lost};
use crate::config::ConfigError;

fn options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, allow_loose_object_property_names: false, ..ParseOptions::default() }
}

pub fn read(path: &Path, text: &str) -> Result<Value, ConfigError> {
    let root = CstRootNode::parse(text, &options()).map_err(|error| ConfigError::At {
        path: path.to_owned(),
        line: error.line_display(),
        cause: "this is not valid JSON".into(),
    })?;
    Ok(root.to_serde_value().unwrap_or_default())
}

pub fn apply(text: &str, swap: &Swap) -> Option<String> {
    let root = CstRootNode::parse(text, &options()).ok()?;
    let table = swap.table.iter().try_fold(root.object_value()?, |object, key| object.object_value(key))?;
    let entry = table.get(&swap.from)?;
    patch(&entry.object_value()?, &swap.before, &swap.after);
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let next_line = format!("{line_end}{}", entry.indent_text().unwrap_or_default());
    let name = crate::json::to_string(&swap.to);
    let mut lines = lost(comments(text), &comments(&root.to_string()));
    lines.push(&name);
    entry.name()?.as_string_lit()?.set_raw_value(lines.join(&next_line));
    Some(root.to_string())
}

fn comments(text: &str) -> Vec<&str> {
    let (mut scanner, mut all) = (Scanner::new(text, &ScannerOptions::default()), Vec::new());
    while let Ok(Some(token)) = scanner.scan() {
        if matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)) {
            all.extend(text.get(scanner.token_start()..scanner.token_end()).map(str::trim_end));
        }
    }
    all
}

fn patch(object: &CstObject, before: &Fields, after: &Fields) {
    for (key, old, new) in differences(before, after) {
        match (object.get(key), old, new, object.object_value(key)) {
            (_, Some(Value::Object(old)), Some(Value::Object(new)), Some(inner)) => patch(&inner, old, new),
            (Some(field), _, Some(new), _) => field.set_value(input(new)),
            (None, _, Some(new), _) => _ = object.append(key, input(new)),
            (Some(field), _, None, _) => field.remove(),
            (None, _, None, _) => {}
        }
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
