//! Reads an input schema. What a tool accepts bounds what it can do, whatever it is called.

use serde_json::Value;

use super::effect::{Act, Effect};
use super::evidence::{Evidence, Source};
use super::vocabulary::Class::*;
use super::vocabulary::Classes;
use super::word::{Word, classes_of, in_name, in_prose};
use super::{Capability, Tier, name};

/// The bytes of a parameter's description that say what it is. What follows is usually examples.
const OPENING: usize = 80;

/// What the name and the description have already shown.
pub(super) struct Setting<'a> {
    pub name: &'a [Word],
    pub opening: Classes,
    pub service: Classes,
    pub only_looks: bool,
    pub hints_read_only: bool,
    pub queries_database: bool,
    pub is_draft: bool,
    /// The name and the description both say that its queries only read.
    pub read_only_queries: bool,
}

impl Setting<'_> {
    /// Whether it reads pages in a browser that is not the user's.
    fn scrapes(&self) -> bool {
        let reads_web = self.service.has(Web) || classes_of(self.name).has(Browse);
        self.only_looks && reads_web && !self.service.any(&[Screen, Terminal])
    }

    pub fn queries(&self) -> Effect {
        if self.read_only_queries { Effect::new(Tier::T1, "runs queries that only read") } else { Effect::RUNS_QUERIES }
    }
}

pub(super) struct Parameter<'a> {
    name: Vec<Word>,
    /// The last word of the name, which says what it is: a `command_id` is not a command.
    head: Word,
    schema: &'a Value,
    choices: Vec<&'a str>,
    nested: bool,
}

/// Whether the tool is told which file or folder to work on.
pub(super) fn name_a_file(parameters: &[Parameter], name: &[Word]) -> bool {
    let is_search_root = |parameter: &Parameter| parameter.head.text == "path" && classes_of(name).has(Search);
    parameters.iter().any(|parameter| (parameter.is_path() || is_search_root(parameter)) && !parameter.is_output())
}

pub(super) fn weigh(parameters: &[Parameter], setting: &Setting, evidence: &mut Evidence) {
    let find = |class| parameters.iter().find(|parameter| !parameter.nested && parameter.head.is(class));
    let describes_endpoint = setting.only_looks && setting.name.last().is_some_and(|word| word.text == "schema");
    let has_target = find(TargetParameter).is_some() && !describes_endpoint;
    for parameter in parameters {
        if let Some(access) = parameter.file_access(setting) {
            evidence.can(access);
        }
        if let Some(effect) = parameter.effect(setting) {
            evidence.add(Source::Parameter, parameter.head, effect);
        }
        if has_target && parameter.is_open_method() {
            evidence.add(Source::Parameter, parameter.head, Effect::CALLS_APIS);
        } else if parameter.head.is(ActionParameter) && !(describes_endpoint && parameter.is_open_method()) {
            parameter.weigh_actions(setting, evidence);
        }
    }
    if let Some(amount) = find(AmountParameter).filter(|_| !setting.only_looks)
        && (find(PayeeParameter).is_some() || setting.service.has(Bank))
    {
        evidence.add(Source::Parameter, amount.head, Effect::MOVES_MONEY);
    }
}

/// Every property at any depth. The walk keeps its own stack and follows no `$ref`, so it visits each value once.
pub(super) fn of(schema: &Value) -> Vec<Parameter<'_>> {
    let mut found = Vec::new();
    let mut pending = vec![(schema, 0_usize)];
    while let Some((schema, depth)) = pending.pop() {
        if let Value::Array(branches) = schema {
            pending.extend(branches.iter().map(|branch| (branch, depth)));
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    found.extend(properties.iter().map(|(name, schema)| Parameter::new(name, schema, depth > 0)));
                    pending.extend(properties.values().map(|schema| (schema, depth + 1)));
                }
                ("enum" | "const" | "default" | "examples", _) | (_, Value::String(_)) => {}
                _ => pending.push((value, depth)),
            }
        }
    }
    found
}

/// A schema, its items and its alternatives.
fn forms(schema: &Value) -> impl Iterator<Item = &Value> {
    let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema.get(key)?.as_array()).flatten();
    std::iter::once(schema).chain(schema.get("items")).chain(alternatives)
}

impl<'a> Parameter<'a> {
    fn new(name: &str, schema: &'a Value, nested: bool) -> Self {
        let name = in_name(name);
        // What follows a preposition only qualifies: `command_to_run` is a command.
        let head = name.split(|word| word.is(Preposition)).next().and_then(<[Word]>::last).or(name.last());
        let listed = |form: &'a Value| form.get("enum").and_then(Value::as_array).into_iter().flatten();
        let values = forms(schema).flat_map(|form| listed(form).chain(form.get("const")));
        let choices = values.filter_map(Value::as_str).collect();
        Self { head: head.copied().unwrap_or_default(), name, schema, choices, nested }
    }

    fn has_type(&self, types: &[&str]) -> bool {
        self.schema.get("type").and_then(Value::as_str).is_some_and(|name| types.contains(&name))
    }

    fn takes_free_text(&self) -> bool {
        let open_string = |form: &Value| {
            form.get("type").is_some_and(|name| name == "string") && form.get("enum").or(form.get("const")).is_none()
        };
        !self.has_type(&["boolean", "integer", "number"])
            && (self.choices.is_empty() || forms(self.schema).any(open_string))
    }

    fn description(&self, bytes: usize) -> Vec<Word> {
        let text = self.schema.get("description").and_then(Value::as_str).unwrap_or_default();
        in_prose(text.get(..text.floor_char_boundary(bytes)).unwrap_or(text))
    }

    fn is_path(&self) -> bool {
        if self.nested
            || !(self.head.is(PathParameter) || self.head.text == "save")
            || self.has_type(&["object"])
            || !self.takes_free_text()
        {
            return false;
        }
        // A bare `path` may as well lead into an API or a JSON value.
        let said = self.description(OPENING);
        let on_disk = |word: &Word| word.classes.any(&[Own, OnDisk]) && word.text != "path" || word.text == "repo";
        (self.is_output() || self.name.iter().chain(&said).any(on_disk) || self.head.text != "path")
            && !classes_of(&said).has(Api)
    }

    /// What the tool does to the file at this path, where its verb does not already say.
    fn file_access(&self, setting: &Setting) -> Option<Capability> {
        if !self.is_path() {
            return None;
        }
        if self.is_output() || self.head.text == "filename" && setting.service.has(Screen) {
            return Some(Capability::WriteFiles);
        }
        // A path on this machine, given to a remote service, is read and sent there.
        let is_here = self.name.iter().chain(&self.description(OPENING)).any(|word| word.is(OnDisk));
        let saves = classes_of(setting.name).has(Output);
        let access = if saves { Capability::WriteFiles } else { Capability::ReadFiles };
        (is_here && !setting.service.has(Local)).then_some(access)
    }

    fn is_output(&self) -> bool {
        classes_of(&self.name).has(Output)
    }

    fn url_effect(&self, setting: &Setting) -> Option<Effect> {
        let browses = setting.name.iter().any(|word| word.classes.any(&[Browse, Web]));
        // On the user's own account, a URL only points at one of its records.
        let is_reference = setting.service.any(&[Team, Cloud]) && !setting.service.has(Web);
        (browses || !setting.only_looks || !is_reference).then_some(Effect::READS_WEB)
    }

    fn is_open_method(&self) -> bool {
        let writes =
            |choice: &&str| ["post", "put", "patch", "delete"].iter().any(|verb| choice.eq_ignore_ascii_case(verb));
        let is_http = self.choices.iter().any(writes) && self.choices.iter().all(|choice| choice.len() <= 7);
        self.head.text == "method" && !self.nested && (self.takes_free_text() || is_http)
    }

    fn effect(&self, setting: &Setting) -> Option<Effect> {
        let head = self.head;
        if self.has_type(&["boolean"]) {
            return self.is_delete_switch().then_some(Effect::DELETES);
        }
        match head {
            _ if !self.takes_free_text() => None,
            _ if head.is(PageScript) && self.nested && setting.scrapes() => Some(Effect::READS_WEB),
            _ if head.is(CodeParameter) => Some(Effect::RUNS_CODE),
            _ if head.is(SqlParameter) => Some(setting.queries()),
            _ if head.is(SigningKey) => Some(Effect::TOUCHES_SECRETS),
            _ if self.is_output() && self.is_path() => Some(Effect::new(Tier::T1, "saves a file")),
            _ if head.is(UrlParameter) => self.url_effect(setting),
            _ if head.is(RecipientParameter) && !setting.only_looks && !setting.is_draft => Some(Effect::SENDS),
            _ => self.described_code(setting),
        }
    }

    /// `delete_after` deletes something real, where `remove_whitespace` only shapes the result.
    fn is_delete_switch(&self) -> bool {
        match self.name.as_slice() {
            [verb] => verb.is(Delete) && !verb.is(Noun),
            [verb, object, ..] => verb.is(Delete) && object.classes.any(&[Afterwards, File, Store]),
            [] => false,
        }
    }

    fn described_code(&self, setting: &Setting) -> Option<Effect> {
        let said = classes_of(&self.description(OPENING));
        let is_query = matches!(self.head.text, "query" | "statement" | "q");
        if is_query && (said.has(Sql) || setting.opening.has(Sql) || setting.queries_database) {
            return Some(setting.queries());
        }
        let is_code = said.has(CodeParameter) || (self.head.is(MaybeCodeParameter) && said.has(Code));
        (is_code && said.has(Running) && !self.head.is(Identifier)).then_some(Effect::RUNS_CODE)
    }

    /// A tool with a choice of actions is as bad as the worst of them.
    fn weigh_actions(&self, setting: &Setting, evidence: &mut Evidence) {
        // A `mode` or a `method` is as often a style as an action, so only unmistakable verbs count there.
        let is_style = matches!(self.head.text, "mode" | "method");
        let subject = setting.name.get(..8).unwrap_or(setting.name);
        for choice in &self.choices {
            let words = in_name(choice);
            let acts = name::acts(&words, setting.service, false);
            if acts.is_empty() && !is_style && !self.nested {
                evidence.add(Source::Parameter, self.head, Effect::new(Tier::T2, "offers an action that is not known"));
            }
            for act in acts.into_iter().filter(|act| !is_style || act.verb.is_forceful() && !act.verb.is(Noun)) {
                let act = if words.len() == 1 { Act::new(act.verb, subject, setting.service) } else { act };
                evidence.add_act(Source::Action, act);
            }
        }
        if self.takes_free_text() && !is_style && !self.nested && !self.has_type(&["object"]) && !self.head.ends_in_s {
            let description = self.description(usize::MAX);
            let verbs =
                description.iter().filter(|word| word.is_forceful() && !word.is(Noun) && word.text != "execute");
            verbs.for_each(|verb| evidence.add_act(Source::Action, Act::new(*verb, subject, setting.service)));
            if !setting.only_looks {
                evidence.add(Source::Parameter, self.head, Effect::new(Tier::T2, "takes any action by name"));
            }
        }
    }
}
