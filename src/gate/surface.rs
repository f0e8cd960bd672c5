//! What the gate knows of the live server: which items drifted, and whether that has stopped it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::{Cause, Gate, News, Sealed, Unfit};
use crate::audit::{Entry, Event};
use crate::json::Json;
use crate::lock::{Change, Declared, Drift, Grade, View};
use crate::matcher::Places;
use crate::mcp::{Persona, Section};
use crate::store::Refused;
use crate::time::Timestamp;

const MAX_ROOTS: usize = 64;

#[derive(Default)]
pub(super) struct Standing {
    withheld: BTreeMap<Section, BTreeSet<String>>,
    /// The lock that the server escalated against. Sealing again lifts the stop.
    stopped: Option<Arc<Sealed>>,
    roots: Vec<PathBuf>,
}

impl Standing {
    pub(super) fn is_stopped(&self, sealed: &Arc<Sealed>) -> bool {
        self.stopped.as_ref().is_some_and(|against| Arc::ptr_eq(against, sealed))
    }

    pub(super) fn is_withheld(&self, section: Section, name: &str) -> bool {
        self.withheld.get(&section).is_some_and(|names| names.contains(name))
    }
}

impl Gate {
    /// Whether an escalation has stopped the server.
    pub fn is_stopped(&self, sealed: &Arc<Sealed>) -> bool {
        self.standing.read().is_stopped(sealed)
    }

    /// At start, any drift refuses the server.
    pub fn accept_at_start(&self, sealed: &Sealed, view: &View) -> Result<(), Unfit> {
        let drift = sealed.lock.drift_in(view);
        if drift.grade().is_some() {
            return Err(self.unfit(Cause::Drift(drift)));
        }
        self.standing.write().withheld.clear();
        Ok(())
    }

    /// A server that passes has recovered from whatever stopped it from starting. Drift stays on record for sealing.
    pub async fn note_started(&self) {
        if let Err(error) = self.installation.store.clear_failures(&self.server).await {
            tracing::debug!("an old refusal stays on record: {error}");
        }
    }

    /// After start, what drifted is withheld, and an escalation stops the server.
    pub async fn accept_later(&self, sealed: &Arc<Sealed>, view: &View) {
        let mut changes = Vec::new();
        let (sound, drifted): (Vec<_>, Vec<_>) =
            view.declared.iter().partition(|live| self.sealed_form(sealed, live, &mut changes).is_some());
        // An item comes back only when it is seen in its sealed form, and not when it is merely not listed.
        for live in sound
            .into_iter()
            .filter(|live| !drifted.iter().any(|other| (other.section, &other.name) == (live.section, &live.name)))
        {
            self.standing.write().withheld.get_mut(&live.section).map(|names| names.remove(&live.name));
        }
        self.report(sealed, changes).await;
    }

    /// The wording to show for `live`. If it has none it is withheld, and added to `news` unless that is known.
    pub(super) fn sealed_form<'s>(
        &self,
        sealed: &'s Sealed,
        live: &Declared,
        news: &mut Vec<Change>,
    ) -> Option<&'s Value> {
        let change = match sealed.lock.check(live) {
            Ok(wording) => return Some(wording),
            Err(change) => *change,
        };
        // Only sealed names are kept: the rest cannot be called anyway, and a server could invent them without end.
        let is_sealed = sealed.lock.item(live.section, &live.name).is_some();
        let name = if is_sealed { live.name.clone() } else { String::new() };
        let is_new = self.standing.write().withheld.entry(live.section).or_default().insert(name);
        if is_new || !change.escalations.is_empty() {
            news.push(change);
        }
        None
    }

    pub(super) async fn report(&self, sealed: &Arc<Sealed>, changes: Vec<Change>) {
        let drift = Drift { changes };
        match drift.grade() {
            None => {}
            Some(Grade::Change) => {
                tracing::warn!("`{}` no longer matches its lock, and these are withheld:\n{drift}", self.server);
                for change in &drift.changes {
                    self.note_withheld("surface_changed", &change.to_string());
                }
            }
            Some(Grade::Escalation) if self.is_stopped(sealed) => {}
            Some(Grade::Escalation) => {
                self.standing.write().stopped = Some(sealed.clone());
                let unfit = self.unfit(Cause::Drift(drift));
                tracing::error!("{}", unfit.report());
                self.note_refusal(&unfit, None).await;
            }
        }
    }

    pub(super) fn note_withheld(&self, code: &str, detail: &str) {
        let entry =
            Entry { server: Some(&self.server), code: Some(code), detail: Some(detail), ..Entry::of(Event::Withhold) };
        self.installation.ledger.note(&entry);
    }

    /// Tells the ledger and the next `sint seal`, which then asks as `client` too.
    pub async fn note_refusal(&self, unfit: &Unfit, client: Option<Persona>) {
        let _ = self.installation.news.send(News::Refused(unfit.clone()));
        let (code, cause) = match &unfit.cause {
            Cause::Drift(drift) => {
                ("surface_changed", drift.changes.iter().map(|change| format!("{change}\n")).collect())
            }
            Cause::CannotTell(_) => ("cannot_tell", unfit.to_string()),
            _ => ("no_lock", unfit.to_string()),
        };
        let detail = Some(crate::text::head(cause.trim_end(), 4096));
        self.installation.ledger.note(&Entry {
            server: Some(&self.server),
            code: Some(code),
            detail,
            ..Entry::of(Event::Refuse)
        });
        let client = client.filter(|_| matches!(unfit.cause, Cause::Drift(_)));
        let refused =
            Refused { client, at: Timestamp::now(), cause: crate::text::head(&unfit.report(), 1 << 16).to_owned() };
        if let Err(error) = self.installation.store.add_refusal(&self.server, &refused).await {
            tracing::warn!("the refusal is not in the store: {error}");
        }
    }

    /// A server may resolve relative paths against any root that the client told it of.
    pub fn learn_roots(&self, answer: Json<'_>) {
        answer.texts("", &mut |key, text| {
            let url = (key == "uri").then(|| url::Url::parse(text).ok()).flatten();
            let Some(root) = url.filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok()) else {
                return;
            };
            let roots = &mut self.standing.write().roots;
            roots.retain(|known| *known != root);
            roots.truncate(MAX_ROOTS - 1);
            roots.insert(0, root);
        });
    }

    pub(super) fn places<'s>(&self, sealed: &'s Sealed) -> Cow<'s, Places> {
        let mut places = Cow::Borrowed(&sealed.places);
        for root in self.standing.read().roots.iter().filter(|root| !sealed.places.bases.contains(root)) {
            places.to_mut().bases.push(root.clone());
        }
        places
    }
}
