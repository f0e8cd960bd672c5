//! Changes `sint.toml`, keeping its comments and layout.

use std::fs::File;

use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::{Config, ConfigError, Keys, Layout, Server, Settings, check_name, files, user_name};
use crate::key::PublicKey;

const HEADER: &str = "# sint's settings. Running relays pick up changes within a second.\n";

/// Holds a lock, so that two commands never lose each other's change.
pub struct Editor {
    pub config: Config,
    document: DocumentMut,
    crlf: bool,
    _lock: File,
}

impl Editor {
    pub fn open(layout: Layout) -> Result<Self, ConfigError> {
        let path = layout.state.join("edit.lock");
        let lock = files::open_private(&path).and_then(|file| file.lock().map(|()| file));
        let lock = lock.map_err(files::failed("lock", &path))?;
        let text = match files::read_text(&layout.config) {
            Err(error) if error.is_missing_file() => String::new(),
            other => other?,
        };
        let config = Config::load(Layout { config_was_named: false, ..layout.clone() })?;
        let parse_error =
            |error: toml_edit::TomlError| ConfigError::in_toml(&layout.config, &text, error.span(), error.message());
        let document = text.parse().map_err(parse_error)?;
        Ok(Self { config: Config { layout, ..config }, document, crlf: text.contains("\r\n"), _lock: lock })
    }

    /// Makes whichever keys are missing, and a first approver if there is none. Returns whether it made anything.
    pub fn initialise(&mut self) -> Result<bool, ConfigError> {
        let keys = self.config.keys();
        // They may have been made by hand, and then have their drive's permissions.
        #[cfg(windows)]
        for folder in [&self.config.layout.state, &keys.0] {
            if folder.exists() && !keys.issuer().exists() {
                super::acl::close(folder).map_err(files::failed("protect", folder))?;
            }
        }
        let mut made = false;
        for path in [keys.issuer(), keys.ledger()] {
            made |= !path.exists();
            Keys::read_or_make(&path)?;
        }
        if self.config.settings.seats() == 0 {
            let name = user_name();
            self.add_key(&name, Keys::read_or_make(&keys.approver(&name)?)?.public(), &[])?;
            self.add_sign_in_names(&name, &[]);
            made = true;
        }
        Ok(made)
    }

    pub fn add_key(&mut self, name: &str, key: PublicKey, groups: &[String]) -> Result<(), ConfigError> {
        let approver = self.config.settings.approvers.entry(check_name(name)?.to_owned()).or_default();
        approver.keys.extend(Some(key).filter(|key| !approver.keys.contains(key)));
        approver
            .groups
            .extend(groups.iter().filter(|group| !approver.groups.contains(group)).cloned().collect::<Vec<_>>());
        let (keys, groups) = (strings(&approver.keys), strings(&approver.groups));
        self.set(&["approvers", name], "keys", keys);
        self.set(&["approvers", name], "groups", groups);
        // Written down, so that removing an approver later can never lower it unnoticed.
        if self.config.settings.approvers.len() >= 2 && self.config.settings.approval.quorum.is_none() {
            self.set_quorum(2);
        }
        Ok(())
    }

    /// Where there is a provider, it is written even if it stays empty.
    pub fn add_sign_in_names(&mut self, name: &str, names: &[String]) {
        let settings = &self.config.settings;
        let old = settings.approvers.get(name).and_then(|one| one.signs_in_as.as_ref()).into_iter().flatten();
        let all: std::collections::BTreeSet<_> = old.chain(names).collect();
        if settings.oidc.is_some() || !all.is_empty() {
            self.set(&["approvers", name], "signs_in_as", value(all.into_iter().collect::<Array>()));
        }
    }

    pub fn set_quorum(&mut self, needed: u16) {
        self.config.settings.approval.quorum = std::num::NonZeroUsize::new(needed.into());
        self.set(&["approval"], "quorum", value(i64::from(needed)));
    }

    pub fn remove(&mut self, section: &str, name: &str) -> bool {
        self.document.get_mut(section).and_then(Item::as_table_like_mut).and_then(|table| table.remove(name)).is_some()
    }

    /// Writes what differs from the defaults.
    pub fn set_server(&mut self, name: &str, server: &Server) {
        let table =
            |server: &Server| toml_edit::ser::to_document(server).map(DocumentMut::into_table).unwrap_or_default();
        let (new, default, old) = (table(server), table(&Server::default()), self.config.settings.servers.get(name));
        let old = old.map_or_else(|| default.clone(), table);
        let text = |table: &Table, key: &str| table.get(key).map(Item::to_string);
        for key in new.iter().chain(old.iter()).map(|(key, _)| key).filter(|key| text(&new, key) != text(&old, key)) {
            let item = new.get(key).filter(|_| text(&new, key) != text(&default, key));
            self.set(&["servers", name], key, item.cloned().unwrap_or_default());
        }
    }

    /// [`Item::None`] removes the key.
    fn set(&mut self, tables: &[&str], key: &str, item: Item) {
        let implicit = || {
            let mut table = Table::new();
            table.set_implicit(true);
            Item::Table(table)
        };
        let table = tables.iter().try_fold(self.document.as_item_mut(), |parent, name| {
            Some(parent.as_table_like_mut()?.entry(name).or_insert_with(implicit))
        });
        match table.and_then(Item::as_table_like_mut) {
            Some(table) if item.is_none() => drop(table.remove(key)),
            Some(table) => *table.entry(key).or_insert(Item::None) = item,
            None => {}
        }
    }

    /// Refuses to write a file that would not load.
    pub fn save(self) -> Result<Config, ConfigError> {
        let path = &self.config.layout.config;
        let mut text = self.document.to_string();
        let old = files::read_text(path).ok();
        if old.is_none() {
            text = format!("{HEADER}\n{}", text.trim_start());
        }
        if self.crlf {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Settings::layered(path, &text, [])?;
        if old.as_ref() != Some(&text) {
            files::replace(path, text)?;
        }
        Config::load(self.config.layout)
    }
}

fn strings(items: &[impl ToString]) -> Item {
    if items.is_empty() { Item::None } else { value(items.iter().map(ToString::to_string).collect::<Array>()) }
}
