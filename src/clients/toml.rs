//! Codex's config, which is TOML.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Key, TableLike};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::document::{Fields, Swap, differences, lost};
use crate::config::ConfigError;

pub fn read(path: &Path, text: &str) -> Result<Value, ConfigError> {
    toml::from_str(text).map_err(|error| ConfigError::in_toml(path, text, error.span(), "this is not valid TOML"))
}

pub fn apply(text: &str, swap: &Swap) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let table = swap.table.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
    let table = table.as_table_like_mut()?;
    let key = Key::new(&swap.to).with_leaf_decor(table.key(&swap.from)?.leaf_decor().clone());
    // A `[header]` remembers its place in the file, and the comments above it.
    let mut entry = table.remove(&swap.from)?;
    patch(entry.as_table_like_mut()?, &swap.before, &swap.after)?;
    table.entry_format(&key).or_insert(entry);
    let mut edited = document.to_string();
    // An entry may be inline, where no comment can stand, so they go to the end of the file.
    for comment in lost(comments(text), &comments(&edited)) {
        edited.extend([if edited.ends_with('\n') { "" } else { "\n" }, comment, "\n"]);
    }
    Some(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

fn comments(text: &str) -> Vec<&str> {
    let comments = Source::new(text).lex().filter(|token| token.kind() == TokenKind::Comment);
    comments.filter_map(|token| text.get(token.span().start()..token.span().end())).collect()
}

fn patch(table: &mut dyn TableLike, before: &Fields, after: &Fields) -> Option<()> {
    for (key, old, new) in differences(before, after) {
        match (old, new, table.get_mut(key).and_then(Item::as_table_like_mut)) {
            (Some(Value::Object(old)), Some(Value::Object(new)), Some(inner)) => patch(inner, old, new)?,
            (_, Some(new), _) => {
                let mut new = new.serialize(toml_edit::ser::ValueSerializer::new()).ok()?;
                let item = table.entry(key).or_insert(Item::None);
                if let Some(old) = item.as_value() {
                    *new.decor_mut() = old.decor().clone();
                }
                *item = Item::Value(new);
            }
            (_, None, _) => _ = table.remove(key),
        }
    }
    Some(())
}
