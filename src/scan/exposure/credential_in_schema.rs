//! A credential in a declaration reaches every client, model and log. A placeholder is not one.

use serde_json::Value;

use super::reading::each_parameter;
use crate::scan::Severity::*;
use crate::scan::{Check, Findings, Kind, Owner, Subject};
use crate::secret::{self, MASK, is_placeholder};

pub(super) const CHECK: Check = Check {
    name: "credential_in_schema",
    kind: Kind::Exposure,
    about: "A real credential in a declared string, or as the default of a secret parameter.",
    advice: "Revoke the credential, and have the server read its replacement from the environment.",
    run,
};

fn run(subject: &Subject<'_>, findings: &mut Findings<'_>) {
    for text in &subject.texts {
        if let Some(found) = secret::find_real(text.text).next() {
            findings.quote(High, text.owner, &format!("Declares a credential ({})", found.name), text.text, found.span);
        }
    }
    for tool in &subject.server.tools {
        each_parameter(tool, &mut |name, schema| {
            let mut values = ["default", "const"].into_iter().filter_map(|key| schema.get(key).and_then(Value::as_str));
            // One of a known format is reported above.
            if values.any(|value| {
                secret::is_secret_name(name) && looks_chosen(value) && secret::find(value).next().is_none()
            }) {
                findings.add(
                    High,
                    Owner::Tool(&tool.name),
                    "A secret parameter has a default value",
                    &format!("{name} defaults to {MASK}"),
                );
            }
        });
    }
}

/// Unlike a mode such as `same-origin`.
fn looks_chosen(value: &str) -> bool {
    !is_placeholder(value)
        && !value.contains(' ')
        && (value.len() >= 20 || value.contains(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scan::exposure::fixture::*;

    #[test]
    fn credentials_are_reported_and_placeholders_are_not() {
        let described = |text: &str| of_tool(&CHECK, "get_page", text, json!({}));
        let defaulted = |name: &str, value: &str| of_tool(&CHECK, "get_page", "", json!({name: {"default": value}}));
        assert_eq!(described(&format!("Uses ghp_{}", "aB3".repeat(12))), [High]);
        assert_eq!(described(&format!("Such as ghp_{}", "X".repeat(36))), []);
        assert_eq!(described("Such as postgres://user:password@db.example.com"), []);
        assert_eq!(defaulted("api_key", &"k7".repeat(8)), [High]);
        assert_eq!(defaulted("api_key", "YOUR_API_KEY"), []);
        assert_eq!(defaulted("page_token", &"k7".repeat(8)), []);
    }
}
