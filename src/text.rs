//! Makes other people's text safe to show: nothing in it can move a cursor or hide.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

/// A character that draws nothing, or that reorders its neighbours.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{1d173}'..='\u{1d17a}'
        | '\u{e0000}'..='\u{e0fff}')
}

/// One line, with control and invisible characters spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, char::is_control, |out, c| out.extend(c.escape_default()))
}

/// As [`visible`], but line breaks and tabs stay.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.is_control() && c != '\n' && c != '\t', |out, c| out.extend(c.escape_default()))
}

/// JSON of the same meaning, with the characters that its encoder leaves bare and a reader would miss escaped.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    let spell = |out: &mut String, c: char| {
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(out, "\\u{unit:04x}");
        }
    };
    escape(json, |c| ('\u{7f}'..='\u{9f}').contains(&c), spell)
}

fn escape(text: &str, control: impl Fn(char) -> bool, spell: impl Fn(&mut String, char)) -> Cow<'_, str> {
    let hides = |c| control(c) || is_invisible(c);
    if !text.contains(hides) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 16);
    text.chars().for_each(|c| if hides(c) { spell(&mut out, c) } else { out.push(c) });
    Cow::Owned(out)
}

/// The longest start of `text` that fits in `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// A peer's text as one short, visible line, for a message.
pub fn brief(text: &str, bytes: usize) -> String {
    let start = head(text, bytes);
    format!("{}{}", visible(start), if start.len() < text.len() { "…" } else { "" })
}

/// The known name that `wanted` most resembles.
pub fn nearest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known.into_iter().min_by_key(|name| strsim::damerau_levenshtein(head(wanted, 64), name))
}

/// `1 tool`, `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Sends deserialization through a type's own `FromStr`, so that it has one constructor.
pub fn deserialize_parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(from: D) -> Result<T, D::Error> {
    String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_invisible_characters_are_spelled_out() {
        assert_eq!(visible("a\x1b[2J\u{202e}é\n"), "a\\u{1b}[2J\\u{202e}é\\n");
        assert_eq!(visible_lines("a\r\nb"), "a\\r\nb");
        assert_eq!(visible_json("\"\u{9b}\u{e0041}\""), r#""\u009b\udb40\udc41""#);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(brief("aéb", 2), "a…");
        assert_eq!(brief("aéb", 4), "aéb");
    }
}
