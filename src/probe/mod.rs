//! Asks a server what it offers. Its closed set of queries has no `tools/call`.

mod stranger;
mod survey;

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;
pub use stranger::as_stranger;
pub use survey::{Survey, Target, answer_as_probe, bare};
use tokio::time::timeout;

use crate::json::{self, Json, Kind};
use crate::lock::{self, Declared, Lock, View};
use crate::mcp::{Era, Persona, Response, Section, code};
use crate::secret::Masker;
use crate::text::brief;
use crate::upstream::{Failure, Query, Upstream};

const MAX_PAGES: usize = 10_000;
/// Of tools, of prompts and of templates. Resources are data, and only their bytes are counted.
pub const MAX_ITEMS: usize = 10_000;
/// For a list that the server may well be unable to give.
const SIDE_LIST_WAIT: Duration = Duration::from_secs(5);

/// With the code of the server's error, if it gave one.
struct Unlisted {
    failure: Failure,
    code: Option<i64>,
}

impl From<Failure> for Unlisted {
    fn from(failure: Failure) -> Self {
        Self { failure, code: None }
    }
}

/// One client's questions to one running server.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub upstream: &'a Upstream,
    pub persona: &'a Persona,
    pub masker: &'a Masker,
    /// How long each answer that must come may take.
    pub patience: Duration,
    /// What it offered when it was sealed. A list that had items then must not simply fail now.
    pub known: Option<&'a Lock>,
}

impl Probe<'_> {
    /// `initialize` with `hello` as its parameters, or `server/discover`. The answer may be an error.
    pub async fn greet(self, hello: Option<&str>) -> Result<Response, Failure> {
        if self.persona.era == Era::Stateless {
            return self.ask(Query::Discover, &json::to_string(&self.persona.params())).await;
        }
        let own = json::to_string(&self.persona.hello());
        let greeting = self.ask(Query::Initialize, hello.unwrap_or(&own)).await?;
        if greeting.result().is_some() {
            self.upstream.say_initialized();
        }
        Ok(greeting)
    }

    /// Everything that this client is shown, from every page.
    pub async fn view(self, greeting: &Response) -> Result<View, Failure> {
        let query = if self.persona.era == Era::Stateless { Query::Discover } else { Query::Initialize };
        let result = self.result_of(query, greeting)?;
        let capabilities = result.get("capabilities").filter(|capabilities| capabilities.kind() == Kind::Object);
        let capabilities =
            capabilities.ok_or_else(|| Failure(format!("its answer to `{}` has no capabilities", query.method())))?;
        let has = |name| capabilities.get(name).is_some_and(|capability| capability.kind() != Kind::Null);

        // Some servers have tools without saying so.
        let tools = self.list(Section::Tools, Query::Tools, has("tools")).await?;
        let (prompts, templates) = tokio::try_join!(
            async {
                if has("prompts") { self.list(Section::Prompts, Query::Prompts, true).await } else { Ok(Vec::new()) }
            },
            async {
                if has("resources") {
                    self.list(Section::ResourceTemplates, Query::ResourceTemplates, true).await
                } else {
                    Ok(Vec::new())
                }
            },
        )?;
        let lists = [(Section::Tools, tools), (Section::Prompts, prompts), (Section::ResourceTemplates, templates)];
        let listed = lists
            .into_iter()
            .flat_map(|(section, items)| items.into_iter().map(move |item| Declared::new(section, item)));
        Ok(View { era: self.persona.era, declared: Declared::in_greeting(result).chain(listed).collect() })
    }

    pub async fn resources(self, greeting: &Response) -> Vec<Value> {
        let offered = greeting.result().and_then(|result| result.path(&["capabilities", "resources"])).is_some();
        let listed = Self { patience: self.patience.min(SIDE_LIST_WAIT), ..self }.pages(Query::Resources, "resources");
        if offered { listed.await.unwrap_or_default() } else { Vec::new() }
    }

    /// Servers often advertise what they then cannot list. That counts as empty only where it can hide nothing.
    async fn list(self, section: Section, query: Query, advertised: bool) -> Result<Vec<Value>, Failure> {
        let expected =
            self.known.is_some_and(|lock| lock.items().any(|(own, _, item)| own == section && !item.optional));
        let awaited = expected || advertised && section != Section::ResourceTemplates;
        let patience = if awaited { self.patience } else { self.patience.min(SIDE_LIST_WAIT) };
        let Unlisted { failure, code } = match (Self { patience, ..self }).pages(query, section.field()).await {
            Ok(items) => return Ok(items),
            Err(unlisted) => unlisted,
        };
        let is_empty = match (section, code) {
            (Section::Tools, _) if advertised => false,
            (_, Some(code::METHOD_NOT_FOUND)) => true,
            (Section::Tools, Some(_)) => false,
            (_, Some(_)) => !expected,
            (_, None) => !awaited,
        };
        if is_empty { Ok(Vec::new()) } else { Err(failure) }
    }

    async fn pages(self, query: Query, field: &str) -> Result<Vec<Value>, Unlisted> {
        let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), self.persona.params());
        let mut bytes = 0;
        loop {
            let response = self.ask(query, &json::to_string(&params)).await?;
            let result = self
                .result_of(query, &response)
                .map_err(|failure| Unlisted { failure, code: response.error().map(|error| error.code) })?;
            let page = result.get(field).filter(|page| page.kind() == Kind::Array);
            let no_list = Failure(format!("its answer to `{}` has no list of {field}", query.method()));
            let page = page.ok_or(Unlisted { failure: no_list, code: Some(code::METHOD_NOT_FOUND) })?;
            bytes += result.raw().len();
            let is_too_many = !matches!(query, Query::Resources) && items.len() + page.items().count() > MAX_ITEMS;
            if is_too_many || bytes > lock::MAX_BYTES {
                let limit = format!("{MAX_ITEMS} items or {} MiB", lock::MAX_BYTES >> 20);
                return Err(Failure(format!("its list of {field} is past the limit of {limit}")).into());
            }
            items.extend(page.items().map(Json::to_value));
            let Some(cursor) = result.get("nextCursor").and_then(Json::as_str).filter(|cursor| !cursor.is_empty())
            else {
                return Ok(items);
            };
            if !cursors.insert(cursor.to_string()) || cursors.len() >= MAX_PAGES {
                return Err(Failure(format!("the pages of `{}` loop or never end", query.method())).into());
            }
            params.insert("cursor".into(), cursor.into());
        }
    }

    async fn ask(self, query: Query, params: &str) -> Result<Response, Failure> {
        let waited = humantime::format_duration(self.patience);
        let silent = |_| Failure(format!("it did not answer `{}` within {waited} (`limits.start`)", query.method()));
        timeout(self.patience, self.upstream.ask(query, params)).await.map_err(silent)?
    }

    fn result_of(self, query: Query, response: &Response) -> Result<Json<'_>, Failure> {
        response.result().ok_or_else(|| {
            let error = response.error().map(|error| error.to_string()).unwrap_or_default();
            Failure(format!(
                "it answered `{}` with an error: {}",
                query.method(),
                brief(&self.masker.text(&error), 300)
            ))
        })
    }
}
