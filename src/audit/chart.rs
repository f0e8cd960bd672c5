//! Counts decisions by the minute. Files only grow, so each byte of the ledger is read once.

use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::time::Duration;

use serde::Serialize;

use super::Shelf;
use super::lines::next_line;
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
    pub fn chart(&mut self, shelf: &Shelf, since: Timestamp, now: Timestamp, count: u32) -> io::Result<Vec<Bucket>> {
        let width =
            Duration::from_secs(now.since(since).as_secs().div_euclid(60).div_ceil(count.max(1).into()).max(1) * 60);
        let start = Timestamp::from_seconds((now.seconds() / 60 + 1) * 60).minus(width * count);
        let mut buckets: Vec<_> = (0..count).map(|at| Bucket { at: start + width * at, ..Bucket::default() }).collect();
        let files = shelf.files()?;
        self.0.retain(|name, _| files.binary_search_by_key(&name, |file| &file.name).is_ok());
        for file in files {
            let counted = self.0.entry(file.name.clone()).or_default();
            if file.bytes > counted.read_to && file.written_at >= start {
                counted.read_on(shelf.read(&file, counted.read_to..file.bytes)?)?;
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
    fn read_on(&mut self, mut lines: impl BufRead) -> io::Result<()> {
        let mut line = Vec::new();
        while next_line(&mut lines, &mut line)? {
            self.read_to += line.len() as u64;
            if let Some((minute, event)) = decision(&line) {
                self.minutes.entry(minute).or_default().get_mut(event).into_iter().for_each(|count| *count += 1);
            }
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
