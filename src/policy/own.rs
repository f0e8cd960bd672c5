//! Keeps calls away from sint's own files and admin address. No rule can lift this.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use url::{Host, Url};

use super::paths::{is_under, may_be_path};
use super::{Places, Refusal};
use crate::json::Json;

#[derive(Clone, Debug)]
pub struct Own {
    /// Files and folders, with links followed.
    pub paths: Vec<PathBuf>,
    pub admin: SocketAddr,
}

impl Own {
    /// In a tool that `executes`, every word of every string is looked at.
    pub fn refuse(&self, arguments: Json<'_>, executes: bool, places: &Places) -> Result<(), Refusal> {
        let in_words = |text: &str| {
            let mut words = text.split(|c: char| c.is_whitespace() || "\"'`;|&<>=(),".contains(c));
            executes && words.any(|word| self.is_named("", word, places))
        };
        let mut named = false;
        arguments.texts("", &mut |key, text| named = named || self.is_named(key, text, places) || in_words(text));
        if named { Err(Refusal::OwnFiles) } else { Ok(()) }
    }

    fn is_named(&self, key: &str, text: &str, places: &Places) -> bool {
        let is_own = |path: &PathBuf| {
            let private = places.private.as_ref().is_some_and(|private| is_under(path, private));
            !private && self.paths.iter().any(|own| is_under(path, own))
        };
        let is_path = may_be_path(key, text);
        is_path && places.readings(text).iter().any(is_own) || (is_path || text.len() < 256) && self.is_admin(text)
    }

    fn is_admin(&self, text: &str) -> bool {
        if !text.contains(':') {
            return false;
        }
        let url = Url::parse(text).ok().filter(Url::has_host).or_else(|| Url::parse(&format!("http://{text}")).ok());
        let Some(url) = url.filter(|url| url.port_or_known_default() == Some(self.admin.port())) else { return false };
        let is_here = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified() || ip == self.admin.ip();
        match url.host() {
            Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
            Some(Host::Ipv4(ip)) => is_here(ip.into()),
            Some(Host::Ipv6(ip)) => is_here(ip.into()),
            None => false,
        }
    }
}
