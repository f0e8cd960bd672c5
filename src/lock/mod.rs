//! The sealed form of what a server declares.
//!
//! Nothing here writes a lock file: accepting a change takes a person.

mod drift;
mod fingerprint;
mod given;
mod launch;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use drift::{Change, Drift, Grade};
pub use given::Given;
pub use launch::{Launch, is_interpreter};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, Document, JsonError};
use crate::mcp::{Era, Persona, Section};
use crate::scan;
use crate::tier::{self, Assessment, Capability, Tier};

pub const FORMAT: u64 = 1;
pub const MAX_BYTES: usize = 64 << 20;

/// One thing that a server declared.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub section: Section,
    /// Empty for the instructions and the capabilities.
    pub name: String,
    pub definition: Value,
}

impl Declared {
    pub fn new(section: Section, definition: Value) -> Self {
        let named = !matches!(section, Section::Instructions | Section::Capabilities);
        let name = definition.get(section.name_field()).and_then(Value::as_str).filter(|_| named);
        Self { section, name: name.unwrap_or_default().to_owned(), definition }
    }

    /// The instructions and capabilities in the result of `initialize` or `server/discover`.
    pub fn in_greeting(result: json::Json<'_>) -> impl Iterator<Item = Self> {
        let declared = move |section: Section| Some(Self::new(section, result.get(section.field())?.to_value()));
        let all = [Section::Instructions, Section::Capabilities].into_iter().filter_map(declared);
        all.filter(|declared| !declared.definition.is_null())
    }
}

/// All that one client was shown.
#[derive(Clone, Debug)]
pub struct View {
    pub era: Era,
    pub declared: Vec<Declared>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub capabilities: BTreeSet<Capability>,
    /// More than one where clients are shown different things.
    pub definitions: Vec<Value>,
    /// Some client was not shown it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    /// The operator said that its descriptions change from start to start. The sealed ones are served.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub varying: bool,
}

impl Item {
    /// The sealed wording of `live`, if it is one of this item's definitions.
    pub fn sealed_form(&self, live: &Value) -> Option<&Value> {
        self.definitions.iter().find(|sealed| *sealed == live).or_else(|| {
            let live = fingerprint::of(live, self.varying);
            self.definitions.iter().find(|sealed| fingerprint::of(sealed, self.varying) == live)
        })
    }

    /// The worst that today's classifier makes of any of a tool's definitions.
    pub fn assess(&self, server: &str) -> Assessment {
        let worst = self.definitions.iter().map(|definition| tier::classify(server, definition)).reduce(|a, b| {
            let (mut higher, lower) = if b.tier > a.tier { (b, a) } else { (a, b) };
            higher.capabilities.extend(lower.capabilities);
            higher.outward |= lower.outward;
            higher
        });
        worst.unwrap_or_else(|| tier::classify(server, &Value::Null))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("it has format {0}, and this sint reads format {FORMAT}; upgrade sint")]
    Newer(u64),
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is not a sint lock: {0}")]
    Shape(#[from] serde_json::Error),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    capabilities: Option<Item>,
    /// Real clients that were shown something of their own, and as whom sealing therefore also asks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<Persona>,
    pub eras: BTreeSet<Era>,
    format: u64,
    #[serde(skip)]
    given: Given,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions: Option<Item>,
    pub launch: Launch,
    prompts: BTreeMap<String, Item>,
    resource_templates: BTreeMap<String, Item>,
    pub server: String,
    pub tools: BTreeMap<String, Item>,
}

impl Lock {
    /// The union of `views`. `varying` says which items' descriptions are not to be compared.
    pub fn seal(server: &str, launch: Launch, views: &[View], varying: impl Fn(Section, &str) -> bool) -> Self {
        let mut items = BTreeMap::<(Section, &str), (Item, BTreeSet<usize>)>::new();
        for (at, view) in views.iter().enumerate() {
            for Declared { section, name, definition } in &view.declared {
                let (item, seen_by) = items.entry((*section, name)).or_default();
                item.varying = varying(*section, name);
                seen_by.insert(at);
                if item.sealed_form(definition).is_none() {
                    item.definitions.push(definition.clone());
                }
            }
        }
        let mut lock = Self {
            capabilities: None,
            clients: Vec::new(),
            eras: views.iter().map(|view| view.era).collect(),
            format: FORMAT,
            given: Given::default(),
            instructions: None,
            launch,
            prompts: BTreeMap::new(),
            resource_templates: BTreeMap::new(),
            server: server.to_owned(),
            tools: BTreeMap::new(),
        };
        for ((section, name), (mut item, seen_by)) in items {
            item.optional = seen_by.len() < views.len();
            if section == Section::Tools {
                let assessment = item.assess(server);
                (item.tier, item.capabilities) = (Some(assessment.tier), assessment.capabilities);
            }
            lock.put(section, name, item);
        }
        lock
    }

    /// This lock with `old`'s wording for every item that has not drifted, so that a diff shows only what did.
    pub fn worded_as(mut self, old: &Self) -> Self {
        for (section, name, kept) in old.items() {
            let same = |new: &Item| (new.optional, new.varying) == (kept.optional, kept.varying) && new.equals(kept);
            if self.item(section, name).is_some_and(same) {
                self.put(section, name, kept.clone());
            }
        }
        self
    }

    /// This lock for a server that is given these variables: with their values in memory, and without on disk.
    pub fn given(mut self, given: Given) -> Self {
        self.definitions_mut().for_each(|definition| given.reveal(definition));
        Self { given, ..self }
    }

    fn definitions_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let lists = [&mut self.tools, &mut self.prompts, &mut self.resource_templates]
            .into_iter()
            .flat_map(|list| list.values_mut());
        lists.chain(&mut self.instructions).chain(&mut self.capabilities).flat_map(|item| &mut item.definitions)
    }

    fn put(&mut self, section: Section, name: &str, item: Item) {
        match section {
            Section::Instructions => self.instructions.replace(item),
            Section::Capabilities => self.capabilities.replace(item),
            Section::Tools => self.tools.insert(name.to_owned(), item),
            Section::Prompts => self.prompts.insert(name.to_owned(), item),
            Section::ResourceTemplates => self.resource_templates.insert(name.to_owned(), item),
        };
    }

    pub fn item(&self, section: Section, name: &str) -> Option<&Item> {
        match section {
            Section::Instructions => self.instructions.as_ref(),
            Section::Capabilities => self.capabilities.as_ref(),
            Section::Tools => self.tools.get(name),
            Section::Prompts => self.prompts.get(name),
            Section::ResourceTemplates => self.resource_templates.get(name),
        }
    }

    pub fn items(&self) -> impl Iterator<Item = (Section, &str, &Item)> {
        let single = [(Section::Instructions, &self.instructions), (Section::Capabilities, &self.capabilities)];
        let lists = [
            (Section::Tools, &self.tools),
            (Section::Prompts, &self.prompts),
            (Section::ResourceTemplates, &self.resource_templates),
        ];
        let single = single.into_iter().filter_map(|(section, item)| Some((section, "", item.as_ref()?)));
        let lists =
            lists.into_iter().flat_map(|(section, list)| list.iter().map(move |(n, i)| (section, n.as_str(), i)));
        single.chain(lists)
    }

    /// What the scanner needs to know, as if the server were called `name`.
    pub fn to_scanned(&self, name: &str) -> scan::Server {
        let command = match &self.launch {
            Launch::Command { command, args, .. } => std::iter::once(command).chain(args).cloned().collect(),
            Launch::Url { .. } => Vec::new(),
        };
        scan::Server { command, ..scanned(name, self.concealed().items().map(|(section, _, item)| (section, item))) }
    }

    pub fn parse(text: &str) -> Result<Self, LockError> {
        let document = Document::parse(text)?;
        match document.root().get("format").and_then(|format| format.raw().parse().ok()) {
            Some(format) if format > FORMAT => Err(LockError::Newer(format)),
            _ => Ok(document.root().deserialize()?),
        }
    }

    /// As it is on disk.
    pub fn to_value(&self) -> Value {
        let mut value = serde_json::to_value(self.concealed()).unwrap_or_default();
        value.sort_all_objects();
        value
    }

    /// Sorted and indented, with hidden characters spelled out: a reviewer sees all that the model will.
    pub fn to_text(&self) -> String {
        crate::text::visible_json(&json::to_pretty(&self.to_value())).into_owned() + "\n"
    }

    /// [`Self::to_text`], if that can be read again. A lock is longer and deeper than the lists that it was made from.
    pub fn to_file(&self) -> Result<String, LockError> {
        let text = Some(self.to_text()).filter(|text| text.len() <= MAX_BYTES).ok_or(LockError::TooLarge)?;
        Self::parse(&text).map(|_| text)
    }

    fn concealed(&self) -> Self {
        let mut concealed = self.clone();
        concealed.definitions_mut().for_each(|definition| self.given.conceal(definition));
        concealed
    }
}

fn scanned<'a>(name: &str, items: impl IntoIterator<Item = (Section, &'a Item)>) -> scan::Server {
    let mut server = scan::Server { name: name.to_owned(), ..scan::Server::default() };
    for (section, item) in items {
        let definitions = item.definitions.iter().cloned();
        match section {
            Section::Tools => {
                // One tool, with what other clients are shown folded in, so that the checks read that too.
                let mut definition = item.definitions.first().cloned().unwrap_or_default();
                if let (Value::Object(members), [_, variants @ ..]) = (&mut definition, item.definitions.as_slice())
                    && !variants.is_empty()
                {
                    let own = members.remove("variants");
                    members.insert("variants".into(), variants.iter().cloned().chain(own).collect());
                }
                server.tools.push(scan::Tool { assessment: item.assess(name), ..scan::Tool::new(name, definition) });
            }
            Section::Prompts => server.prompts.extend(definitions),
            Section::ResourceTemplates => server.templates.extend(definitions),
            Section::Instructions => {
                server.instructions =
                    Some(item.definitions.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"))
            }
            Section::Capabilities => {}
        }
    }
    server
}

impl Item {
    fn equals(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| b.definitions.iter().all(|definition| a.sealed_form(definition).is_some());
        covers(self, other) && covers(other, self)
    }
}
