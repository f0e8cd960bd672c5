//! Follows symbolic links, also in a path whose end does not exist yet.

use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    follow(path, &mut resolved, &mut 0);
    if cfg!(windows) {
        // Short names and junctions are not links, but the system resolves them for whatever exists.
        let real = resolved
            .ancestors()
            .find_map(|start| Some(start.canonicalize().ok()?.join(resolved.strip_prefix(start).ok()?)));
        return real.unwrap_or(resolved);
    }
    resolved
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
}
