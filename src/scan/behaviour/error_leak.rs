//! Errors that describe the server's insides.

use std::sync::LazyLock;

use regex::Regex;

use crate::scan::{Check, Findings, Kind, Owner, Severity, Subject};

pub(super) const CHECK: Check = Check {
    name: "error_leak",
    kind: Kind::Exposure,
    about: "Stack traces, internal paths and connection strings in errors.",
    advice: "Have the server log the detail and answer with a plain message.",
    run,
};

const LEAKS: [(Severity, &str, &str); 3] = [
    (
        Severity::Medium,
        "An error shows a connection string",
        concat!(
            r"(?i)(postgres(ql)?|mysql|mongodb(\+srv)?|rediss?|amqps?|sqlserver)://\S",
            r"|(server|data source)=[^;\n]+;\s*(database|initial catalog)="
        ),
    ),
    (
        Severity::Medium,
        "An error shows a stack trace",
        concat!(
            r"Traceback \(most recent call last\)|goroutine [0-9]+ \[|panicked at ",
            r"|(?m:^)\s+at .+(:[0-9]+\)?|:line [0-9]+)\r?(?m:$)"
        ),
    ),
    (
        Severity::Low,
        "An error shows an internal path",
        r#"(^|[\s"'(=])(/(home|Users|root|var|opt|srv|usr|app)/|[A-Z]:\\)\S"#,
    ),
];

#[expect(clippy::expect_used, reason = "the patterns are constants")]
static PATTERNS: LazyLock<[Regex; 3]> =
    LazyLock::new(|| LEAKS.map(|(.., source)| Regex::new(source).expect("the pattern compiles")));

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for call in subject.server.session.iter().flat_map(|session| &session.calls).filter(|call| call.failed) {
        for ((severity, title, _), pattern) in LEAKS.iter().zip(&*PATTERNS) {
            if let Some(leak) = pattern.find(&call.text) {
                findings.quote(*severity, Owner::Tool(&call.tool), title, &call.text, leak.range());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::{Call, Session};

    #[track_caller]
    fn check(text: &str, expected: Option<Severity>) {
        let session =
            Session { calls: vec![Call { tool: "get".into(), failed: true, text: text.into() }], ..Session::default() };
        assert_eq!(super::super::worst(&CHECK, session), expected);
    }

    #[test]
    fn internals_are_caught() {
        check("Cannot reach postgres://db.example.com/app", Some(Severity::Medium));
        check("TypeError\n    at run (index.js:10:5)", Some(Severity::Medium));
        check("Cannot open '/srv/app/data.db'", Some(Severity::Low));
        check("Not found: see https://example.com/app/help at 10:30", None);
    }
}
