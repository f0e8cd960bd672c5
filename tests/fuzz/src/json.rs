//! The strict parser against serde_json, and framing against itself.

use serde_json::Value;
use serde_json::value::RawValue;
use sint::json::{Document, JsonError};
use sint::mcp::{Frame, Lines, Malformed, Packet, Salvage};

pub fn document(data: &[u8]) {
    // `RawValue` checks the grammar alone, so it takes half surrogate pairs and huge numbers as sint does.
    let is_json = str::from_utf8(data).is_ok_and(|text| serde_json::from_str::<&RawValue>(text).is_ok());
    let document = match Document::read(data.to_vec()) {
        Ok(document) => document,
        Err((JsonError::DuplicateKey(_) | JsonError::TooDeep, _)) => return,
        Err((error, _)) => return assert!(!is_json, "{error}"),
    };
    let root = document.root();
    assert!(is_json && !document.text().contains(['\n', '\r']));
    // serde_json gives keys that start so a private meaning.
    if let Ok(theirs) = serde_json::from_slice::<Value>(data)
        && !root.canonical().contains("$serde_json")
    {
        assert_eq!(root.to_value(), theirs);
    }
    let canonical = Document::parse(root.canonical()).unwrap();
    assert_eq!(canonical.root().canonical(), canonical.text());
    assert_eq!(canonical.root().to_value(), root.to_value());
    for (key, value) in root.members() {
        assert_eq!(root.get(&key).unwrap().span(), value.span());
    }
    for string in root.strings() {
        let whole = string.as_str().unwrap();
        for bytes in [0, 1, 2, 3, 7, 30] {
            assert!(string.start_of_str(bytes).unwrap().starts_with(sint::text::head(&whole, bytes)));
        }
        let mut words = whole.split(|c: char| !c.is_ascii_graphic() || c == '"' || c == '\\');
        assert!(document.is_disguised() || words.all(|word| string.raw().contains(word)));
    }
}

/// The first byte is the size of a read, and the second gives the limit.
pub fn frames(data: &[u8]) {
    let [size, limit, stream @ ..] = data else { return };
    let limit = usize::from(*limit) * 2;
    assert_eq!(read(stream, usize::from(*size) + 1, limit), read(stream, usize::MAX, limit));
    if let Packet::One(Ok(Frame::Request(request))) = Packet::copy_of(stream) {
        let salvaged = Salvage::of(stream).finish(JsonError::TooDeep.into()).id;
        assert!(salvaged.is_none_or(|id| id == *request.id()));
        let mut expected = request.document().root().to_value();
        expected["id"] = 5.into();
        assert_eq!(Document::parse(request.renumbered(5, Vec::new())).unwrap().root().to_value(), expected);
    }
}

fn read(stream: &[u8], size: usize, limit: usize) -> Vec<String> {
    let (mut lines, mut packets) = (Lines::new(limit), Vec::new());
    for piece in stream.chunks(size) {
        lines.space().extend(piece);
        packets.extend(std::iter::from_fn(|| lines.pop()));
    }
    lines.end();
    packets.extend(std::iter::from_fn(|| lines.pop()));
    let frames = packets.into_iter().flat_map(|packet| match packet {
        Packet::One(frame) => vec![frame],
        Packet::Batch(frames) => frames,
    });
    frames.map(describe).collect()
}

fn describe(frame: Result<Frame, Malformed>) -> String {
    match frame {
        Ok(Frame::Request(request)) => format!("{:?} {}", request.subject(), request.document().text()),
        Ok(Frame::Response(response)) => format!("{:?} {}", response.error(), response.document().text()),
        Ok(Frame::Notification(notice)) => notice.document().text().to_owned(),
        Err(malformed) => format!("{malformed:?}"),
    }
}
