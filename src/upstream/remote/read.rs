//! Reads what a remote server sends: single bodies and event streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::Method;
use hyper::body::Body;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use sse_stream::{Sse, SseStream};
use tokio::time::{sleep, timeout};

use super::wire::path_of;
use super::{ACCEPT_WAIT, Remote, Response};
use crate::mcp::{Frame, FrameError, Packet};
use crate::outbound::describe;
use crate::text::brief;
use crate::upstream::{Arrival, Failure};

const EVENT_STREAM: &str = "text/event-stream";
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

type Events = BoxStream<'static, Result<Sse, Failure>>;

/// Where a stream broke off.
struct Resume {
    id: Option<String>,
    pause: Duration,
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    response.status().is_success()
        && kind.is_some_and(|kind| crate::text::head(kind, EVENT_STREAM.len()).eq_ignore_ascii_case(EVENT_STREAM))
}

impl Remote {
    pub(super) async fn read_answer(&self, mut response: Response, number: u64) -> Result<(), Failure> {
        let status = response.status();
        if is_stream(&response) {
            return Box::pin(self.read_answer_stream(response, number)).await;
        }
        if status.is_success() && self.session.lock().endpoint.is_some() {
            return Ok(());
        }
        let expected = usize::try_from(response.size_hint().lower()).unwrap_or(0);
        let mut body = Vec::with_capacity(expected.min(self.limit) + 64);
        while let Some(frame) = response.frame().await {
            let chunk = frame.map_err(|error| Failure(describe(error)))?.into_data().unwrap_or_default();
            if body.len() + chunk.len() > self.limit {
                return Err(Failure(FrameError::TooLarge(self.limit).to_string()));
            }
            body.extend_from_slice(&chunk);
        }
        let body = self.without_tokens(body);
        let excerpt =
            (!status.is_success()).then(|| String::from_utf8_lossy(body.get(..4096).unwrap_or(&body)).into_owned());
        if !status.is_redirection() && self.deliver(Packet::read(body), Some(number)).await {
            return Ok(());
        }
        Err(Failure(match status.as_u16() {
            300..=399 => format!("the server answered {status}, and sint follows no redirect; give the final URL"),
            _ => {
                // A model may read this, and a failure leaves no mark.
                let said = excerpt.filter(|text| !text.trim().is_empty() && !crate::scan::gives_orders(text));
                let said = said.map(|text| brief(&self.masker.text(text.trim()), 200));
                format!(
                    "the server answered {status}, with no answer to the request{}",
                    said.map_or(String::new(), |said| format!(": {said}"))
                )
            }
        }))
    }

    async fn read_answer_stream(&self, mut response: Response, number: u64) -> Result<(), Failure> {
        let mut resume = Resume { id: None, pause: RETRY };
        // A server with sessions may close a stream on purpose, and expect to be asked for the rest.
        loop {
            let before = resume.id.clone();
            let (broke_off, was_cut) = match self.follow(self.events(response), Some(number), &mut resume).await {
                Ok(true) => return Ok(()),
                Ok(false) => (Failure("the server ended its stream without an answer".into()), false),
                Err(failure) => (failure, true),
            };
            // Cut twice at one place, as by an event that is too large, it would be cut there for ever.
            if resume.id.is_none() || was_cut && resume.id == before || self.session.lock().version.is_none() {
                return Err(broke_off);
            }
            sleep(resume.pause).await;
            response = self.open_stream(&resume).await.ok().filter(is_stream).ok_or(broke_off)?;
        }
    }

    /// Follows the stream of messages that belong to no request, if the server has one.
    pub(super) async fn listen(self: Arc<Self>) -> Option<u64> {
        let (mut resume, mut failures) = (Resume { id: None, pause: RETRY }, 0);
        while self.session.lock().endpoint.is_none() {
            match self.open_stream(&resume).await {
                Ok(response) if is_stream(&response) => {
                    failures = 0;
                    let _ = self.follow(self.events(response), None, &mut resume).await;
                }
                Ok(response) if !response.status().is_server_error() => break,
                _ => failures += 1,
            }
            sleep((resume.pause * (1 << failures.min(6))).min(LONGEST_RETRY)).await;
        }
        None
    }

    async fn open_stream(&self, resume: &Resume) -> Result<Response, Failure> {
        let mut request = self.request(Method::GET)?;
        request.headers_mut().append(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = &resume.id {
            let id = id.parse().map_err(|_| Failure("the id of its last event cannot be sent in a header".into()))?;
            request.headers_mut().append("last-event-id", id);
        }
        self.send(request).await
    }

    /// The stream of an HTTP+SSE server, once it has named its endpoint.
    pub(super) async fn old_stream(&self) -> Option<Events> {
        let opening = async {
            let mut events =
                self.events(self.open_stream(&Resume { id: None, pause: RETRY }).await.ok().filter(is_stream)?);
            let first = events
                .by_ref()
                .try_skip_while(|event| std::future::ready(Ok(event.data.is_none())))
                .next()
                .await?
                .ok()?;
            let endpoint =
                self.wire.url.join(first.data.filter(|_| first.event.as_deref() == Some("endpoint"))?.trim()).ok();
            // Credentials go to the configured origin and nowhere else.
            self.session.lock().endpoint =
                Some(path_of(&endpoint.filter(|endpoint| endpoint.origin() == self.wire.url.origin())?)?);
            Some(events)
        };
        timeout(ACCEPT_WAIT, opening).await.ok()?
    }

    pub(super) async fn follow_old_stream(&self, events: Events, hello: String, number: u64) -> Result<(), Failure> {
        self.read_answer(self.post(hello, Vec::new()).await?, number).await?;
        let ended = self.follow(events, None, &mut Resume { id: None, pause: RETRY }).await.err();
        Err(self.lose(ended.as_ref().map_or("the server closed its event stream", |failure| &failure.0)))
    }

    /// Returns whether the answer to `about` came.
    async fn follow(&self, mut events: Events, about: Option<u64>, resume: &mut Resume) -> Result<bool, Failure> {
        while let Some(Sse { event, data, id, retry }) = events.try_next().await? {
            resume.id = id.or(resume.id.take());
            resume.pause =
                retry.map_or(resume.pause, |millis| Duration::from_millis(millis.max(50)).min(LONGEST_RETRY));
            let message = data.filter(|data| !data.trim().is_empty() && event.is_none_or(|event| event == "message"));
            if let Some(message) = message
                && self.deliver(Packet::read(self.without_tokens(message.into_bytes())), about).await
            {
                // Reading to the end keeps the connection fit for the next request.
                let _ = timeout(Duration::from_millis(100), events.next()).await;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The parser has no limit of its own, so the bytes since its last event are counted beneath it.
    fn events(&self, response: Response) -> Events {
        let (limit, unparsed) = (self.limit, Arc::new(AtomicUsize::new(0)));
        let counter = unparsed.clone();
        let bytes = response.into_data_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| Failure(describe(error)))?;
            let fits = counter.fetch_add(chunk.len(), Ordering::Relaxed) <= limit;
            if fits { Ok(chunk) } else { Err(Failure(FrameError::TooLarge(limit).to_string())) }
        });
        let events = SseStream::from_bytes_stream(bytes).inspect(move |_| unparsed.store(0, Ordering::Relaxed));
        let checked = events.map(move |event| match event {
            Ok(event) if event.data.as_ref().is_some_and(|data| data.len() > limit) => {
                Err(Failure(FrameError::TooLarge(limit).to_string()))
            }
            other => other.map_err(|error| Failure(format!("the server's event stream broke: {error}"))),
        });
        checked.boxed()
    }

    /// Returns whether `packet` is, or was meant as, the answer to `about`.
    async fn deliver(&self, packet: Packet, about: Option<u64>) -> bool {
        let answers = |frame: &Result<Frame, crate::mcp::Malformed>| match frame {
            Ok(Frame::Response(response)) => {
                let version =
                    response.result().and_then(|result| result.get("protocolVersion")?.as_str()?.parse().ok());
                if version.is_some() && response.number() == Some(1) {
                    self.session.lock().version = version;
                }
                about.is_some() && response.number() == about
            }
            Err(malformed) => {
                malformed.role == crate::mcp::Role::Answer
                    && about.is_some()
                    && malformed.id.as_ref().and_then(|id| id.raw().parse().ok()) == about
            }
            _ => false,
        };
        let answered = match &packet {
            Packet::One(frame) => answers(frame),
            Packet::Batch(frames) => frames.iter().any(answers),
        };
        // An error page is not worth a warning that it is not MCP.
        if answered || !matches!(&packet, Packet::One(Err(malformed)) if malformed.id.is_none()) {
            let _ = self.arrivals.send(Arrival::Packet(packet, about)).await;
        }
        answered
    }
}
