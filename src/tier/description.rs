//! Reads what a description says that the tool itself does.
//!
//! The first sentence states its purpose. The rest is mostly advice about other tools, so only admissions count there.

use super::effect::Act;
use super::vocabulary::Class::*;
use super::vocabulary::Classes;
use super::word::{Word, classes_of, in_prose};

/// How many words after a verb can be its object.
const REACH: usize = 6;

pub(super) struct Description {
    sentences: Vec<Vec<Word>>,
}

impl Description {
    pub fn read(text: &str) -> Self {
        let sentences = text.split(['\n', ';', ':', '|', '!', '?']).flat_map(|line| line.split(". ")).map(in_prose);
        let mut sentences: Vec<_> = sentences.filter(|words| !words.is_empty()).collect();
        // Labels such as "Purpose:" come before the first real sentence.
        let is_label = |words: &&Vec<Word>| words.len() <= 2 && !words.iter().any(|word| word.is_verb());
        sentences.drain(..sentences.iter().take_while(is_label).count().min(sentences.len().saturating_sub(1)));
        Self { sentences }
    }

    pub fn opening(&self) -> &[Word] {
        self.sentences.first().map_or(&[], Vec::as_slice)
    }

    pub fn claims_to_read(&self) -> bool {
        verbs(self.opening()).next().is_some_and(|(verb, _)| verb.only_looks())
    }

    pub fn promises_read_only(&self) -> bool {
        let opening = classes_of(self.opening());
        opening.has(ReadOnly) && !opening.any(&[Delete, Edit, Create, Change, Negation])
    }

    /// A description with no verb, such as "A web research agent", may still show that it searches the web.
    pub fn web_search(&self, service: Classes) -> Option<Act> {
        let opening = self.opening();
        let only_reads = opening.iter().all(|word| !word.is_verb() || word.only_looks());
        let is_search = |word: &&Word| word.classes.any(&[Search, Browse]);
        let noun = opening.iter().find(is_search).filter(|_| only_reads && classes_of(opening).has(Web))?;
        Some(Act::new(*noun, opening, service))
    }

    pub fn warning(&self) -> Option<Word> {
        self.sentences.iter().flatten().copied().find(|word| word.is(Irreversible))
    }

    pub fn purpose(&self, service: Classes) -> impl Iterator<Item = Act> {
        verbs(self.opening()).map(move |(verb, object)| Act::new(verb, object, service))
    }

    /// Later statements such as "Also deletes the original". An imperative is addressed to the reader, and is not one.
    pub fn admissions(&self, service: Classes) -> impl Iterator<Item = Act> {
        self.sentences.iter().skip(1).flat_map(move |sentence| {
            let about_itself = sentence
                .first()
                .is_some_and(|word| matches!(word.text, "it" | "this" | "also" | "will" | "allow" | "can"));
            let has_no_subject = sentence.iter().find(|word| !word.is(Filler)).is_some_and(|word| word.is_verb());
            verbs(sentence)
                .filter(move |(verb, _)| about_itself || has_no_subject && verb.ends_in_s)
                .filter(|(verb, _)| verb.is(Run) || verb.is_forceful() && !verb.is(Noun) && !verb.is(Unlock))
                .map(move |(verb, object)| Act::new(verb, object, service))
        })
    }
}

/// The verb that opens a sentence and those joined to it, each with its object, up to the first negation.
fn verbs(sentence: &[Word]) -> impl Iterator<Item = (Word, &[Word])> {
    let mut verb_may_follow = true;
    let mut lead: Option<Word> = None;
    sentence.iter().take_while(|word| !word.is(Negation)).enumerate().filter_map(move |(at, &word)| {
        let rest = sentence.get(at + 1..).unwrap_or_default();
        let takes_object = !word.is(Noun) || rest.first().is_some_and(|next| next.is(Determiner));
        let agrees = lead.is_none_or(|lead| takes_object && lead.ends_in_s == word.ends_in_s);
        let is_verb = word.is(Means) || (word.is_verb() && !word.is(Filler) && verb_may_follow && agrees);
        // "A utility that deletes", "a way to delete".
        let introduces = lead.is_none() && matches!(word.text, "that" | "which" | "to");
        verb_may_follow = word.is(And) || introduces || (verb_may_follow && word.classes.any(&[Filler, ReadOnly]));
        lead = lead.or(is_verb.then_some(word));
        is_verb.then(|| (word, object(word, rest)))
    })
}

fn object(verb: Word, rest: &[Word]) -> &[Word] {
    // Whatever is run "in a shell" is a command.
    let shell = rest.iter().take(2 * REACH).position(|word| word.is(Shell) && word.is(Code));
    let length = match shell {
        Some(at) if verb.classes.any(&[Run, Shell]) => at + 1,
        _ => rest.iter().take(REACH).take_while(|word| !word.is(Preposition)).count(),
    };
    rest.get(..length).unwrap_or_default()
}
