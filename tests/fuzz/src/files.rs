//! Locks, policies, ledgers and bundles.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::json;
use sint::audit::{self, Filter, PublicKeys, Shelf};
use sint::digest::Digest;
use sint::json::{Document, JsonError};
use sint::lock::{Declared, Launch, Lock, LockError, View};
use sint::mcp::{Era, Section};
use sint::policy::{self, Call, Outcome, Own, Policy, Rulebook};
use sint::store::LedgerFile;
use sint::tier::{Tier, classify};
use sint::time::Timestamp;
use sint::token::{Claims, Scope, Token};

use crate::{key, places, stretched};

/// A lock's text, or a `tools/list` response to seal.
pub fn lock(text: &str) {
    let text = stretched(text, 1024);
    if let Ok(lock) = Lock::parse(&text) {
        assert_eq!(Lock::parse(&lock.to_text()).unwrap().to_text(), lock.to_text());
        let _ = lock.drift(&lock).to_string();
    }
    let Ok(document) = Document::parse(text) else { return };
    let Some(tools) = document.root().path(&["result", "tools"]) else { return };
    let declared = tools.items().map(|tool| Declared::new(Section::Tools, tool.to_value())).collect();
    let views = [View { era: Era::Initialize, declared }];
    let sealed = Lock::seal("test", Launch::url("http://localhost/"), &views, |_, _| false);
    let read = match sealed.to_file() {
        Err(LockError::Json(JsonError::TooDeep)) => return,
        text => Lock::parse(&text.unwrap()).unwrap(),
    };
    assert_eq!(read, sealed);
    assert_eq!(read.drift_in(&views[0]).grade(), None);
}

/// A policy, and on its last line a call's arguments.
pub fn policy(text: &str) {
    static TOKEN: LazyLock<Token> = LazyLock::new(|| {
        let claims = Claims::new("agent", vec![Scope::all_of("files")], Timestamp::now(), Duration::from_secs(60));
        Token::verify(&claims.sign(key()).unwrap(), &[key().public()]).unwrap()
    });
    let Some((rules, arguments)) = text.trim_end().rsplit_once('\n') else { return };
    let book = match Rulebook::read([("fuzz.toml", rules)], None) {
        Ok(book) => book,
        Err(mistakes) => return assert!(mistakes.0.iter().all(|mistake| mistake.contains("fuzz.toml")), "{mistakes}"),
    };
    assert!(rules.parse::<toml::Table>().is_ok());
    let own = Own { paths: vec!["/sint".into()], admin: ([127, 0, 0, 1], 7468).into() };
    let policy = Policy::new(book, own, BTreeMap::new(), false, 1.try_into().unwrap(), Duration::from_secs(60));
    let (arguments, assessment) = (Document::parse(arguments).ok(), classify("files", &json!({"name": "read_file"})));
    for (identity, highest) in [("low", Tier::T0), ("high", Tier::T3)] {
        let (server, name, assessment, identity) = ("files", "read_file", &assessment, Digest::of(identity));
        let tool = policy::Tool { server, name, assessment, identity, max_tier: Some(highest), approve_all: false };
        let arguments = arguments.as_ref().map(Document::root);
        let verdict =
            policy.judge(Call { tool, parameters: &[], arguments, token: &TOKEN, places: &places(), marks: &[] });
        assert!(verdict.tier <= highest || matches!(verdict.outcome, Outcome::Deny(_)), "a policy lifted a cap");
    }
}

/// Lines without their hashes. They are chained and signed here, since mutation could never do that.
pub fn ledger(text: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, keys) = (file.path(), PublicKeys { ledger: key().public(), roster: Default::default() });
    let (mut hash, mut chain) = (Digest::default(), String::new());
    for line in text.lines() {
        hash = hash.then(line);
        chain += &format!("{line},\"hash\":\"{hash}\"}}\n");
    }
    std::fs::write(path, text).unwrap();
    assert!(audit::verify_bundle(path, &keys).is_err());

    std::fs::write(path, &chain).unwrap();
    let records = audit::latest(&shelf(path, &chain), &Filter::default(), usize::MAX).unwrap_or_default();
    assert!(records.iter().all(|record| chain.lines().any(|line| line.trim_ascii() == record.line)));
    let _ = audit::to_csv(&records);
    let mut bundle = Vec::new();
    if audit::export(&shelf(path, &chain), key(), &mut bundle).is_err() {
        return;
    }
    std::fs::write(path, &bundle).unwrap();
    let Ok(report) = audit::verify_bundle(path, &keys) else { return };
    assert_eq!(report.summary.entries, text.lines().count() as u64);
    assert!(report.approved.is_empty(), "nobody is an approver");
    let at = usize::from(hash.to_hex()[0]) * text.len() % bundle.len();
    bundle[at] ^= 1;
    std::fs::write(path, &bundle).unwrap();
    assert!(audit::verify_bundle(path, &keys).is_err(), "byte {at} can be changed");
}

fn shelf(path: &Path, chain: &str) -> Shelf {
    let file = LedgerFile { name: "a".into(), bytes: chain.len() as u64, written_at: Timestamp::from_seconds(0) };
    Shelf::Bundle { path: path.to_owned(), files: [("a".into(), (0, file))].into(), checkpoints: Vec::new() }
}
