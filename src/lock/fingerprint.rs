//! A definition with everything that is only order taken out.

use serde_json::Value;

/// Equal for definitions that differ only in order or, if `varying`, in their descriptions.
pub(super) fn of(definition: &Value, varying: bool) -> Value {
    match definition {
        Value::String(_) if varying => Value::Null,
        other => normal(other, varying),
    }
}

fn normal(value: &Value, varying: bool) -> Value {
    match value {
        Value::String(text) => Value::String(sort_comma_lists(text)),
        Value::Array(items) => items.iter().map(|item| normal(item, varying)).collect(),
        Value::Object(members) => {
            let member = |(key, value): (&String, &Value)| match (key.as_str(), normal(value, varying)) {
                ("description", Value::String(_)) if varying => (key.clone(), Value::Null),
                ("enum" | "required", Value::Array(mut items)) => {
                    items.sort_by_cached_key(Value::to_string);
                    (key.clone(), Value::Array(items))
                }
                (_, value) => (key.clone(), value),
            };
            members.iter().map(member).collect()
        }
        other => other.clone(),
    }
}

/// Sorts the words of each `a, b, c`, and leaves all else where it is.
fn sort_comma_lists(text: &str) -> String {
    if !text.contains(',') {
        return text.to_owned();
    }
    let in_word = |c: char| c.is_alphanumeric() || "_-./*+@".contains(c);
    let (mut out, mut words, mut gaps) = (String::with_capacity(text.len()), Vec::new(), Vec::new());
    let mut rest = text;
    while !rest.is_empty() {
        let run = rest.split(|c| !in_word(c)).next().unwrap_or_default();
        // A full stop after the last word belongs to the sentence.
        let (word, after) = rest.split_at(run.trim_end_matches('.').len());
        let gap = after.split(|c| in_word(c) && c != '.').next().unwrap_or_default();
        rest = after.get(gap.len()..).unwrap_or_default();
        words.push(word);
        gaps.push(gap);
        if gap.trim_matches([' ', '\'', '"', '`']) != "," || rest.is_empty() {
            words.sort_unstable();
            out.extend(words.drain(..).zip(gaps.drain(..)).flat_map(|(word, gap)| [word, gap]));
        }
    }
    out
}
