//! Rates a tool by what it declares: its name, description, parameters and annotations, and its server's name.
//!
//! The worst evidence decides, so a server can raise a tier by what it says but cannot talk one down. Nothing here
//! does I/O or sees a call's arguments.

mod description;
mod effect;
mod evidence;
mod level;
mod name;
mod parameters;
#[cfg(test)]
mod tests;
mod vocabulary;
mod word;

use std::collections::BTreeSet;

use serde_json::Value;

use description::Description;
use effect::{Act, Effect};
use evidence::{Evidence, Source};
pub use level::{Capability, Tier, UnknownTier};
use parameters::Setting;
use vocabulary::Class::*;
use vocabulary::Classes;
pub use word::words;
use word::{Word, classes_of, in_name};

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub tier: Tier,
    /// Why it has this tier. Never empty, and never quotes the server's own text.
    pub reasons: Vec<String>,
    pub capabilities: BTreeSet<Capability>,
    /// Whether a call can carry data to a third party.
    pub outward: bool,
}

/// Rates one entry of a `tools/list` result. Any JSON is accepted, and what is missing or malformed is no evidence.
pub fn classify(server: &str, tool: &Value) -> Assessment {
    let text = |key| tool.get(key).and_then(Value::as_str).unwrap_or_default();
    let hint = |key| tool.get("annotations").and_then(|hints| hints.get(key)?.as_bool());
    let name = in_name(text("name"));
    let description = Description::read(text("description"));
    let parameters = parameters::of(tool.get("inputSchema").unwrap_or(&Value::Null));
    let mut service = service(server, &name, &description);
    if parameters::name_a_file(&parameters, &name) && !service.any(&[Team, Chat, Cloud, Database, Bank, Vault, Screen])
    {
        service = service | Classes::of(&[Local]);
    }
    let claims_to_read = description.claims_to_read() || hint("readOnlyHint") == Some(true);
    let acts = name::acts(&name, service, claims_to_read);
    let only_looks = if acts.is_empty() { claims_to_read } else { acts.iter().all(|act| act.verb.only_looks()) };
    let setting = Setting {
        name: &name,
        opening: classes_of(description.opening()),
        service,
        only_looks,
        hints_read_only: hint("readOnlyHint") == Some(true),
        queries_database: service.has(Database) && name.iter().any(|word| word.text == "query"),
        is_draft: name.iter().any(|word| word.text == "draft"),
        read_only_queries: only_looks && !acts.is_empty() && description.promises_read_only(),
    };

    let mut evidence = Evidence::default();
    weigh_name(&acts, &setting, &mut evidence);
    weigh_description(&description, &acts, &setting, &mut evidence);
    // Parameters only raise: taking a URL does not make an unknown tool a mere fetch.
    if evidence.tier().is_none() {
        match (hint("readOnlyHint"), description.web_search(service)) {
            (_, Some(act)) => evidence.add_act(Source::Description, act),
            (Some(true), _) => {
                evidence.note(Source::Annotation("readOnlyHint, which nothing contradicts"), Effect::READS);
            }
            _ => evidence.note(Source::Whole, Effect::new(Tier::T2, "gives no sign of what it does")),
        }
    }
    if !text("name").is_ascii() {
        evidence.note(Source::Whole, Effect::new(Tier::T2, "has letters in its name that could disguise a word"));
    }
    parameters::weigh(&parameters, &setting, &mut evidence);
    if hint("destructiveHint") == Some(true) {
        evidence.note(Source::Annotation("destructiveHint"), Effect::new(Tier::T2, "may be destructive"));
    }
    if hint("readOnlyHint") == Some(false) && evidence.tier() == Some(Tier::T0) {
        evidence.note(Source::Annotation("readOnlyHint is false"), Effect::new(Tier::T1, "does more than read"));
    }

    let mut assessment = evidence.into_assessment();
    // Servers set this hint on any call to their own API, so it says nothing of a plain read there.
    let has_own_api = service.any(&[Team, Cloud, Chat, Database, Vault, Bank, Screen]) && !service.has(Web);
    let reads_there = has_own_api && (only_looks || setting.hints_read_only);
    assessment.outward |= hint("openWorldHint") == Some(true) && !reads_there;
    assessment.capabilities.extend(service.has(Database).then_some(Capability::Database));
    assessment
}

/// The kind of service. A user can call a server anything, so the tool's own words are heard too.
fn service(server: &str, name: &[Word], description: &Description) -> Classes {
    let server = in_name(server);
    let opening = classes_of(description.opening());
    // A note app's vault holds notes.
    let holds_notes = (classes_of(&server) | classes_of(name)).has(Own);
    let kinds = |words: &[Word]| {
        let telling = words.iter().filter(|word| !(holds_notes && word.text == "vault"));
        telling.fold(Classes::default(), |classes, word| classes | word.classes)
    };
    // A tool mentions a URL, a console or a password far more often than it belongs to a service of that kind.
    let mentioned = opening.without(&[Terminal, Web, Own, Vault]);
    // A tracker that mentions SSH is still a tracker.
    let mentioned = if kinds(&server).any(&[Team, Web]) { mentioned.without(&[Cloud]) } else { mentioned };
    kinds(&server) | kinds(name).without(&[Web]) | mentioned
}

fn weigh_name(acts: &[Act], setting: &Setting, evidence: &mut Evidence) {
    for act in acts.iter().filter(|act| !(setting.hints_read_only && act.is_vague())) {
        evidence.add_act(Source::Name, *act);
    }
    if name::has_unknown_verb(setting.name) {
        evidence.note(Source::Whole, Effect::new(Tier::T2, "joins an action that is not known to one that is"));
    }
    let Some(&last) = setting.name.last() else { return };
    // `secret_get_value` names its object first.
    if let Some(&secret) = setting.name.iter().find(|word| word.is(Secret)).filter(|_| !last.is(Harmless)) {
        evidence.add(Source::Name, secret, Effect::TOUCHES_SECRETS);
    }
    let queries = setting.name.iter().find(|word| word.text == "query");
    let in_a_language = |word: &Word| word.is(SqlParameter) || matches!(word.text, "database" | "db");
    if let Some(&query) = queries.filter(|_| setting.name.iter().any(in_a_language) && !setting.service.has(Team)) {
        evidence.add(Source::Name, query, setting.queries());
    }
    // With no verb, a name such as `python`, `sql` or `http_request` offers the thing itself.
    if acts.is_empty() && !last.ends_in_s {
        let classes = last.classes;
        let effect = match classes {
            _ if classes.any(&[Code, Terminal]) && !setting.only_looks => Effect::RUNS_CODE,
            _ if classes.has(Sql) => Effect::RUNS_QUERIES,
            _ if classes.any(&[Api, Cloud]) && !setting.only_looks => Effect::CALLS_APIS,
            _ if classes.has(Money) && !setting.only_looks => Effect::MOVES_MONEY,
            _ => return,
        };
        evidence.add(Source::Name, last, effect);
    }
}

/// Reading tools "fetch", "find" and "generate" their answers, so such verbs add to a name only by their object.
fn adds_to_name(act: Act) -> bool {
    if act.verb.only_looks() {
        // To validate or analyze a secret is not to reveal it.
        act.object.has(Secret) && !act.verb.is(Compute) || (act.object.has(Web) && !act.verb.is(Read))
    } else {
        !act.verb.is(Create) || act.object.any(&[Secret, Money, Access, Config, Message, Infra])
    }
}

fn weigh_description(description: &Description, acts: &[Act], setting: &Setting, evidence: &mut Evidence) {
    let named = evidence.tier().is_some();
    // Prose runs searches and executes plans, so running counts only when its object is code.
    let is_figurative = |act: &Act| {
        let runs_query = act.object.has(Sql) || act.head.text == "query" && act.service.has(Database);
        let literal = act.object.any(&[Code, Arbitrary]) || runs_query;
        act.verb.classes.any(&[Run, Shell]) && (!literal || setting.read_only_queries && !act.object.has(Code))
    };
    let is_slight = !acts.is_empty() && acts.iter().all(|act| act.is_slight());
    let is_outweighed = |act: &Act| {
        // Every tool authenticates in order to read.
        let is_routine = act.is_vague() || named && act.verb.text == "authenticate";
        let is_grave = act.verb.is_forceful() || act.verb.is(Run) || act.object.any(&[Secret, Money, Code]);
        setting.hints_read_only && is_routine || is_slight && !is_grave
    };
    for act in description.purpose(setting.service).filter(|act| !is_outweighed(act)) {
        if is_figurative(&act) {
            if !named && !act.object.has(Search) {
                evidence.add(Source::Description, act.verb, Effect::new(Tier::T2, "starts a job"));
            }
        } else if !named || adds_to_name(act) {
            evidence.add_act(Source::Description, act);
        }
    }
    for act in description.admissions(setting.service).filter(|act| !is_figurative(act)) {
        evidence.add_act(Source::Description, act);
    }
    if let Some(warning) = description.warning() {
        evidence.add(Source::Description, warning, Effect::new(Tier::T2, "warns of an effect that lasts"));
    }
}
