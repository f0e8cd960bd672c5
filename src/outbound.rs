//! The HTTP client, set up in one way for everything that sint reaches.

use std::error::Error;
use std::time::Duration;

use url::{Host, Url};

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// It follows no redirect, which could carry a credential elsewhere, and sends nothing for loopback to a proxy.
pub fn http_client(url: &Url) -> reqwest::ClientBuilder {
    let builder =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(Duration::from_secs(15));
    let builder = builder.user_agent(concat!("sint/", env!("CARGO_PKG_VERSION")));
    // Loading the system's certificates takes longer than all the rest of starting, and a bare image has none.
    let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// The innermost cause, without the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |error| (*error).source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
