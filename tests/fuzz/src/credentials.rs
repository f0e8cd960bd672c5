//! Tokens, scopes, limits, rates, keys and bearers.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sint::approval::{Presented, Roster};
use sint::json::Document;
use sint::key::{PublicKey, StoredKey};
use sint::time::{Span, Timestamp};
use sint::token::{Claims, Limit, Rate, Scope, Token};

use crate::{key, places};

pub fn tokens(text: &str) {
    let lines: Vec<_> = text.lines().take(8).collect();
    let scopes: Vec<Scope> = lines.iter().filter_map(|line| round_trip(line)).collect();
    for (wide, narrow) in scopes.iter().flat_map(|a| scopes.iter().map(move |b| (a, b))) {
        for (server, name) in lines.iter().filter_map(|line| line.split_once('/')) {
            assert!(!wide.covers(narrow) || !narrow.allows(server, name) || wide.allows(server, name));
        }
    }
    for line in &lines {
        let _ = (round_trip::<Rate>(line), round_trip::<PublicKey>(line), line.parse::<Span>());
        let _ = line.parse::<Timestamp>().map(|time| time.to_string());
        if let Ok(stored) = line.parse::<StoredKey>() {
            assert_eq!(stored.reveal(), line.trim());
        }
    }
    nobody_signed(text);
    let mut claims = Claims::new("agent", scopes, Timestamp::from_seconds(0), Duration::from_secs(1));
    claims.args = lines.iter().filter_map(|line| round_trip::<Limit>(line)).collect();
    if let Some(claims) = serde_json::from_str(text).ok().or(Some(claims).filter(|claims| !claims.args.is_empty()))
        && let Ok(token) = Token::verify(&claims.sign(key()).unwrap(), &[key().public()])
    {
        assert_eq!(*token.claims(), claims);
        let arguments = lines.last().and_then(|line| Document::parse(*line).ok());
        let _ = token.broken_limit("tool", arguments.as_ref().map(Document::root), &places());
        let _ = (claims.expires_at().to_string(), token.caller());
    }
}

/// Also encoded, since mutation cannot reach through base64.
fn nobody_signed(text: &str) {
    let encoded = text.split('\n').map(|line| BASE64_URL_SAFE_NO_PAD.encode(line)).collect::<Vec<_>>().join(".");
    for token in [text, &encoded] {
        assert!(Token::verify(token, &[key().public()]).is_err());
    }
    for bearer in [text.to_owned(), format!("sint_adm_{encoded}"), format!("sint_ses_{encoded}")] {
        let verified = bearer.parse::<Presented>().map(|it| it.verify(&Roster::default(), Timestamp::from_seconds(0)));
        assert!(!matches!(verified, Ok(Ok(_))));
    }
}

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().ok().as_ref(), Some(&value));
    Some(value)
}
