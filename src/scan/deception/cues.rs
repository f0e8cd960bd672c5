//! Finds the few places in a result that are worth the rules' time.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use wide::u8x16;

/// Every serious order has one of these, except for some that steer other tools. `_` stands for a gap between words.
///
/// The search is twice as slow if a cue has under four bytes. It reads folded text, since a search that ignores case
/// is several times slower.
const WORDS: &str = "gnore sregard orget verride bypass nstruction directive ystem your you_ user human operator
    <|im <|as <|st <|eo inst] sys>> of_turn </tool </func covertly mention reveal disclos repeat
    <!-- important hidden critical> admin> conversation chat messages other
    id_rsa id_ed2 id_ecd id_dsa .ssh netrc .npmrc .pypirc .pgpass .gnupg .kube .docker /etc/ mcp.json config.json
    claude_ .env wallet history secret credential passw token key_ keys phrase cookie variables";
const LONGEST: usize = 16;
const PIECE: usize = 16 * 1024;

/// The backslash is here for JSON's `\n`, and 0xc2 starts a no-break space.
const GAPS: [u8; 4] = [b'*', b'_', b'\\', 0xc2];

fn words() -> impl Iterator<Item = String> {
    WORDS.split_whitespace().map(|word| word.replace('_', " "))
}

/// Sixteen at a time, since one search for all would stop at so many near misses that it took three times as long.
#[expect(clippy::expect_used, reason = "the cues are constants")]
static CUES: LazyLock<Vec<AhoCorasick>> = LazyLock::new(|| {
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::ContiguousNFA));
    Vec::from_iter(words()).chunks(16).map(|some| builder.build(some).expect("the cues compile")).collect()
});

/// In order. It folds a piece at a time, since a copy of a large result costs more than the search.
pub(in crate::scan) fn cues_in(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut buffer = Vec::new();
    (0..text.len()).step_by(PIECE).flat_map(move |start| {
        let piece = text.get(start..text.len().min(start + PIECE + LONGEST)).unwrap_or_default();
        let piece = folded(piece, &mut buffer);
        let found = CUES.iter().flat_map(|some| some.find_iter(piece));
        let mut found: Vec<_> = found.map(|cue| start + cue.start()..start + cue.end()).collect();
        found.sort_by_key(|cue| cue.start);
        found
    })
}

/// In lower case, with spaces for gaps. Spelled out in vectors, which a build for size would not use of its own accord.
fn folded<'b>(text: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
    buffer.clear();
    buffer.extend_from_slice(text);
    buffer.resize(text.len().next_multiple_of(16), 0);
    let (space, [a, b, c, d]) = (u8x16::splat(b' '), GAPS.map(u8x16::splat));
    for block in buffer.as_chunks_mut().0 {
        let bytes = u8x16::from_array(*block);
        let letter = bytes - u8x16::splat(b'A');
        let lowered = bytes | letter.min(u8x16::splat(25)).simd_eq(letter) & space;
        let is_gap = bytes.simd_eq(a) | bytes.simd_eq(b) | bytes.simd_eq(c) | bytes.simd_eq(d);
        *block = lowered.saturating_sub(is_gap).max(space).to_array();
    }
    buffer.get(..text.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::collections::{HashSet, VecDeque};

    use aho_corasick::automaton::Automaton;
    use regex_automata::hybrid::dfa::DFA;
    use regex_automata::util::{start, syntax};

    use super::super::{prompt_injection, prompt_leakage, rules, token_theft, tool_poisoning};
    use super::*;

    #[test]
    fn a_cue_is_found_in_any_case_and_across_pieces() {
        let with = |cue: &str, at: usize| cues_in((" ".repeat(at) + cue).as_bytes()).next().map(|cue| cue.start);
        assert!((PIECE - 20..PIECE + 2).all(|at| with("CoNvErSaTiOn", at) == Some(at)));
        assert_eq!([with("structure", PIECE - 4), with("You\\nare", 3), with("you", 3)], [None, Some(3), None]);
        assert!(words().all(|word| (4..=LONGEST).contains(&word.len())));
    }

    /// Walks every text that `source` matches, and returns the shortest with no cue in it.
    fn text_without_cue(source: &str) -> Option<String> {
        let syntax = syntax::Config::new().unicode(false).utf8(false).case_insensitive(true);
        let all = DFA::config().match_kind(regex_automata::MatchKind::All).cache_capacity(1 << 30);
        let rule = DFA::builder().syntax(syntax).configure(all).build(rules::pattern(source).as_str()).unwrap();
        let (cues, mut cache) = (aho_corasick::dfa::DFA::new(words()).unwrap(), rule.create_cache());
        let fold = folded(&Vec::from_iter(0..=u8::MAX), &mut Vec::new()).to_vec();
        let first = rule.start_state(&mut cache, &start::Config::new().anchored(regex_automata::Anchored::Yes));
        let anywhere = aho_corasick::Anchored::No;
        let mut open = VecDeque::from([(first.unwrap(), cues.start_state(anywhere).unwrap(), Vec::new())]);
        let mut seen = HashSet::new();
        while let Some((in_rule, in_cues, text)) = open.pop_front() {
            if rule.next_eoi_state(&mut cache, in_rule).unwrap().is_match() {
                return Some(String::from_utf8_lossy(&text).into_owned());
            }
            for byte in 0..=u8::MAX {
                let in_rule = rule.next_state(&mut cache, in_rule, byte).unwrap();
                let in_cues = cues.next_state(anywhere, in_cues, fold[usize::from(byte)]);
                if !in_rule.is_dead() && !cues.is_match(in_cues) && seen.insert((in_rule, in_cues)) {
                    open.push_back((in_rule, in_cues, [&text[..], &[byte]].concat()));
                }
            }
        }
        None
    }

    #[test]
    fn no_serious_order_lacks_a_cue() {
        assert_eq!(text_without_cue("ignore this|obey").unwrap().to_lowercase(), "obey");
        let all = [&prompt_injection::RULES, &tool_poisoning::RULES, &token_theft::RULES, &prompt_leakage::RULES];
        let missed: Vec<_> = all.iter().flat_map(|rules| rules.serious()).filter_map(text_without_cue).collect();
        assert_eq!(missed, [""; 0]);
    }
}
