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
use crate::lock::{Declared, View};
use crate::mcp::{Era, Persona, Response, Section};
use crate::secret::Masker;
use crate::text::brief;
use crate::upstream::{Failure, Query, Upstream};

const MAX_PAGES: usize = 10_000;
/// For a list that the server may well be unable to give.
const SIDE_LIST_WAIT: Duration = Duration::from_secs(5);

/// One client's questions to one running server.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub upstream: &'a Upstream,
    pub persona: &'a Persona,
    pub masker: &'a Masker,
    /// How long each answer that must come may take.
    pub patience: Duration,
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

        // Some servers have tools without saying so, and some say that they have what they then cannot list.
        let tools = if has("tools") {
            self.pages(Query::Tools, "tools").await?
        } else {
            self.side_list(true, Query::Tools, "tools").await
        };
        let (prompts, templates) = tokio::join!(
            self.side_list(has("prompts"), Query::Prompts, "prompts"),
            self.side_list(has("resources"), Query::ResourceTemplates, "resourceTemplates"),
        );
        let lists = [(Section::Tools, tools), (Section::Prompts, prompts), (Section::ResourceTemplates, templates)];
        let listed = lists
            .into_iter()
            .flat_map(|(section, items)| items.into_iter().map(move |item| Declared::new(section, item)));
        Ok(View { era: self.persona.era, declared: Declared::in_greeting(result).chain(listed).collect() })
    }

    pub async fn resources(self, greeting: &Response) -> Vec<Value> {
        let offered = greeting.result().and_then(|result| result.path(&["capabilities", "resources"])).is_some();
        self.side_list(offered, Query::Resources, "resources").await
    }

    async fn side_list(self, offered: bool, query: Query, field: &str) -> Vec<Value> {
        if !offered {
            return Vec::new();
        }
        let listed = Self { patience: self.patience.min(SIDE_LIST_WAIT), ..self }.pages(query, field).await;
        listed
            .inspect_err(|failure| tracing::debug!("taking `{field}` as empty, because {failure}"))
            .unwrap_or_default()
    }

    async fn pages(self, query: Query, field: &str) -> Result<Vec<Value>, Failure> {
        let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), self.persona.params());
        loop {
            let response = self.ask(query, &json::to_string(&params)).await?;
            let result = self.result_of(query, &response)?;
            let page = result.get(field).filter(|page| page.kind() == Kind::Array);
            let page =
                page.ok_or_else(|| Failure(format!("its answer to `{}` has no list of {field}", query.method())))?;
            items.extend(page.items().map(Json::to_value));
            let Some(cursor) = result.get("nextCursor").and_then(Json::as_str).filter(|cursor| !cursor.is_empty())
            else {
                return Ok(items);
            };
            if !cursors.insert(cursor.to_string()) || cursors.len() >= MAX_PAGES {
                return Err(Failure(format!("the pages of `{}` loop or never end", query.method())));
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
