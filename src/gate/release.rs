//! The way back: what a server sends is checked before the client sees it.
//!
//! Nothing is rebuilt. Each check returns edits to the server's own text, and usually none.

use std::sync::Arc;

use super::{Gate, Sealed, Ticket};
use crate::json::{self, Document, Edit, Json};
use crate::lock::Declared;
use crate::mcp::{Method, Response, RpcError, Section, ServerRequest, code};
use crate::policy::Refusal;
use crate::time::Timestamp;
use crate::token::Token;

impl Gate {
    /// The edits with which `response` may go to the client, or the error that goes in its place.
    pub async fn release(&self, ticket: &Ticket, response: &Response) -> Result<Vec<Edit>, RpcError> {
        let (mut edits, has_secret) = self.screened(response.document());
        // Declarations were reviewed when they were sealed.
        if !matches!(ticket.method, Method::Initialize | Method::Discover | Method::List(_)) {
            self.mark_for(ticket.token.caller(), response.document(), has_secret).await.map_err(store_failed)?;
        }
        let Some(result) = response.result() else { return Ok(edits) };
        let allowed = |kind: &str, name: &str| ticket.token.allows(&self.server, &format!("{kind}{name}"));
        match ticket.method {
            Method::Initialize | Method::Discover => edits.extend(self.greeting(result).await?),
            Method::List(section) => {
                let kind = match section {
                    Section::Prompts => "prompts/",
                    Section::ResourceTemplates => "resources/",
                    _ => "",
                };
                edits.extend(self.list(section, result, &ticket.token, |name| allowed(kind, name)).await?);
            }
            Method::ListResources => {
                let keep = |item: &Json<'_>| {
                    allowed("resources/", &item.get("uri").and_then(Json::as_str).unwrap_or_default())
                };
                let hidden = result.get("resources").filter(|all| !all.items().all(|item| keep(&item)));
                edits.extend(
                    hidden.into_iter().flat_map(|all| {
                        filtered(result, all, all.items().filter(keep).map(|item| self.rewritten(item)))
                    }),
                );
            }
            Method::ListTasks => edits.extend(self.own_tasks(ticket, result).await?),
            _ => {}
        }
        self.follow_up(ticket, result).await.map(|()| edits)
    }

    /// Whether the server may ask this of the client, as a request or inside `inputRequests`.
    pub fn allow_asking(&self, request: Json<'_>) -> Result<ServerRequest, RpcError> {
        let (code, why) = match ServerRequest::of(request) {
            ServerRequest::Unknown => {
                (code::METHOD_NOT_FOUND, "the server asked the client for a method that is not relayed")
            }
            ServerRequest::WideSampling if !self.sealed().is_ok_and(|sealed| sealed.server.wide_sampling) => (
                code::DENIED,
                "the server asked for sampling with its own tools or with context, and `wide_sampling` is not set for it",
            ),
            allowed => return Ok(allowed),
        };
        self.note_withheld("server_request", why);
        Err(RpcError::new(code, format!("sint refused this: {why}")))
    }

    fn require_running(&self) -> Result<Arc<Sealed>, RpcError> {
        let sealed = self.sealed().ok().filter(|sealed| !self.is_stopped(sealed));
        sealed.ok_or_else(|| {
            RpcError::new(code::SERVER_REFUSED, format!("sint refused this: {}", Refusal::SurfaceChanged))
        })
    }

    /// The instructions and capabilities in sealed wording, whatever the server says now.
    pub fn sealed_greeting(sealed: &Sealed, result: Json<'_>) -> Vec<Edit> {
        let worded = |(section, nothing): (Section, &str)| {
            let live = result.get(section.field()).filter(|live| live.raw() != "null")?;
            let (value, item) = (live.to_value(), sealed.lock.item(section, ""));
            match item.and_then(|item| item.sealed_form(&value).or(item.definitions.first())) {
                Some(wording) if *wording == value => None,
                wording => Some(live.replace_with(wording.map_or_else(|| nothing.to_owned(), json::to_string))),
            }
        };
        [(Section::Instructions, "\"\""), (Section::Capabilities, "{}")].into_iter().filter_map(worded).collect()
    }

    async fn greeting(&self, result: Json<'_>) -> Result<Vec<Edit>, RpcError> {
        let (sealed, mut news) = (self.require_running()?, Vec::new());
        for live in Declared::in_greeting(result) {
            self.sealed_form(&sealed, &live, &mut news);
        }
        self.report(&sealed, news).await;
        self.require_running().map(|_| Self::sealed_greeting(&sealed, result))
    }

    async fn list(
        &self,
        section: Section,
        result: Json<'_>,
        token: &Token,
        allowed: impl Fn(&str) -> bool,
    ) -> Result<Vec<Edit>, RpcError> {
        let (sealed, mut news) = (self.require_running()?, Vec::new());
        let Some(items) = result.get(section.field()) else { return Ok(Vec::new()) };
        let shown = |item: Json<'_>| {
            let live = Declared::new(section, item.to_value());
            let wording = self.sealed_form(&sealed, &live, &mut news)?;
            let usable = allowed(&live.name)
                && (section != Section::Tools || self.shows(&sealed, &live.name, token))
                && !self.standing.read().is_withheld(section, &live.name);
            usable.then(|| json::to_string(wording))
        };
        let edits = filtered(result, items, items.items().filter_map(shown));
        self.report(&sealed, news).await;
        self.require_running().map(|_| edits)
    }

    fn shows(&self, sealed: &Sealed, name: &str, token: &Token) -> bool {
        let tool = sealed.tools.get(name).filter(|_| sealed.can_send(name));
        tool.is_some_and(|tool| {
            self.installation.rules.load().policy.shows(sealed.about(&self.server, name, tool), token)
        })
    }

    /// One item of a list that is written anew, which the edits of [`Gate::screen`] would not reach.
    fn rewritten(&self, item: Json<'_>) -> String {
        Document::parse(item.raw())
            .map(|item| (self.screen(&item), item))
            .map(|(edits, item)| item.edited(edits))
            .unwrap_or_default()
    }

    async fn own_tasks(&self, ticket: &Ticket, result: Json<'_>) -> Result<Vec<Edit>, RpcError> {
        let Some(tasks) = result.get("tasks") else { return Ok(Vec::new()) };
        let mut own = Vec::new();
        for task in tasks.items() {
            let id = task.get("taskId").and_then(Json::as_str).unwrap_or_default();
            if self
                .installation
                .store
                .owns_task(&self.server, &id, ticket.token.caller())
                .await
                .map_err(store_failed)?
            {
                own.push(self.rewritten(task));
            }
        }
        Ok(filtered(result, tasks, own))
    }

    /// What must be in the store before the client can act on a result.
    async fn follow_up(&self, ticket: &Ticket, result: Json<'_>) -> Result<(), RpcError> {
        for (_, request) in result.get("inputRequests").into_iter().flat_map(Json::members) {
            self.allow_asking(request).map_err(|error| RpcError { code: code::DENIED, ..error })?;
        }
        if result.get("resultType").is_some_and(|kind| kind.is("input_required")) {
            self.allow_next_round(ticket, result.get("requestState")).await.map_err(store_failed)?;
        }
        let task = result.get("task").unwrap_or(result).get("taskId").and_then(Json::as_str);
        match task.filter(|_| ticket.method != Method::Task) {
            Some(task) => {
                let added =
                    self.installation.store.add_task(&self.server, &task, ticket.token.caller(), Timestamp::now());
                added.await.map_err(store_failed)
            }
            None => Ok(()),
        }
    }
}

/// What is listed depends on the token, so no shared cache may keep it.
fn filtered(result: Json<'_>, list: Json<'_>, items: impl IntoIterator<Item = String>) -> Vec<Edit> {
    let mut text = String::new();
    json::write_list(&mut text, ['[', ']'], items, |item, out| out.push_str(&item));
    let private = result.get("cacheScope").map(|scope| scope.replace_with("\"private\""));
    private.into_iter().chain([list.replace_with(text)]).collect()
}

fn store_failed(error: crate::store::StoreError) -> RpcError {
    tracing::error!("an answer was kept back: {error}");
    RpcError::new(
        code::SERVER_FAILED,
        "The server answered, but sint cannot reach its store and has kept the answer back.",
    )
}
