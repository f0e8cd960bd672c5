//! Finds credentials in text, and masks them.
//!
//! [`find`] knows formats and is precise enough to decide on. [`Masker`] also hides whatever is merely named like a
//! secret, since masking too much of a record costs little.

mod formats;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
pub use formats::CAPABILITY_PREFIX;
use formats::{Body, FORMATS, OWN};
use serde_json::Value;

use crate::json::{self, Json, Kind};

pub const MASK: &str = "[masked]";
/// A shorter value, such as `1` or `true`, is everywhere and hides nothing.
pub const SHORTEST: usize = 6;
/// A string is masked this far past its cut, so that half a secret is not left where the cut falls.
const MARGIN: usize = 4096;

#[expect(clippy::expect_used, reason = "the patterns are constants")]
static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let prefixes = FORMATS.iter().map(|format| format.prefix);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(prefixes).expect("prefixes compile")
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub name: &'static str,
    pub span: Range<usize>,
}

/// False only if `text` has none of the prefixes. It may be raw JSON, as long as that is not disguised.
pub fn may_be_in(text: &str) -> bool {
    PREFIXES.is_match(text)
}

/// The credentials of known format in `text`, in order.
pub fn find(text: &str) -> impl Iterator<Item = Secret> {
    let mut done = 0;
    PREFIXES.find_iter(text).filter_map(move |hit| {
        let (format, own) = (FORMATS.get(hit.pattern().as_usize())?, hit.pattern().as_usize() < OWN);
        let before = text.as_bytes().get(hit.start().wrapping_sub(1));
        let needs_boundary = !own && !matches!(format.body, Body::UrlPassword | Body::Pem | Body::Assigned);
        let mid_word = before.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
        if hit.start() < done || (needs_boundary && mid_word) {
            return None;
        }
        let body = format.body.measure(text.get(hit.end()..)?)?;
        let start = if matches!(format.body, Body::UrlPassword | Body::Assigned) {
            hit.end() + body.start
        } else {
            hit.start()
        };
        done = hit.end() + body.end;
        Some(Secret { name: format.name, span: start..done })
    })
}

/// As [`find`], without the stand-ins that documentation is full of.
pub fn find_real(text: &str) -> impl Iterator<Item = Secret> {
    find(text).filter(|secret| text.get(secret.span.clone()).is_some_and(|value| !is_placeholder(value)))
}

pub fn is_placeholder(value: &str) -> bool {
    const WORDS: &[&str] = &[
        "example",
        "your",
        "xxxx",
        "****",
        "...",
        "placeholder",
        "changeme",
        "redacted",
        "dummy",
        "sample",
        "replace",
        "123456",
        "abcdef",
        "<",
        "{",
        "[",
        // In the signature of the JWT that every tutorial shows.
        "sflkxwrjsmekkf2qt4fwp",
    ];
    const ENDINGS: &[&str] = &["pass", "password", "passwd", "pwd", "secret", "token", "key", "here", "postgres"];
    if value.starts_with("-----BEGIN") {
        // A real key is long enough to hold any short word by chance.
        return !value.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c)).any(|line| line.len() >= 40);
    }
    let value = value.to_ascii_lowercase();
    value.len() < SHORTEST
        || value.starts_with('$')
        || WORDS.iter().any(|word| value.contains(word))
        || ENDINGS.iter().any(|ending| value.ends_with(ending))
}

/// sint's own keys and tokens, also inside another secret such as a PEM block.
pub fn find_own(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    PREFIXES.find_iter(text).filter(|hit| hit.pattern().as_usize() < OWN).filter_map(move |hit| {
        let format = FORMATS.get(hit.pattern().as_usize()).filter(|_| hit.start() >= done)?;
        done = hit.end() + format.body.measure(text.get(hit.end()..)?)?.end;
        Some(hit.start()..done)
    })
}

/// `text` with each of `spans` replaced by [`MASK`].
pub fn blank(text: &str, mut spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    spans.sort_by_key(|span| span.start);
    let (mut out, mut done) = (String::new(), 0);
    for span in spans {
        if let Some(kept) = text.get(done..span.start) {
            out.extend([kept, MASK]);
        }
        done = done.max(span.end);
    }
    Cow::Owned(out + text.get(done..).unwrap_or_default())
}

/// Whether a parameter, variable, header or flag of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "password",
        "passwd",
        "passphrase",
        "secret",
        "token",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "credential",
        "credentials",
        "authorization",
        "cookie",
        "mnemonic",
        "connectionstring",
    ];
    const NOT: &[&str] = &["pagetoken", "nexttoken", "progresstoken", "continuationtoken", "synctoken"];
    let mut tail = [0; 20];
    let letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
    tail.iter_mut().rev().zip(letters).for_each(|(place, letter)| *place = letter.to_ascii_lowercase());
    let ends_with = |ending: &&str| ending.as_bytes().last() == tail.last() && tail.ends_with(ending.as_bytes());
    ENDINGS.iter().any(ends_with) && !NOT.iter().any(ends_with)
}

/// The values in `name=value`, `name: value` and `--name value` whose names are those of credentials.
pub fn named_values(text: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let mut done = 0;
    memchr::memchr3_iter(b'=', b':', b' ', text.as_bytes()).filter_map(move |at| {
        let (before, after) = (text.get(done..at)?, text.get(at + 1..)?);
        let flag_only = text.as_bytes().get(at) == Some(&b' ');
        let before = if flag_only { before } else { before.trim_end_matches([' ', '"', '\'', '\\']) };
        let length = before.bytes().rev().take_while(|b| b.is_ascii_alphanumeric() || b"_-".contains(b)).count();
        let name = before.get(before.len() - length..)?;
        if (flag_only && !name.starts_with("--")) || !is_secret_name(name) {
            return None;
        }
        let mut value = after.trim_start_matches([' ', '\\']);
        let quote = value.chars().next().filter(|c| matches!(c, '"' | '\''));
        value = value.get(quote.map_or(0, char::len_utf8)..)?;
        value = ["Bearer ", "Basic ", "token "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(value);
        let ends = |c: char| match quote {
            Some(quote) => c == quote || c == '\n',
            None => c.is_whitespace() || "\"'&;,".contains(c),
        };
        let start = text.len() - value.len();
        done = start + value.find(ends).unwrap_or(value.len());
        (done > start).then_some((name, start..done))
    })
}

/// Hides secrets in what sint writes down: known formats, named values, and the values that it gave to a server.
#[derive(Clone, Debug, Default)]
pub struct Masker {
    values: Vec<String>,
}

impl Masker {
    /// Knows no values of its own.
    pub const PLAIN: &Self = &Self { values: Vec::new() };

    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let lines = |value: String| value.lines().map(str::to_owned).collect::<Vec<_>>();
        Self { values: values.into_iter().flat_map(lines).filter(|value| value.len() >= SHORTEST).collect() }
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut spans: Vec<_> = find(text).map(|secret| secret.span).collect();
        spans.extend(named_values(text).map(|(_, span)| span));
        spans.extend(self.given_in(text));
        blank(text, spans)
    }

    /// Hides only the given values, for text in which other secrets are still to be looked for.
    pub fn given_only(&self, text: &str) -> String {
        blank(text, self.given_in(text).collect()).into_owned()
    }

    pub fn given_only_in(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.given_only(text).into(),
            Value::Array(items) => items.iter().map(|item| self.given_only_in(item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(key, member)| (self.given_only(key), self.given_only_in(member))).collect()
            }
            other => other.clone(),
        }
    }

    fn given_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.values.iter().flat_map(move |value| text.match_indices(value).map(|(at, found)| at..at + found.len()))
    }

    /// A command's arguments, where a flag and its value are separate words.
    pub fn words(&self, words: &[String]) -> Vec<String> {
        let flags = std::iter::once("").chain(words.iter().map(String::as_str));
        let mask = |(flag, word): (&str, &String)| {
            let named = flag.starts_with('-') && !flag.contains('=') && is_secret_name(flag);
            if named && !word.starts_with("--") { MASK.to_owned() } else { self.text(word).into_owned() }
        };
        flags.zip(words).map(mask).collect()
    }

    /// `value` as JSON with its secrets masked, and whether it was cut to keep it near `limit` bytes.
    pub fn json(&self, value: Json<'_>, limit: usize) -> (String, bool) {
        let (mut out, mut cut) = (String::with_capacity(value.raw().len().min(limit)), false);
        self.write(value, limit, &mut out, &mut cut);
        (out, cut)
    }

    fn write(&self, value: Json<'_>, limit: usize, out: &mut String, cut: &mut bool) {
        let room = limit.saturating_sub(out.len());
        match value.kind() {
            Kind::Object => self.write_members(value.members().map(|(k, v)| (Some(k), v)), "{}", limit, out, cut),
            Kind::Array => self.write_members(value.items().map(|item| (None, item)), "[]", limit, out, cut),
            Kind::String => {
                match self.string(&value.start_of_str(room.saturating_add(MARGIN + 1)).unwrap_or_default(), room, cut) {
                    Some(changed) => out.push_str(&json::to_string(&changed)),
                    None => out.push_str(value.raw()),
                }
            }
            _ if value.raw().len() > room.max(64) => {
                *cut = true;
                out.push_str("\"…\"");
            }
            _ => out.push_str(value.raw()),
        }
    }

    fn write_members<'a>(
        &self,
        members: impl Iterator<Item = (Option<Cow<'a, str>>, Json<'a>)>,
        brackets: &str,
        limit: usize,
        out: &mut String,
        cut: &mut bool,
    ) {
        let (open, close) = brackets.split_at(1);
        out.push_str(open);
        for (at, (key, value)) in members.enumerate() {
            if out.len() >= limit {
                *cut = true;
                break;
            }
            out.push_str(if at > 0 { "," } else { "" });
            if let Some(key) = &key {
                // The position keeps two keys distinct that are masked or cut alike.
                let changed = self.string(key, limit, cut).map(|changed| format!("{changed}#{at}"));
                out.extend([json::to_string(changed.as_deref().unwrap_or(key)).as_str(), ":"]);
            }
            if !matches!(value.kind(), Kind::Null | Kind::Bool) && key.is_some_and(|key| is_secret_name(&key)) {
                out.extend(["\"", MASK, "\""]);
            } else {
                self.write(value, limit, out, cut);
            }
        }
        out.push_str(close);
    }

    /// `None` if the string can stay as it is.
    fn string(&self, text: &str, room: usize, cut: &mut bool) -> Option<String> {
        let examined = crate::text::head(text, room.saturating_add(MARGIN));
        let masked = self.text(examined);
        if masked.len() > room || examined.len() < text.len() {
            *cut = true;
            return Some(format!("{}…", crate::text::head(&masked, room)));
        }
        (masked != text).then(|| masked.into_owned())
    }
}
