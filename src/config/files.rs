//! Reading and writing sint's own files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::ConfigError;

/// The most bytes in a config, a policy, a key, a token or a login.
pub const SMALL: usize = 4 << 20;
/// The most in what grows with a server: a lock, a list of tools, a client's config.
pub const LARGE: usize = crate::lock::MAX_BYTES;

pub fn failed(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> ConfigError {
    move |cause| ConfigError::File { verb, path: path.to_owned(), cause }
}

/// With the next step, where the kind of error tells it.
pub fn explained(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => format!("{error}; free some space"),
        io::ErrorKind::ReadOnlyFilesystem => format!("{error}; make it writable"),
        _ => error.to_string(),
    }
}

/// A UTF-8 file's text, less the byte-order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    read_text_up_to(path, SMALL)
}

pub fn read_text_up_to(path: &Path, limit: usize) -> Result<String, ConfigError> {
    decode(path, read(path, limit).map_err(failed("read", path))?)
}

pub fn read_input(limit: usize) -> Result<String, ConfigError> {
    let name = Path::new("standard input");
    decode(name, drain(io::stdin(), limit).map_err(failed("read", name))?)
}

pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    drain(File::open(path)?, limit)
}

/// Counts what comes, since a pipe or a device has no length to ask for.
fn drain(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        let why = format!("it is larger than the limit of {} MiB; check that it is the right file", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    Ok(bytes)
}

fn decode(source: &Path, bytes: Vec<u8>) -> Result<String, ConfigError> {
    let text = String::from_utf8(bytes).map_err(|_| ConfigError::NotUtf8(source.to_owned()))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// Makes a folder that only its owner can enter.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    #[cfg(windows)]
    super::acl::make_first_missing(path)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a file for appending, and makes it, for its owner alone, if it is missing.
pub fn open_private(path: &Path) -> io::Result<File> {
    path.parent().map(make_private_folder).transpose()?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).read(true).open(path)
}

/// Replaces a file in one step, through a link if it is one. It keeps its permissions; a new one is its owner's alone.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), ConfigError> {
    replace_with(path, |file| file.write_all(contents.as_ref()))
}

pub fn replace_with<T>(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T, ConfigError> {
    let write = || {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        make_private_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = fs::metadata(&path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        let filled = fill(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        // Not `persist`, which on Windows fails while anyone is reading the old file.
        let (_, draft) = draft.keep()?;
        rename(&draft, &path).map(|()| filled).inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    write().map_err(failed("write", path))
}

/// On Windows a virus scanner or an indexer may hold either file for a moment.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    for _ in 0..50 {
        match fs::rename(from, to) {
            Err(error) if cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION)) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
    fs::rename(from, to)
}

/// Changes when the file does. `None` if it is missing.
pub type Stamp = Option<(SystemTime, u64)>;

pub fn stamp(path: &Path) -> Stamp {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
