use super::*;

fn claims() -> Claims {
    Claims::new("agent:test", vec![Scope::all_of("files")], Timestamp::now(), Duration::from_secs(60))
}

fn allows(scope: &str, server: &str, name: &str) -> bool {
    scope.parse::<Scope>().unwrap().allows(server, name)
}

#[test]
fn a_scope_matches_whole_names() {
    assert!(allows("mcp://files/read_*", "files", "read_file"));
    assert!(!allows("mcp://files/read_*", "files", "unread_file"));
    assert!(!allows("mcp://files/read", "files", "read_file"));
    assert!(!allows("mcp://files/*", "files2", "read"));
    assert!(allows("mcp://*", "any", "prompts/p"));
    assert!(allows("mcp://f*/a*b*c", "f", "abc"));
    assert!(!allows("mcp://f/ab*ba", "f", "aba"));
    assert!("files/read".parse::<Scope>().is_err());
}

#[test]
fn only_the_issuers_key_makes_a_token() {
    let (key, other) = (SecretKey::generate(), SecretKey::generate());
    let text = claims().sign(&key).unwrap();
    assert_eq!(Token::verify(&text, &[other.public(), key.public()]).unwrap().caller(), "agent:test");
    assert!(Token::verify(&text, &[other.public()]).is_err());
}

#[test]
fn another_audience_is_refused() {
    let key = SecretKey::generate();
    let text = Claims { aud: "other".into(), ..claims() }.sign(&key).unwrap();
    assert!(Token::verify(&text, &[key.public()]).is_err());
}

#[test]
fn a_token_is_recognised_as_sints_own_secret() {
    let text = claims().sign(&SecretKey::generate()).unwrap();
    assert_eq!(crate::secret::find_own(&text).next(), Some(0..text.len()));
}
