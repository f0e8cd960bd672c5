//! Peers' JSON, read strictly and kept as text.
//!
//! A [`Document`] is the text that arrived plus an index of where its values lie. What is checked is therefore what
//! is forwarded, down to the spelling of a number, and two parsers cannot disagree over a duplicate key.

mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub use parse::{JsonError, MAX_DEPTH, MAX_VALUES};
use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value. Its descendants follow it in the index, an object's as key, value, key, value.
#[derive(Clone, Copy, Debug)]
struct Node {
    kind: Kind,
    escaped: bool,
    start: u32,
    end: u32,
    /// The index of the first node that is not a descendant.
    next: u32,
}

/// A replacement for one part of a document's text.
pub type Edit = (Range<usize>, String);

/// Valid JSON with no duplicate key, on one line.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    nodes: Vec<Node>,
    disguised: bool,
}

impl Document {
    pub fn parse(text: impl Into<String>) -> Result<Self, JsonError> {
        Self::read(text.into().into_bytes()).map_err(|(error, _)| error)
    }

    /// On failure the bytes come back, so that their sender can still be answered.
    pub fn read(bytes: Vec<u8>) -> Result<Self, (JsonError, Vec<u8>)> {
        let mut text = String::from_utf8(bytes).map_err(|error| (JsonError::NotUtf8, error.into_bytes()))?;
        let parse::Parser { nodes, disguised, multiline, .. } = match parse::Parser::run(&text) {
            Ok(parser) => parser,
            Err(error) => return Err((error, text.into_bytes())),
        };
        if multiline {
            // A peer that frames on either character would read a second, unchecked message out of this one.
            let mut at = 0;
            while let Some(ahead) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr2(b'\n', b'\r', rest)) {
                at += ahead;
                text.replace_range(at..=at, " ");
            }
        }
        Ok(Self { text, nodes, disguised })
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, index: 0 }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether a search of [`Self::text`] could miss printable ASCII or a tag character that is spelled as an escape.
    pub fn is_disguised(&self) -> bool {
        self.disguised
    }

    /// The text with `edits` made. An edit inside an earlier one is dropped.
    pub fn edited(mut self, mut edits: Vec<Edit>) -> String {
        edits.retain(|(span, new)| self.text.get(span.clone()) != Some(new));
        if edits.len() <= 1 {
            // In place, because fresh memory for a large result costs more than parsing it.
            edits.into_iter().for_each(|(span, new)| self.text.replace_range(span, &new));
            return self.text;
        }
        edits.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let (mut out, mut done) = (String::with_capacity(self.text.len() + 32), 0);
        for (span, new) in edits {
            if let Some(kept) = self.text.get(done..span.start) {
                out.push_str(kept);
                out.push_str(&new);
                done = span.end;
            }
        }
        out + self.text.get(done..).unwrap_or_default()
    }
}

/// One value inside a [`Document`].
#[derive(Clone, Copy)]
pub struct Json<'a> {
    document: &'a Document,
    index: usize,
}

impl<'a> Json<'a> {
    fn node(self) -> &'a Node {
        const NONE: &Node = &Node { kind: Kind::Null, escaped: false, start: 0, end: 0, next: 0 };
        self.document.nodes.get(self.index).unwrap_or(NONE)
    }

    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    pub fn kind(self) -> Kind {
        self.node().kind
    }

    pub fn span(self) -> Range<usize> {
        self.node().start as usize..self.node().end as usize
    }

    /// The value as it was spelled.
    pub fn raw(self) -> &'a str {
        self.document.text.get(self.span()).unwrap_or_default()
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| decode(&self.document.text, self.node()))
    }

    /// A string, or at least `bytes` from the start of a long one, which spares decoding the rest.
    pub fn start_of_str(self, bytes: usize) -> Option<Cow<'a, str>> {
        // No byte takes more than six to spell.
        let start = crate::text::head(self.raw(), bytes.saturating_add(4).saturating_mul(6));
        if !self.node().escaped || start.len() == self.raw().len() {
            return self.as_str();
        }
        // At most five bytes of an escape are left at the cut.
        (0..6).find_map(|less| unescape(&format!("{}\"", start.get(..start.len() - less)?))).map(Cow::Owned)
    }

    pub fn as_f64(self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.raw().parse().ok())?
    }

    pub fn is(self, text: &str) -> bool {
        self.as_str().is_some_and(|own| own == text)
    }

    pub fn replace_with(self, json: impl Into<String>) -> Edit {
        (self.span(), json.into())
    }

    /// An array's items, or an object's keys.
    fn children(self, kind: Kind) -> impl Iterator<Item = Self> + Clone {
        let end = if self.kind() == kind { self.node().next as usize } else { 0 };
        let within = move |index: usize| (index < end).then(|| self.at(index));
        std::iter::successors(within(self.index + 1), move |child| {
            within(child.at(child.index + usize::from(kind == Kind::Object)).node().next as usize)
        })
    }

    /// Empty for anything but an array.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.children(Kind::Array)
    }

    /// Empty for anything but an object.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> + Clone {
        self.children(Kind::Object).map(|key| (decode(&key.document.text, key.node()), key.at(key.index + 1)))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        // Each call does this dozens of times, so it walks the index by hand.
        let (mut at, end) = (self.index + 1, if self.kind() == Kind::Object { self.node().next as usize } else { 0 });
        while at < end {
            let (name, value) = (self.at(at).node(), self.at(at + 1));
            let spelled =
                self.document.text.as_bytes().get(name.start as usize + 1..(name.end as usize).saturating_sub(1));
            let is_it =
                if name.escaped { decode(&self.document.text, name) == key } else { spelled == Some(key.as_bytes()) };
            if is_it {
                return Some(value);
            }
            at = value.node().next as usize;
        }
        None
    }

    pub fn path(self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    /// Every string at or below this value, keys included.
    pub fn strings(self) -> impl Iterator<Item = Self> {
        (self.index..self.node().next as usize).map(move |index| self.at(index)).filter(|v| v.kind() == Kind::String)
    }

    /// Calls `visit` on every string at or below this value, keys included, with the nearest key above it.
    pub fn texts(self, above: &str, visit: &mut impl FnMut(&str, &str)) {
        for (key, value) in self.members() {
            visit(above, &key);
            value.texts(&key, visit);
        }
        self.items().for_each(|item| item.texts(above, visit));
        self.as_str().inspect(|text| visit(above, text));
    }

    /// Built by hand because `Value`'s own parser gives one key a private meaning.
    pub fn to_value(self) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool => Value::Bool(self.raw() == "true"),
            Kind::Number => self.raw().parse().map_or_else(|_| self.raw().into(), Value::Number),
            Kind::String => self.as_str().unwrap_or_default().into(),
            Kind::Array => self.items().map(Self::to_value).collect(),
            Kind::Object => self.members().map(|(key, value)| (key, value.to_value())).collect(),
        }
    }

    pub fn deserialize<T: DeserializeOwned>(self) -> Result<T, serde_json::Error> {
        T::deserialize(self.to_value())
    }

    /// One spelling for equal values: keys sorted, strings re-encoded, numbers exactly as they were written.
    /// Members of this value that `skip` names are left out.
    pub fn write_canonical(self, skip: &[&str], out: &mut String) {
        match self.kind() {
            Kind::Object => {
                let mut keys: Vec<_> =
                    self.children(Kind::Object).map(|key| (key.as_str().unwrap_or_default(), key)).collect();
                keys.retain(|(name, _)| !skip.contains(&name.as_ref()));
                keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                write_list(out, ['{', '}'], keys, |(_, key), out| {
                    key.write_canonical(&[], out);
                    out.push(':');
                    key.at(key.index + 1).write_canonical(&[], out);
                });
            }
            Kind::Array => write_list(out, ['[', ']'], self.items(), |item, out| item.write_canonical(&[], out)),
            // Half a surrogate pair has no decoded form, and so keeps its spelling.
            Kind::String if self.node().escaped && has_other_spelling(self.raw()) => {
                match serde_json::from_str::<String>(self.raw()) {
                    Ok(text) => out.push_str(&to_string(&text)),
                    Err(_) => out.push_str(self.raw()),
                }
            }
            _ => out.push_str(self.raw()),
        }
    }

    pub fn canonical(self) -> String {
        let mut out = String::new();
        self.write_canonical(&[], &mut out);
        out
    }
}

pub fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut String),
) {
    out.push(open);
    for (at, item) in items.into_iter().enumerate() {
        if at > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(close);
}

/// For sint's own types, whose serialization cannot fail.
pub fn to_string(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| "null".into())
}

pub fn to_pretty(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string_pretty(value).unwrap_or_else(|_| "null".into())
}

/// Every escape but these two is the only way to write its character in the canonical form.
fn has_other_spelling(string: &str) -> bool {
    [br"\u", br"\/"].iter().any(|escape| memchr::memmem::find(string.as_bytes(), *escape).is_some())
}

#[inline]
fn decode<'a>(text: &'a str, node: &Node) -> Cow<'a, str> {
    let (start, end) = (node.start as usize, node.end as usize);
    if !node.escaped {
        return Cow::Borrowed(text.get(start + 1..end.saturating_sub(1)).unwrap_or_default());
    }
    Cow::Owned(unescape(text.get(start..end).unwrap_or_default()).unwrap_or_default())
}

fn unescape(quoted: &str) -> Option<String> {
    // Asked for bytes, serde_json accepts the half surrogate pairs that JavaScript leaves when it cuts a string.
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            // The lossy form is several times slower on sound text.
            Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), str::to_owned))
        }
    }
    serde_json::Deserializer::from_str(quoted).deserialize_bytes(Lossy).ok()
}
