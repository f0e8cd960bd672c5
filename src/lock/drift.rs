//! Compares what a server offers with what was sealed, and grades the difference.

use std::collections::{BTreeSet, HashSet};
use std::fmt::{self, Write};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::{Declared, Item, Launch, Lock, View, scanned};
use crate::json;
use crate::mcp::Section;
use crate::scan;
use crate::text::{brief, visible};

const WARNINGS: [&str; 2] = ["destructiveHint", "openWorldHint"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Change,
    Escalation,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// Such as "tool `delete_file`".
    pub subject: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// Why it is an escalation; empty if it is none.
    pub escalations: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[must_use]
pub struct Drift {
    pub changes: Vec<Change>,
}

impl Drift {
    /// `None` if nothing drifted.
    pub fn grade(&self) -> Option<Grade> {
        let grade = |change: &Change| if change.escalations.is_empty() { Grade::Change } else { Grade::Escalation };
        self.changes.iter().map(grade).max()
    }
}

impl Lock {
    pub fn launch_drift(&self, launch: &Launch) -> Drift {
        Drift { changes: Change::of_value("the launch", &self.launch, launch).into_iter().collect() }
    }

    /// The sealed wording of `live`, or how it differs.
    pub fn check(&self, live: &Declared) -> Result<&Value, Box<Change>> {
        let sealed = self.item(live.section, &live.name);
        sealed.and_then(|item| item.sealed_form(&live.definition)).ok_or_else(|| {
            let offered = Item { definitions: vec![live.definition.clone()], ..Item::default() };
            Box::new(self.change(live.section, &live.name, sealed, Some(&offered)))
        })
    }

    /// How what one client was shown differs. It may lack what some client lacked at sealing too.
    pub fn drift_in(&self, view: &View) -> Drift {
        let shown: HashSet<_> = view.declared.iter().map(|live| (live.section, live.name.as_str())).collect();
        let missing = self.items().filter(|(section, name, item)| !item.optional && !shown.contains(&(*section, name)));
        let missing = missing.map(|(section, name, item)| self.change(section, name, Some(item), None));
        Drift {
            changes: view.declared.iter().filter_map(|live| Some(*self.check(live).err()?)).chain(missing).collect(),
        }
    }

    /// How `fresh`, sealed in the same ways, differs from this lock.
    pub fn drift(&self, fresh: &Self) -> Drift {
        let mut drift = self.launch_drift(&fresh.launch);
        drift.changes.extend(Change::of_value("the protocol eras", &self.eras, &fresh.eras));
        for (section, name, new) in fresh.items() {
            match self.item(section, name) {
                Some(old) if old.equals(new) && new.optional && !old.optional => {
                    let subject = format!("which clients are shown {}", subject(section, name));
                    drift.changes.extend(Change::of_value(&subject, &"all", &"some"));
                }
                Some(old) if old.equals(new) => {}
                old => drift.changes.push(self.change(section, name, old, Some(new))),
            }
        }
        let removed = self.items().filter(|(section, name, _)| fresh.item(*section, name).is_none());
        drift.changes.extend(removed.map(|(section, name, old)| self.change(section, name, Some(old), None)));
        drift
    }

    fn change(&self, section: Section, name: &str, old: Option<&Item>, new: Option<&Item>) -> Change {
        let shown = |item: Option<&Item>, other: Option<&Item>| {
            let definitions = &item?.definitions;
            let differing = definitions.iter().find(|own| other.is_none_or(|other| other.sealed_form(own).is_none()));
            let mut shown = differing.or(definitions.first())?.clone();
            self.given.conceal(&mut shown);
            Some(shown)
        };
        let mut escalations =
            new.filter(|_| section == Section::Tools).map(|new| self.escalations(old, new)).unwrap_or_default();
        let deceptions = |item: Option<&Item>| {
            let findings = scan::deceptions(&scanned(&self.server, item.map(|item| (section, item))));
            let notable = findings.into_iter().filter(|finding| finding.severity > scan::Severity::Low);
            notable.map(|finding| (finding.title, finding.check)).collect::<BTreeSet<_>>()
        };
        let (known, found) = (deceptions(old), deceptions(new));
        escalations.extend(found.difference(&known).map(|(title, check)| format!("a new {check} finding: {title}")));
        Change { subject: subject(section, name), before: shown(old, new), after: shown(new, old), escalations }
    }

    /// Both sides go through today's classifier, so that its own progress is never taken for the server's.
    fn escalations(&self, old: Option<&Item>, new: &Item) -> Vec<String> {
        let (was, now) = (old.map(|old| old.assess(&self.server)), new.assess(&self.server));
        let mut reasons = Vec::new();
        match &was {
            None if now.tier.needs_approval() => reasons.push(format!("a new {} tool", now.tier)),
            Some(was) if now.tier > was.tier => {
                reasons.push(format!("its tier rose from {} to {}", was.tier, now.tier))
            }
            _ => {}
        }
        let had = |capability| was.as_ref().is_some_and(|was| was.capabilities.contains(capability));
        let gained = now.capabilities.iter().filter(|capability| capability.is_dangerous() && !had(capability));
        reasons.extend(gained.map(|capability| format!("it gained the capability `{capability}`")));
        for hint in WARNINGS {
            let warns =
                |tool: &Value| tool.get("annotations").and_then(|all| all.get(hint)) == Some(&Value::Bool(true));
            if old.is_some_and(|old| old.definitions.iter().any(warns)) && !new.definitions.iter().any(warns) {
                reasons.push(format!("it dropped the warning `{hint}`"));
            }
        }
        reasons
    }
}

fn subject(section: Section, name: &str) -> String {
    match section {
        Section::Instructions | Section::Capabilities => format!("the server's {}", section.field()),
        _ => format!("{} `{}`", section.noun(), brief(name, 120)),
    }
}

impl Change {
    fn of_value<T: Serialize + PartialEq>(subject: &str, before: &T, after: &T) -> Option<Self> {
        let [old, new] = [before, after].map(|value| serde_json::to_value(value).ok());
        (before != after).then(|| Self {
            subject: subject.to_owned(),
            before: old,
            after: new,
            escalations: Vec::new(),
        })
    }

    /// The lines that differ, each with its sign and two lines of context.
    pub fn diff(&self) -> String {
        // A description's own line breaks are undone, so that one changed sentence shows as one line.
        let lines = |value: &Option<Value>| {
            value.as_ref().map_or_else(String::new, |value| json::to_pretty(value).replace("\\n", "\\n\n      ") + "\n")
        };
        let (before, after) = (lines(&self.before), lines(&self.after));
        let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
        let mut out = String::new();
        for (at, group) in diff.grouped_ops(2).iter().enumerate() {
            out += if at > 0 { "  …\n" } else { "" };
            for line in group.iter().flat_map(|op| diff.iter_changes(op)) {
                let _ = writeln!(out, "{} {}", line.tag(), visible(line.value().trim_end_matches('\n')));
            }
        }
        out
    }
}

/// One line: what changed, and why that is an escalation.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        write!(f, "{verb} {}", self.subject)?;
        if self.escalations.is_empty() { Ok(()) } else { write!(f, ": ESCALATION, {}", self.escalations.join("; ")) }
    }
}

/// Every change, with a diff unless it is a removal. For people only: it quotes unsealed text.
impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for change in &self.changes {
            writeln!(f, "{change}")?;
            if change.after.is_some() {
                change.diff().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        Ok(())
    }
}
