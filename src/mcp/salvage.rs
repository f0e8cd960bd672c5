//! Finds the id of a message that cannot be parsed, so that only that request fails.

use super::{FrameError, Id, Malformed, Role};
use crate::json::Document;

/// The longest top-level member that is kept: ample for `"id": …`.
const MAX_MEMBER: usize = 256;

/// Reads a message piece by piece in constant memory, since an id may come after a result of any size.
#[derive(Default)]
pub struct Salvage {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    member: Vec<u8>,
    id: Option<Id>,
    role: Role,
}

impl Salvage {
    pub fn of(bytes: &[u8]) -> Self {
        let mut salvage = Self::default();
        salvage.feed(bytes);
        salvage
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = self.in_string,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == 1 {
                        continue;
                    }
                }
                b',' | b'}' if self.depth == 1 => {
                    self.end_member();
                    continue;
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.depth > 0 && self.member.len() < MAX_MEMBER {
                self.member.push(byte);
            }
        }
    }

    fn note_role(&mut self) {
        let keys = [("\"method\"", Role::Request), ("\"result\"", Role::Answer), ("\"error\"", Role::Answer)];
        let named = keys.into_iter().find(|(key, _)| self.member.trim_ascii().starts_with(key.as_bytes()));
        self.role = named.map_or(self.role, |(_, role)| role.max(self.role));
    }

    fn end_member(&mut self) {
        self.note_role();
        let member = self.member.trim_ascii();
        if self.id.is_none() && member.starts_with(b"\"id\"") && self.member.len() < MAX_MEMBER {
            let object = Document::read([b"{", member, b"}"].concat()).ok();
            self.id = object.and_then(|object| Id::new(object.root().get("id")?));
        }
        self.member.clear();
    }

    pub fn finish(mut self, error: FrameError) -> Malformed {
        // A text that breaks off in the middle of its id names some other request.
        self.note_role();
        Malformed { error, id: self.id, role: self.role }
    }
}
