//! Finds the verbs of a name. The worst of them decides, so `read_and_delete` gains nothing by starting with `read`.

use super::effect::Act;
use super::vocabulary::Class::*;
use super::vocabulary::Classes;
use super::word::Word;

/// How many words on one side of a verb can be its object.
const REACH: usize = 8;

/// `claims_to_read` settles only words that could be either noun or verb, as in `release_list`.
pub(super) fn acts(name: &[Word], service: Classes, claims_to_read: bool) -> Vec<Act> {
    let mut acts = Vec::new();
    let mut start = 0;
    for clause in name.split(|word| word.is(And)) {
        let mut lead: Option<Word> = None;
        let known_words = clause.iter().take_while(|word| word.is_known()).count();
        let reads_later = clause.iter().skip(1).any(|word| word.classes.any(&[Read, Search]));
        for (at, &word) in clause.iter().enumerate().filter(|(_, word)| word.is_verb() && !word.is(ProseOnly)) {
            let counts = match lead {
                _ if word.ends_in_s && !word.is(Report) => at == 0 && !word.is(Noun),
                // A reading tool may name the act that it reads about, as in `get_deploy_status` or `deploy_list`.
                _ if claims_to_read && is_topic(word, at + 1 == clause.len(), lead, clause) => false,
                _ if !word.is(Noun) => true,
                // An unknown word before a report could be the real verb, as in `zap_history`.
                None if word.is(Report) => claims_to_read || at < known_words,
                None => word.only_looks() || !(claims_to_read && reads_later),
                Some(lead) if word.is(Message) && (lead.only_looks() || lead.text == "draft") => false,
                Some(lead) if lead.text == "stop" && word.is(Passing) => false,
                // In `log_clear` the first word is the subject and the last is the verb.
                Some(lead) => lead.is(Noun) && at + 1 == clause.len() && !(claims_to_read && lead.only_looks()),
            };
            if counts {
                lead = lead.or(Some(word));
                acts.push(Act::new(word, object(name, start + at), service));
            }
        }
        start += clause.len() + 1;
    }
    acts
}

fn is_topic(word: Word, is_last: bool, lead: Option<Word>, clause: &[Word]) -> bool {
    let reads = |word: &Word| word.is(Read) && !word.is(Report) && !word.ends_in_s;
    let is_grave = word.classes.any(&[Shell, Run, Delete, Pay, Unlock]);
    let read_elsewhere = lead.as_ref().is_some_and(reads) || !word.only_looks() && clause.last().is_some_and(reads);
    !is_grave && (read_elsewhere && !word.is(Search) || is_last && word.is(Noun) && !word.only_looks())
}

/// Whether the name joins a verb to a word that is not known, as in `read_and_zap`.
pub(super) fn has_unknown_verb(name: &[Word]) -> bool {
    name.windows(3).any(|three| match three {
        [left, and, right] => {
            and.is(And) && (left.is_verb() && !right.is_known() || !left.is_known() && right.is_verb())
        }
        _ => false,
    })
}

/// The words after a verb, or those before it if it comes last, as in `secret_get`.
fn object(name: &[Word], verb: usize) -> &[Word] {
    let after = name.get(verb + 1..name.len().min(verb + 1 + REACH)).unwrap_or_default();
    if after.is_empty() { name.get(verb.saturating_sub(REACH)..verb).unwrap_or_default() } else { after }
}
