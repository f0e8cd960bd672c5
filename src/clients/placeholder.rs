//! The `${…}` that a client fills in when it starts a server.

use super::Client;

/// `text` with each placeholder replaced by `fill`, or `None` if only the client can fill one.
pub fn expand(client: Client, text: &str, fill: impl Fn(&str) -> Option<String>) -> Option<String> {
    if matches!(client, Client::ClaudeDesktop | Client::Codex) {
        return Some(text.to_owned());
    }
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let bare = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        match braced.or_else(|| after.split_at_checked(bare).filter(|_| client == Client::Gemini && bare > 0)) {
            Some((inside, tail)) => {
                expanded += &fill(inside)?;
                rest = tail;
            }
            None => {
                expanded.push('$');
                rest = after;
            }
        }
    }
    Some(expanded + rest)
}

/// Fills in `NAME`, `env:NAME` or `NAME:-DEFAULT` from this process's environment.
pub fn from_environment(inside: &str) -> Option<String> {
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok().or_else(|| default.map(str::to_owned))
}

pub fn is_in(client: Client, text: &str) -> bool {
    expand(client, text, |_| None).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(client: Client, text: &str, expected: Option<&str>) {
        assert_eq!(expand(client, text, |name| name.ends_with("KEY").then(|| "k".into())).as_deref(), expected);
    }

    #[test]
    fn each_client_has_its_own_placeholders() {
        check(Client::ClaudeCode, "Bearer ${KEY}!", Some("Bearer k!"));
        check(Client::Cursor, "${env:KEY} costs $5", Some("k costs $5"));
        check(Client::Vscode, "${input:token}", None);
        check(Client::Gemini, "$KEY/$", Some("k/$"));
        check(Client::ClaudeDesktop, "${KEY}", Some("${KEY}"));
    }
}
