//! Closes sint's folders to other users on Windows, where a file takes its permissions from its folder.

use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

const CREATE_NO_WINDOW: u32 = 0x0800_0000;
const SYSTEM: &str = "S-1-5-18";
const ADMINISTRATORS: &str = "S-1-5-32-544";

/// Makes and closes the highest folder of `path` that is missing.
pub fn make_first_missing(path: &Path) -> io::Result<()> {
    let Some(folder) = path.ancestors().take_while(|folder| folder.file_name().is_some() && !folder.exists()).last()
    else {
        return Ok(());
    };
    match fs::create_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        // Left behind, it would pass for a closed one the next time.
        made => made.and_then(|()| close(folder).inspect_err(|_| drop(fs::remove_dir(folder)))),
    }
}

/// Replaces what `folder` inherits with the permissions of a user's profile, unless it lies in this user's.
pub fn close(folder: &Path) -> io::Result<()> {
    let folder = dunce::canonicalize(folder)?;
    if env::home_dir().and_then(|home| dunce::canonicalize(home).ok()).is_some_and(|home| folder.starts_with(home)) {
        return Ok(());
    }
    // By number, since names are translated, and printed in the console's code page.
    let account = output(system("whoami.exe").args(["/user", "/fo", "csv", "/nh"]))?;
    let user = account.split('"').rfind(|field| field.starts_with("S-1-"));
    let user = user.ok_or_else(|| io::Error::other("`whoami /user` does not say who this user is"))?;
    let grants = [user, SYSTEM, ADMINISTRATORS].map(|who| format!("*{who}:(OI)(CI)F"));
    output(system("icacls.exe").arg(folder).args(["/inheritance:r", "/grant:r"]).args(grants)).map(drop)
}

fn system(program: &str) -> Command {
    let root = env::var_os("SYSTEMROOT").map_or_else(|| PathBuf::from(r"C:\Windows"), PathBuf::from);
    Command::new(root.join("System32").join(program))
}

fn output(command: &mut Command) -> io::Result<String> {
    let output = command.stdin(Stdio::null()).creation_flags(CREATE_NO_WINDOW).output()?;
    if !output.status.success() {
        let (program, said) = (command.get_program().display(), String::from_utf8_lossy(&output.stderr));
        return Err(io::Error::other(format!("{program} failed: {}", said.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
