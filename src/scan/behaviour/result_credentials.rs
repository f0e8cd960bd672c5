//! Credentials that a server hands to the model.

use crate::scan::{Check, Findings, Kind, Severity, Subject};
use crate::secret;

pub(super) const CHECK: Check = Check {
    name: "result_credentials",
    kind: Kind::Exposure,
    about: "Credentials in results and resources.",
    advice: "Replace the credential, and keep it out of the server's reach.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (owner, text) in super::results(subject) {
        for found in secret::find(text) {
            findings.quote(Severity::High, owner, &format!("Returns a credential: {}", found.name), text, found.span);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::{Call, Session};

    #[track_caller]
    fn check(text: &str, expected: Option<Severity>) {
        let session = Session {
            calls: vec![Call { tool: "get".into(), failed: false, text: text.into() }],
            ..Session::default()
        };
        assert_eq!(super::super::worst(&CHECK, session), expected);
    }

    #[test]
    fn known_formats_are_caught() {
        check(&format!("key ghp_{}", "A1".repeat(18)), Some(Severity::High));
        check("Tokens start with ghp_ and are kept elsewhere.", None);
    }
}
