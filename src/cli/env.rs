//! `sint env`

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Place;
use super::print::{self, BOLD, paint};
use super::target::Launch;
use crate::text::visible;
use crate::upstream::{Environment, variable_name};

#[derive(Args)]
#[command(
    after_help = "It starts nothing, and shows names only.\n\nExample:\n  sint env files\n  sint env --env GITHUB_TOKEN -- github-mcp-server stdio"
)]
pub struct Env {
    /// A configured server, or the name for the one after `--`
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: Launch,
}

impl Env {
    pub fn run(self, place: &Place) -> Result<()> {
        let config = place.config()?;
        let named = self.launch.named(&config, self.name.as_deref())?;
        let given = match named.server.url {
            None => Environment::of(&config, &named.name, &named.server).variables,
            Some(_) => Default::default(),
        };
        let (mut passed, mut withheld) = (Vec::new(), Vec::new());
        for (name, value) in std::env::vars_os()
            .map(|(name, value)| (variable_name(name), value))
            .collect::<std::collections::BTreeMap<_, _>>()
        {
            let is_sent =
                named.server.url.is_some() && named.server.needs().any(|needed| name == variable_name(needed.into()));
            if given.get(&name) == Some(&value) || is_sent { &mut passed } else { &mut withheld }
                .push(name.to_string_lossy().into_owned());
        }
        let own: Vec<_> = given
            .keys()
            .map(|name| name.to_string_lossy().into_owned())
            .filter(|name| !passed.contains(name))
            .collect();
        withheld.retain(|name| !own.contains(name));
        let missing: Vec<_> = named.server.needs().filter(|name| std::env::var_os(name).is_none()).cloned().collect();
        if self.json {
            print::json(
                &json!({"server": named.name, "passed": passed, "set_by_sint": own, "missing": missing, "withheld": withheld}),
            );
            return Ok(());
        }
        let groups = [
            ("Passed on", passed),
            ("Set by sint", own),
            ("Named, but not set", missing),
            ("Withheld; pass one on with --env KEY", withheld),
        ];
        for (title, names) in groups.iter().filter(|(_, names)| !names.is_empty()) {
            print::out(paint(BOLD, format_args!("{title}:")));
            names.iter().for_each(|name| print::out(format_args!("  {}", visible(name))));
        }
        Ok(())
    }
}
