//! What a peer's text reaches through matchers, the masker, the classifier, the scanner and the schema validator.

use serde_json::json;
use sint::json::Document;
use sint::matcher::{Schema, Test, Truth, Values};
use sint::scan::{self, Server};
use sint::secret::{self, Masker};
use sint::tier::{Tier, classify};

use crate::{key, places, stretched};

/// With the stack of one of tokio's threads, which is a quarter of the main thread's.
fn on_a_worker<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let worker = std::thread::Builder::new().stack_size(2 << 20);
    std::thread::scope(|scope| worker.spawn_scoped(scope, work).unwrap().join().unwrap())
}

fn passes(test: &Test, text: &str) -> bool {
    let arguments = Document::parse(json!({"a": text}).to_string()).unwrap();
    on_a_worker(|| test.on(&Values::of(Some(arguments.root()), "a"), &places()) == Truth::Yes)
}

pub fn shell(text: &str) {
    let (test, line) = (Test::Commands(vec!["ls".into(), "git status".into()]), stretched(text, 4096));
    if passes(&test, &line) {
        assert!(line.replace(['\'', '"'], "").trim_start().starts_with(['l', 'g']));
        assert!(!passes(&test, &format!("{line}\nrm a")));
    }
}

pub fn sql(text: &str) {
    let sql = stretched(text, 8192);
    if passes(&Test::ReadOnlySql, &sql) {
        assert!(!passes(&Test::ReadOnlySql, &format!("{sql}\n; DROP TABLE t")));
    }
}

pub fn secrets(text: &str) {
    let (own, given) = (key().reveal(), "given-value");
    let (masker, long) = (Masker::new([given.to_owned()]), stretched(text, 64 * 1024));
    let (before, after) = long.split_at(long.floor_char_boundary(long.len() / 2));
    let planted = format!("{before} {own} {given} {after}");
    let masked = masker.text(&planted);
    assert!(!masked.contains(&own) && !masked.contains(given));
    assert!(!secret::blank(&planted, secret::find_own(&planted).collect()).contains(&own));
    assert!(secret::find(&long).all(|found| long.get(found.span).is_some() && secret::may_be_in(&long)));
    let Ok(document) = Document::parse(text) else { return };
    for limit in [0, 40, usize::MAX] {
        let (masked, _) = masker.json(document.root(), limit);
        assert!(!Document::parse(masked).unwrap().root().strings().any(|it| it.as_str().unwrap().contains(given)));
    }
}

/// A tool's definition, or its description.
pub fn scan(text: &str) {
    let text = stretched(text, 2048);
    let tool = Document::parse(text.as_str()).map(|document| document.root().to_value());
    let tool = tool.unwrap_or_else(|_| json!({"name": "get_info", "description": text}));
    let assessment = classify("test", &tool);
    assert!(!assessment.reasons.is_empty());
    assert!(tool["annotations"]["destructiveHint"] != true || assessment.tier >= Tier::T2);
    let _ = (scan::gives_orders(&text), sint::mcp::headers::Mirror::all_in(&tool));
    let _ = scan::scan(&[Server::with_tools("test", [tool])]);
}

/// A server's schema, and on the last line a call's arguments.
pub fn schema(text: &str) {
    let text = stretched(text, 2048);
    let parse = |text: &str| Some(Document::parse(text).ok()?.root().to_value());
    let both = text.trim_end().rsplit_once('\n').and_then(|(schema, value)| parse(schema).zip(parse(value)));
    let Some((schema, value)) = both else { return };
    on_a_worker(|| Schema::new(&schema).map(|schema| schema.check(&value)));
}
