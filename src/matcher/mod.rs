//! Tests on a call's arguments, shared by a policy's rules and a token's limits.
//!
//! A test has three outcomes. What is in doubt never widens anything, and is enough for whatever restricts.

pub mod aliases;
mod globs;
mod paths;
mod schema;
mod shell;
mod sql;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Ordering;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use globs::Globs;
use paths::may_leave_folder;
pub use paths::{Places, is_opaque, is_prose, is_under, may_be_path, normalise};
use regex::Regex;
pub use schema::Schema;
use serde_json::Value;
use url::Url;

use crate::json::{Document, Json, Kind};
use crate::mcp::folds_to;

/// Ordered so that the least of several is their conjunction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Doubt,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Truth {
    /// Yes or no only if they all agree. Nothing at all is a doubt.
    fn agreed(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().reduce(|a, b| if a == b { a } else { Self::Doubt }).unwrap_or(Self::Doubt)
    }
}

#[derive(Clone, Debug)]
pub enum Test {
    OneOf(Vec<Value>),
    Glob(Globs),
    /// Globs that start like a path, which are matched against what the path leads to.
    PathGlob(Globs),
    Regex(Regex),
    /// The value compares with the bound in one of these ways.
    Range(f64, &'static [Ordering]),
    /// With the folders' links followed once, so that swapping one for a link later moves nothing.
    Under(Vec<String>, OnceLock<Vec<PathBuf>>),
    Host(Vec<String>),
    ReadOnlySql,
    Commands(Vec<String>),
}

impl Test {
    pub const NAMES: [&str; 12] = [
        "equals", "one_of", "glob", "regex", "above", "at_least", "below", "at_most", "under", "host", "sql",
        "commands",
    ];

    /// As `under`, but `folder` is taken as it is written, so a link that later takes its place leads outside.
    pub fn under_exactly(folder: &str) -> Self {
        Self::Under(vec![folder.to_owned()], OnceLock::from(vec![normalise(folder.as_ref())]))
    }

    pub fn new(name: &str, given: &Value) -> Result<Self, String> {
        let range = |ways| {
            given.as_f64().map(|bound| Self::Range(bound, ways)).ok_or_else(|| format!("`{name}` takes a number"))
        };
        let is_rooted = |path: &String| path.starts_with(['/', '~']) || Path::new(path).is_absolute();
        match name {
            "equals" | "one_of" => {
                let all = given.as_array().filter(|_| name == "one_of").cloned().unwrap_or_else(|| vec![given.clone()]);
                let is_plain = |one: &Value| one.is_string() || one.is_number() || one.is_boolean();
                all.iter()
                    .all(is_plain)
                    .then_some(Self::OneOf(all))
                    .ok_or_else(|| format!("`{name}` takes strings, numbers or booleans"))
            }
            "glob" => match strings(given)? {
                all if all.iter().all(|one| is_rooted(one) || one.starts_with("**/")) => {
                    Globs::of_paths(&all).map(Self::PathGlob)
                }
                all if all.iter().any(|one| is_rooted(one) || one.starts_with("**/")) => {
                    Err("`glob` mixes paths with other text; start each with `/`, `~` or `**/`".into())
                }
                all => Globs::of_names(&all).map(Self::Glob),
            },
            "regex" => Regex::new(given.as_str().ok_or("`regex` takes a string")?).map(Self::Regex).map_err(|error| {
                format!(
                    "`regex` is not valid: {}",
                    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")
                )
            }),
            "above" => range(&[Ordering::Greater]),
            "at_least" => range(&[Ordering::Greater, Ordering::Equal]),
            "below" => range(&[Ordering::Less]),
            "at_most" => range(&[Ordering::Less, Ordering::Equal]),
            "under" => Some(strings(given)?)
                .filter(|all| all.iter().all(is_rooted))
                .map(|all| Self::Under(all, OnceLock::new()))
                .ok_or_else(|| "`under` takes full paths, or ones that start with `~`".into()),
            "host" => strings(given)?.iter().map(|host| host_pattern(host)).collect::<Result<_, _>>().map(Self::Host),
            "sql" if given == "read-only" => Ok(Self::ReadOnlySql),
            "sql" => Err("`sql` takes \"read-only\"".into()),
            "commands" => strings(given).map(Self::Commands),
            _ => Err(format!(
                "unknown test `{name}`; the nearest known one is `{}`",
                crate::text::nearest(name, Self::NAMES).unwrap_or_default()
            )),
        }
    }

    /// Yes if it holds for every value, and no if it holds for none or there is none.
    pub fn on(&self, values: &Values<'_>, places: &Places) -> Truth {
        match values {
            Values::Absent => Truth::No,
            Values::Unclear => Truth::Doubt,
            Values::Found(all) => {
                Truth::agreed(all.iter().map(|value| self.on_one(value, places).unwrap_or(Truth::Doubt)))
            }
        }
    }

    /// `None` if the value is not understood.
    fn on_one(&self, value: &Found<'_>, places: &Places) -> Option<Truth> {
        let text = value.text.as_deref();
        match self {
            Self::OneOf(all) => all.iter().map(|one| equals(one, value)).max(),
            Self::Glob(globs) => {
                Some(globs.matches(text?.as_ref())).filter(|_| !text.is_some_and(|text| text.contains("..")))
            }
            Self::PathGlob(globs) => value.as_path(places, |path| globs.matches(path)),
            Self::Regex(regex) => Some(regex.is_match(text?).into()),
            Self::Range(bound, ways) => Some(ways.contains(&value.json.as_f64()?.partial_cmp(bound)?).into()),
            Self::Under(folders, _) if !places.is_local => {
                value.as_path(places, |path| folders.iter().any(|own| path.starts_with(normalise(own.as_ref()))).into())
            }
            Self::Under(folders, resolved) => {
                let folders = resolved.get_or_init(|| {
                    folders.iter().filter_map(|folder| places.readings(folder).into_iter().next()).collect()
                });
                value.as_path(places, |path| folders.iter().any(|folder| is_under(path, folder)).into())
            }
            Self::Host(patterns) => {
                let host = value.host.get_or_init(|| host_of(text?)).as_deref()?;
                let is_it = |pattern: &String| {
                    pattern.strip_prefix('*').map_or(host == pattern, |ending| host.ends_with(ending))
                };
                Some(patterns.iter().any(is_it).into())
            }
            Self::ReadOnlySql => Some(sql::only_reads(text?).into()),
            Self::Commands(commands) => Some(shell::only_runs(text?, commands).into()),
        }
    }
}

/// Every string in `arguments` that may name a file.
pub fn named_paths(arguments: Json<'_>) -> Vec<String> {
    let mut paths = Vec::new();
    arguments.texts("", &mut |key, text| {
        let is_named = (may_be_path(key, text) || matches!(key, "from" | "to")) && !is_prose(key);
        if is_named || may_leave_folder(key, text) {
            paths.push(text.to_owned());
        }
    });
    paths
}

/// Whether `arguments` name files, and all of them pass `test`.
pub fn all_paths(arguments: Option<Json<'_>>, test: &Test, places: &Places) -> Truth {
    let paths = arguments.map(named_paths).unwrap_or_default();
    let list = Document::parse(serde_json::json!({"paths": paths}).to_string()).ok().filter(|_| !paths.is_empty());
    list.map_or(Truth::No, |list| test.on(&Values::of(Some(list.root()), "paths"), places))
}

/// One string, or a list of them.
pub fn strings(given: &Value) -> Result<Vec<String>, String> {
    let all = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    let all: Option<Vec<_>> =
        all.iter().map(|one| one.as_str().filter(|one| !one.trim().is_empty()).map(str::to_owned)).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| "expected a string or a list of strings, with none empty".into())
}

/// Servers coerce `"5"` to `5`, so a value of another type is in doubt.
fn equals(wanted: &Value, value: &Found<'_>) -> Truth {
    match (wanted, value.text.as_deref(), value.json.kind()) {
        (Value::String(wanted), Some(text), _) => (wanted == text).into(),
        (Value::Bool(wanted), _, Kind::Bool) => (*wanted == (value.json.raw() == "true")).into(),
        (Value::Number(wanted), _, Kind::Number) => {
            match value.json.as_f64().filter(|own| Some(*own) == wanted.as_f64()) {
                None => Truth::No,
                // Neighbouring large integers are one and the same float.
                Some(own) if own.abs() < 9e15 || wanted.to_string() == value.json.raw() => Truth::Yes,
                Some(_) => Truth::Doubt,
            }
        }
        _ => Truth::Doubt,
    }
}

fn host_pattern(pattern: &str) -> Result<String, String> {
    let (wildcard, name) = pattern.strip_prefix("*.").map_or(("", pattern), |name| ("*.", name));
    let host = url::Host::parse(name).ok().filter(|_| !name.contains('*'));
    host.map(|host| format!("{wildcard}{host}"))
        .ok_or_else(|| format!("`{pattern}` is not a host; write one like example.com or *.example.com"))
}

/// `None` for any URL whose host two parsers could disagree on.
fn host_of(text: &str) -> Option<String> {
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let is_plain = !authority.is_empty()
        && !authority.contains(['\\', '@', '%'])
        && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    let url =
        Url::parse(text).ok().filter(|url| is_plain && matches!(url.scheme(), "http" | "https" | "ws" | "wss"))?;
    Some(url.host_str()?.trim_end_matches('.').to_owned())
}

/// What a call has under one argument's name. The items of a list count one by one.
pub enum Values<'a> {
    Absent,
    /// A key that differs only in case, or a list in which only some items have the name.
    Unclear,
    Found(Vec<Found<'a>>),
}

pub struct Found<'a> {
    json: Json<'a>,
    text: Option<Cow<'a, str>>,
    readings: OnceCell<Vec<PathBuf>>,
    host: OnceCell<Option<String>>,
}

impl<'a> Values<'a> {
    /// `name` is a parameter, or `edits.path` for one inside another.
    pub fn of(arguments: Option<Json<'a>>, name: &str) -> Self {
        let (mut level, mut partial) = (Vec::from_iter(arguments), false);
        for key in name.split('.') {
            let mut next = Vec::new();
            for object in level {
                if object.kind() != Kind::Object || object.members().any(|(own, _)| own != key && folds_to(&own, key)) {
                    return Self::Unclear;
                }
                match object.get(key).filter(|value| value.kind() != Kind::Null) {
                    Some(list) if list.kind() == Kind::Array => next.extend(list.items()),
                    Some(value) => next.push(value),
                    None => partial = true,
                }
            }
            level = next;
        }
        let found =
            |json: Json<'a>| Found { json, text: json.as_str(), readings: OnceCell::new(), host: OnceCell::new() };
        match (level.is_empty(), partial) {
            (true, _) => Self::Absent,
            (false, true) => Self::Unclear,
            (false, false) => Self::Found(level.into_iter().map(found).collect()),
        }
    }
}

impl Found<'_> {
    fn as_path(&self, places: &Places, holds: impl Fn(&Path) -> Truth) -> Option<Truth> {
        let text = self.text.as_deref()?;
        let readings = self.readings.get_or_init(|| match places.is_local {
            true => places.readings(text),
            false => Vec::from_iter(text.starts_with('/').then(|| normalise(text.as_ref()))),
        });
        let is_windows = cfg!(windows) && places.is_local;
        // One server expands or decodes such a path and the next takes it as it is, so it is never surely inside.
        let is_exotic = text.starts_with(['~', '"', '\''])
            || text.contains(['$', '%', '*', '?', '{'])
            || text.contains(char::is_control)
            || text.trim() != text
            || match is_windows {
                true => !aliases::is_clear_on_windows(text),
                false => text.contains('\\') || text.split('/').next().is_some_and(|first| first.contains(':')),
            };
        let may_lead_anywhere = text.contains(['%', '*', '?', '{']) || !is_windows && text.contains('\\');
        let truth = Truth::agreed(readings.iter().map(|path| holds(path)));
        Some(if is_exotic && (truth == Truth::Yes || may_lead_anywhere) { Truth::Doubt } else { truth })
    }
}
