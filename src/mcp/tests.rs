use super::*;

fn refused(text: &str) -> (String, Option<String>) {
    let malformed = Frame::parse(text).unwrap_err();
    (malformed.error.to_string(), malformed.id.map(|id| id.raw().to_owned()))
}

fn check_refused(text: &str, cause: &str, id: Option<&str>) {
    let (error, found) = refused(text);
    assert!(error.contains(cause), "{error}");
    assert_eq!(found.as_deref(), id);
}

#[test]
fn malformed_messages_keep_their_id() {
    check_refused(r#"{"jsonrpc":"2.0","id":"a,b","method":"x","params":{"#, "invalid JSON", Some(r#""a,b""#));
    check_refused(r#"{"jsonrpc":"2.0","params":{"id":9,"a":1,"a":2},"id":4}"#, "duplicate key `a`", Some("4"));
    check_refused(r#"{"jsonrpc":"2.0","id":12"#, "invalid JSON", None);
    check_refused(r#"{"id":1,"method":"x"}"#, "jsonrpc", Some("1"));
    check_refused(r#"{"jsonrpc":"2.0","id":null,"method":"x"}"#, "string or number", None);
    check_refused(r#"{"jsonrpc":"2.0","id":1,"method":"x","result":{}}"#, "no result", Some("1"));
}

#[test]
fn case_variants_of_keys_that_decide_are_refused() {
    check_refused(r#"{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call"}"#, "`Method`", Some("1"));
    check_refused(r#"{"jsonrpc":"2.0","id":1,"method":"x","params":{"name":"a","Name":"b"}}"#, "`Name`", Some("1"));
    check_refused(r#"{"jsonrpc":"2.0","id":1,"method":"x","params":{"argumentſ":{}}}"#, "`arguments`", Some("1"));
}

#[test]
fn lines_survive_any_split_and_only_the_oversized_one_fails() {
    let long = format!(r#"{{"result":{{"text":"{}"}},"jsonrpc":"2.0","id":2}}"#, "é\\\"".repeat(40));
    let stream = format!(
        "\u{feff}{{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"é\"}}\r\n\n{long}\n{{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":0}}"
    );
    for size in 1..stream.len() {
        let (mut lines, mut seen) = (Lines::new(64), Vec::new());
        for chunk in stream.as_bytes().chunks(size).map(Some).chain([None]) {
            match chunk {
                Some(chunk) => lines.space().extend(chunk),
                None => lines.end(),
            }
            while let Some(packet) = lines.pop() {
                seen.push(match packet {
                    Packet::One(Ok(Frame::Response(response))) => format!("ok {}", response.number().unwrap()),
                    Packet::One(Err(malformed)) => format!("{:?} {}", malformed.error, malformed.id.unwrap().raw()),
                    _ => panic!("not a response"),
                });
            }
        }
        assert_eq!(seen, ["ok 1", "TooLarge(64) 2", "ok 3"]);
    }
}

#[test]
fn sampling_is_wide_with_tools_or_context() {
    let check = |params: &str, expected| {
        let text = format!(r#"{{"method":"sampling/createMessage","params":{params}}}"#);
        assert_eq!(ServerRequest::of(crate::json::Document::parse(text).unwrap().root()), expected);
    };
    check(r#"{"includeContext":"none","tools":[]}"#, ServerRequest::Plain);
    check(r#"{"includeContext":"allServers"}"#, ServerRequest::WideSampling);
    check(r#"{"Tools":[{}]}"#, ServerRequest::WideSampling);
}
