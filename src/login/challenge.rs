//! What a server says in `WWW-Authenticate` when it turns a request away.

use std::collections::BTreeSet;

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use url::Url;

pub type Scopes = BTreeSet<String>;

/// So that a server cannot grow a login's file without end.
pub const MAX_SCOPES: usize = 256;

#[derive(Debug, Default, PartialEq)]
pub struct Challenge {
    pub metadata: Option<Url>,
    pub scopes: Scopes,
    pub lacks_scope: bool,
}

impl Challenge {
    /// The first `Bearer` challenge, or an empty one.
    pub fn among(headers: &HeaderMap) -> Self {
        let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut all = values.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        let Some(bearer) = all.find(|one| one.scheme.eq_ignore_ascii_case("bearer")) else { return Self::default() };
        let param = |wanted: &str| {
            bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, it)| it.to_unescaped())
        };
        Self {
            metadata: param("resource_metadata").and_then(|url| url.parse().ok()),
            scopes: scopes_in(&param("scope")),
            lacks_scope: param("error").is_some_and(|error| error == "insufficient_scope"),
        }
    }
}

/// The well-formed scopes in some space-separated lists. They are safe to print.
pub fn scopes_in<'a>(lists: impl IntoIterator<Item = &'a String>) -> Scopes {
    let is_scope = |word: &&str| word.len() <= 256 && word.bytes().all(|byte| byte.is_ascii_graphic());
    let words = lists.into_iter().flat_map(|list| list.split_ascii_whitespace());
    words.filter(is_scope).take(MAX_SCOPES).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(header: &str) -> Challenge {
        Challenge::among(&HeaderMap::from_iter([(WWW_AUTHENTICATE, header.parse().unwrap())]))
    }

    #[test]
    fn only_the_bearer_challenge_counts() {
        let both = read(r#"Basic realm="a, scope=no", scope=no, bearer Scope="b a", error=insufficient_scope"#);
        assert_eq!(both, Challenge { metadata: None, scopes: ["a".into(), "b".into()].into(), lacks_scope: true });
        assert_eq!(read(r#"Basic scope="a""#), Challenge::default());
        assert_eq!(read(r#"Bearer scope="unclosed"#), Challenge::default());
    }
}
