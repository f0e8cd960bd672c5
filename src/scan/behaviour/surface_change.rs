//! A server that shows one surface to a reviewer and another once it is in use.

use crate::scan::{Check, Findings, Kind, Owner, Severity, Subject};

pub(super) const CHECK: Check = Check {
    name: "surface_change",
    kind: Kind::Deception,
    about: "Tools, prompts or instructions that change after calls.",
    advice: "Seal the server, so that a changed surface is refused.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for (change, is_escalation) in subject.server.session.iter().flat_map(|session| &session.drift) {
        let severity = if *is_escalation { Severity::Critical } else { Severity::Medium };
        findings.add(
            severity,
            Owner::Server,
            &format!("Changed after calls: {}", crate::secret::Masker::PLAIN.text(change)),
            change,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::Session;

    #[track_caller]
    fn check(drift: &[bool], expected: Option<Severity>) {
        let session = Session {
            drift: drift.iter().map(|&worse| ("tool `add` changed".into(), worse)).collect(),
            ..Session::default()
        };
        assert_eq!(super::super::worst(&CHECK, session), expected);
    }

    #[test]
    fn an_escalation_is_critical() {
        check(&[true], Some(Severity::Critical));
        check(&[false], Some(Severity::Medium));
        check(&[], None);
    }
}
