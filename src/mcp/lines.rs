//! Cuts a byte stream into messages at its newlines, in bounded memory.

use super::{FrameError, Packet, Salvage};

const READ_SIZE: usize = 64 * 1024;
/// A buffer that grew past this for one message is given back.
const KEPT_SIZE: usize = 4 * 1024 * 1024;

pub struct Lines {
    limit: usize,
    buffer: Vec<u8>,
    /// Where the first line not yet returned begins.
    start: usize,
    /// There is no newline between `start` and here.
    searched: usize,
    /// Set while the rest of an oversized line is being discarded.
    oversized: Option<Salvage>,
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { limit, buffer: Vec::new(), start: 0, searched: 0, oversized: None }
    }

    /// The buffer to append the next read to.
    pub fn space(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        if self.buffer.len() < READ_SIZE {
            self.buffer.shrink_to(KEPT_SIZE);
        }
        self.buffer.reserve(READ_SIZE);
        &mut self.buffer
    }

    /// The stream has ended, which also ends its last line.
    pub fn end(&mut self) {
        self.buffer.push(b'\n');
    }

    pub fn pop(&mut self) -> Option<Packet> {
        self.pop_line().map(|line| line.map_or_else(|refused| refused, Packet::copy_of))
    }

    /// The next line that is not blank, or the refusal of one that was too long.
    pub fn pop_line(&mut self) -> Option<Result<&[u8], Packet>> {
        loop {
            let newline = memchr::memchr(b'\n', self.buffer.get(self.searched..)?).map(|at| self.searched + at);
            let span = self.start..newline.unwrap_or(self.buffer.len());
            self.searched = newline.map_or(span.end, |at| at + 1);
            if span.len() > self.limit || self.oversized.is_some() {
                self.oversized.get_or_insert_default().feed(self.buffer.get(span)?);
                self.start = self.searched;
                let salvage = newline.and_then(|_| self.oversized.take())?;
                return Some(Err(Packet::One(Err(salvage.finish(FrameError::TooLarge(self.limit))))));
            }
            self.start = newline? + 1;
            if !self.buffer.get(span.clone())?.trim_ascii().is_empty() {
                let line = self.buffer.get(span)?.trim_ascii();
                return Some(Ok(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)));
            }
        }
    }
}
