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

#[test]
fn no_chain_of_delegations_widens_anything() {
    let (key, mut random, now) = (SecretKey::generate(), fastrand::Rng::with_seed(7), Timestamp::from_seconds(1000));
    let signed = |claims: Claims| Token::verify(&claims.sign(&key).unwrap(), &[key.public()]).unwrap();
    let places =
        Places { bases: vec![], homes: vec![], private: None, is_local: false, resolve: crate::matcher::normalise };
    let word = |random: &mut fastrand::Rng, letters: &[char]| {
        (0..random.usize(1..4)).map(|_| *random.choice(letters).unwrap()).collect::<String>()
    };
    let (mut granted, mut refused) = (0, 0);
    for _ in 0..400 {
        let mut parent = signed(Claims::new("root", vec!["mcp://*".parse().unwrap()], now, Duration::from_secs(100)));
        for _ in 0..8 {
            let scope = format!("mcp://{}/{}", word(&mut random, &['a', '*']), word(&mut random, &['a', 'b', '*']));
            let wish = Wish {
                subject: Some("child".into()),
                scopes: Vec::from_iter(random.bool().then(|| scope.parse().unwrap())),
                max_tier: random.bool().then(|| Tier::ALL[random.usize(..4)]),
                ttl: random.bool().then(|| crate::time::Span::seconds(random.u64(1..120))),
                rate: random.bool().then(|| format!("{}/min", random.u8(1..9)).parse().unwrap()),
                args: Vec::from_iter(random.bool().then(|| format!("n.at_most={}", random.u8(..9)).parse().unwrap())),
                on_behalf_of: random.bool().then(|| word(&mut random, &['a'])),
            };
            let Ok(child) = wish.child_of(&parent, now).map(signed).inspect_err(|_| refused += 1) else { continue };
            let (new, old) = (child.claims(), parent.claims());
            assert!(
                new.max_tier <= old.max_tier
                    && new.exp <= old.exp
                    && new.parents.len() <= 3
                    && child.caller() == "root"
            );
            assert!(
                old.lineage().all(|id| new.lineage().any(|own| own == id))
                    && parent.rates().all(|rate| child.rates().any(|own| own == rate))
            );
            assert!(old.on_behalf_of.is_none() || old.on_behalf_of == new.on_behalf_of);
            for n in 0..20 {
                let (server, tool) = (word(&mut random, &['a', 'b']), word(&mut random, &['a', 'b', '*']));
                let arguments = crate::json::Document::parse(format!(r#"{{"n":{}}}"#, n % 10)).unwrap();
                let may = |token: &Token| {
                    token.allows(&server, &tool) && token.broken_limit(&tool, Some(arguments.root()), &places).is_none()
                };
                assert!(may(&parent) || !may(&child), "{old:?} {new:?} {server} {tool}");
            }
            (parent, granted) = (child, granted + 1);
        }
    }
    assert!(granted > 500 && refused > 500, "{granted} granted, {refused} refused");
}

#[test]
fn a_resource_scope_is_not_left_by_dot_segments() {
    let key = SecretKey::generate();
    let claims = Claims { scopes: vec!["mcp://f/resources/file:///docs/*".parse().unwrap()], ..claims() };
    let token = Token::verify(&claims.sign(&key).unwrap(), &[key.public()]).unwrap();
    let allowed = ["a.md", "../a", "%2e%2E/a"].map(|rest| token.allows("f", &format!("resources/file:///docs/{rest}")));
    assert_eq!(allowed, [true, false, false]);
}
