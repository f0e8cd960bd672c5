use super::*;
use crate::json::Document;

fn check(text: &str, masked: &str) {
    assert_eq!(Masker::new(["s3cr3t-value".to_owned(), "1".to_owned()]).text(text), masked);
}

fn unchanged(text: &str) {
    check(text, text);
}

fn masked_json(text: &str, limit: usize) -> (String, bool) {
    Masker::PLAIN.json(Document::parse(text).unwrap().root(), limit)
}

#[test]
fn known_formats_are_masked() {
    check(&format!("use ghp_{} here", "aB3".repeat(12)), "use [masked] here");
    check(&format!("id AKIA{}.", "Q7".repeat(8)), "id [masked].");
    check("postgres://app:hunter2@db/x", "postgres://app:[masked]@db/x");
    check("a -----BEGIN EC PRIVATE KEY-----\nxyz\n-----END EC PRIVATE KEY----- b", "a [masked] b");
    check(&format!("x{}", crate::key::SecretKey::generate().reveal()), "x[masked]");
}

#[test]
fn look_alikes_are_left() {
    unchanged("the task-runner-for-the-nightly-build-of-2027 is https://example.com:8080/a@b");
    unchanged("-----BEGIN CERTIFICATE-----");
    unchanged("a token is 1 word; pageToken=abc");
}

#[test]
fn named_and_given_values_are_masked() {
    check("API_KEY=abc other=1", "API_KEY=[masked] other=1");
    check(r#"{"password": "two words"}"#, r#"{"password": "[masked]"}"#);
    check("-H 'Authorization: Bearer abc' --token xyz", "-H 'Authorization: Bearer [masked]' --token [masked]");
    check("saw s3cr3t-value.", "saw [masked].");
    let words = ["--api-key", "abc", "--port", "80"].map(String::from);
    assert_eq!(Masker::PLAIN.words(&words), ["--api-key", MASK, "--port", "80"]);
}

#[test]
fn json_is_masked_by_key_and_stays_json_when_cut() {
    assert_eq!(masked_json(r#"{"n":1.50,"apiKey":["a"]}"#, 99), (r#"{"n":1.50,"apiKey":"[masked]"}"#.into(), false));
    assert_eq!(masked_json(r#"{"a":["0123456789",2],"b":3}"#, 10), (r#"{"a":["0123…"]}"#.into(), true));
}

#[test]
fn a_key_that_looks_masked_stays_apart_from_one_that_is() {
    let document = crate::json::Document::parse(r#"{"given-value":1,"[masked]#0":2,"a#0":3}"#).unwrap();
    let (masked, _) = Masker::new(["given-value".to_owned()]).json(document.root(), usize::MAX);
    assert_eq!(masked, r#"{"[masked]#0":1,"[masked]#0#1":2,"a#0":3}"#);
}

/// It would take hours if each prefix were followed to the end of the run.
#[test]
fn a_key_is_found_after_a_long_run_of_prefixes() {
    let key = crate::key::SecretKey::from_bytes(&[7; 32]).reveal();
    let run = "sint_key_sint_adm_".repeat(100_000);
    let text = format!("{run} {key}");
    let span = run.len() + 1..text.len();
    assert_eq!(find(&text).map(|secret| secret.span).collect::<Vec<_>>(), std::slice::from_ref(&span));
    assert_eq!(find_own(&text).collect::<Vec<_>>(), [span]);
}
