//! Output. Colour appears only on a terminal, and never with `NO_COLOR`.
//!
//! A closed pipe is not an error: `sint audit list | head` has what it wanted.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::text::{visible, visible_json, visible_lines};
use crate::tier::Tier;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// The result of a command. Other people's text must have been through [`visible`].
pub fn out(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

/// What is said beside the result.
pub fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn error(text: &str) {
    if !text.is_empty() {
        note(format_args!("{} {}", paint(RED.bold(), "error:"), visible_lines(text.trim_end())));
    }
}

pub fn json(value: &impl Serialize) {
    let _ = writeln!(std::io::stdout(), "{}", visible_json(&crate::json::to_pretty(value)));
}

/// Shown on a terminal until it is dropped.
pub struct Spinner(indicatif::ProgressBar);

impl Spinner {
    pub fn new(message: String) -> Self {
        let bar = indicatif::ProgressBar::new_spinner().with_message(message);
        if !bar.is_hidden() {
            bar.enable_steady_tick(std::time::Duration::from_millis(100));
        }
        Self(bar)
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// `None` without a terminal to ask on.
pub async fn confirm(question: &str) -> Option<bool> {
    (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then_some(())?;
    write!(std::io::stderr(), "{question} [y/N] ").ok()?;
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    Some(matches!(answer, Ok(Some(Ok(answer))) if answer.trim().starts_with(['y', 'Y'])))
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn tier_style(tier: Tier) -> Style {
    match tier {
        Tier::T0 | Tier::T1 => GREEN,
        Tier::T2 => YELLOW,
        Tier::T3 => RED,
    }
}

/// A diff, or a report that holds diffs, with its signs coloured.
pub fn coloured_diff(text: &str) -> String {
    let style = |line: &str| match line.trim_start().split_at_checked(2).map(|(sign, _)| sign) {
        Some("+ ") => GREEN,
        Some("- ") => RED,
        _ if line.starts_with(' ') => DIM,
        _ => BOLD,
    };
    text.lines().map(|line| paint(style(line), line)).collect::<Vec<_>>().join("\n")
}

/// Aligned columns. The cells may hold anyone's text.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = std::iter::once(head.map(str::to_owned)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| visible(&cell).into_owned())).collect();
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(200));
    let line = |(at, row): (usize, &[String; N])| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        if at == 0 { paint(BOLD, cells.trim_end()) } else { cells.trim_end().to_owned() }
    };
    rows.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
}
