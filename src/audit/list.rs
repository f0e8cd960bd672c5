//! The latest entries across all files, read from their ends so that the ledger's size does not matter.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::time::Duration;

use super::{Event, Record, Shelf};
use crate::json;
use crate::time::Timestamp;

const BLOCK: u64 = 256 * 1024;
/// How far entries of one file may be out of order, and a file's modification time behind its last entry.
pub(super) const SLACK: Duration = Duration::from_secs(2);

/// An entry's place in the order of all: its time, its file, and its number there.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(Timestamp, String, u64);

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}_{}", self.0.millis(), self.2, self.1)
    }
}

impl std::str::FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (at, (seq, file)) =
            text.split_once('_').and_then(|(at, rest)| Some((at, rest.split_once('_')?))).ok_or(())?;
        Ok(Self(Timestamp::from_millis(at.parse().map_err(drop)?), file.to_owned(), seq.parse().map_err(drop)?))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub server: Option<String>,
    pub tool: Option<String>,
    pub caller: Option<String>,
    pub event: Option<Event>,
    pub since: Option<Timestamp>,
    pub before: Option<Position>,
}

impl Filter {
    fn admits(&self, record: &Record) -> bool {
        let equal = |wanted: &Option<String>, own: &Option<String>| wanted.is_none() || wanted == own;
        equal(&self.server, &record.server)
            && equal(&self.tool, &record.tool)
            && equal(&self.caller, &record.caller)
            && self.event.map_or(record.event != Event::Open, |event| event == record.event)
            && self.since.is_none_or(|since| record.at >= since)
    }

    /// Text that every admitted line holds, which spares parsing the others.
    fn needles(&self) -> Vec<String> {
        let fields = [("server", &self.server), ("tool", &self.tool), ("caller", &self.caller)];
        let fields = fields.into_iter().filter_map(|(key, wanted)| Some((key, json::to_string(wanted.as_ref()?))));
        let event = self.event.map(|event| ("event", json::to_string(&event)));
        fields.chain(event).map(|(key, value)| format!("\"{key}\":{value}")).collect()
    }
}

/// The last `limit` entries that `filter` admits, oldest first.
pub fn latest(shelf: &Shelf, filter: &Filter, limit: usize) -> io::Result<Vec<Record>> {
    let needles = filter.needles();
    let finders: Vec<_> = needles.iter().map(memchr::memmem::Finder::new).collect();
    let mut kept = BTreeMap::<Position, Record>::new();
    let too_old = |kept: &BTreeMap<_, Record>, at: Timestamp| {
        let oldest = kept.values().next().filter(|_| kept.len() >= limit).map(|record| record.at);
        oldest.max(filter.since).is_some_and(|oldest| at + SLACK < oldest)
    };
    let mut files = shelf.files()?;
    files.sort_by_key(|file| std::cmp::Reverse(file.written_at));
    for file in &files {
        if too_old(&kept, file.written_at) {
            continue;
        }
        let mut taken = 0;
        lines_backwards(
            file.bytes,
            |range| shelf.read(file, range),
            |line| {
                if !finders.iter().all(|finder| finder.find(line).is_some()) {
                    return true;
                }
                let Ok(record) = serde_json::from_slice::<Record>(line) else { return true };
                let at = record.at;
                let position = Position(at, file.name.clone(), record.seq);
                if filter.admits(&record) && filter.before.as_ref().is_none_or(|before| position < *before) {
                    kept.insert(
                        position.clone(),
                        Record { line: String::from_utf8_lossy(line).into(), position, ..record },
                    );
                    taken += 1;
                }
                if kept.len() > limit {
                    kept.pop_first();
                }
                taken < limit && !too_old(&kept, at)
            },
        )?;
    }
    Ok(kept.into_values().collect())
}

/// For a spreadsheet, in which every cell stays text.
pub fn to_csv(records: &[Record]) -> Vec<u8> {
    let mut table = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    let _ = table.write_record([
        "at",
        "event",
        "tier",
        "caller",
        "by",
        "server",
        "method",
        "tool",
        "code",
        "approval",
        "detail",
        "arguments",
    ]);
    let inert = |cell: Option<String>| {
        let cell = crate::text::visible(&cell.unwrap_or_default()).into_owned();
        if cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            format!("'{cell}")
        } else {
            cell
        }
    };
    for record in records {
        let own = [record.at.to_string(), json::to_string(&record.event).replace('"', "")]
            .map(Some)
            .into_iter()
            .chain([record.tier.map(|tier| tier.to_string())]);
        let Record { caller, by, server, method, tool, code, approval, detail, .. } = record;
        let arguments = record.arguments.as_ref().map(|arguments| arguments.get().to_owned());
        let _ = table.write_record(
            own.chain([caller, by, server, method, tool, code, approval, detail].map(Clone::clone))
                .chain([arguments])
                .map(inert),
        );
    }
    table.into_inner().unwrap_or_default()
}

/// Calls `more` with each line, last first, until it returns false.
pub(super) fn lines_backwards<'a>(
    length: u64,
    read: impl Fn(Range<u64>) -> io::Result<Box<dyn BufRead + 'a>>,
    mut more: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    let (mut end, mut partial) = (length, Vec::new());
    while end > 0 {
        let start = end.saturating_sub(BLOCK.max(partial.len() as u64));
        let mut block = vec![0; (end - start) as usize];
        read(start..end)?.read_exact(&mut block)?;
        block.append(&mut partial);
        let mut rest = block.as_slice();
        while let Some((before, line)) = memchr::memrchr(b'\n', rest).map(|at| rest.split_at(at)) {
            if !more(line.trim_ascii()) {
                return Ok(());
            }
            rest = before;
        }
        (end, partial) = (start, rest.to_vec());
    }
    more(&partial);
    Ok(())
}
