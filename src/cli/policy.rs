//! `sint policy`

use anyhow::Result;
use clap::Subcommand;

use super::{Place, print, usage};
use crate::gate::Sealed;
use crate::policy::{BUILT_IN, Tool};
use crate::text::{counted, visible};

#[derive(Subcommand)]
pub enum Policy {
    /// Report every mistake in a policy, and rules that match no sealed tool
    #[command(
        after_help = "Exits 2 if there is a mistake.\n\nExample:\n  sint policy check\n  sint policy check draft.toml"
    )]
    Check {
        /// A file or a built-in policy [default: the one in force]
        policy: Option<String>,
    },
    /// Print a built-in policy, to read or to start from
    #[command(after_help = "Example:\n  sint policy show default")]
    Show {
        #[arg(value_parser = BUILT_IN.map(|(name, _)| name), default_value = "default")]
        name: String,
    },
}

impl Policy {
    pub fn run(self, place: &Place) -> Result<()> {
        let policy = match self {
            Self::Check { policy } => policy,
            Self::Show { name } => {
                let (_, text) = BUILT_IN.iter().find(|(own, _)| *own == name).ok_or_else(|| usage("no such policy"))?;
                print::out(text.trim_end());
                return Ok(());
            }
        };
        let mut config = place.config()?;
        if let Some(name) = policy {
            let is_built_in = BUILT_IN.iter().any(|(own, _)| *own == name);
            config.settings.policy =
                Some(if is_built_in { name } else { std::path::absolute(name)?.display().to_string() });
        }
        let book = config.rulebook()?;
        let mut tools = Vec::new();
        for (name, server) in &config.settings.servers {
            let lock = Sealed::read_lock(&config, name, server, &config.lock_of(name, server)).ok();
            tools.extend(lock.iter().flat_map(|lock| {
                lock.tools.iter().map(|(tool, item)| (name, tool.clone(), item.assess(&lock.server)))
            }));
        }
        let tools = tools.iter().map(|(server, name, assessment)| Tool {
            server,
            name,
            assessment,
            identity: Default::default(),
            max_tier: None,
            approve_all: false,
        });
        for idle in
            book.rules.iter().filter(|rule| rule.names_tools() && !tools.clone().any(|tool| rule.is_about(tool)))
        {
            print::out(visible(&format!("{}: the rule \"{}\" matches no sealed tool", idle.place, idle.name)));
        }
        print::out(format_args!(
            "{} has {} and no mistake.",
            visible(config.policy_name()),
            counted(book.rules.len(), "rule")
        ));
        Ok(())
    }
}
