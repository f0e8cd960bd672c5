//! The strict parser: one pass that checks a text and notes where each value lies.

use std::collections::HashSet;

use wide::u8x16;

use super::{Kind, Node, decode};

pub const MAX_DEPTH: usize = 128;
/// Bounds the index, which for `[0,0,…]` is eight times the size of the text.
pub const MAX_VALUES: usize = 4_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("invalid JSON at line {line}, column {column}: expected {expected}")]
    Syntax { line: usize, column: usize, expected: &'static str },
    #[error("duplicate key `{0}`; send each key once")]
    DuplicateKey(String),
    #[error("JSON nested past the depth limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("JSON past the limit of {MAX_VALUES} values or 4 GiB")]
    TooLarge,
    #[error("invalid JSON: the text is not UTF-8")]
    NotUtf8,
}

pub(super) struct Parser<'a> {
    text: &'a str,
    at: usize,
    pub(super) nodes: Vec<Node>,
    /// Whether an escape spells a printable ASCII character, which a search of the raw text would miss.
    pub(super) disguised: bool,
    pub(super) multiline: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn run(text: &'a str) -> Result<Self, JsonError> {
        u32::try_from(text.len()).map_err(|_| JsonError::TooLarge)?;
        let mut parser = Self { text, at: 0, nodes: Vec::with_capacity(32), disguised: false, multiline: false };
        parser.value(0)?;
        match parser.peek() {
            None => Ok(parser),
            Some(_) => Err(parser.expected("the end of the text")),
        }
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at)? {
                byte @ b'!'.. => return Some(*byte),
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.multiline = true,
                byte => return Some(*byte),
            }
            self.at += 1;
        }
    }

    fn take(&mut self, wanted: u8) -> bool {
        let found = self.peek() == Some(wanted);
        self.at += usize::from(found);
        found
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> JsonError {
        let before = self.text.as_bytes().get(..self.at).unwrap_or_default();
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        JsonError::Syntax { line, column: before.len() - line_start + 1, expected }
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        let first = self.peek();
        let (index, start) = (self.nodes.len(), self.at as u32);
        if index >= MAX_VALUES {
            return Err(JsonError::TooLarge);
        }
        self.nodes.push(Node { kind: Kind::Null, escaped: false, start, end: 0, next: 0 });
        let (kind, escaped) = match first {
            Some(b'"') => (Kind::String, self.string()?),
            Some(b'{' | b'[') if depth >= MAX_DEPTH => return Err(JsonError::TooDeep),
            Some(b'{') => (self.object(depth + 1)?, false),
            Some(b'[') => (self.array(depth + 1)?, false),
            Some(b't') => (self.word("true", Kind::Bool)?, false),
            Some(b'f') => (self.word("false", Kind::Bool)?, false),
            Some(b'n') => (self.word("null", Kind::Null)?, false),
            _ => (self.number()?, false),
        };
        let (end, next) = (self.at as u32, self.nodes.len() as u32);
        if let Some(node) = self.nodes.get_mut(index) {
            *node = Node { kind, escaped, start, end, next };
        }
        Ok(())
    }

    fn word(&mut self, word: &'static str, kind: Kind) -> Result<Kind, JsonError> {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(kind)
    }

    fn number(&mut self) -> Result<Kind, JsonError> {
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.digits("a value")?;
        }
        if self.skip_one_of(b".") {
            self.digits("a digit")?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.digits("a digit")?;
        }
        Ok(Kind::Number)
    }

    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self, expected: &'static str) -> Result<(), JsonError> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.expected(expected)) } else { Ok(()) }
    }

    /// Returns whether the string has escapes.
    fn string(&mut self) -> Result<bool, JsonError> {
        let mut rest = self.rest().get(1..).unwrap_or_default();
        let mut escaped = false;
        let closed = loop {
            rest = skip_plain(rest);
            rest = match rest {
                [b'"', after @ ..] => break Ok(after),
                [b'\\', b'"' | b'\\' | b'n' | b't' | b'r' | b'b' | b'f', after @ ..] => after,
                [b'\\', b'/', after @ ..] => {
                    self.disguised = true;
                    after
                }
                [b'\\', b'u', a, b, c, d, after @ ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {
                    self.disguised |= matches!([a, b, c], [b'0', b'0', b'2'..=b'7'] | [b'd' | b'D', b'b' | b'B', b'4']);
                    after
                }
                [b'\\', ..] => break Err("a valid escape"),
                _ => break Err("a closing quote, and no bare control character"),
            };
            (escaped, rest) = (true, skip_common_escapes(rest));
        };
        self.at = self.text.len() - closed.unwrap_or(rest).len();
        closed.map(|_| escaped).map_err(|expected| self.expected(expected))
    }

    fn array(&mut self, depth: usize) -> Result<Kind, JsonError> {
        self.at += 1;
        let mut open = !self.take(b']');
        while open {
            self.value(depth)?;
            open = self.more(b']', "`,` or `]`")?;
        }
        Ok(Kind::Array)
    }

    fn object(&mut self, depth: usize) -> Result<Kind, JsonError> {
        self.at += 1;
        let (first_key, mut count) = (self.nodes.len(), 0);
        let mut open = !self.take(b'}');
        while open {
            if self.peek() != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            self.value(depth)?;
            if !self.take(b':') {
                return Err(self.expected("`:`"));
            }
            self.value(depth)?;
            count += 1;
            open = self.more(b'}', "`,` or `}`")?;
        }
        self.refuse_duplicates(first_key, count).map(|()| Kind::Object)
    }

    fn more(&mut self, close: u8, expected: &'static str) -> Result<bool, JsonError> {
        if self.take(b',') {
            return Ok(true);
        }
        if self.take(close) { Ok(false) } else { Err(self.expected(expected)) }
    }

    fn refuse_duplicates(&self, first_key: usize, count: usize) -> Result<(), JsonError> {
        let indexes = std::iter::successors(Some(first_key), |key| Some(self.nodes.get(key + 1)?.next as usize));
        let keys = indexes.take(count).filter_map(|key| self.nodes.get(key));
        // Most objects are cleared at a glance: no two keys agree in both their length and their first letter.
        let (mut seen, mut in_doubt) = (0_u128, false);
        for key in keys.clone() {
            let first = self.text.as_bytes().get(key.start as usize + 1).copied().unwrap_or_default();
            let bit = 1 << ((key.end - key.start).wrapping_mul(11).wrapping_add(first.into()) % 128);
            (in_doubt, seen) = (in_doubt || key.escaped || seen & bit != 0, seen | bit);
        }
        if !in_doubt {
            return Ok(());
        }
        let mut seen = HashSet::with_capacity(count);
        let duplicate = keys.map(|node| decode(self.text, node)).find(|key| !seen.insert(key.clone()));
        duplicate.map_or(Ok(()), |key| Err(JsonError::DuplicateKey(crate::text::brief(&key, 80))))
    }
}

/// Skips to the first quote, backslash or control character, eight bytes at a time.
#[inline]
fn skip_plain(mut bytes: &[u8]) -> &[u8] {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    while let Some((chunk, after)) = bytes.split_first_chunk::<8>() {
        let word = u64::from_le_bytes(*chunk);
        let special = (below(word, 0x20) | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7);
        if special != 0 {
            return bytes.get(special.trailing_zeros() as usize / 8..).unwrap_or_default();
        }
        bytes = after;
    }
    let plain = bytes.iter().take_while(|byte| !matches!(byte, 0..0x20 | b'"' | b'\\')).count();
    bytes.get(plain..).unwrap_or_default()
}

/// Skips whole blocks in which every backslash starts `\n`, `\r`, `\t` or `\"`, and every quote is one of those.
/// Source code has several to a line, and stopping at each would be most of the cost of a large result.
#[inline]
fn skip_common_escapes(bytes: &[u8]) -> &[u8] {
    let is = |block: u8x16, byte: u8| block.simd_eq(u8x16::splat(byte));
    let block = |at: usize| Some(u8x16::from_array(*bytes.get(at..)?.first_chunk()?));
    if bytes.first() == Some(&b'"') {
        return bytes;
    }
    let mut at = 0;
    while let (Some(own), Some(next)) = (block(at), block(at + 1)) {
        let (backslash, quote) = (is(own, b'\\'), is(next, b'"'));
        let common = quote | is(next, b'n') | is(next, b'r') | is(next, b't');
        if (is(own & u8x16::splat(0xe0), 0) | backslash & !common | quote & !backslash).any() {
            break;
        }
        at += 16;
    }
    let is_inside_escape = bytes.get(at.wrapping_sub(1)) == Some(&b'\\');
    bytes.get(at + usize::from(is_inside_escape)..).unwrap_or_default()
}
