//! Policy files. Every mistake in one is reported, each with its line.

use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::Value;
use toml_edit::{Document, Item, TableLike};

use super::Rule;
use crate::approval::Approvers;
use crate::matcher::{Globs, Test, strings};
use crate::text::{brief, head, nearest};
use crate::time::Span;

pub const BUILT_IN: [(&str, &str); 4] = [
    ("default", include_str!("../../policies/default.toml")),
    ("strict", include_str!("../../policies/strict.toml")),
    ("read-only", include_str!("../../policies/read-only.toml")),
    ("observe", include_str!("../../policies/observe.toml")),
];
/// The marks that results leave.
pub const SAW_SECRET: &str = "secret";
pub const SAW_ORDERS: &str = "instructions";

const FILE_KEYS: [&str; 7] = ["extends", "without", "observe", "redact", "marks_last", "breaker", "rule"];
const RULE_KEYS: [&str; 20] = [
    "name",
    "server",
    "tool",
    "caller",
    "is_tier",
    "capability",
    "outward",
    "args",
    "all_under",
    "paths",
    "except_paths",
    "has_secret",
    "after",
    "tier",
    "at_least",
    "deny",
    "hide",
    "rate",
    "approval",
    "mark",
];

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Breaker {
    /// This many in a row stop the caller. Zero turns the breaker off.
    pub denials: u32,
    #[serde(rename = "for")]
    pub stops_for: Span,
}

#[derive(Clone, Debug)]
pub struct Rulebook {
    pub rules: Vec<Rule>,
    /// Record what the rules would have done, and let the call go.
    pub observe: bool,
    /// Mask secrets in results.
    pub redact: bool,
    pub marks_last: Span,
    pub breaker: Option<Breaker>,
}

impl Default for Rulebook {
    fn default() -> Self {
        Self { rules: Vec::new(), observe: false, redact: false, marks_last: Span::seconds(600), breaker: None }
    }
}

#[derive(Debug, Default, thiserror::Error)]
pub struct Mistakes(pub Vec<String>);

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl Rulebook {
    /// What a policy builds on. One that does not say builds on `default`, so that no guard is lost by omission.
    pub fn parent_of(text: &str) -> Option<String> {
        let named = Document::parse(text).ok().and_then(|document| Some(document.get("extends")?.as_str()?.to_owned()));
        Some(named.unwrap_or_else(|| "default".into())).filter(|parent| parent != "none")
    }

    /// `sources` are names and texts, each extending the one before.
    pub fn read<'a>(
        sources: impl IntoIterator<Item = (&'a str, &'a str)>,
        approvers: Option<&Approvers>,
    ) -> Result<Self, Mistakes> {
        let (mut book, mut mistakes) = (Self::default(), Vec::new());
        for (source, text) in sources {
            let mut reader = Reader { source, text, mistakes: &mut mistakes };
            match Document::parse(text) {
                Ok(document) => reader.file(document.as_table(), &mut book),
                Err(error) => reader.mistake(error.span(), error.message()),
            }
        }
        for rule in &book.rules {
            let is_left = |mark: &&String| {
                [SAW_SECRET, SAW_ORDERS].contains(&mark.as_str())
                    || book.rules.iter().any(|other| other.mark.as_ref().is_some_and(|left| left.name == **mark))
            };
            mistakes.extend(
                rule.after
                    .iter()
                    .filter(|mark| !is_left(mark))
                    .map(|mark| format!("{}: no rule leaves the mark `{mark}`", rule.place)),
            );
            if let Some((panel, approvers)) = rule.approval.as_ref().zip(approvers) {
                let seats = approvers
                    .values()
                    .filter(|one| panel.of.as_ref().is_none_or(|group| one.groups.contains(group)))
                    .count();
                let (needed, group) = (panel.needed, panel.of.as_deref().unwrap_or("the approvers"));
                mistakes.extend((seats < needed.get()).then(|| {
                    format!(
                        "{}: it needs {needed} of {group}, and there are {seats}; see `sint approver add --group`",
                        rule.place
                    )
                }));
            }
        }
        if mistakes.is_empty() { Ok(book) } else { Err(Mistakes(mistakes)) }
    }
}

struct Reader<'a> {
    source: &'a str,
    text: &'a str,
    mistakes: &'a mut Vec<String>,
}

impl Reader<'_> {
    fn place(&self, span: Option<Range<usize>>) -> String {
        let before = head(self.text, span.map_or(0, |span| span.start));
        format!("{}, line {}", self.source, memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1)
    }

    fn mistake(&mut self, span: Option<Range<usize>>, what: &str) {
        self.mistakes.push(format!("{}: {}", self.place(span), brief(what.trim(), 400)));
    }

    fn each(&mut self, table: &dyn TableLike, mut read: impl FnMut(&mut Self, &str, &Item) -> Result<(), String>) {
        for (key, item) in table.iter() {
            if let Err(what) = read(self, key, item) {
                self.mistake(table.key(key).and_then(|key| key.span()), &what);
            }
        }
    }

    fn file(&mut self, table: &dyn TableLike, book: &mut Rulebook) {
        let mut own: Vec<Rule> = Vec::new();
        self.each(table, |reader, key, item| {
            match key {
                "extends" => drop(typed::<String>(item)?),
                "without" => {
                    for name in strings(&typed(item)?)? {
                        let at = book.rules.iter().position(|rule| rule.name == name);
                        book.rules.remove(at.ok_or_else(|| format!("the extended policy has no rule named `{name}`"))?);
                    }
                }
                "observe" => book.observe = typed(item)?,
                "redact" => book.redact = typed(item)?,
                "marks_last" => book.marks_last = typed(item)?,
                "breaker" => book.breaker = Some(typed::<Breaker>(item)?).filter(|breaker| breaker.denials > 0),
                "rule" => own.extend(
                    item.as_array_of_tables()
                        .ok_or("start each rule with [[rule]]")?
                        .iter()
                        .map(|rule| reader.rule(rule)),
                ),
                _ => return Err(unknown(key, &FILE_KEYS)),
            }
            Ok(())
        });
        // A rule's name is also that of its rate's counter, and what `without` removes it by.
        let mut names: std::collections::HashSet<_> = book.rules.iter().map(|rule| &rule.name).collect();
        let repeated = own.iter().filter(|rule| !rule.name.is_empty() && !names.insert(&rule.name));
        self.mistakes.extend(repeated.map(|rule| {
            format!("{}: another rule is named `{}`; rename one, or list it in `without`", rule.place, rule.name)
        }));
        book.rules.append(&mut own);
    }

    fn rule(&mut self, table: &toml_edit::Table) -> Rule {
        let (mut rule, before) = (Rule { place: self.place(table.span()), ..Rule::default() }, self.mistakes.len());
        self.each(table, |reader, key, item| {
            let list = || strings(&typed(item)?);
            match key {
                "name" => rule.name = typed(item)?,
                "server" => rule.server = Some(Globs::of_names(&list()?)?),
                "tool" => {
                    let qualified = |name: String| if name.contains('/') { name } else { format!("*/{name}") };
                    rule.tool = Some(Globs::of_names(&list()?.into_iter().map(qualified).collect::<Vec<_>>())?);
                }
                "caller" => rule.caller = Some(Globs::of_names(&list()?)?),
                "is_tier" => rule.is_tier = each_as(list()?)?,
                "capability" => rule.capability = each_as(list()?)?,
                "outward" => rule.outward = Some(typed(item)?),
                "args" => reader.tests("", item, &mut rule.args)?,
                "all_under" => rule.all_under = Some(Test::new("under", &list()?.into())?),
                "paths" => rule.paths = Some(Globs::of_paths(&list()?)?),
                "except_paths" => rule.except_paths = Some(Globs::of_paths(&list()?)?),
                "has_secret" => {
                    rule.has_secret = typed::<bool>(item)?.then_some(true).ok_or("`has_secret` can only be true")?
                }
                "after" => rule.after = list()?,
                "tier" => rule.tier = Some(typed(item)?),
                "at_least" => rule.at_least = Some(typed(item)?),
                "deny" => rule.deny = typed(item)?,
                "hide" => rule.hide = typed(item)?,
                "rate" => rule.rate = Some(typed(item)?),
                "approval" => rule.approval = Some(typed(item)?),
                "mark" => rule.mark = Some(typed(item)?),
                _ => return Err(unknown(key, &RULE_KEYS)),
            }
            Ok(())
        });
        if let Some(fault) = rule.fault().filter(|_| self.mistakes.len() == before) {
            self.mistake(table.span(), fault);
        }
        rule
    }

    /// `args.edits.path.under = …` is the test `under` on the argument `edits.path`.
    fn tests(&mut self, argument: &str, item: &Item, tests: &mut Vec<(String, Test)>) -> Result<(), String> {
        const FORM: &str = "write a test like args.path.under = \"/srv\"";
        self.each(item.as_table_like().filter(|table| !table.is_empty()).ok_or(FORM)?, |reader, key, item| {
            match argument {
                _ if item.is_table_like() => {
                    reader.tests(format!("{argument}.{key}").trim_start_matches('.'), item, tests)
                }
                "" => Err(FORM.into()),
                _ => Test::new(key, &typed(item)?).map(|test| tests.push((argument.to_owned(), test))),
            }
        });
        Ok(())
    }
}

fn typed<T: DeserializeOwned>(item: &Item) -> Result<T, String> {
    let value = item.clone().into_value().map_err(|_| "expected a value")?;
    T::deserialize(value.into_deserializer()).map_err(|error| error.message().to_owned())
}

fn each_as<T: DeserializeOwned>(words: Vec<String>) -> Result<Vec<T>, String> {
    serde_json::from_value(Value::from(words)).map_err(|error| error.to_string())
}

fn unknown(key: &str, known: &[&str]) -> String {
    format!(
        "unknown key `{key}`; the nearest known one is `{}`",
        nearest(key, known.iter().copied()).unwrap_or_default()
    )
}
