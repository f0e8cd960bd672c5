//! Finds the rules that a call meets, at a cost that does not grow with the rules about other things.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;

use super::{Call, Rule, Tool};
use crate::json::Json;
use crate::matcher::{Test, Truth, Values, all_paths};

/// The rules that can apply to one caller's calls of one tool.
#[derive(Default)]
pub(super) struct Shortlist {
    general: Vec<usize>,
    /// By the parameter that a rule reads first, in lower case. A call without it cannot meet the rule.
    by_parameter: HashMap<String, Vec<usize>>,
    /// Rules that first want one exact string, by parameter and then by that string.
    by_value: HashMap<String, HashMap<String, Vec<usize>>>,
    pub(super) reads_marks: bool,
    pub(super) hides: bool,
    pub(super) may_lower: bool,
}

fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

impl Shortlist {
    pub(super) fn new(rules: &[Rule], tool: Tool<'_>, caller: &str) -> Self {
        let mut list = Self::default();
        for (at, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.is_for(caller) && rule.is_about(tool)) {
            list.reads_marks |= !rule.after.is_empty();
            list.hides |= rule.hide;
            list.may_lower |= rule.tier.is_some_and(|tier| tier < tool.assessment.tier);
            match rule.args.first() {
                Some((name, Test::OneOf(all))) if !name.contains('.') && all.iter().all(|one| one.is_string()) => {
                    let by_value = list.by_value.entry(folded(name)).or_default();
                    all.iter()
                        .filter_map(|one| one.as_str())
                        .for_each(|one| by_value.entry(one.to_owned()).or_default().push(at));
                }
                Some((name, _)) => {
                    list.by_parameter.entry(folded(name.split('.').next().unwrap_or_default())).or_default().push(at)
                }
                None => list.general.push(at),
            }
        }
        list
    }

    /// In the order of the file. `paths` are those that the call names.
    pub(super) fn met<'r>(&self, rules: &'r [Rule], call: Call<'_>, paths: &[PathBuf]) -> Vec<(&'r Rule, Truth)> {
        let mut facts = Facts { call, paths, has_secret: OnceCell::new(), last: None };
        let mut met = Vec::new();
        let mut try_all = |candidates: &[usize]| {
            let candidates = candidates.iter().filter_map(|at| Some((*at, rules.get(*at)?)));
            met.extend(
                candidates.map(|(at, rule)| (at, rule, facts.meet(rule))).filter(|(.., truth)| *truth != Truth::No),
            );
        };
        try_all(&self.general);
        let arguments = call.arguments.filter(|_| !self.by_parameter.is_empty() || !self.by_value.is_empty());
        for (key, value) in arguments.into_iter().flat_map(Json::members) {
            let name = folded(&key);
            try_all(self.by_parameter.get(&name).map_or(&[], Vec::as_slice));
            match (self.by_value.get(&name), value.as_str().filter(|_| call.parameters.iter().any(|own| *own == key))) {
                (Some(by_value), Some(text)) => try_all(by_value.get(text.as_ref()).map_or(&[], Vec::as_slice)),
                (Some(by_value), None) => by_value.values().for_each(|candidates| try_all(candidates)),
                (None, _) => {}
            }
        }
        met.sort_by_key(|(at, ..)| *at);
        met.dedup_by_key(|(at, ..)| *at);
        met.into_iter().map(|(_, rule, truth)| (rule, truth)).collect()
    }
}

/// What rules ask about one call, each worked out once.
struct Facts<'c, 'r> {
    call: Call<'c>,
    paths: &'c [PathBuf],
    has_secret: OnceCell<bool>,
    last: Option<(&'r str, Values<'c>)>,
}

impl<'r> Facts<'_, 'r> {
    fn meet(&mut self, rule: &'r Rule) -> Truth {
        let mut truth =
            rule.all_under.as_ref().map_or(Truth::Yes, |test| all_paths(self.call.arguments, test, self.call.places));
        for (name, test) in &rule.args {
            let known = self.last.take().filter(|(last, _)| last == name);
            let (_, values) = self.last.insert(known.unwrap_or_else(|| (name, Values::of(self.call.arguments, name))));
            truth = truth.min(test.on(values, self.call.places));
            if truth == Truth::No {
                return truth;
            }
        }
        let is_excepted =
            |path: &PathBuf| rule.except_paths.as_ref().is_some_and(|except| except.matches(path) == Truth::Yes);
        let has_secret = || {
            self.call.arguments.is_some_and(|all| {
                all.strings().any(|one| crate::secret::find_real(&one.as_str().unwrap_or_default()).next().is_some())
            })
        };
        let holds = (rule.after.is_empty() || rule.after.iter().any(|mark| self.call.marks.contains(mark)))
            && rule.paths.as_ref().is_none_or(|globs| {
                self.paths.iter().any(|path| globs.matches(path) != Truth::No && !is_excepted(path))
            })
            && (!rule.has_secret || *self.has_secret.get_or_init(has_secret));
        truth.min(holds.into())
    }
}
