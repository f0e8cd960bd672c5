//! The HTTP client, set up in one way for everything that sint reaches.

use std::error::Error;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Url};

pub const USER_AGENT: &str = concat!("sint/", env!("CARGO_PKG_VERSION"));
pub const CONNECTING: Duration = Duration::from_secs(15);

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// Whether no proxy lies on the way. Nothing for loopback goes to one.
pub fn is_direct(url: &Url) -> bool {
    let origin = url.origin().ascii_serialization().parse();
    is_loopback(url) || origin.is_ok_and(|origin| Matcher::from_system().intercept(&origin).is_none())
}

/// It follows no redirect, which could carry a credential elsewhere.
pub fn http_client(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECTING);
    let builder = builder.user_agent(USER_AGENT);
    // Loading the system's certificates takes longer than all the rest of starting, and a bare image has none.
    match (is_direct(url), url.scheme()) {
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}

/// The innermost cause, without the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}

pub fn innermost(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().map(ToString::to_string).unwrap_or_default()
}

/// Whether nobody else on a network can read or change what goes to `url`.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

/// A small JSON answer, within ten seconds. The error goes after the name of whoever was asked.
pub async fn fetch_json<T: serde::de::DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T, String> {
    const LARGEST: usize = 1 << 20;
    let unreachable = |error| format!("cannot be reached: {}", describe(error));
    let (mut response, mut body) =
        (request.timeout(Duration::from_secs(10)).send().await.map_err(unreachable)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable)?.filter(|_| body.len() <= LARGEST) {
        body.extend_from_slice(&chunk);
    }
    if response.status().is_success() {
        return serde_json::from_slice(&body).map_err(|_| "did not answer with the JSON that was expected".into());
    }
    let said: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let code =
        said.get("error").and_then(|code| code.as_str()).map(|code| format!(" ({})", crate::text::brief(code, 64)));
    Err(format!("answered {}{}", response.status(), code.unwrap_or_default()))
}
