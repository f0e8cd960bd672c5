//! Keeps the values of a server's variables out of its lock, when the server repeats them in what it declares.

use serde_json::Value;

use crate::secret::SHORTEST;

/// The variables that a server is given. In a lock file, `${sint:NAME}` stands for the value of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Given(Vec<(String, String)>);

impl Given {
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let long = variables.into_iter().filter(|(_, value)| value.len() >= SHORTEST);
        let mut pairs: Vec<_> = long.map(|(name, value)| (format!("${{sint:{name}}}"), value)).collect();
        pairs.sort_by(|a, b| b.1.len().cmp(&a.1.len()).then_with(|| a.cmp(b)));
        Self(pairs)
    }

    pub(super) fn conceal(&self, definition: &mut Value) {
        self.0.iter().for_each(|(placeholder, value)| replace(definition, value, placeholder));
    }

    pub(super) fn reveal(&self, definition: &mut Value) {
        self.0.iter().rev().for_each(|(placeholder, value)| replace(definition, placeholder, value));
    }
}

fn replace(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text.contains(old) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, old, new)),
        Value::Object(members) => members.values_mut().for_each(|member| replace(member, old, new)),
        _ => {}
    }
}
