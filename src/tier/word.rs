//! Splits names and sentences into words of the vocabulary.
//!
//! A `Word` holds none of the server's text, so nothing built from one can repeat it.

use super::vocabulary::Class::*;
use super::vocabulary::{Class, Classes, look_up};

/// Longer than any entry in the vocabulary. It bounds the work done on one word.
const LONGEST_WORD: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Word {
    /// The vocabulary's spelling, or nothing for an unknown word.
    pub text: &'static str,
    pub classes: Classes,
    /// A plural noun or a verb in the third person.
    pub ends_in_s: bool,
}

impl Word {
    pub fn is(self, class: Class) -> bool {
        self.classes.has(class)
    }

    pub fn is_known(self) -> bool {
        self.classes.without(&[OpensPhrase]) != Classes::default()
    }

    pub fn is_verb(self) -> bool {
        self.only_looks() || self.classes.any(&[Create, Edit, Change, Run]) || self.is_forceful()
    }

    pub fn only_looks(self) -> bool {
        self.classes.any(&[Read, Search, Browse])
    }

    /// A verb that needs approval whatever its object.
    pub fn is_forceful(self) -> bool {
        self.classes.any(&[Delete, Send, Deploy, Permit, Press, Shell, Pay, Unlock])
    }
}

pub(super) fn classes_of(words: &[Word]) -> Classes {
    words.iter().fold(Classes::default(), |classes, word| classes | word.classes)
}

/// The lower-case words of a camelCase, snake_case, kebab-case or dotted name.
pub fn words(name: &str) -> Vec<String> {
    runs(name).flat_map(humps).map(str::to_lowercase).collect()
}

pub(super) fn in_name(name: &str) -> Vec<Word> {
    let mut reader = Reader::default();
    for run in runs(name) {
        // `GitHub` and `PowerShell` are one word each.
        if reader.find("", run).is_some_and(Word::is_known) {
            reader.push(run);
        } else {
            humps(run).for_each(|hump| reader.push_compound(hump));
        }
    }
    reader.words
}

/// A comma reads as "and".
///
/// An identifier such as `delete_file` stays one unknown word, since prose uses it to point at another tool.
pub(super) fn in_prose(text: &str) -> Vec<Word> {
    let mut reader = Reader { words: Vec::with_capacity(text.len() / 5), ..Reader::default() };
    for (at, part) in text.split(',').enumerate() {
        if at > 0 {
            reader.push("and");
        }
        let runs = part.split(|c: char| !c.is_alphanumeric() && c != '_');
        runs.filter(|run| !run.is_empty()).for_each(|run| reader.push(run));
    }
    reader.words
}

fn runs(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

fn humps(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (hump, after) = rest.split_at_checked(hump_length(rest))?;
        rest = after;
        (!hump.is_empty()).then_some(hump)
    })
}

fn hump_length(run: &str) -> usize {
    let ends_hump = |((at, this), previous): ((usize, char), char)| {
        let mut following = run.get(at..)?.chars().skip(1);
        // `HTTPServer` breaks before its last capital, but `URLs` does not.
        let opens_word = match following.next() {
            Some('s') => following.next().is_some_and(char::is_lowercase),
            next => next.is_some_and(char::is_lowercase),
        };
        (this.is_uppercase() && (!previous.is_uppercase() || opens_word)).then_some(at)
    };
    run.char_indices().skip(1).zip(run.chars()).find_map(ends_hump).unwrap_or(run.len())
}

#[derive(Default)]
struct Reader {
    words: Vec<Word>,
    spelling: String,
}

impl Reader {
    fn push(&mut self, text: &str) {
        let opener = self.words.last().copied().filter(|last| last.is(OpensPhrase));
        let phrase = opener.and_then(|opener| {
            let phrase = self.find(opener.text, text)?;
            // A verb takes its ending on the first word ("looks up"), and a noun on the last ("API keys").
            Some(Word { ends_in_s: if phrase.is_verb() { opener.ends_in_s } else { phrase.ends_in_s }, ..phrase })
        });
        if phrase.is_some() {
            self.words.pop();
        }
        let word = phrase.or_else(|| self.find("", text)).unwrap_or_default();
        self.words.push(word);
    }

    /// Reads `deletefile` as two words, but only where both halves are known and one is a verb.
    fn push_compound(&mut self, text: &str) {
        if text.len() <= LONGEST_WORD && self.find("", text).is_none() {
            for (left, right) in (3..text.len().saturating_sub(1)).filter_map(|at| text.split_at_checked(at)) {
                if let Some(first) = self.find("", left)
                    && let Some(second) = self.find("", right)
                    && first.is_known()
                    && second.is_known()
                    && (first.is_verb() || second.is_verb())
                    && !second.is(Preposition)
                    && !second.is(And)
                {
                    self.push(left);
                    return self.push(right);
                }
            }
        }
        self.push(text);
    }

    /// Looks up `text`, or the phrase that it makes with `opener`, as written and then without its ending.
    fn find(&mut self, opener: &str, text: &str) -> Option<Word> {
        if text.len() > LONGEST_WORD {
            return None;
        }
        let spelling = &mut self.spelling;
        spelling.clear();
        if !opener.is_empty() {
            spelling.push_str(opener);
            spelling.push('_');
        }
        spelling.push_str(text);
        spelling.make_ascii_lowercase();

        let entry = |key: &str, ends_in_s| look_up(key).map(|(text, classes)| Word { text, classes, ends_in_s });
        if let Some(word) = entry(spelling, false) {
            return Some(word);
        }
        if spelling.ends_with(|c: char| c.is_ascii_digit()) {
            return entry(spelling.trim_end_matches(|c: char| c.is_ascii_digit()), false);
        }
        let stem = spelling.strip_suffix('s')?;
        entry(stem, true)
            .or_else(|| entry(stem.strip_suffix('e').filter(|stem| stem.ends_with(['s', 'h', 'x']))?, true))
            .or_else(|| entry(&format!("{}y", stem.strip_suffix("ie")?), true))
    }
}
