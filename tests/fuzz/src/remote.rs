//! The libraries that read a remote server's events and challenges.

use std::convert::Infallible;

use futures_util::{FutureExt, StreamExt, stream};
use sse_stream::SseStream;

/// The first byte is the size of a read.
pub fn answer(data: &[u8]) {
    let [size, body @ ..] = data else { return };
    assert_eq!(events(body, usize::from(*size) % 16 + 1), events(body, usize::MAX));
    for challenge in http_auth::ChallengeParser::new(&String::from_utf8_lossy(body)).map_while(Result::ok) {
        challenge.params.iter().for_each(|(_, value)| assert!(value.to_unescaped().len() <= body.len()));
    }
}

/// `None` if the stream is refused.
fn events(body: &[u8], size: usize) -> Option<Vec<sse_stream::Sse>> {
    let pieces = stream::iter(body.chunks(size).map(Ok::<_, Infallible>));
    let events: Vec<_> = SseStream::from_bytes_stream(pieces).take(body.len()).collect().now_or_never().unwrap();
    events.into_iter().map(Result::ok).collect()
}
