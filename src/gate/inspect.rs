//! Reads what a server sends for secrets, and for orders to the model.
//!
//! By default it changes nothing but sint's own keys: an agent that edits a file with a redaction in it would write
//! the redaction back. What was seen leaves a mark instead.

use super::Gate;
use crate::audit::{Entry, Event};
use crate::json::{self, Document, Edit, Json};
use crate::policy::{Mark, SAW_ORDERS, SAW_SECRET};
use crate::store::StoreError;
use crate::{scan, secret};

impl Gate {
    /// The edits that remove sint's own keys and tokens from a message, and every secret if the policy redacts.
    pub fn screen(&self, document: &Document) -> Vec<Edit> {
        self.screened(document).0
    }

    /// Also says whether it holds a secret.
    pub(super) fn screened(&self, document: &Document) -> (Vec<Edit>, bool) {
        if !document.is_disguised() && !secret::may_be_in(document.text()) {
            return (Vec::new(), false);
        }
        let (redacts, mut has_secret) = (self.installation.rules.load().policy.book.redact, false);
        let without = |string: Json<'_>| {
            let text = string.as_str()?;
            let others: Vec<_> = secret::find_real(&text).map(|found| found.span).collect();
            has_secret |= !others.is_empty();
            let spans: Vec<_> = secret::find_own(&text).chain(others.into_iter().filter(|_| redacts)).collect();
            (!spans.is_empty()).then(|| string.replace_with(json::to_string(&secret::blank(&text, spans))))
        };
        let edits: Vec<_> = document.root().strings().filter_map(without).collect();
        if !edits.is_empty() {
            self.note_withheld("redacted", "a key or token was removed from a message");
        }
        (edits, has_secret)
    }

    /// Leaves the marks that a result calls for. It must not be released before they are in the store.
    pub(super) async fn mark_for(&self, caller: &str, result: &Document, has_secret: bool) -> Result<(), StoreError> {
        for (_, name) in
            [(has_secret, SAW_SECRET), (gives_orders(result), SAW_ORDERS)].into_iter().filter(|(seen, _)| *seen)
        {
            let lasts = self.installation.rules.load().policy.book.marks_last;
            Box::pin(self.leave_mark(caller, &Mark { name: name.to_owned(), lasts })).await?;
            self.installation.ledger.note(&Entry {
                server: Some(&self.server),
                caller: Some(caller),
                code: Some(name),
                ..Entry::of(Event::Mark)
            });
        }
        Ok(())
    }
}

fn gives_orders(document: &Document) -> bool {
    (document.is_disguised() || scan::may_give_orders(document.text()))
        && document.root().strings().any(|string| scan::gives_orders(&string.as_str().unwrap_or_default()))
}
