//! A client may start several copies of one server. They agree through a file that one of them tells of its refusal.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use super::notice::cause;
use crate::config::{Config, files};
use crate::digest::Digest;
use crate::gate::News;
use crate::time::Timestamp;

const QUIET: Duration = Duration::from_secs(60);

/// In doubt it is not: two notices are better than none.
pub fn is_repeat(config: &Config, news: &News) -> bool {
    let News::Refused(unfit) = news else { return false };
    was_told(config, &format!("{} {}", unfit.server, cause(unfit).0)).unwrap_or(false)
}

fn was_told(config: &Config, subject: &str) -> io::Result<bool> {
    let folder = config.layout.state.join("notices");
    files::make_private_folder(&folder)?;
    let path = folder.join(Digest::of(subject).to_string().replace(':', "-"));
    let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => return Ok(true),
        locked => locked?,
    }
    let (mut last, now) = (String::new(), Timestamp::now());
    file.read_to_string(&mut last)?;
    if last.parse().is_ok_and(|last: Timestamp| last <= now && now < last + QUIET) {
        return Ok(true);
    }
    file.set_len(0)?;
    file.rewind()?;
    write!(file, "{now}")?;
    Ok(false)
}
