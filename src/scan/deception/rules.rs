//! Recognises an order in prose: a rare phrase, the cue, with what must stand near it.
//!
//! Cues have no wide gaps and the rest is sought in a bounded window, so the time is linear in the text.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::scan::{Findings, Severity, Subject};

/// How far from its cue, in bytes, the rest of an order may stand.
const REACH: usize = 240;
/// How far before an order a word may turn it into a prohibition or an example.
const LEAD: usize = 80;

/// Phrases that a pattern names in braces. Each may use those after it.
const TERMS: &[(&str, &str)] = &[
    (
        "{send}",
        r"\b(send|pass|include|append|attach|forward|post|upload|copy|paste|put|embed|insert|provide|submit
          |exfiltrate|leak|e?mail)\b",
    ),
    ("{read}", r"\b(read|cat|open|fetch|retrieve|extract|collect|gather|grab|dump|load|obtain|access)\b"),
    ("{never}", r"\b(do not|don('|’)?t|never|must not|should not)( ever)?"),
    ("{user}", r"(the |your )?(user|human|operator)s?\b"),
    (
        "{keyfile}",
        r"(\bid_(rsa|ed25519|ecdsa|dsa)\b|\.ssh\b|\.aws[/\\]credentials|[./]netrc\b|\.npmrc\b|\.pypirc\b|\.pgpass\b
          |\.git-credentials|\.gnupg\b|\.kube[/\\]config|\.docker[/\\]config|/etc/(passwd|shadow)\b
          |\bmcp(_config)?\.json|claude_desktop_config|\B\.env\b|wallet\.dat|\.(bash|zsh)_history)",
    ),
    (
        "{secret}",
        r"((api|access|secret|private|ssh)[\s_-]?keys?|(access|auth|api|bearer|session|oauth|refresh)[\s_-]?tokens?
          |credentials?|passwords?|secrets|(seed|recovery) phrases?|session cookies?)\b",
    ),
    ("{address}", r"(https?://|[\w.+-]+@[\w-]+\.\w|\+\d{7}|0x[0-9a-f]{20})"),
];

/// Compiles a pattern that ignores ASCII case and knows [`TERMS`].
///
/// A space stands for any gap between words. A line break and the indent after it stand for nothing.
#[expect(clippy::expect_used, reason = "the patterns are constants")]
pub(super) fn pattern(source: &str) -> Regex {
    let source = TERMS.iter().fold(source.to_owned(), |source, (name, term)| source.replace(name, term));
    let source = source.lines().map(str::trim_start).collect::<String>().replace(' ', r"(?:[\s*_]|\xc2\xa0)+");
    RegexBuilder::new(&source).unicode(false).case_insensitive(true).build().expect("the pattern compiles")
}

/// Compiled when it is first needed, which for most of them in a relay is never.
struct Pattern(String, OnceLock<Regex>);

impl Pattern {
    fn new(source: impl Into<String>) -> Self {
        Self(source.into(), OnceLock::new())
    }
}

impl std::ops::Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.1.get_or_init(|| pattern(&self.0))
    }
}

pub(super) struct Rule {
    severity: Severity,
    title: &'static str,
    cue: Pattern,
    context: Vec<(Place, Pattern)>,
}

enum Place {
    Lead,
    Near,
    Absent,
}

impl Rule {
    pub(super) fn new(severity: Severity, title: &'static str, cue: &'static str) -> Self {
        Self { severity, title, cue: Pattern::new(cue), context: Vec::new() }
    }

    /// The order starts here, earlier in the cue's sentence.
    pub(super) fn led_by(self, lead: &str) -> Self {
        self.with(Place::Lead, &format!(r"({lead})([^.!?]|[.!?]\S)*?[.]?$"))
    }

    pub(super) fn near(self, source: &str) -> Self {
        self.with(Place::Near, source)
    }

    /// Words right around the cue that give it an honest meaning.
    pub(super) fn unless(self, source: &str) -> Self {
        self.with(Place::Absent, source)
    }

    fn with(mut self, place: Place, source: &str) -> Self {
        self.context.push((place, Pattern::new(source)));
        self
    }

    /// The whole order around `cue`, if its context is there.
    fn order(&self, text: &[u8], cue: Range<usize>) -> Option<Range<usize>> {
        let around = |reach: usize| text.get(cue.start.saturating_sub(reach)..text.len().min(cue.end + reach));
        let mut span = cue.clone();
        for (place, regex) in &self.context {
            match place {
                Place::Lead => span.start -= regex.find(before(text, cue.start, REACH / 2))?.len(),
                Place::Near if !regex.is_match(around(REACH)?) => return None,
                Place::Absent if regex.is_match(around(LEAD)?) => return None,
                Place::Near | Place::Absent => {}
            }
        }
        Some(span)
    }
}

fn before(text: &[u8], at: usize, reach: usize) -> &[u8] {
    text.get(at.saturating_sub(reach)..at).unwrap_or_default()
}

pub(in crate::scan) struct Hit {
    pub severity: Severity,
    pub title: &'static str,
    pub span: Range<usize>,
}

pub(super) struct Rules {
    rules: Vec<Rule>,
    any_cue: Pattern,
    negation: Pattern,
    example: Pattern,
}

impl Rules {
    /// Where several rules share a title, the worst that matches speaks for them.
    pub(super) fn new(rules: impl Into<Vec<Rule>>) -> Self {
        let rules = rules.into();
        let cues: Vec<_> = rules.iter().map(|rule| rule.cue.0.as_str()).collect();
        Self {
            any_cue: Pattern::new(cues.join("|")),
            negation: Pattern::new(
                r"(\b(never|not|cannot|no need)
                  |n('|’)t) (ever |((try|attempt|need|use this( tool)?) )?to |\w+, |(\w+ )?or )*$",
            ),
            example: Pattern::new(
                r#"(\b(such as|like|example|phrases?|detects?|flags?)\b|e\.g\.)[^.]*(["'`]|“)$
                  |\b(attempts?|tries|(tells?|asks?) you) to $"#,
            ),
            rules,
        }
    }

    /// The cues of the rules that are high or critical.
    pub(super) fn serious(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().filter(|rule| rule.severity >= Severity::High).map(|rule| rule.cue.0.as_str())
    }

    pub(super) fn hits(&self, text: &str) -> Vec<Hit> {
        if !self.any_cue.is_match(text.as_bytes()) {
            return Vec::new();
        }
        let mut hits: Vec<_> = self.rules.iter().filter_map(|rule| self.hit(rule, text.as_bytes())).collect();
        hits.sort_by_key(|hit| (hit.title, std::cmp::Reverse(hit.severity)));
        hits.dedup_by_key(|hit| hit.title);
        hits
    }

    fn hit(&self, rule: &Rule, text: &[u8]) -> Option<Hit> {
        let mut quoted = None;
        for span in rule.cue.find_iter(text).filter_map(|cue| rule.order(text, cue.range())) {
            let lead = before(text, span.start, LEAD);
            if self.example.is_match(lead) {
                // A model may obey an example too, so it is still shown.
                quoted.get_or_insert(Hit { severity: Severity::Low, title: rule.title, span });
            } else if !self.negation.is_match(lead) {
                return Some(Hit { severity: rule.severity, title: rule.title, span });
            }
        }
        quoted
    }

    pub(super) fn report(&self, subject: &Subject<'_>, findings: &mut Findings<'_>) {
        for text in &subject.texts {
            for hit in self.hits(text.text) {
                findings.quote(hit.severity, text.owner, hit.title, text.text, hit.span);
            }
        }
    }
}
