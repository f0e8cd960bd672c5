//! Every file that a server could take a string to mean.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use super::aliases;

/// What a path means to one server.
#[derive(Clone, Debug)]
pub struct Places {
    /// What it may resolve a relative path against: its working folder, folders in its arguments, the client's roots.
    pub bases: Vec<PathBuf>,
    /// What `~` may stand for.
    pub homes: Vec<PathBuf>,
    /// Its private home, which may lie inside sint's folder and is its own all the same.
    pub private: Option<PathBuf>,
    /// It runs on this machine, so what is known of the files here holds for it.
    pub is_local: bool,
    /// Follows symbolic links. The gate supplies it, so that this module does no I/O.
    pub resolve: fn(&Path) -> PathBuf,
}

impl Places {
    /// Each reading of `text`, absolute and with links followed.
    pub fn readings(&self, text: &str) -> Vec<PathBuf> {
        let spellings = self.spellings(text);
        let mut readings = Vec::with_capacity(spellings.len());
        for path in spellings {
            // Some servers fold `link/..` away as text, and the rest let the system follow the link first.
            if path.components().any(|part| part == Component::ParentDir) {
                readings.push((self.resolve)(&normalise(&path)));
            }
            readings.push((self.resolve)(&path));
        }
        readings
    }

    /// Each absolute path that `text` may stand for, as it is written.
    pub fn spellings(&self, text: &str) -> Vec<PathBuf> {
        let trimmed = text.trim().trim_matches(['"', '\'']);
        let mut spellings = self.absolute(text);
        if trimmed != text {
            spellings.extend(self.absolute(trimmed));
        }
        // To a server that expands nothing, `file:/../x` and `~/../x` are relative paths.
        if text.contains("..")
            && Path::new(text).is_relative()
            && (text.starts_with(['~', '$', '%']) || text.contains(':'))
        {
            spellings.extend(self.bases.iter().map(|base| base.join(&*plain(text))));
        }
        spellings
    }

    fn absolute(&self, text: &str) -> Vec<PathBuf> {
        if text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:")) {
            let url = url::Url::parse(text).ok().map(|mut url| (url.set_host(None), url).1);
            return match url {
                // There, `to_file_path` gives up on a path with no drive, and servers do not.
                Some(url) if cfg!(windows) => {
                    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
                    self.on_windows(
                        path.strip_prefix('/').filter(|rest| aliases::drive(rest).is_some()).unwrap_or(&path),
                    )
                }
                url => url.and_then(|url| url.to_file_path().ok()).into_iter().collect(),
            };
        }
        let after_home = ["~", "$HOME", "${HOME}", "%USERPROFILE%", "$env:USERPROFILE"].iter().find_map(|home| {
            let (start, rest) = text.split_at_checked(home.len())?;
            (start == *home || cfg!(windows) && start.eq_ignore_ascii_case(home)).then_some(rest)
        });
        match after_home.filter(|rest| rest.is_empty() || rest.starts_with(std::path::is_separator)) {
            Some(rest) => {
                self.homes.iter().map(|home| home.join(&*plain(rest.trim_start_matches(['/', '\\'])))).collect()
            }
            None if cfg!(windows) => self.on_windows(text),
            None if Path::new(text).is_absolute() => vec![text.into()],
            None => self.bases.iter().map(|base| base.join(text)).collect(),
        }
    }

    fn on_windows(&self, text: &str) -> Vec<PathBuf> {
        let from_bases = |rest: &str| self.bases.iter().map(|base| base.join(rest)).collect::<Vec<_>>();
        let path = plain(text);
        let mut paths = match aliases::drive(&path) {
            _ if Path::new(&*path).is_absolute() => vec![PathBuf::from(&*path)],
            // `C:a` starts wherever the server last was on that drive.
            Some((drive, rest)) => [from_bases(rest), vec![format!(r"{drive}\{rest}").into()]].concat(),
            None => from_bases(&path),
        };
        paths.extend(aliases::from_posix_drive(text).map(|path| PathBuf::from(&*plain(&path))));
        paths
    }
}

fn plain(text: &str) -> Cow<'_, str> {
    if cfg!(windows) { aliases::plain_on_windows(text).into() } else { text.into() }
}

/// Whether there is no telling which file a reading leads to.
pub fn is_opaque(path: &Path) -> bool {
    cfg!(windows) && aliases::is_opaque_on_windows(&path.to_string_lossy())
        || cfg!(target_os = "macos") && aliases::is_opaque_on_macos(&path.to_string_lossy())
}

/// Whether a string under `key` is worth reading as a path. Prose and file contents are not.
pub fn may_be_path(key: &str, text: &str) -> bool {
    const ENDINGS: &[&str] = &[
        "path",
        "file",
        "filename",
        "dir",
        "directory",
        "folder",
        "source",
        "src",
        "destination",
        "dest",
        "target",
        "root",
        "cwd",
        "uri",
        "url",
        "location",
    ];
    let key = key.trim_end_matches(['s', 'S']).as_bytes();
    let named = ENDINGS.iter().any(|end| {
        key.len() >= end.len() && key.split_at(key.len() - end.len()).1.eq_ignore_ascii_case(end.as_bytes())
    });
    named || (text.starts_with(['~', '.']) || text.contains(['/', '\\'])) && !text.trim().contains('\n')
}

/// `path` with `.` and `..` folded away, as text.
pub fn normalise(path: &Path) -> PathBuf {
    let mut out = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(out.pop()),
            Component::CurDir => {}
            part => out.push(part),
        }
    }
    out
}

/// Whether `path` is `folder` or lies in it, ignoring case where file systems usually do.
pub fn is_under(path: &Path, folder: &Path) -> bool {
    if cfg!(any(windows, target_os = "macos")) {
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        return lower(path).starts_with(lower(folder));
    }
    path.starts_with(folder)
}

/// Whether the values under `key` are about things, as a query or a text is, and do not name them.
pub fn is_prose(key: &str) -> bool {
    const PARTS: &[&str] = &["query", "pattern", "regex", "exclude", "ignore", "search", "term"];
    let key = crate::text::head(key, 64).to_lowercase();
    is_content(&key) || PARTS.iter().any(|part| key.contains(part)) && !may_be_path(&key, "")
}

/// Whether a string that is not plainly a path, such as a pattern, would lead out of a folder if it were used as one.
pub(super) fn may_leave_folder(key: &str, text: &str) -> bool {
    let text = text.trim_start();
    let is_rooted =
        text.starts_with(['/', '\\', '~']) || text.starts_with("file:") || matches!(text.get(1..3), Some(":\\" | ":/"));
    !is_content(key) && (is_rooted || text.split(['/', '\\']).any(|part| part == ".."))
}

fn is_content(key: &str) -> bool {
    ["q", "content", "text", "message", "body", "title", "description", "thought", "oldtext", "newtext"]
        .iter()
        .any(|content| key.eq_ignore_ascii_case(content))
}
