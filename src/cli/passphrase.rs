//! Passphrases of approvers' keys, from the terminal or a file.
//!
//! Never from an argument or a variable's value, which other processes can see.

use std::io::{IsTerminal, stderr, stdin};
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;

use super::usage;
use crate::config::{Keys, files};
use crate::key::{SecretKey, StoredKey};

const FILE: &str = "SINT_PASSPHRASE_FILE";
const NEW_FILE: &str = "SINT_NEW_PASSPHRASE_FILE";

/// So that a command which signs twice asks once.
static UNLOCKED: Mutex<Option<SecretKey>> = Mutex::new(None);

/// The key at `path`, asking for its passphrase if it has one.
pub fn unlock(name: &str, path: &Path) -> Result<SecretKey> {
    let stored = Keys::stored(path)?;
    let mut unlocked = UNLOCKED.lock();
    match (unlocked.clone().filter(|key| key.public() == stored.public()), stored) {
        (Some(key), _) => Ok(key),
        (None, StoredKey::Plain(key)) => Ok(*key),
        (None, StoredKey::Locked(locked)) => {
            let passphrase = from_file(FILE).unwrap_or_else(|| ask(&format!("Passphrase for {name}"), name, FILE))?;
            let key = locked.unlock(&passphrase).map_err(|why| usage(format!("cannot unlock {name}'s key: {why}")))?;
            Ok(unlocked.insert(key).clone())
        }
    }
}

/// A new passphrase for the key at `path`, which need not exist yet.
pub fn choose(name: &str, path: &Path) -> Result<String> {
    // For a locked key, the usual file holds the old one.
    let variable = if Keys::is_locked(path) { NEW_FILE } else { FILE };
    let passphrase = from_file(NEW_FILE).or_else(|| from_file(variable)).unwrap_or_else(|| {
        let typed = ask(&format!("New passphrase for {name}"), name, variable)?;
        let same = typed == ask("The same again", name, variable)?;
        same.then_some(typed).ok_or_else(|| usage("the two passphrases differ; the key was not changed"))
    })?;
    if passphrase.is_empty() {
        return Err(usage("a passphrase cannot be empty; to have none, use `sint approver passphrase --remove`"));
    }
    Ok(passphrase)
}

/// The first line of the file that `variable` names, if it names one.
fn from_file(variable: &str) -> Option<Result<String>> {
    let path = PathBuf::from(std::env::var_os(variable).filter(|path| !path.is_empty())?);
    let bytes = files::read(&path, files::SMALL);
    Some(match bytes.and_then(|bytes| std::io::read_to_string(bytes.as_slice())) {
        Ok(text) => Ok(text.lines().next().unwrap_or_default().to_owned()),
        // The path is not shown, in case it is the passphrase itself.
        Err(error) => Err(usage(format!("cannot read the file that {variable} names: {error}"))),
    })
}

fn ask(prompt: &str, name: &str, variable: &str) -> Result<String> {
    let attended = stdin().is_terminal() || stderr().is_terminal();
    attended.then(|| rpassword::prompt_password(format!("{prompt}: ")).ok()).flatten().ok_or_else(|| {
        usage(format!(
            "{name}'s key needs a passphrase; type it on a terminal, or set {variable} to a file that holds it"
        ))
    })
}
