//! What was changed in each client's config, with a backup from before each change.
//!
//! Both hold the client's secrets, so they are for their owner alone.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::Fields;
use super::launch::{HEADER_KEYS, header_variable};
use super::{ConfigFile, Document, Listing, Swap};
use crate::config::{Layout, files};
use crate::digest::Digest;

const RECORD: &str = "changes.json";

pub struct Journal(PathBuf);

#[derive(Serialize, Deserialize)]
struct Record {
    file: ConfigFile,
    /// Oldest first.
    edits: Vec<Edit>,
}

#[derive(Serialize, Deserialize)]
struct Edit {
    backup: String,
    /// The digest of the file as this edit left it.
    result: String,
    swaps: Vec<Swap>,
}

impl Journal {
    pub fn of(layout: &Layout) -> Self {
        Self(layout.state.join("backups"))
    }

    /// Keeps other installs and uninstalls waiting until it is dropped.
    pub fn lock(&self) -> Result<File> {
        let path = self.0.join("lock");
        let lock = files::open_private(&path).and_then(|file| file.lock().map(|()| file));
        Ok(lock.map_err(files::failed("lock", &path))?)
    }

    /// The configs that have changes to undo.
    pub fn files(&self) -> Vec<ConfigFile> {
        let folders = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let records = folders.filter_map(|folder| read(&folder.path()).ok()?);
        let mut all: Vec<_> = records.map(|record| record.file).filter(|file| file.path.is_file()).collect();
        all.sort_by(|a, b| a.path.cmp(&b.path));
        all
    }

    /// Makes all of the swaps or none, and returns where the backup is.
    pub fn commit(&self, file: &ConfigFile, swaps: Vec<Swap>) -> Result<PathBuf> {
        // Read afresh: sealing takes a while, and a running client rewrites its config.
        let old = Document::read(file)?;
        let mut new = old.clone();
        for swap in &swaps {
            let is_same = old.entry(&swap.table, &swap.from) == Some(&swap.before);
            ensure!(is_same, "`{}` was edited meanwhile; run `sint install` again", swap.from);
            new.apply(swap)?;
        }
        let folder = self.folder(file);
        let mut record = read(&folder)?.unwrap_or_else(|| Record { file: file.clone(), edits: Vec::new() });
        let backup = back_up(&folder, &old)?;
        record.edits.push(Edit { backup: backup.clone(), result: Digest::of(&new.text).to_string(), swaps });
        // The record goes first. Undoing an edit that never happened does nothing.
        files::replace(&folder.join(RECORD), crate::json::to_pretty(&record))?;
        files::replace(&file.path, new.text)?;
        Ok(folder.join(backup))
    }

    /// The file with every change undone, and the swaps that this takes back. Nothing is written.
    pub fn undone(&self, file: &ConfigFile) -> Result<(Document, Vec<Swap>)> {
        let (folder, mut document, mut undone) = (self.folder(file), Document::read(file)?, Vec::new());
        for edit in read(&folder)?.into_iter().flat_map(|record| record.edits).rev() {
            let is_untouched = Digest::of(&document.text).to_string() == edit.result;
            if is_untouched && let Ok(text) = fs::read_to_string(folder.join(&edit.backup)) {
                document = Document::parse(file, text)?;
                undone.extend(edit.swaps);
                continue;
            }
            for swap in edit.swaps {
                let Some(now) = made_by(&swap, &document) else { continue };
                let failed = |error| anyhow!("{}: {error}; mend that, and uninstall again", file.path.display());
                document.apply(&reversed(&swap, &now)).map_err(failed)?;
                undone.push(swap);
            }
        }
        Ok((document, undone))
    }

    /// Writes what [`Self::undone`] gave, and forgets the changes. The backups stay.
    pub fn restore(&self, document: &Document) -> Result<()> {
        let (folder, old) = (self.folder(&document.file), Document::read(&document.file)?);
        if old.text != document.text {
            back_up(&folder, &old)?;
            files::replace(&document.file.path, &document.text)?;
        }
        let record = folder.join(RECORD);
        Ok(fs::remove_file(&record).map_err(files::failed("remove", &record))?)
    }

    fn folder(&self, file: &ConfigFile) -> PathBuf {
        self.0.join(short(file.real_path().as_os_str().as_encoded_bytes()))
    }
}

fn read(folder: &Path) -> Result<Option<Record>> {
    let path = folder.join(RECORD);
    let text = match files::read_text(&path) {
        Err(error) if error.is_missing_file() => return Ok(None),
        text => text?,
    };
    serde_json::from_str(&text).map_err(|_| anyhow!("{} is damaged; the backups lie beside it", path.display()))
}

fn back_up(folder: &Path, document: &Document) -> Result<String> {
    let name =
        format!("{}-{}", short(document.text.as_bytes()), document.file.path.file_name().unwrap_or_default().display());
    files::replace(&folder.join(&name), &document.text)?;
    Ok(name)
}

fn short(bytes: &[u8]) -> String {
    Digest::of(bytes).to_hex().into_iter().take(16).map(char::from).collect()
}

/// The entry that `swap` made, also if it has been renamed since.
fn made_by(swap: &Swap, document: &Document) -> Option<Listing> {
    let is_ours = |it: &Listing| {
        it.table == swap.table && (it.name == swap.to || it.fields.get("args") == swap.after.get("args"))
    };
    document.listings().into_iter().filter(is_ours).max_by_key(|it| it.name == swap.to)
}

/// Takes `swap` back in an entry that may have been edited since. New and rotated values are kept.
fn reversed(swap: &Swap, Listing { name, fields: now, .. }: &Listing) -> Swap {
    let env = |fields: &Fields| fields.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
    let (original, ours, mut kept) = (env(&swap.before), env(&swap.after), env(now));
    let mut after = swap.before.clone();
    let headers = after.iter_mut().filter(|(key, _)| HEADER_KEYS.contains(&key.as_str()));
    for (name, value) in headers.filter_map(|(_, headers)| headers.as_object_mut()).flatten() {
        if let Some(current) = kept.remove(&header_variable(name)) {
            *value = current;
        }
    }
    kept.retain(|key, value| original.contains_key(key) || ours.get(key) != Some(value));
    if !kept.is_empty() || !original.is_empty() {
        after.insert("env".into(), kept.into());
    }
    let mut before = swap.after.clone();
    before.extend(now.get_key_value("env").map(|(key, env)| (key.clone(), env.clone())));
    Swap { table: swap.table.clone(), from: name.clone(), to: swap.from.clone(), before, after }
}
