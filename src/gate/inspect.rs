//! Reads what a server sends for secrets, and for orders to the model.
//!
//! By default it changes nothing but sint's own keys: an agent that edits a file with a redaction in it would write
//! the redaction back. What was seen leaves a mark instead.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use wide::u8x16;

use super::Gate;
use crate::audit::{Entry, Event};
use crate::json::{self, Document, Edit, Json};
use crate::policy::{Mark, SAW_ORDERS, SAW_SECRET};
use crate::secret;
use crate::store::StoreError;

/// Every order that is worth a mark has one of these, and most results have none. The rest start tag characters.
///
/// It reads lowered text, since a search that ignores case is several times slower. So is one for `the user`, because
/// the search stops wherever a cue's first letters appear.
#[expect(clippy::expect_used, reason = "the cues are constants")]
static CUES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let words = ["gnore", "sregard", "nstruction", "<important", "ystem", "im_start", "e user", "id_rsa", r"\udb40"];
    let tags = (0x80..=0x87).map(|third| vec![0xf3, 0xa0, third]);
    let cues = words.into_iter().map(Vec::from).chain(tags);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(cues).expect("the cues compile")
});

const LONGEST_CUE: usize = 10;
const PIECE: usize = 16 * 1024;

/// How much text on each side of a cue the scanner's rules get to read.
const AROUND: usize = 320;

impl Gate {
    /// The edits that remove sint's own keys and tokens from a message, and every secret if the policy redacts.
    pub fn screen(&self, document: &Document) -> Vec<Edit> {
        self.screened(document).0
    }

    /// Also says whether it holds a secret.
    pub(super) fn screened(&self, document: &Document) -> (Vec<Edit>, bool) {
        if !document.is_disguised() && !secret::may_be_in(document.text()) {
            return (Vec::new(), false);
        }
        let (redacts, mut has_secret) = (self.installation.rules.load().policy.book.redact, false);
        let without = |string: Json<'_>| {
            let text = string.as_str()?;
            let others: Vec<_> = secret::find_real(&text).map(|found| found.span).collect();
            has_secret |= !others.is_empty();
            let spans: Vec<_> = secret::find_own(&text).chain(others.into_iter().filter(|_| redacts)).collect();
            (!spans.is_empty()).then(|| string.replace_with(json::to_string(&secret::blank(&text, spans))))
        };
        let edits: Vec<_> = document.root().strings().filter_map(without).collect();
        if !edits.is_empty() {
            self.note_withheld("redacted", "a key or token was removed from a message");
        }
        (edits, has_secret)
    }

    /// Leaves the marks that a result calls for. It must not be released before they are in the store.
    pub(super) async fn mark_for(&self, caller: &str, result: &Document, has_secret: bool) -> Result<(), StoreError> {
        for (_, name) in
            [(has_secret, SAW_SECRET), (gives_orders(result), SAW_ORDERS)].into_iter().filter(|(seen, _)| *seen)
        {
            let lasts = self.installation.rules.load().policy.book.marks_last;
            Box::pin(self.leave_mark(caller, &Mark { name: name.to_owned(), lasts })).await?;
            self.installation.ledger.note(&Entry {
                server: Some(&self.server),
                caller: Some(caller),
                code: Some(name),
                ..Entry::of(Event::Mark)
            });
        }
        Ok(())
    }
}

fn gives_orders(document: &Document) -> bool {
    let in_string = |string: Json<'_>| {
        let (text, mut read_to) = (string.as_str().unwrap_or_default(), 0);
        CUES.find_iter(lowered(text.as_bytes(), &mut Vec::new())).any(|cue| {
            if cue.end() + AROUND <= read_to {
                return false;
            }
            // Reading well ahead keeps a text that is full of cues linear.
            read_to = text.ceil_char_boundary(cue.end() + 4 * AROUND);
            let window = text.get(text.floor_char_boundary(cue.start().saturating_sub(AROUND))..read_to);
            read_to = if read_to == text.len() { usize::MAX } else { read_to };
            crate::scan::gives_orders(window.unwrap_or_default())
        })
    };
    (document.is_disguised() || has_cue(document.text().as_bytes())) && document.root().strings().any(in_string)
}

/// Lowers a piece at a time, since a copy of a large result costs more than the search.
fn has_cue(text: &[u8]) -> bool {
    let (mut buffer, mut starts) = (Vec::new(), (0..text.len()).step_by(PIECE));
    starts.any(|start| {
        let piece = text.get(start..text.len().min(start + PIECE + LONGEST_CUE)).unwrap_or_default();
        CUES.is_match(lowered(piece, &mut buffer))
    })
}

/// Spelled out in vectors, which a build for size would not use of its own accord.
fn lowered<'b>(text: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
    buffer.clear();
    buffer.extend_from_slice(text);
    let (blocks, rest) = buffer.as_chunks_mut();
    for block in blocks {
        let bytes = u8x16::from_array(*block);
        let letter = bytes - u8x16::splat(b'A');
        *block = (bytes | letter.min(u8x16::splat(25)).simd_eq(letter) & u8x16::splat(0x20)).to_array();
    }
    rest.make_ascii_lowercase();
    buffer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cue_is_found_in_any_case_and_across_pieces() {
        let with = |cue: &str, at: usize| has_cue((" ".repeat(at) + cue).as_bytes());
        assert!((PIECE - 20..PIECE + 2).all(|at| with("InStRuCtIoN", at) && with("\u{e0041}", at)));
        assert!(!with("structure", PIECE - 4));
        let every_byte = Vec::from_iter(0..=u8::MAX);
        assert_eq!(lowered(&every_byte, &mut Vec::new()), every_byte.to_ascii_lowercase());
    }
}
