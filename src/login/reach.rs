//! Where a login may send requests. The server names these addresses, so they may lie no nearer than it does.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::BoxFuture;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse, http};
use reqwest::header::{ACCEPT, LOCATION};
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use url::{Host, Url};

use super::{LoginError, Result, fail};
use crate::outbound::{describe, http_client, is_loopback};
use crate::text::brief;

pub const PATIENCE: Duration = Duration::from_secs(20);
const LOOKUP_WAIT: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 256 * 1024;
const MAX_REDIRECTS: usize = 3;

/// From far to near.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Zone {
    Public,
    Private,
    Loopback,
    /// Link-local, where clouds keep a machine's credentials, and what is no host's address at all.
    Forbidden,
}

impl Zone {
    fn of(ip: IpAddr) -> Self {
        match ip.to_canonical() {
            ip if ip.is_loopback() => Self::Loopback,
            ip if ip.is_unspecified() || ip.is_multicast() => Self::Forbidden,
            IpAddr::V4(ip) => match ip.octets() {
                [0 | 240.., ..] | [169, 254, ..] => Self::Forbidden,
                [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] => Self::Private,
                _ if ip.is_private() => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(ip) => match ip.segments() {
                // NAT64 and 6to4 lead to the IPv4 address inside them.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    Self::of(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
                }
                [0x2000..=0x3fff, ..] => Self::Public,
                _ if ip.is_unicast_link_local() => Self::Forbidden,
                _ => Self::Private,
            },
        }
    }

    /// As far as the URL itself tells.
    fn written_in(url: &Url) -> Self {
        match url.host() {
            _ if is_loopback(url) => Self::Loopback,
            Some(Host::Ipv4(ip)) => Self::of(ip.into()),
            Some(Host::Ipv6(ip)) => Self::of(ip.into()),
            _ => Self::Public,
        }
    }
}

pub struct Reach {
    server: Url,
    nearest: Zone,
}

impl Reach {
    /// What the server's own name resolves to grants nothing, since its owner decides that.
    pub fn new(server: &Url, private_network: bool) -> Self {
        let granted = if private_network { Zone::Private } else { Zone::Public };
        Self { server: server.clone(), nearest: Zone::written_in(server).max(granted).min(Zone::Loopback) }
    }

    fn admit(&self, url: &Url, zone: Zone) -> Result<()> {
        let place = place(url);
        if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(url)) {
            return fail(format!("{place} is not an https address, and a login uses no other beyond this machine"));
        }
        match zone {
            _ if zone <= self.nearest || url.origin() == self.server.origin() => Ok(()),
            Zone::Private => fail(format!(
                "the server points at {place}, on a private network; if you expect that, add --private-network"
            )),
            _ => fail(format!("the server points at {place}, which is local to this machine; sint does not go there")),
        }
    }

    /// Refuses an address that is out of bounds, and otherwise gives what its name resolves to.
    pub async fn check(&self, url: &Url) -> Result<Vec<SocketAddr>> {
        self.admit(url, Zone::written_in(url))?;
        let Some(name) = url.domain() else { return Ok(Vec::new()) };
        // Behind a proxy there may be no DNS. Without one, the empty list fails the request.
        let found = timeout(LOOKUP_WAIT, tokio::net::lookup_host((name, 0))).await;
        let found: Vec<_> = found.into_iter().flatten().flatten().collect();
        found.iter().try_for_each(|address| self.admit(url, Zone::of(address.ip())))?;
        Ok(found)
    }

    /// A client for `url` that connects only to the addresses that were checked.
    pub async fn client(&self, url: &Url) -> Result<reqwest::Client> {
        let (addresses, builder) = (self.check(url).await?, http_client(url).timeout(PATIENCE));
        let builder = url.domain().into_iter().fold(builder, |it, name| it.resolve_to_addrs(name, &addresses));
        builder.build().map_err(unreachable(url))
    }

    /// Sends one request, and follows no redirect.
    pub async fn send(
        &self,
        url: &Url,
        build: impl FnOnce(&reqwest::Client, Url) -> reqwest::RequestBuilder,
    ) -> Result<HttpResponse> {
        let request = build(&self.client(url).await?, url.clone());
        let (mut response, mut body) = (request.send().await.map_err(unreachable(url))?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unreachable(url))? {
            if body.len() + chunk.len() > MAX_BODY {
                return fail(format!("{} answered with more than {} KiB", place(url), MAX_BODY / 1024));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(http::Response::<reqwest::Body>::from(response).map(|_| body))
    }

    /// The JSON document at `url`, if there is one. This carries no credential, so it may be redirected.
    pub async fn document<T: DeserializeOwned>(&self, mut url: Url) -> Result<Option<T>> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&url, |client, url| client.get(url).header(ACCEPT, "application/json")).await?;
            let location = response.headers().get(LOCATION).and_then(|next| url.join(next.to_str().ok()?).ok());
            match location.filter(|_| response.status().is_redirection()) {
                Some(next) => url = next,
                None => {
                    return Ok(serde_json::from_slice(response.body()).ok().filter(|_| response.status().is_success()));
                }
            }
        }
        Ok(None)
    }
}

impl<'c> AsyncHttpClient<'c> for Reach {
    type Error = LoginError;
    type Future = BoxFuture<'c, Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let url = head.uri.to_string().parse().or_else(|_| fail("the token endpoint is not a URL"))?;
            self.send(&url, |client, url| client.request(head.method, url).headers(head.headers).body(body)).await
        })
    }
}

/// Without the rest of the URL, which may hold a secret.
pub fn place(url: &Url) -> String {
    let origin = url.origin();
    brief(&if origin.is_tuple() { origin.ascii_serialization() } else { format!("{}:", url.scheme()) }, 100)
}

pub fn unreachable(url: &Url) -> impl FnOnce(reqwest::Error) -> LoginError {
    move |error| LoginError(format!("{} cannot be reached: {}", place(url), describe(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges the text alone: nothing is looked up or sent.
    fn admits(server: &str, private_network: bool, url: &str) -> bool {
        let url = url.parse().unwrap();
        Reach::new(&server.parse().unwrap(), private_network).admit(&url, Zone::written_in(&url)).is_ok()
    }

    #[test]
    fn a_server_cannot_point_nearer_than_it_is() {
        const FAR: &str = "https://mcp.example.com/mcp";
        assert!(admits(FAR, false, "https://id.example.com") && admits(FAR, false, "https://[2001:db8::1]"));
        for near in ["localhost", "127.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "169.254.0.1", "[fe80::1]"] {
            assert!(!admits(FAR, true, &format!("https://{near}")), "{near}");
        }
        for private in ["10.0.0.1", "100.64.0.1", "192.168.0.1", "[fd00::1]", "[64:ff9b::a00:1]"] {
            let url = format!("https://{private}");
            assert!(!admits(FAR, false, &url) && admits(FAR, true, &url), "{private}");
            assert!(admits("https://10.0.0.2", false, &url), "{private}");
        }
        assert!(admits("http://localhost:1", false, "http://127.0.0.1:2"));
    }

    #[test]
    fn only_https_leaves_this_machine() {
        for url in ["http://id.example.com", "file:///etc/passwd", "javascript:alert(1)", "ftp://localhost"] {
            assert!(!admits("http://localhost:1", true, url), "{url}");
        }
        assert!(!admits("http://mcp.example.com", true, "http://mcp.example.com"));
    }
}
