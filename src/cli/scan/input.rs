//! Declarations that were saved somewhere, in each form that people save them in.

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use crate::json::{Document, Json, Kind};
use crate::lock::Lock;
use crate::probe::MAX_ITEMS;
use crate::scan::Server;

const FORMS: &str = "give a JSON array of tools, a `tools/list` result or response, or a lock";

/// `source` says where `text` came from, and `name` is the server's if the user gave one.
pub fn read(source: &str, text: &str, name: Option<&str>) -> Result<Server> {
    if text.trim().is_empty() {
        bail!("{source} is empty; {FORMS}");
    }
    let document = Document::parse(text).map_err(|error| anyhow!("{source}: {error}"))?;
    let root = document.root();
    if root.get("format").and(root.get("launch")).is_some() {
        let lock = Lock::parse(text).map_err(|error| anyhow!("{source}: {error}"))?;
        return Ok(lock.to_scanned(name.unwrap_or(&lock.server)));
    }
    if let Some(error) = root.path(&["error", "message"]) {
        bail!("{source} is an error response: {}", crate::text::brief(error.raw(), 200));
    }
    let result = root.get("result").unwrap_or(root);
    let tools = Some(result.get("tools").unwrap_or(result)).filter(|tools| tools.kind() == Kind::Array);
    let tool = |(at, tool): (usize, Json<'_>)| match (tool.as_str(), tool.get("name").and_then(Json::as_str)) {
        (Some(name), _) => Ok(json!({"name": name})),
        (_, Some(_)) => Ok(tool.to_value()),
        _ => Err(anyhow!("{source}: tool {} has no `name`", at + 1)),
    };
    let tools = tools.ok_or_else(|| anyhow!("{source} has no list of tools; {FORMS}"))?.items().enumerate().map(tool);
    if tools.clone().nth(MAX_ITEMS).is_some() {
        bail!("{source} is past the limit of {MAX_ITEMS} tools; scan it in parts");
    }
    if result.get("nextCursor").is_some_and(|cursor| cursor.kind() == Kind::String) {
        super::print::note(format_args!("{source} is one page of several; scan the live server to see them all."));
    }
    let list = |key| result.get(key).into_iter().flat_map(Json::items).map(Json::to_value).collect::<Vec<Value>>();
    Ok(Server {
        instructions: result.get("instructions").and_then(Json::as_str).map(Into::into),
        prompts: list("prompts"),
        templates: list("resourceTemplates"),
        resources: list("resources"),
        ..Server::with_tools(name.unwrap_or("unnamed"), tools.collect::<Result<Vec<_>>>()?)
    })
}
