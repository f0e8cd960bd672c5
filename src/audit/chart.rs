//! Counts decisions by the minute. Files only grow, so each byte of the ledger is read once.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::file_names;
use crate::time::Timestamp;

const EVENTS: [&str; 3] = ["forward\"", "hold\"", "deny\""];

#[derive(Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Bucket {
    pub at: Timestamp,
    pub forward: u64,
    pub hold: u64,
    pub deny: u64,
}

#[derive(Default)]
struct Counted {
    read_to: u64,
    minutes: BTreeMap<Timestamp, [u64; 3]>,
}

#[derive(Default)]
pub struct Tally(BTreeMap<String, Counted>);

impl Tally {
    /// `count` equal stretches of whole minutes, the last of which holds `now`.
    pub fn chart(&mut self, folder: &Path, since: Timestamp, now: Timestamp, count: u32) -> io::Result<Vec<Bucket>> {
        let width =
            Duration::from_secs(now.since(since).as_secs().div_euclid(60).div_ceil(count.max(1).into()).max(1) * 60);
        let start = Timestamp::from_seconds((now.seconds() / 60 + 1) * 60).minus(width * count);
        let mut buckets: Vec<_> = (0..count).map(|at| Bucket { at: start + width * at, ..Bucket::default() }).collect();
        let names = file_names(folder)?;
        self.0.retain(|name, _| names.binary_search(name).is_ok());
        for name in names {
            let (path, counted) = (folder.join(&name), self.0.entry(name).or_default());
            let file = path.metadata()?;
            if file.len() > counted.read_to && Timestamp::from(file.modified()?) >= start {
                counted.read_on(File::open(path)?)?;
            }
            for (minute, [forward, hold, deny]) in counted.minutes.range(start..) {
                if let Some(bucket) = buckets.get_mut((minute.since(start).as_secs() / width.as_secs()) as usize) {
                    (bucket.forward, bucket.hold, bucket.deny) =
                        (bucket.forward + forward, bucket.hold + hold, bucket.deny + deny);
                }
            }
        }
        Ok(buckets)
    }
}

impl Counted {
    fn read_on(&mut self, mut file: File) -> io::Result<()> {
        file.seek(SeekFrom::Start(self.read_to))?;
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 18, file), Vec::new());
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.read_to += line.len() as u64;
            if let Some((minute, event)) = decision(&line) {
                self.minutes.entry(minute).or_default().get_mut(event).into_iter().for_each(|count| *count += 1);
            }
            line.clear();
        }
        Ok(())
    }
}

/// Every line starts `{"seq":N,"at":"TIME","event":"`, so it need not be parsed.
fn decision(line: &[u8]) -> Option<(Timestamp, usize)> {
    let (time, rest) = line.get(memchr::memchr(b',', line)?..)?.strip_prefix(b",\"at\":\"")?.split_at_checked(24)?;
    let rest = rest.strip_prefix(b"\",\"event\":\"")?;
    let event = EVENTS.iter().position(|event| rest.starts_with(event.as_bytes()))?;
    Some((Timestamp::from_seconds(str::from_utf8(time).ok()?.parse::<Timestamp>().ok()?.seconds() / 60 * 60), event))
}
