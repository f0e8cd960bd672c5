//! How a remote server treats a client that has no credential, and a web page of another origin.

use std::time::Duration;

use reqwest::header::{ACCEPT, ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_TYPE, ORIGIN};
use serde_json::Value;
use url::Url;

use super::bare;
use crate::mcp::{self, Era, headers};
use crate::outbound::{http_client, is_loopback};
use crate::scan::Http;
use crate::secret::Masker;

/// Only ever sent as a header, and reserved so that it is nobody's.
const FOREIGN: &str = "https://sint-scan.invalid";

pub async fn as_stranger(url: &Url, era: Era) -> Http {
    let mut anonymous = url.clone();
    let _ = (anonymous.set_username(""), anonymous.set_password(None));
    let kept: Vec<_> = url.query_pairs().filter(|(name, _)| !crate::secret::is_secret_name(name)).collect();
    anonymous.set_query(None);
    if !kept.is_empty() {
        anonymous.query_pairs_mut().extend_pairs(kept);
    }
    let (plain, foreign) = (greet(&anonymous, era, None).await, greet(&anonymous, era, Some(FOREIGN)).await);
    Http {
        url: Masker::PLAIN.text(url.as_str()).into_owned(),
        is_loopback: is_loopback(url),
        open_to_all: plain.is_some(),
        accepts_any_origin: foreign.is_some(),
        readable_from: foreign.flatten().filter(|origin| origin == "*" || origin == FOREIGN),
    }
}

/// `None` if it was turned away, and otherwise the origin that may read the answer.
async fn greet(url: &Url, era: Era, origin: Option<&str>) -> Option<Option<String>> {
    let (client, persona) = (http_client(url).timeout(Duration::from_secs(10)).build().ok()?, bare(era));
    let (method, params) = if era == Era::Stateless {
        ("server/discover", Value::Object(persona.params()))
    } else {
        ("initialize", persona.hello())
    };
    let prepared = |request: reqwest::RequestBuilder| {
        origin
            .into_iter()
            .fold(request, |request, origin| request.header(ORIGIN, origin))
            .header(ACCEPT, "application/json, text/event-stream")
    };
    let post = client
        .post(url.clone())
        .header(CONTENT_TYPE, "application/json")
        .header(headers::VERSION, &persona.version)
        .header("mcp-method", method);
    let mut response = prepared(post.body(mcp::request(1, method, &params.to_string()))).send().await.ok()?;
    if matches!(response.status().as_u16(), 404 | 405) {
        // An HTTP+SSE server opens with a GET.
        response = prepared(client.get(url.clone())).send().await.ok()?;
    }
    if let Some(session) = response.headers().get(headers::SESSION) {
        let _ = client.delete(url.clone()).header(headers::SESSION, session).send().await;
    }
    let readable = response.headers().get(ACCESS_CONTROL_ALLOW_ORIGIN).and_then(|origin| origin.to_str().ok());
    response.status().is_success().then(|| readable.map(str::to_owned))
}
