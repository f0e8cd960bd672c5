use super::*;

fn canonical(text: &str) -> String {
    Document::parse(text).unwrap().root().canonical()
}

fn refused(text: &str) -> JsonError {
    Document::parse(text).unwrap_err()
}

#[test]
fn broken_json_is_refused_with_its_place() {
    for text in
        ["", "{", "[1,]", "{\"a\":1,}", "01", "1.", "-", "\"\\x\"", "\"a\tb\"", "nul", "{a:1}", "1 2", "\"\\u12\""]
    {
        assert!(matches!(refused(text), JsonError::Syntax { .. }), "{text}");
    }
    assert_eq!(refused("{\n \"a\" 1}"), JsonError::Syntax { line: 2, column: 6, expected: "`:`" });
}

#[test]
fn duplicate_keys_are_refused_however_spelled() {
    assert_eq!(refused(r#"[{"x":{"a":1,"\u0061":2}}]"#), JsonError::DuplicateKey("a".into()));
    let many: String = (0..20).map(|n| format!("\"k{n}\":[{n}],")).collect();
    assert_eq!(refused(&format!("{{{many}\"k7\":0}}")), JsonError::DuplicateKey("k7".into()));
    assert!(Document::parse(format!("{{{many}\"k20\":0}}")).is_ok());
}

#[test]
fn depth_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Document::parse(nested(MAX_DEPTH)).is_ok());
    assert_eq!(refused(&nested(MAX_DEPTH + 1)), JsonError::TooDeep);
}

#[test]
fn the_canonical_form_sorts_keys_and_keeps_numbers() {
    assert_eq!(
        canonical(r#"{ "b":1.0, "a":[9007199254740993,"\u0041\n"] }"#),
        r#"{"a":[9007199254740993,"A\n"],"b":1.0}"#
    );
    assert_eq!(canonical(r#""\"\\\b\f\n\r\t/""#), canonical(r#""\u0022\u005c\u0008\u000c\u000a\u000d\u0009/""#));
    assert_eq!(canonical(r#""\/""#), r#""/""#);
    assert_ne!(canonical(r#""\ud800""#), canonical(r#""\ud801""#));
}

#[test]
fn line_breaks_between_values_become_spaces() {
    assert_eq!(Document::parse("{\r\"a\":\n1}").unwrap().text(), "{ \"a\": 1}");
}

#[test]
fn the_private_key_of_serde_json_is_an_ordinary_key() {
    let document = Document::parse(r#"{"$serde_json::private::RawValue":"1"}"#).unwrap();
    assert!(document.root().to_value().is_object());
}

#[test]
fn edits_leave_the_rest_as_it_was() {
    let document = Document::parse(r#"{"id":"x", "n":1e3,"o":{"p":1}}"#).unwrap();
    let at = |keys| document.root().path(keys).unwrap();
    let edits = vec![at(&["o", "p"]).replace_with("2"), at(&["o"]).replace_with("[]"), at(&["id"]).replace_with("7")];
    assert_eq!(document.edited(edits), r#"{"id":7, "n":1e3,"o":[]}"#);
}

#[test]
fn it_agrees_with_serde_json_on_every_one_byte_change() {
    let sample = br#"{"first":[1,-2.5e+3,true,null],"other":"some \"long\" text\u00e9\n","z":{}}"#;
    for at in 0..sample.len() {
        for byte in 0..128 {
            let mut text = sample.to_vec();
            text[at] = byte;
            let ours = Document::read(text.clone()).ok().map(|document| document.root().to_value());
            assert_eq!(ours, serde_json::from_slice(&text).ok(), "{}", String::from_utf8_lossy(&text));
        }
    }
}

#[test]
fn long_strings_agree_with_serde_json_wherever_their_escapes_fall() {
    let mut random = fastrand::Rng::with_seed(1);
    let usual = ["text ", "n", "é", r"\n", r"\t", r#"\""#];
    let rare = [r"\\", r"\u0041", r"\/", r"\x", "\"", "\\", "\t", "\u{7f}"];
    let mut sound = 0;
    for _ in 0..50_000 {
        let part = |_| if random.u8(..25) == 0 { rare[random.usize(..8)] } else { usual[random.usize(..6)] };
        let text = format!("\"{}\"", (0..40).map(part).collect::<String>());
        let ours = Document::parse(text.as_str()).ok();
        assert_eq!(ours.as_ref().map(|ours| ours.root().to_value()), serde_json::from_str(&text).ok(), "{text}");
        let Some(ours) = ours else { continue };
        sound += 1;
        let (whole, start) = (ours.root().as_str().unwrap(), ours.root().start_of_str(5).unwrap());
        assert!(whole.starts_with(&*start) && start.len() >= 5, "{text}");
        assert_eq!(
            ours.is_disguised(),
            text.replace(r"\\", "").contains(r"\u") || text.replace(r"\\", "").contains(r"\/")
        );
    }
    assert!((10_000..40_000).contains(&sound), "{sound}");
}
