//! Keeps calls away from sint's own files and admin address. No rule can lift this.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use url::{Host, Url};

use super::Refusal;
use crate::json::Json;
use crate::matcher::{Places, is_opaque, is_prose, is_under, may_be_path, normalise};

#[derive(Clone, Debug)]
pub struct Own {
    /// Files and folders, with links followed.
    pub paths: Vec<PathBuf>,
    pub admin: SocketAddr,
}

impl Own {
    /// The paths that `arguments` name, unless one of them is sint's own.
    ///
    /// In a tool that `executes`, every word of every string is looked at.
    pub fn paths_in(&self, arguments: Json<'_>, executes: bool, places: &Places) -> Result<Vec<PathBuf>, Refusal> {
        let (mut paths, mut is_own) = (Vec::new(), false);
        arguments.texts("", &mut |key, text| {
            // A shell joins `.e''nv` into one word, and takes any word for a file.
            let unquoted = if executes { text.replace(['"', '\''], "") } else { String::new() };
            let words = [text, &unquoted]
                .into_iter()
                .filter(|_| executes)
                .flat_map(|text| text.split(|c: char| c.is_whitespace() || "\"'`;|&<>=(),".contains(c)));
            for (key, text) in
                [(key, text)].into_iter().chain(words.filter(|word| !word.is_empty()).map(|word| ("path", word)))
            {
                let is_path = may_be_path(key, text);
                let readings = if is_path { places.readings(text) } else { Vec::new() };
                is_own |= readings.iter().any(|path| self.owns(path, places))
                    || (is_path || text.len() < 256) && self.is_admin(text);
                // Searching for `.env`, or fetching a page about it, is not touching it.
                let is_page = (text.starts_with("http://") || text.starts_with("https://")) && !text.contains("..");
                if is_path && !is_prose(key) && !is_page {
                    // A link that is named like a key file is one, wherever it leads.
                    paths.extend(
                        places
                            .spellings(text)
                            .iter()
                            .map(|path| normalise(path))
                            .filter(|path| !readings.contains(path)),
                    );
                    paths.extend(readings);
                }
            }
        });
        if is_own { Err(Refusal::OwnFiles) } else { Ok(paths) }
    }

    fn owns(&self, path: &Path, places: &Places) -> bool {
        let private = places.private.as_ref().is_some_and(|private| is_under(path, private));
        is_opaque(path) || !private && self.paths.iter().any(|own| is_under(path, own))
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
