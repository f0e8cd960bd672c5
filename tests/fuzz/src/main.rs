//! Every fuzz target in one program, so that it is linked once. `FUZZ_TARGET` chooses one, and `run` sets it.

#![no_main]

mod credentials;
mod files;
mod json;
mod remote;
mod texts;

use std::sync::LazyLock;

enum Target {
    Bytes(fn(&[u8])),
    Text(fn(&str)),
}

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
    "json" => Target::Bytes(json::document),
    "frames" => Target::Bytes(json::frames),
    "remote" => Target::Bytes(remote::answer),
    "lock" => Target::Text(files::lock),
    "policy" => Target::Text(files::policy),
    "ledger" => Target::Text(files::ledger),
    "tokens" => Target::Text(credentials::tokens),
    "shell" => Target::Text(texts::shell),
    "sql" => Target::Text(texts::sql),
    "secrets" => Target::Text(texts::secrets),
    "scan" => Target::Text(texts::scan),
    "schema" => Target::Text(texts::schema),
    other => panic!("FUZZ_TARGET is `{other}`; set it to the name of a folder in seeds/"),
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| match *TARGET {
    Target::Bytes(target) => target(data),
    Target::Text(target) => target(&String::from_utf8_lossy(data)),
});

/// Reads `a«b«c«d«e` as `a`, many `b`, `c`, as many `d`, and `e`. Mutation alone rarely builds a long or deep input,
/// and those are what overflow a stack or take exponential time.
fn stretched(text: &str, bytes: usize) -> String {
    let parts: Vec<_> = text.split('«').collect();
    let repeated: usize = parts.iter().skip(1).step_by(2).map(|part| part.len()).sum();
    let room = (bytes >> (text.len() % 4 * 2)).saturating_sub(text.len());
    let times = room.checked_div(repeated).unwrap_or(1).max(1);
    parts.iter().enumerate().map(|(at, part)| part.repeat(if at % 2 == 1 { times } else { 1 })).collect()
}

/// A remote server's, so that no path is looked up on this machine.
fn places() -> sint::matcher::Places {
    let resolve = sint::matcher::normalise;
    sint::matcher::Places { bases: vec![], homes: vec![], private: None, is_local: false, resolve }
}

fn key() -> &'static sint::key::SecretKey {
    static KEY: LazyLock<sint::key::SecretKey> = LazyLock::new(|| sint::key::SecretKey::from_bytes(&[7; 32]));
    &KEY
}
