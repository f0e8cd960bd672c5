use serde_json::json;

use super::Truth::{Doubt, No, Yes};
use super::*;
use crate::json::Document;

fn check(test: &str, given: Value, arguments: Value, expected: Truth) {
    let places = Places { bases: vec![], homes: vec![], private: None, is_local: false, resolve: normalise };
    let document = Document::parse(arguments.to_string()).unwrap();
    let found = Test::new(test, &given).unwrap().on(&Values::of(Some(document.root()), "a.b"), &places);
    assert_eq!(found, expected, "{test} {given} on {arguments}");
}

fn on(test: &str, given: Value, value: Value, expected: Truth) {
    check(test, given, json!({"a": {"b": value}}), expected);
}

#[test]
fn a_value_of_another_type_is_in_doubt() {
    on("above", json!(500), json!(501), Yes);
    on("above", json!(500), json!(500), No);
    on("above", json!(500), json!("600"), Doubt);
    on("equals", json!(5), json!(5.0), Yes);
    on("equals", json!(9_007_199_254_740_992_u64), json!(9_007_199_254_740_993_u64), Doubt);
    on("one_of", json!(["x", "y"]), json!("y"), Yes);
    on("regex", json!("^x"), json!(true), Doubt);
}

#[test]
fn every_value_must_be_there_and_agree() {
    check("equals", json!(1), json!({"a": [{"b": 1}, {"b": [1, 1]}]}), Yes);
    check("equals", json!(1), json!({"a": [{"b": 1}, {"b": 2}]}), Doubt);
    check("equals", json!(1), json!({"a": [{"b": 1}, {}]}), Doubt);
    check("equals", json!(1), json!({"a": {"b": 1, "B": 2}}), Doubt);
    check("equals", json!(1), json!({"a": {"b": []}}), No);
}

#[test]
fn a_host_is_matched_whole_and_only_in_a_plain_url() {
    let host = |url: &str, expected| on("host", json!(["example.com", "*.Docs.example"]), json!(url), expected);
    host("https://EXAMPLE.com.:8443/x", Yes);
    host("https://a.docs.example/", Yes);
    host("https://example.com.evil.example/", No);
    host("https://notdocs.example/", No);
    host("https://example.com\\@evil.example/", Doubt);
    host("example.com", Doubt);
}

#[test]
fn a_path_is_normalised_first() {
    on("under", json!("/data"), json!("/data/./a/../b"), Yes);
    on("under", json!("/data"), json!("/data/../etc"), No);
    on("under", json!("/data"), json!("/database"), No);
    on("under", json!("/data"), json!("/data/%2e%2e/etc"), Doubt);
    on("under", json!("/data"), json!("b"), Doubt);
    on("under", json!("/data"), json!(r"/etc/a\..\..\data\b"), Doubt);
    on("glob", json!("/etc/**"), json!("/private/etc/x"), cfg!(target_os = "macos").into());
    on("glob", json!("/data/**"), json!("/data/../etc/x"), No);
    on("glob", json!("/data/**"), json!("/DATA/x"), if cfg!(target_os = "linux") { Doubt } else { Yes });
    on("glob", json!("notes/*"), json!("notes/../x"), Doubt);
}
