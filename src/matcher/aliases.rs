//! The other names that Windows and macOS have for a file. All of it is text, so it is tested on every system.

/// Windows: the plain spelling of `text`, with no device prefix, stream name, or dots and spaces after a name.
///
/// `\\HOST\C$` is taken for this machine's drive, since any name may lead here.
pub fn plain_on_windows(text: &str) -> String {
    let mut text = text.replace('/', r"\");
    if let Some(rest) = [r"\\?\", r"\\.\", r"\??\"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
        text = match rest.split_once('\\') {
            _ if drive(rest).is_some() => rest.to_owned(),
            Some((device, share)) if device.eq_ignore_ascii_case("UNC") => format!(r"\\{share}"),
            _ => return format!(r"\\.\{rest}"),
        };
    }
    let share = text.strip_prefix(r"\\").and_then(|rest| rest.split_once('\\')).map(|(_, share)| share);
    if let Some((letter, rest)) = share.and_then(|share| share.split_once('$'))
        && let Some(local) = on_drive(letter, rest)
    {
        text = local;
    }
    let (start, names) = drive(&text).unwrap_or(("", &text));
    let names = names.split('\\').map(|name| match name {
        "" | "." | ".." => name,
        _ => Some(name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' ']))
            .filter(|n| !n.is_empty())
            .unwrap_or("."),
    });
    start.to_owned() + &names.collect::<Vec<_>>().join(r"\")
}

/// Windows: `C:\x` for `/c/x` and `/mnt/c/x`, as Git Bash, WSL and some servers read them.
pub fn from_posix_drive(text: &str) -> Option<String> {
    let (letter, rest) = text.strip_prefix("/mnt/").or(text.strip_prefix('/'))?.split_at_checked(1)?;
    on_drive(letter, rest)
}

/// `C:` and what follows it.
pub fn drive(text: &str) -> Option<(&str, &str)> {
    matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic()).then(|| text.split_at(2))
}

fn on_drive(letter: &str, rest: &str) -> Option<String> {
    let fits = matches!(letter.as_bytes(), [letter] if letter.is_ascii_alphabetic());
    (fits && (rest.is_empty() || rest.starts_with(['/', '\\'])))
        .then(|| format!(r"{letter}:\{}", rest.trim_start_matches(['/', '\\'])))
}

/// Windows: whether all programs take `text` for the same file. Node keeps a final dot that others drop, for one.
pub fn is_clear_on_windows(text: &str) -> bool {
    let plain = plain_on_windows(text);
    plain == text.replace('/', r"\")
        && !plain.starts_with(r"\\")
        && drive(&plain).is_none_or(|(_, rest)| rest.starts_with('\\'))
}

/// Windows: whether a plain path goes through a raw device or volume, which could hold any file.
pub fn is_opaque_on_windows(path: &str) -> bool {
    let device = path.strip_prefix(r"\\.\").and_then(|rest| rest.split_once('\\'));
    device.is_some_and(|(device, rest)| !device.eq_ignore_ascii_case("pipe") && !rest.is_empty())
}

/// macOS: whether a path names a file by its number, or through one of the kernel's own prefixes.
pub fn is_opaque_on_macos(path: &str) -> bool {
    ["/.vol/", "/.file/", "/.nofollow/", "/.resolve/"].iter().any(|prefix| after(path, prefix).is_some())
}

/// macOS: `/Users/a` for `/System/Volumes/Data/Users/a`. The two are joined by no link that could be read.
pub fn without_data_volume(path: &str) -> Option<&str> {
    after(path, "/System/Volumes/Data").filter(|rest| rest.starts_with('/'))
}

/// macOS: `/etc/hosts` for `/private/etc/hosts`, which is how people write it and where the link leads.
pub fn without_private(path: &str) -> Option<&str> {
    let is_linked = |name: &str| ["etc", "tmp", "var"].iter().any(|known| known.eq_ignore_ascii_case(name));
    after(path, "/private").filter(|rest| rest.starts_with('/') && rest.split('/').nth(1).is_some_and(is_linked))
}

fn after<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_has_many_spellings_of_one_file() {
        for text in [
            r"\\?\C:\a\b",
            "//./C:/a/b",
            r"\??\C:\a\b",
            r"\\host\C$\a\b",
            r"\\?\unc\host\C$\a\b",
            r"C:\a.\b. .",
            r"C:\a::$INDEX_ALLOCATION\b:stream",
        ] {
            assert_eq!((plain_on_windows(text).as_str(), is_clear_on_windows(text)), (r"C:\a\b", false), "{text}");
        }
        assert!([r"C:\a\..\b.txt", "c:/a/./b/", r"\a", r"..\.a"].into_iter().all(is_clear_on_windows));
        assert!(![r"\\host\share\a", "C:a", r"a\.. \b"].into_iter().any(is_clear_on_windows));
        let drives = ["/c/a", "/mnt/c/a", "/code/a", "/é"].map(from_posix_drive);
        assert_eq!(drives.each_ref().map(Option::as_deref), [Some(r"c:\a"), Some(r"c:\a"), None, None]);
    }

    #[test]
    fn a_path_through_a_device_or_a_file_number_is_opaque() {
        let on_windows = |text| is_opaque_on_windows(&plain_on_windows(text));
        assert!([r"\\?\Volume{1}\a", r"\??\GLOBALROOT\Device\HarddiskVolume3\a"].into_iter().all(on_windows));
        assert!(![r"\\?\C:\a", r"\\.\pipe\a", r"\\.\d+", r"\\host\share\a"].into_iter().any(on_windows));
        assert!(is_opaque_on_macos("/.VOL/1/2") && !is_opaque_on_macos("/.volume/1"));
    }

    #[test]
    fn macos_has_two_names_for_some_folders() {
        let data = ["/system/volumes/data/Users/a", "/System/Volumes/Database"].map(without_data_volume);
        assert_eq!(data, [Some("/Users/a"), None]);
        let private = ["/private/tmp/a", "/private/etc", "/private/tmp2", "/privateer/tmp"].map(without_private);
        assert_eq!(private, [Some("/tmp/a"), Some("/etc"), None, None]);
    }
}
