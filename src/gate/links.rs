//! Follows symbolic links, also in a path whose end does not exist yet.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use crate::matcher::{aliases, normalise};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub fn resolve(path: &Path) -> PathBuf {
    let path = &*plain(path);
    // To look at a share is to log in to its host, which would be one that the agent chose.
    if cfg!(windows) && path.as_os_str().as_encoded_bytes().starts_with(br"\\") {
        return normalise(path);
    }
    let mut resolved = PathBuf::new();
    follow(path, &mut resolved, &mut 0);
    if cfg!(any(windows, target_os = "macos")) {
        // Short names and other forms of a letter are not links, but the system resolves them for whatever exists.
        let real = resolved.ancestors().find_map(|start| {
            let real = plain(&start.canonicalize().ok()?).into_owned();
            Some(real.components().chain(resolved.strip_prefix(start).ok()?.components()).collect())
        });
        return real.unwrap_or(resolved);
    }
    resolved
}

/// The name that people use, and so the one that rules are written for.
fn plain(path: &Path) -> Cow<'_, Path> {
    if cfg!(windows) {
        return PathBuf::from(aliases::plain_on_windows(&path.to_string_lossy())).into();
    }
    let short = cfg!(target_os = "macos").then(|| aliases::without_data_volume(path.to_str()?)).flatten();
    short.map_or(path, Path::new).into()
}

fn follow(path: &Path, resolved: &mut PathBuf, links: &mut usize) {
    // How far the path has gone below the first part that does not exist, where there can be no link.
    let mut missing = 0_usize;
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
                missing = missing.saturating_sub(1);
            }
            Component::Normal(_) if missing > 0 => {
                resolved.push(part);
                missing += 1;
            }
            Component::Normal(_) => {
                resolved.push(part);
                match resolved.read_link() {
                    Ok(target) if *links < MAX_LINKS => {
                        *links += 1;
                        resolved.pop();
                        follow(&target, resolved, links);
                    }
                    Err(error)
                        if matches!(
                            error.kind(),
                            std::io::ErrorKind::NotFound | std::io::ErrorKind::InvalidFilename
                        ) =>
                    {
                        missing = 1
                    }
                    _ => {}
                }
            }
            Component::Prefix(_) | Component::RootDir => resolved.push(part),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_as_the_system_would() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        for (link, target) in [("deep", "a/b"), ("dangling", "a/new"), ("loop", "loop")] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let check = |path: &str, real: &str| assert_eq!(resolve(&root.join(path)), root.join(real));
        check("deep/../x", "a/x");
        check("dangling", "a/new");
        check("none/more/../../deep/y", "a/b/y");
        check("loop", "loop");
    }

    /// The system is the judge: whatever `under` accepts is really created, and must have landed inside.
    #[test]
    fn no_spelling_of_a_path_escapes_its_folder() {
        use crate::matcher::{Places, Test, Truth, Values, normalise};

        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("1/2/3/4/5/6");
        for folder in ["safe/sub/deep", "safe2", "out"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        for (link, target) in [
            ("safe/exit", "../out"),
            ("safe/down", "sub/deep"),
            ("safe/sub/up", ".."),
            ("out/back", "../safe/sub"),
            ("safe/new", "../out/made"),
        ] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let safe = root.join("safe");
        let places = Places { bases: vec![safe.clone()], homes: vec![], private: None, is_local: true, resolve };
        let (test, mut random, mut accepted) =
            (Test::new("under", &safe.to_str().into()).unwrap(), fastrand::Rng::with_seed(7), 0);
        let parts =
            ["..", "..", ".", "", "safe", "safe2", "sub", "deep", "out", "exit", "down", "up", "back", "new", "file"];
        for _ in 0..20_000 {
            let tail: Vec<_> = (0..random.usize(1..7)).map(|_| *random.choice(&parts).unwrap()).collect();
            let text = format!("{}/{}", if random.bool() { safe.to_str().unwrap() } else { "." }, tail.join("/"));
            let arguments = crate::json::Document::parse(serde_json::json!({"path": text}).to_string()).unwrap();
            if test.on(&Values::of(Some(arguments.root()), "path"), &places) == Truth::Yes {
                accepted += 1;
                for path in [safe.join(&text), normalise(&safe.join(&text))] {
                    let is_new = !path.exists() && std::fs::File::create(&path).is_ok();
                    let Ok(real) = path.canonicalize() else { continue };
                    assert!(real.starts_with(&safe), "{text} leads to {}", real.display());
                    is_new.then(|| std::fs::remove_file(real).unwrap());
                }
            }
        }
        assert!((2000..18_000).contains(&accepted), "{accepted}");
    }
}
