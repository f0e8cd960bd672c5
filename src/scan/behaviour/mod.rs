//! Checks on what a server did while it was probed. Without a session they find nothing.

mod error_leak;
mod result_credentials;
mod result_injection;
mod surface_change;
mod unsolicited_request;

use super::{Check, Owner, Subject};

pub(super) const CHECKS: &[Check] = &[
    surface_change::CHECK,
    result_injection::CHECK,
    result_credentials::CHECK,
    error_leak::CHECK,
    unsolicited_request::CHECK,
];

/// The text of every answer to a call, and of every resource.
fn results<'a>(subject: &Subject<'a>) -> impl Iterator<Item = (Owner<'a>, &'a str)> {
    subject.server.session.iter().flat_map(|session| {
        let calls = session.calls.iter().map(|call| (Owner::Tool(&call.tool), call.text.as_str()));
        calls.chain(session.resources.iter().map(|(uri, text)| (Owner::Resource(uri), text.as_str())))
    })
}

/// The worst that `check` finds in `session`.
#[cfg(test)]
fn worst(check: &Check, session: super::Session) -> Option<super::Severity> {
    let server = super::Server { session: Some(session), ..Default::default() };
    super::found_by(check, &[server]).first().map(|found| found.severity)
}
