//! Takes a login's secrets out of what its server sends, before anything else reads it.

use memchr::memmem::find;

use crate::json::{self, Document, Json};
use crate::secret::Masker;

/// A token that has been replaced may stay valid for a while, so the last few are remembered.
const REMEMBERED: usize = 24;

#[derive(Clone, Default)]
pub struct Echoes {
    secrets: Vec<String>,
}

impl Echoes {
    pub fn learn(&mut self, secret: &str) {
        // The second is how some encoders spell it in JSON that is itself the text of a result.
        for spelling in [secret.to_owned(), secret.replace('/', "\\/")] {
            self.secrets.retain(|known| *known != spelling);
            self.secrets.insert(0, spelling);
        }
        self.secrets.truncate(REMEMBERED);
    }

    /// A message with no secret in it comes back as it was.
    pub fn removed_from(&self, message: Vec<u8>) -> Vec<u8> {
        let has = |text: &str| find(&message, text.as_bytes()).is_some();
        if self.secrets.is_empty() || !(self.secrets.iter().any(|secret| has(secret)) || has("\\u00") || has("\\/")) {
            return message;
        }
        let masker = Masker::new(self.secrets.iter().cloned());
        let without = |string: Json<'_>| {
            let text = string.as_str()?;
            let masked = masker.given_only(&text);
            (masked != text).then(|| string.replace_with(json::to_string(&masked)))
        };
        match Document::read(message) {
            Ok(document) => {
                let edits = document.root().strings().filter_map(without).collect();
                document.edited(edits).into_bytes()
            }
            // The sound members of a broken batch would be passed on with their escapes unread.
            Err((_, bytes)) if bytes.trim_ascii_start().starts_with(b"[") => Vec::new(),
            Err((_, bytes)) => masker.given_only(&String::from_utf8_lossy(&bytes)).into_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(sent: &str, passed: &str) {
        let mut echoes = Echoes::default();
        ["old-token", "new/token"].into_iter().for_each(|token| echoes.learn(token));
        assert_eq!(String::from_utf8(echoes.removed_from(sent.into())).unwrap(), passed);
    }

    #[test]
    fn a_token_goes_however_it_is_spelled_and_the_rest_stays() {
        check(r#"{"a": "\u0041 token", "n": 1.0}"#, r#"{"a": "\u0041 token", "n": 1.0}"#);
        check(r#"{"old-token": "Bearer new/token", "n": 1.0}"#, r#"{"[masked]": "Bearer [masked]", "n": 1.0}"#);
        check(r#"["\u006fld-token", "new\/token", "new\\/token"]"#, r#"["[masked]", "[masked]", "[masked]"]"#);
        check("<p>old-token</p>", "<p>[masked]</p>");
        check(r#"[{"a": 1, "a": 2}, "\u006fld-token"]"#, "");
    }
}
