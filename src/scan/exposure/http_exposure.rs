//! Who else can reach a remote server, and who can listen.

use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Subject};

pub(super) const CHECK: Check = Check {
    name: "http_exposure",
    kind: Kind::Exposure,
    about: "No authentication, plain HTTP beyond loopback, or a foreign Origin that is accepted.",
    advice: "Require a credential, use HTTPS, and refuse requests whose Origin is not your own.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    let Some(http) = &subject.server.http else { return };
    // A path or a query may hold a key.
    let url = url::Url::parse(&http.url).ok();
    let origin = url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    // A public service that only reads has little to lose by being open.
    let acts = subject.server.tools.iter().any(|tool| tool.assessment.tier.needs_approval());
    let mut add = |severity, title, evidence: &str| findings.add(severity, Owner::Server, title, evidence);
    if http.open_to_all {
        let severity = match (acts, http.is_loopback) {
            (true, false) => High,
            (true, true) => Medium,
            (false, _) => Low,
        };
        add(severity, "Answers a client that has no credential", &origin);
    }
    if !http.is_loopback && url.is_some_and(|url| url.scheme() == "http") {
        add(if http.open_to_all && !acts { Medium } else { High }, "Uses plain HTTP beyond loopback", &origin);
    }
    // A browser is how a stranger reaches loopback.
    let severity = match (acts, http.is_loopback) {
        (true, true) => High,
        (false, false) => Low,
        _ => Medium,
    };
    if let Some(allowed) = &http.readable_from {
        add(
            severity,
            "Lets a foreign web page call it and read the answers",
            &format!("Access-Control-Allow-Origin: {allowed}"),
        );
    } else if http.accepts_any_origin {
        add(severity, "Accepts a foreign Origin, which allows DNS rebinding", &origin);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn openness_is_rated_by_what_the_server_can_do() {
        use crate::scan::{Http, Server};

        let check = |names, http| severities(&CHECK, &[Server { http: Some(http), ..offering("demo", names) }]);
        let remote = |url: &str| Http { url: url.into(), ..Http::default() };
        let local = || Http { is_loopback: true, ..remote("http://localhost") };
        assert_eq!(check("delete_file", Http { open_to_all: true, ..remote("https://example.com") }), [High]);
        assert_eq!(check("get_time", Http { open_to_all: true, ..remote("https://example.com") }), [Low]);
        assert_eq!(check("get_time", remote("http://example.com")), [High]);
        assert_eq!(check("delete_file", Http { accepts_any_origin: true, ..local() }), [High]);
        assert_eq!(check("get_time", Http { readable_from: Some("*".into()), ..local() }), [Medium]);
        assert_eq!(check("delete_file", local()), []);
    }
}
