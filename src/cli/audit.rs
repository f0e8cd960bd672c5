//! `sint audit`

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::value::RawValue;

use super::{Place, print};
use crate::audit::{self, Event, Filter, Record};
use crate::config::{Keys, Span};
use crate::store::Store;
use crate::text::{brief, counted};
use crate::time::Timestamp;

#[derive(Subcommand)]
pub enum Audit {
    /// Show the latest entries, oldest first
    #[command(after_help = "Example:\n  sint audit list --server files --since 1h")]
    List(List),
    /// Check that no entry was changed, cut or deleted
    #[command(after_help = "Exits 1 and names the first bad entry if there is one.\n\nExample:\n  sint audit verify")]
    Verify {
        /// Print the counts as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct List {
    /// Only this server
    #[arg(long)]
    server: Option<String>,
    /// Only this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only this caller
    #[arg(long)]
    caller: Option<String>,
    /// Only this kind of entry
    #[arg(long, value_enum)]
    event: Option<Event>,
    /// Only the last stretch of time, such as 2h
    #[arg(long, value_name = "SPAN")]
    since: Option<Span>,
    /// At most this many
    #[arg(long, short = 'n', default_value = "100")]
    limit: usize,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print the entries as they are in the ledger
    #[arg(long)]
    json: bool,
}

impl Audit {
    pub async fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        match self {
            Self::List(List { server, tool, caller, event, since, limit, csv, json }) => {
                let since = since.map(|span| Timestamp::now().minus(span.0));
                let records = audit::latest(
                    &config.layout.audit(),
                    &Filter { server, tool, caller, event, since, before: None },
                    limit,
                )?;
                match (json, records.is_empty()) {
                    _ if csv => print::out(String::from_utf8_lossy(&audit::to_csv(&records)).trim_end()),
                    (true, _) => {
                        let lines = records.into_iter().map(|record| RawValue::from_string(record.line));
                        print::json(&std::collections::BTreeMap::from([(
                            "entries",
                            lines.collect::<Result<Vec<_>, _>>()?,
                        )]));
                    }
                    (false, true) => print::out("The ledger has no such entry."),
                    (false, false) => print::out(print::table(
                        ["TIME (UTC)", "EVENT", "TIER", "WHO", "WHAT", "DETAIL"],
                        records.iter().map(row),
                    )),
                }
            }
            Self::Verify { json } => {
                let key = Keys::read(&config.keys().ledger())?.public();
                let summary =
                    audit::verify(&config.layout.audit(), Store::open(&config).await?.checkpoints().await?, &key)?;
                let unsigned = match summary.unsigned {
                    0 => String::new(),
                    count => format!(" The last {count} are chained but have no signed checkpoint yet."),
                };
                let pruned = Some(summary.pruned)
                    .filter(|count| *count > 0)
                    .map(|count| format!(", and {count} more deleted by retention"));
                let files = counted(summary.files, "file") + &pruned.unwrap_or_default();
                if json {
                    print::json(&summary)
                } else {
                    print::out(format_args!("The ledger is intact: {} entries in {files}.{unsigned}", summary.entries))
                }
            }
        }
        Ok(())
    }
}

fn row(record: &Record) -> [String; 6] {
    let joined = |parts: &[Option<&str>], with| parts.iter().flatten().copied().collect::<Vec<_>>().join(with);
    let arguments = record.arguments.as_ref().map(|arguments| arguments.get());
    [
        crate::text::head(&record.at.to_string(), 19).replace('T', " "),
        crate::json::to_string(&record.event).replace('"', ""),
        record.tier.map(|tier| tier.to_string()).unwrap_or_default(),
        record.caller.clone().or(record.by.clone()).unwrap_or_default(),
        brief(&joined(&[record.server.as_deref(), record.tool.as_deref(), record.method.as_deref()], "/"), 60),
        brief(
            &joined(&[record.code.as_deref(), record.approval.as_deref(), record.detail.as_deref(), arguments], " "),
            100,
        ),
    ]
}
