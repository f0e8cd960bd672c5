//! `sint approver`

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::desk::Who;
use super::{Place, init, passphrase, print, usage};
use crate::approval::Power;
use crate::audit::{Entry, Event};
use crate::config::{Config, Editor, Keys, Span};
use crate::key::{PublicKey, SecretKey, StoredKey};
use crate::time::Timestamp;

#[derive(Subcommand)]
pub enum Approver {
    /// Add a person, or another key of theirs
    #[command(after_help = "Example:\n  sint approver add ops --public-key 'ssh-ed25519 AAAA…'")]
    Add {
        name: String,
        /// Their key, from `sint init` on their own machine; without it, one is made here
        #[arg(long, value_name = "KEY")]
        public_key: Option<PublicKey>,
        /// A group that policies can name
        #[arg(long)]
        group: Vec<String>,
        /// What the sign-in provider calls them, or `none`; needed where there is one
        #[arg(long, value_name = "NAME")]
        signs_in_as: Vec<String>,
        /// Lock their key with a passphrase, typed or in the file that SINT_PASSPHRASE_FILE names
        #[arg(long, conflicts_with = "public_key")]
        passphrase: bool,
    },
    /// Set, change or remove the passphrase of a key on this machine
    #[command(after_help = "Without a terminal, SINT_PASSPHRASE_FILE names a file that holds the passphrase.
To change one, SINT_NEW_PASSPHRASE_FILE names a file that holds the new one.

Example:\n  sint approver passphrase --as ops")]
    Passphrase {
        #[command(flatten)]
        who: Who,
        /// Leave the key without one
        #[arg(long)]
        remove: bool,
    },
    /// List the approvers and their keys
    #[command(after_help = "Example:\n  sint approver list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a person; their votes and bearers stop counting at once
    #[command(after_help = "Example:\n  sint approver remove ops")]
    Remove { name: String },
    /// Print a short-lived bearer for the admin API
    #[command(
        after_help = "Example:\n  curl -H \"Authorization: Bearer $(sint approver token)\" localhost:7468/v1/approvals"
    )]
    Token {
        #[command(flatten)]
        who: Who,
        /// How long it lasts
        #[arg(long, default_value = "15m")]
        ttl: Span,
        /// What it may do
        #[arg(long, value_enum, default_value = "vote")]
        power: Power,
    },
}

impl Approver {
    pub async fn run(self, place: &Place) -> Result<()> {
        match self {
            Self::Add { name, public_key, group, mut signs_in_as, passphrase } => {
                let config = init::initialise(place).await?.0;
                if config.settings.oidc.is_some()
                    && signs_in_as.is_empty()
                    && !config.settings.approvers.contains_key(&name)
                {
                    return Err(usage(
                        "so that they count once, give their name at the provider with --signs-in-as NAME, or `none`",
                    ));
                }
                signs_in_as.retain(|name| name != "none");
                let path = config.keys().approver(&name)?;
                // Asked first, so that the config is not held while someone types.
                let chosen = (passphrase && !Keys::is_locked(&path)).then(|| passphrase::choose(&name, &path));
                let chosen = chosen.transpose()?;
                let mut editor = Editor::open(config.layout)?;
                if let Some(chosen) = chosen {
                    let key = if path.exists() { Keys::read(&path)? } else { SecretKey::generate() };
                    Keys::write(&path, &StoredKey::new(key, Some(&chosen))?)?;
                }
                let key = match public_key {
                    Some(key) => key,
                    None => Keys::read_or_make(&path)?.public(),
                };
                editor.add_key(&name, key, &group)?;
                editor.add_sign_in_names(&name, &signs_in_as);
                let config = editor.save()?;
                print::out(format_args!("{name} approves with {key}\n{}", quorum(&config)));
                record(place, "approver_added", &format!("{name} {key}")).await
            }
            Self::Remove { name } => {
                let mut editor = Editor::open(place.layout()?)?;
                if !editor.remove("approvers", &name) {
                    return Err(usage(format!("`{name}` is not an approver; see `sint approver list`")));
                }
                if editor.config.settings.seats() == 1 {
                    return Err(usage(format!("`{name}` is the only approver; add another first")));
                }
                print::out(format_args!("Removed {name}. {}", quorum(&editor.save()?)));
                record(place, "approver_removed", &name).await
            }
            Self::Passphrase { who, remove } => {
                let config = place.config()?;
                let name = who.resolve(&config)?;
                let path = config.keys().approver(&name)?;
                let key = passphrase::unlock(&name, &path)?;
                let chosen = (!remove).then(|| passphrase::choose(&name, &path)).transpose()?;
                Keys::write(&path, &StoredKey::new(key, chosen.as_deref())?)?;
                print::out(format_args!("{name}'s key has {} passphrase.", if remove { "no" } else { "a new" }));
                record(place, if remove { "passphrase_removed" } else { "passphrase_set" }, &name).await
            }
            Self::List { json } => list(&place.config()?, json),
            Self::Token { who, ttl, power } => {
                print::out(who.voter(&place.config()?)?.bearer(power, Timestamp::now() + ttl.0).reveal());
                Ok(())
            }
        }
    }
}

fn list(config: &Config, as_json: bool) -> Result<()> {
    let is_here = |name: &str| config.keys().approver(name).is_ok_and(|path| path.exists());
    let approvers = config.settings.approvers.iter();
    if as_json {
        let each = approvers.map(
            |(name, one)| json!({"name": name, "keys": one.keys, "groups": one.groups, "key_here": is_here(name)}),
        );
        print::json(&json!({"approvers": each.collect::<Vec<_>>(), "quorum": config.settings.quorum()}));
        return Ok(());
    }
    let rows = approvers.flat_map(|(name, one)| {
        let place = if is_here(name) { "here" } else { "elsewhere" };
        one.keys.iter().map(move |key| [name.clone(), one.groups.join(","), place.to_owned(), key.to_string()])
    });
    print::out(format_args!("{}\n{}", print::table(["NAME", "GROUPS", "SECRET", "PUBLIC KEY"], rows), quorum(config)));
    Ok(())
}

fn quorum(config: &Config) -> String {
    format!("T2 needs one approver, and T3 needs {}.", config.settings.spoken_quorum())
}

pub async fn record(place: &Place, code: &str, detail: &str) -> Result<()> {
    let entry = Entry { code: Some(code), detail: Some(detail), ..Entry::of(Event::Admin) };
    place.with(async |installation| Ok(installation.ledger.append(Timestamp::now(), &entry).map(drop)?)).await
}
