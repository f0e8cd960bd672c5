//! Reads the ledger's lines from either end, in bounded memory.

use std::io::{self, BufRead, Read};
use std::ops::Range;

/// With its newline. An entry may hold a whole call twice, so this is well above the usual `limits.message`.
pub(super) const MAX_LINE: u64 = 256 << 20;
const BLOCK: u64 = 256 * 1024;

pub(super) fn too_long() -> io::Error {
    io::Error::other(format!("a line is past the ledger's limit of {} MiB", MAX_LINE >> 20))
}

/// Puts the next line in `line`, with its newline. False at the end.
///
/// A last line without its end is what a crash or a full disk leaves. Its call never went, so it is left out.
pub(super) fn next_line(lines: impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let length = lines.take(MAX_LINE).read_until(b'\n', line)?;
    match line.ends_with(b"\n") {
        false if length as u64 == MAX_LINE => Err(too_long()),
        is_whole => Ok(is_whole),
    }
}

/// Calls `more` with each line, last first, until it returns false.
pub(super) fn lines_backwards<'a>(
    length: u64,
    read: impl Fn(Range<u64>) -> io::Result<Box<dyn BufRead + 'a>>,
    mut more: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    let fetch = |range: Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        read(range)?.read_exact(&mut bytes).map(|()| bytes)
    };
    let (mut end, mut line_end) = (length, length);
    while end > 0 {
        let start = end.saturating_sub(BLOCK);
        let block = fetch(start..end)?;
        for at in memchr::memrchr_iter(b'\n', &block).map(|newline| newline + 1).chain((start == 0).then_some(0)) {
            let line = start + at as u64..line_end;
            line_end = line.start.saturating_sub(1);
            // One that crosses blocks is read again once its length is known, so that an endless one is never held.
            let goes_on = match block.get(at..(line.end - start) as usize) {
                Some(line) => more(line.trim_ascii()),
                None if line.end - line.start >= MAX_LINE => return Err(too_long()),
                None => more(fetch(line)?.trim_ascii()),
            };
            if !goes_on {
                return Ok(());
            }
        }
        if line_end.saturating_sub(start) >= MAX_LINE {
            return Err(too_long());
        }
        end = start;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_back_whole_wherever_a_block_ends() {
        for long in [0, BLOCK - 4, BLOCK - 3, BLOCK - 2, BLOCK - 1, BLOCK, 2 * BLOCK + 1] {
            let (text, mut found) = (format!("a\n{}\nb\n", "x".repeat(long as usize)), Vec::new());
            let read =
                |range: Range<u64>| Ok(Box::new(&text.as_bytes()[range.start as usize..range.end as usize]) as _);
            let more = |line: &[u8]| {
                found.push(line.len() as u64);
                true
            };
            lines_backwards(text.len() as u64, read, more).unwrap();
            assert_eq!(found, [0, 1, long, 1]);
        }
    }
}
