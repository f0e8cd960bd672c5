//! Whether a POSIX shell line runs only listed commands.
//!
//! Only the start of each command is compared: listing `find` permits `find -delete`.

use std::sync::LazyLock;

use brush_parser::ast::{
    Command, CommandPrefixOrSuffixItem as Item, CompoundListItem, IoFileRedirectKind as Kind,
    IoFileRedirectTarget as Target, IoRedirect, Pipeline, SeparatorOperator, Word,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{Parser, ParserOptions};
use regex::Regex;

const MAX_BYTES: usize = 4096;
const MAX_OPENERS: usize = 6;

/// With brackets refused, these are all that can make the parser recurse.
const OPENERS: [&str; 8] = ["if", "for", "while", "until", "case", "select", "function", "coproc"];

/// Quotes within which no shell expands or escapes anything.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"'[^']*'|"(?:[^"$`!\\]|\\[^"$`!\\\n])*""#).ok());

pub(super) fn only_runs(line: &str, commands: &[String]) -> bool {
    if line.len() > MAX_BYTES || !is_plain(line) {
        return false;
    }
    let Ok(program) = Parser::new(line.as_bytes(), &ParserOptions::default()).parse_program() else { return false };
    let mut lists = program.complete_commands.iter().flat_map(|list| &list.0).peekable();
    lists.peek().is_some()
        && lists.all(|CompoundListItem(list, separator)| {
            matches!(separator, SeparatorOperator::Sequence)
                && list.iter().all(|(_, pipeline)| is_listed(pipeline, commands))
        })
}

/// Keeps from the parser whatever nests, and whatever it takes for text but some shell expands, such as a glob.
fn is_plain(line: &str) -> bool {
    let Some(bare) = QUOTED.as_ref().map(|quoted| quoted.replace_all(line, "_")) else { return false };
    let words = || bare.split([' ', '\t', '\n', '|', '&', ';', '>']);
    // The parser panics on a descriptor that overflows.
    let has_long_descriptor = |before: &str| before.bytes().rev().take_while(u8::is_ascii_digit).count() > 9;
    !line.contains(|c: char| c.is_control() && c != '\n' && c != '\t')
        && words().all(|word| word.chars().all(|c| c.is_alphanumeric() || "_-+.,/:@%=~".contains(c)))
        && !words().any(|word| word.starts_with(['~', '=']) || word.contains("=~") || word.contains(":~"))
        && words().filter(|word| OPENERS.contains(word)).count() <= MAX_OPENERS
        && !bare.contains("|&")
        && !bare.rsplit('>').skip(1).any(has_long_descriptor)
}

fn is_listed(pipeline: &Pipeline, commands: &[String]) -> bool {
    let starts_with = |words: &[String], entry: &str| {
        let entry: Vec<_> = entry.split_whitespace().collect();
        !entry.is_empty() && words.iter().take(entry.len()).eq(entry)
    };
    let mut each = pipeline.seq.iter().map(words_of);
    pipeline.timed.is_none()
        && !pipeline.bang
        && each.all(|words| words.is_some_and(|words| commands.iter().any(|entry| starts_with(&words, entry))))
}

/// What the program would be given, if the command does nothing but run it.
fn words_of(command: &Command) -> Option<Vec<String>> {
    let Command::Simple(command) = command else { return None };
    let mut words = vec![literal(command.word_or_name.as_ref().filter(|_| command.prefix.is_none())?)?];
    for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
        match item {
            Item::Word(word) => words.push(literal(word)?),
            Item::IoRedirect(redirect) if writes_nothing(redirect) => {}
            _ => return None,
        }
    }
    Some(words)
}

/// Not `&>/dev/null`, which dash reads as a background job and then a new command.
fn writes_nothing(redirect: &IoRedirect) -> bool {
    match redirect {
        IoRedirect::File(None | Some(1 | 2), Kind::Write, Target::Filename(to)) => to.value == "/dev/null",
        IoRedirect::File(None | Some(1 | 2), Kind::DuplicateOutput, Target::Duplicate(to)) => {
            matches!(to.value.as_str(), "1" | "2")
        }
        _ => false,
    }
}

fn literal(word: &Word) -> Option<String> {
    text_of(&word::parse(&word.value, &ParserOptions::default()).ok()?)
}

fn text_of(pieces: &[WordPieceWithSource]) -> Option<String> {
    let texts = pieces.iter().map(|each| match &each.piece {
        WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => Some(text.clone()),
        WordPiece::DoubleQuotedSequence(inner) => text_of(inner),
        _ => None,
    });
    texts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(line: &str, expected: bool) {
        assert_eq!(only_runs(line, &["ls", "grep", "git status", ""].map(String::from)), expected, "{line}");
    }

    #[test]
    fn every_command_starts_with_a_listed_entry() {
        check("git 'status' --short", true);
        check("git stash", false);
        check("git", false);
        check("'git status'", false);
        check("ls", true);
        check("lsof", false);
        check("./ls", false);
        check(" ", false);
        check("ls | grep a && git status || ls; ls\nls", true);
        check("ls | sh", false);
        check("ls && rm a", false);
        check("ls || rm a", false);
        check("ls; rm a", false);
        check("ls\nrm a", false);
    }

    #[test]
    fn words_are_literal() {
        check("grep '$(rm a) `b` *; é'", true);
        check("grep \"$(rm a)\"", false);
        check("grep `rm a`", false);
        check("grep $HOME", false);
        check("grep <(rm a)", false);
        check(r#"grep "a\|b's""#, true);
        check(r#"grep "a\"'"; rm a; ls "'""#, false);
        check("grep 'a", false);
        check("ls '*' '{a,b}'", true);
        check("ls *", false);
        check("ls {a,b}", false);
        check("ls a~1", true);
        check("ls ~", false);
        check("ls '#'", true);
        check("ls # '\nrm a\n'", false);
        check("ls --color=never", true);
        check("PATH=. ls", false);
    }

    #[test]
    fn output_goes_nowhere_new() {
        check("ls >/dev/null 2>&1", true);
        check("ls >/dev/null2", false);
        check("ls >&a", false);
        check("ls >>a", false);
        check(">a ls", false);
        check("ls 2>/dev/null", true);
        check("ls &>/dev/null rm a", false);
        check("ls 99999999999>/dev/null", false);
        check("grep a <b", false);
    }

    #[test]
    fn commands_are_simple_and_short() {
        check("ls;", true);
        check("ls &", false);
        check("ls |& ls", false);
        check("time ls", false);
        check("(ls)", false);
        check("ls() { ls; }", false);
        check("grep if", true);
        check("if ls; then ls; fi", false);
        check(&"if ".repeat(1300), false);
        check(&"ls;".repeat(1300), true);
        check(&"ls;".repeat(1400), false);
    }
}
