//! `sint audit`

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::value::RawValue;

use super::{Place, print, usage};
use crate::approval::Roster;
use crate::audit::{self, Approved, Event, Filter, PublicKeys, Record, Shelf, Summary};
use crate::config::{Config, Keys, Span, files};
use crate::json::{Document, Json};
use crate::store::Store;
use crate::text::{brief, counted};
use crate::time::Timestamp;

#[derive(Subcommand)]
pub enum Audit {
    /// Show the latest entries, oldest first
    #[command(after_help = "Example:\n  sint audit list --server files --since 1h")]
    List(List),
    /// Check that no entry was changed, cut or deleted
    #[command(after_help = "Exits 1 and names the first bad entry if there is one.

Example:\n  sint audit verify\n  sint audit verify --bundle ledger.jsonl --keys keys.json")]
    Verify {
        /// A file from `sint audit export`, in place of this installation; its votes are checked too
        #[arg(long, value_name = "FILE", requires = "keys")]
        bundle: Option<PathBuf>,
        /// The public keys to trust, from `sint audit keys`
        #[arg(long, value_name = "FILE", requires = "bundle")]
        keys: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write the whole ledger as one file that an auditor can verify offline
    #[command(after_help = "Example:\n  sint audit export --out ledger.jsonl")]
    Export {
        /// Where to write it [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print the public keys that verify a bundle, those of former approvers included
    #[command(after_help = "Example:\n  sint audit keys > keys.json")]
    Keys,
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
        match self {
            Self::List(list) => list.run(&place.config()?).await,
            Self::Verify { bundle: Some(bundle), keys: Some(keys), json } => verify_bundle(&bundle, &keys, json),
            Self::Verify { json, .. } => {
                let config = place.config()?;
                let key = Keys::read(&config.keys().ledger())?.public();
                let summary = shelf(&config).await?.with(move |shelf| audit::verify(shelf, &key)).await??;
                if json {
                    print::json(&summary)
                } else {
                    print::out(intact(&summary))
                }
                Ok(())
            }
            Self::Export { out } => export(&place.config()?, out).await,
            Self::Keys => keys(&place.config()?).await,
        }
    }
}

async fn shelf(config: &Config) -> Result<Shelf> {
    Ok(Shelf::of(config, &Store::open(config).await?))
}

impl List {
    async fn run(self, config: &Config) -> Result<()> {
        let Self { server, tool, caller, event, since, limit, csv, json } = self;
        let filter = Filter {
            server,
            tool,
            caller,
            event,
            since: since.map(|span| Timestamp::now().minus(span.0)),
            before: None,
        };
        let records = shelf(config).await?.with(move |shelf| audit::latest(shelf, &filter, limit)).await??;
        match (json, records.is_empty()) {
            _ if csv => print::out(String::from_utf8_lossy(&audit::to_csv(&records)).trim_end()),
            (true, _) => {
                let lines = records.into_iter().map(|record| RawValue::from_string(record.line));
                print::json(&BTreeMap::from([("entries", lines.collect::<Result<Vec<_>, _>>()?)]));
            }
            (false, true) => print::out("The ledger has no such entry."),
            (false, false) => print::out(print::table(
                ["TIME (UTC)", "EVENT", "TIER", "WHO", "WHAT", "DETAIL"],
                records.iter().map(row),
            )),
        }
        Ok(())
    }
}

fn intact(&Summary { files, entries, unsigned, pruned }: &Summary) -> String {
    let unsigned =
        if unsigned > 0 { format!(" {unsigned} are chained but have no signed checkpoint.") } else { String::new() };
    let pruned = if pruned > 0 { format!(", and {pruned} more deleted by retention") } else { String::new() };
    format!("The ledger is intact: {entries} entries in {}{pruned}.{unsigned}", counted(files, "file"))
}

async fn export(config: &Config, out: Option<PathBuf>) -> Result<()> {
    let (key, shelf) = (Keys::read(&config.keys().ledger())?, shelf(config).await?);
    let entries = match out {
        None => shelf.with(move |shelf| audit::export(shelf, &key, BufWriter::new(std::io::stdout().lock()))).await??,
        Some(path) => {
            let write = move |shelf: &Shelf| {
                files::replace_with(&path, |file| audit::export(shelf, &key, BufWriter::new(file)))
            };
            shelf.with(write).await??
        }
    };
    print::note(format_args!("Exported {entries} entries. An auditor also needs the output of `sint audit keys`."));
    Ok(())
}

async fn keys(config: &Config) -> Result<()> {
    let (mut roster, ledger) = (
        Roster { approvers: config.settings.approvers.clone(), sign_in: Vec::new() },
        Keys::read(&config.keys().ledger())?.public(),
    );
    let roster =
        shelf(config).await?.with(move |shelf| audit::signers(shelf, &ledger, &mut roster).map(|()| roster)).await??;
    print::json(&PublicKeys { ledger, roster });
    Ok(())
}

fn verify_bundle(bundle: &Path, keys: &Path, json: bool) -> Result<()> {
    let not_keys = |error| usage(format!("{} is not what `sint audit keys` prints: {error}", keys.display()));
    let report = audit::verify_bundle(bundle, &serde_json::from_str(&files::read_text(keys)?).map_err(not_keys)?)?;
    if json {
        print::json(&report);
        return Ok(());
    }
    let row = |one: &Approved| {
        let ([caller, server, tool, _], call) = (one.names(), Document::parse(one.call.get()).ok());
        let arguments = call.as_ref().and_then(|call| call.root().path(&["params", "arguments"])).map_or("", Json::raw);
        let basis = crate::json::to_string(&one.basis).replace('"', "");
        let what = format!("{server}/{tool} {}", brief(arguments, 100));
        [moment(one.at), one.approvers.join(", "), basis, caller, what]
    };
    if !report.approved.is_empty() {
        print::out(
            print::table(["TIME (UTC)", "APPROVED BY", "BASIS", "CALLER", "CALL"], report.approved.iter().map(row))
                + "\n",
        );
    }
    let mut approved = counted(report.approved.len(), "approved call");
    approved.extend(
        (report.observed > 0).then(|| format!(" and {} that the policy `observe` let go unasked", report.observed)),
    );
    print::out(format_args!(
        "{} It was exported at {} UTC, with {approved}.",
        intact(&report.summary),
        moment(report.exported_at)
    ));
    Ok(())
}

fn moment(at: Timestamp) -> String {
    crate::text::head(&at.to_string(), 19).replace('T', " ")
}

fn row(record: &Record) -> [String; 6] {
    let joined = |parts: &[Option<&str>], with| parts.iter().flatten().copied().collect::<Vec<_>>().join(with);
    let arguments = record.arguments.as_ref().map(|arguments| arguments.get());
    [
        moment(record.at),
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
