//! Entries in clients' configs whose calls do not reach sint, for `sint status` and `sint doctor`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::enrol::launch_of;
use super::print;
use crate::clients::{ConfigFile, Document, Journal, Listing, Route};
use crate::config::{Config, Home, Layout, Server};
use crate::text::{visible, visible_lines};
use crate::upstream::is_base;

/// Something wrong, and the command that mends it.
#[derive(Serialize)]
pub struct Problem {
    pub check: &'static str,
    pub problem: String,
    pub mend: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, problem) = (print::paint(print::RED, "problem"), visible_lines(self.problem.trim_end()));
        write!(f, "{label}  {}\n         Run: {}", problem.replace('\n', "\n         "), visible(&self.mend))
    }
}

pub fn find(config: &Config) -> Vec<Problem> {
    let (mut seen, mut problems) = (BTreeSet::new(), Vec::new());
    let files = ConfigFile::all().into_iter().chain(Journal::of(&config.layout).files());
    for file in files.filter(|file| seen.insert(file.real_path())) {
        match Document::read(&file) {
            Ok(document) => problems.extend(document.listings().iter().filter_map(|it| examine(config, &file, it))),
            Err(error) => problems.push(Problem {
                check: "client_config",
                problem: format!("{error}. Correct that first."),
                mend: installing(&file),
            }),
        }
    }
    problems
}

fn examine(config: &Config, file: &ConfigFile, listing: &Listing) -> Option<Problem> {
    let (check, what, mend) = match listing.route() {
        Route::Disabled => return None,
        Route::Direct => {
            let obstacle = launch_of(&config.layout, listing).err().map(|why| format!(": {why}"));
            ("bypass", format!("bypasses sint{}", obstacle.unwrap_or_default()), installing(file))
        }
        Route::Stranded => ("program", "starts a sint that is gone".to_owned(), installing(file)),
        Route::Guarded => {
            let name = listing.relayed()?;
            // With other flags it belongs to another installation.
            listing.arguments().skip(2).eq(config.layout.pointers().0).then_some(())?;
            match config.settings.servers.get(name) {
                None => {
                    let mend = format!("sint add {} -- COMMAND", quoted(name.as_ref()));
                    ("entry", "names a server that sint does not have".to_owned(), mend)
                }
                Some(server) => {
                    let what = format!("sets {}, which was not sealed and is withheld", withheld(listing, server)?);
                    ("variable", what, format!("sint uninstall --file {} && {}", quoted(&file.path), installing(file)))
                }
            }
        }
    };
    Some(Problem { check, problem: format!("`{}` in {} {what}.", visible(&listing.label()), file.client), mend })
}

/// A variable that was added to an installed entry later.
fn withheld<'l>(listing: &'l Listing, server: &Server) -> Option<&'l String> {
    let is_for_sint = |key: &str| key.starts_with("SINT_") || key == "PATH" || Layout::VARIABLES.contains(&key);
    let is_given = |key: &String| server.needs().any(|needed| needed == key) || is_base(key, server);
    let env = listing.fields.get("env")?.as_object().filter(|_| server.home == Home::Real && !server.inherit_env)?;
    env.keys().find(|key| !is_for_sint(key) && !is_given(key))
}

/// `sint install` for this one file.
pub fn installing(file: &ConfigFile) -> String {
    format!("sint install --client {} --file {}", file.client, quoted(&file.path))
}

/// A path as one word for the shell.
pub fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        true => text,
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', "'\\''")),
    }
}
