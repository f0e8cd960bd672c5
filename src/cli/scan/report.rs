//! A scan's outcome, for people and as JSON.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::cli::print::{self, BOLD, DIM, paint};
use crate::scan::{self, Finding, Kind, Report, Server, Severity, Tool};
use crate::text::{brief, visible};
use crate::tier::{Capability, Tier};
use crate::time::Timestamp;

const RULE: usize = 72;

pub struct Outcome {
    pub servers: Vec<Server>,
    pub report: Report,
    pub at: Timestamp,
}

impl Outcome {
    pub fn tools(&self) -> impl Iterator<Item = (&Server, &Tool)> {
        self.servers.iter().flat_map(|server| server.tools.iter().map(move |tool| (server, tool)))
    }

    /// The worst tool, or the worst deception. Exposure findings describe power that the tiers already count.
    pub fn risk(&self) -> Tier {
        let deceptions = self.report.findings.iter().filter(|finding| finding.kind == Kind::Deception);
        let tiers = self.tools().map(|(_, tool)| tool.assessment.tier);
        tiers.chain(deceptions.map(|finding| tier_like(finding.severity))).max().unwrap_or(Tier::T0)
    }

    fn names(&self) -> String {
        self.servers.iter().map(|server| server.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub fn json(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Row<'a> {
            name: &'a str,
            server: &'a str,
            tier: Tier,
            risk: &'static str,
            requires_approval: bool,
            reasons: &'a [String],
            capabilities: &'a BTreeSet<Capability>,
            outward: bool,
        }
        #[derive(Serialize)]
        struct Whole<'a> {
            server: String,
            scanned_at: Timestamp,
            overall_risk: &'static str,
            tools: Vec<Row<'a>>,
            findings: &'a [Finding],
            check_micros: std::collections::BTreeMap<&'static str, u128>,
        }
        let tools = self.tools().map(|(server, Tool { name, assessment, .. })| Row {
            name,
            server: &server.name,
            tier: assessment.tier,
            risk: assessment.tier.risk(),
            requires_approval: assessment.tier.needs_approval(),
            reasons: &assessment.reasons,
            capabilities: &assessment.capabilities,
            outward: assessment.outward,
        });
        let check_micros = self.report.timings.iter().map(|(check, took)| (*check, took.as_micros())).collect();
        Whole {
            server: self.names(),
            scanned_at: self.at,
            overall_risk: self.risk().risk(),
            tools: tools.collect(),
            findings: &self.report.findings,
            check_micros,
        }
    }

    pub fn text(&self) -> String {
        let several = self.servers.len() > 1;
        let name = |server: &Server, tool: &Tool| {
            brief(&if several { format!("{}/{}", server.name, tool.name) } else { tool.name.clone() }, 200)
        };
        let mut by_risk: Vec<_> = self.tools().collect();
        by_risk.sort_by_key(|(_, tool)| std::cmp::Reverse(tool.assessment.tier));
        let held = by_risk.iter().filter(|(_, tool)| tool.assessment.tier.needs_approval());

        let count = |tier| by_risk.iter().filter(|(_, tool)| tool.assessment.tier == tier).count();
        let summary =
            Tier::ALL.into_iter().rev().map(|tier| format!("{:<9} {}", format!("{}:", tier.risk()), count(tier)));
        let risky = held.flat_map(|(server, tool)| {
            let executes = tool.assessment.capabilities.contains(&Capability::Execute);
            let reasons = tool
                .assessment
                .reasons
                .iter()
                .map(String::as_str)
                .chain(executes.then_some("OWASP ASI05: unexpected code execution."));
            std::iter::once(format!("{} {}", badge(tool.assessment.tier), name(server, tool)))
                .chain(reasons.map(|reason| format!("    {reason}")))
        });
        let all = by_risk.iter().map(|(server, tool)| {
            let tier = tool.assessment.tier;
            format!(
                "{} {}{}",
                badge(tier),
                name(server, tool),
                if tier.needs_approval() { "  [HUMAN APPROVAL]" } else { "" }
            )
        });
        let rule = "=".repeat(RULE);
        [
            format!("{rule}\n  {}\n{rule}", paint(BOLD, "SINT MCP Security Scanner Report")),
            format!("  Server:       {}", visible(&self.names())),
            format!("  Scanned at:   {}", self.at),
            format!("  Total tools:  {}", by_risk.len()),
            format!("  Overall risk: {}", paint(print::tier_style(self.risk()), self.risk().risk())),
            section("Risk Summary:", summary),
            section("High-Risk Tools:", risky),
            section("All Tools:", all),
            section("Findings:", self.report.findings.iter().flat_map(|finding| finding_lines(finding, several))),
            section("Recommendations:", self.advice()),
            rule,
        ]
        .join("\n")
    }

    fn advice(&self) -> impl Iterator<Item = String> {
        let distrust = self.report.findings.iter().any(Finding::is_critical_deception);
        let held = self.tools().filter(|(_, tool)| tool.assessment.tier.needs_approval()).count();
        let first = match held {
            _ if distrust => "Do not use this server until its author has explained the critical findings.".to_owned(),
            0 => "Seal it with `sint add`, so that it cannot change unseen.".to_owned(),
            _ => format!(
                "Put it behind `sint add`: {} would then wait for approval.",
                crate::text::counted(held, "tool")
            ),
        };
        let found =
            scan::checks().filter(|check| self.report.findings.iter().any(|finding| finding.check == check.name));
        std::iter::once(first).chain(found.map(|check| check.advice.to_owned())).map(|advice| format!("- {advice}"))
    }
}

pub fn finding_lines(finding: &Finding, with_server: bool) -> impl Iterator<Item = String> {
    let Finding { check, severity, subject, title, evidence, .. } = finding;
    let server = if with_server { format!(" of {}", visible(&finding.server)) } else { String::new() };
    let evidence = (!evidence.is_empty()).then(|| paint(DIM, format_args!("    {evidence}")));
    std::iter::once(format!("{} {title} ({check}, {subject}{server})", badge(tier_like(*severity)))).chain(evidence)
}

fn tier_like(severity: Severity) -> Tier {
    match severity {
        Severity::Low => Tier::T0,
        Severity::Medium => Tier::T1,
        Severity::High => Tier::T2,
        Severity::Critical => Tier::T3,
    }
}

fn badge(tier: Tier) -> String {
    paint(print::tier_style(tier), format_args!("[{:<8}]", tier.risk()))
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("\n  {line}")).collect();
    format!("\n{}{}", paint(BOLD, title), if body.is_empty() { "\n  None." } else { &body })
}
