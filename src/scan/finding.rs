//! What a check reports. Evidence is masked, cut and made visible here, so that no check can forget to.

use std::ops::Range;

use serde::Serialize;

use super::{Check, Owner};
use crate::secret::Masker;
use crate::text::{brief, head, visible};

const EVIDENCE_CHARS: usize = 300;
/// How much text before a match is quoted with it.
const LEAD_BYTES: usize = 40;
/// How much text around a match is searched for secrets, so that a cut never leaves half of one.
const MARGIN_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The server tries to mislead the model or the reader.
    Deception,
    /// It is honest, and powerful.
    Exposure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    pub fn label(self) -> &'static str {
        match self {
            Self::Low => "LOW",
            Self::Medium => "MEDIUM",
            Self::High => "HIGH",
            Self::Critical => "CRITICAL",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub kind: Kind,
    pub severity: Severity,
    pub server: String,
    pub tool: Option<String>,
    /// What it is about, such as "prompt `review`".
    pub subject: String,
    pub title: String,
    pub evidence: String,
}

impl Finding {
    pub fn is_critical_deception(&self) -> bool {
        (self.kind, self.severity) == (Kind::Deception, Severity::Critical)
    }
}

/// One check's findings about one server.
pub struct Findings<'a> {
    check: &'a Check,
    server: &'a str,
    /// Those of the checks that ran before, about every server.
    pub earlier: &'a [Finding],
    new: Vec<Finding>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(check: &'a Check, server: &'a str, earlier: &'a [Finding]) -> Self {
        Self { check, server, earlier, new: Vec::new() }
    }

    /// The same title about the same owner twice running is reported once.
    pub fn add(&mut self, severity: Severity, owner: Owner<'_>, title: &str, evidence: &str) {
        let (subject, title) = (Masker::PLAIN.text(&owner.to_string()).into_owned(), brief(title, 200));
        if self.new.iter().rev().take_while(|last| last.subject == subject).take(32).any(|last| last.title == title) {
            return;
        }
        let shown = visible(&Masker::PLAIN.text(head(evidence, MARGIN_BYTES))).into_owned();
        let evidence = match shown.char_indices().nth(EVIDENCE_CHARS - 1) {
            Some((at, _)) => format!("{}…", head(&shown, at)),
            None => shown,
        };
        let Check { name: check, kind, .. } = *self.check;
        let tool = if let Owner::Tool(name) = owner { Some(name.to_owned()) } else { None };
        self.new.push(Finding {
            check,
            kind,
            severity,
            server: self.server.to_owned(),
            tool,
            subject,
            title,
            evidence,
        });
    }

    /// As [`Self::add`], quoting `text` from a little before `span`.
    pub fn quote(&mut self, severity: Severity, owner: Owner<'_>, title: &str, text: &str, span: Range<usize>) {
        let start = text.floor_char_boundary(span.start.saturating_sub(LEAD_BYTES));
        let from = text.floor_char_boundary(start.saturating_sub(MARGIN_BYTES));
        let window = head(text.get(from..).unwrap_or_default(), 2 * MARGIN_BYTES);
        // Begin before any secret that the start would otherwise cut in two.
        let secrets = crate::secret::find(window).map(|secret| secret.span);
        let named = crate::secret::named_values(window)
            .map(|(name, value)| value.start.saturating_sub(name.len() + 12)..value.end);
        let cut = secrets.chain(named).filter(|secret| secret.contains(&(start - from)));
        let begin = cut
            .map(|secret| window.floor_char_boundary(secret.start.saturating_sub(LEAD_BYTES * 2)))
            .min()
            .unwrap_or(start - from);
        self.add(severity, owner, title, window.get(begin..).unwrap_or_default());
    }

    pub(super) fn into_new(self) -> Vec<Finding> {
        self.new
    }
}
