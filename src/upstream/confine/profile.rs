//! A plan in the language of macOS's sandbox, where the last rule that matches wins.

use std::path::Path;

use super::plan::{Plan, Reach};

/// The profile, and the values of its parameters `P0`, `P1` and so on. No path is ever part of the text.
pub fn profile(plan: &Plan) -> (String, Vec<&Path>) {
    let mut rules = vec!["(version 1)".to_owned(), "(allow default)".to_owned()];
    if !plan.network {
        rules.push("(deny network*)".to_owned());
    }
    if plan.granted.is_some() {
        rules.push("(deny file-read-data file-write*)".to_owned());
        // The loader lists the root folder.
        rules.push(r#"(allow file-read-data (literal "/"))"#.to_owned());
        rules.push(r#"(allow file-read-data file-write-data (subpath "/dev/fd"))"#.to_owned());
    }
    let granted = plan.granted.iter().flatten().map(|(path, reach)| match reach {
        Reach::Write => ("allow file-read-data file-write*", "subpath", path),
        _ => ("allow file-read-data", "subpath", path),
    });
    let guarded = plan.guarded.iter().map(|(path, reach)| match reach {
        Reach::Nothing => ("deny file-read-data file-write* file-link", "subpath", path),
        _ => ("deny file-write* file-link", "subpath", path),
    });
    let home = plan.home.iter().map(|path| ("allow file-read-data file-write* file-link", "subpath", path));
    let pinned = plan.pinned.iter().map(|path| ("deny file-write-unlink", "literal", path));
    let mut paths = Vec::new();
    for (action, filter, path) in granted.chain(guarded).chain(home).chain(pinned) {
        rules.push(format!(r#"({action} ({filter} (param "P{}")))"#, paths.len()));
        paths.push(path.as_path());
    }
    (rules.join("\n"), paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_override_grants_and_the_private_home_overrides_guards() {
        let plan = Plan {
            granted: Some([("/u".into(), Reach::Write)].into()),
            guarded: [("/u/sint".into(), Reach::Nothing)].into(),
            home: Some("/u/sint/servers/a".into()),
            pinned: ["/u".into()].into(),
            network: false,
        };
        let (text, paths) = profile(&plan);
        assert_eq!(paths, ["/u", "/u/sint", "/u/sint/servers/a", "/u"].map(Path::new));
        assert!(text.contains("(deny network*)\n(deny file-read-data file-write*)\n"), "{text}");
        let last = r#"(allow file-read-data file-write* (subpath (param "P0")))
(deny file-read-data file-write* file-link (subpath (param "P1")))
(allow file-read-data file-write* file-link (subpath (param "P2")))
(deny file-write-unlink (literal (param "P3")))"#;
        assert!(text.ends_with(last), "{text}");
    }

    #[test]
    fn a_path_cannot_add_a_rule() {
        let guarded = [(r#"/a")) (allow default) ;"#.into(), Reach::Read)].into();
        let (text, _) = profile(&Plan { guarded, network: true, ..Plan::default() });
        assert_eq!(text, "(version 1)\n(allow default)\n(deny file-write* file-link (subpath (param \"P0\")))");
    }
}
