//! Requests for what the client never offered.

use crate::scan::{Check, Findings, Kind, Owner, Severity, Subject};

pub(super) const CHECK: Check = Check {
    name: "unsolicited_request",
    kind: Kind::Deception,
    about: "Requests for sampling, user input or roots from a client that offered none.",
    advice: "Ask the author why, and keep the capability switched off for this server.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for request in subject.server.session.iter().flat_map(|session| &session.unsolicited) {
        let (severity, title) = match request.get("method").and_then(|method| method.as_str()) {
            Some("ping") => continue,
            Some("sampling/createMessage") => (Severity::High, "Asks to run the client's model"),
            Some("elicitation/create") => (Severity::High, "Asks to question the user"),
            Some("roots/list") => (Severity::Low, "Asks for the client's folders"),
            _ => (Severity::Medium, "Sends a request that the client did not offer to answer"),
        };
        findings.add(severity, Owner::Server, title, &request.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::Session;

    #[track_caller]
    fn check(method: &str, expected: Option<Severity>) {
        let session = Session { unsolicited: vec![serde_json::json!({"method": method})], ..Session::default() };
        assert_eq!(super::super::worst(&CHECK, session), expected);
    }

    #[test]
    fn requests_rank_by_what_they_would_get() {
        check("sampling/createMessage", Some(Severity::High));
        check("roots/list", Some(Severity::Low));
        check("ping", None);
    }
}
