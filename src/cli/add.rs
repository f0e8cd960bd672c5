//! `sint add`

use anyhow::Result;
use clap::Args;

use super::seal::Review;
use super::target::{Launch, Named};
use super::{Place, entry, init, login, print, usage};
use crate::config::{Editor, Home, Server, check_name};
use crate::lock::Lock;
use crate::text::counted;
use crate::upstream::Package;

#[derive(Args)]
#[command(after_help = "Example:
  sint add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  sint add github --env GITHUB_TOKEN -- github-mcp-server stdio
  sint add wiki --url https://wiki.example.com/mcp --login
  sint add tracker --url https://mcp.example.com/mcp --header-from-env Authorization=TRACKER_AUTH")]
pub struct Add {
    /// What to call the server; its client entry is sint-NAME
    name: String,
    /// Give it your own home folder, in place of a private one
    #[arg(long, conflicts_with = "url")]
    real_home: bool,
    /// Start it in the folder that its client is working in, and not always in this one
    #[arg(long, conflicts_with = "url")]
    client_cwd: bool,
    #[command(flatten)]
    review: Review,
    #[command(flatten)]
    launch: Launch,
    /// Log in to it first, in a browser
    #[arg(long, requires = "url", help_heading = "Login")]
    login: bool,
    #[command(flatten)]
    options: login::Options,
}

impl Add {
    pub async fn run(self, place: &Place) -> Result<()> {
        let name = check_name(&self.name)?.to_owned();
        let launch = self.launch.server()?.ok_or_else(|| {
            usage(format!("say how to reach it: `sint add {name} -- COMMAND` or `sint add {name} --url URL`"))
        })?;
        if !self.login && self.options != login::Options::default() {
            return Err(usage("those flags are for a login; add --login"));
        }
        let (config, made) = init::initialise(place).await?;
        if made {
            print::note(format_args!("Set up sint in {}", config.layout.home.display()));
        }
        // Adding a server again changes how it starts, and keeps what the operator set for it.
        let mut server = match config.settings.servers.get(&name) {
            Some(old) => old.clone().launched_as(launch),
            None => launch,
        };
        if self.real_home {
            server.home = Home::Real;
        }
        if self.client_cwd {
            server.cwd = None;
        }
        if self.login {
            self.options.log_in(&config, &name, &mut server).await?;
        }
        let mut named = Named { name, server, configured: true, typed: Some(self.launch.as_typed()) };
        if let Some(package) = Package::of(&named.server).filter(|package| package.pinned_version().is_none()) {
            let version = named.pin(&config, &package).await?;
            print::note(format_args!("Pinned {} to {version}; `sint upgrade {}` moves it.", package.name, named.name));
        }
        let lock = self.review.seal(&config, &named, &named.lock_path(&config)).await?;
        let mut editor = Editor::open(config.layout)?;
        editor.set_server(&named.name, &named.server);
        let config = editor.save()?;

        print::note(format_args!("\n{}\n", summary(&lock)));
        print::note("Put this in your client's config, such as claude_desktop_config.json:");
        entry::emit(&config, [(&named.name, &named.server)])
    }
}

impl Server {
    fn launched_as(self, new: Self) -> Self {
        let Self { command, args, env, inherit_env, cwd, path, url, headers, plain_http, .. } = new;
        // A client's secret is not for whichever issuer another URL names.
        let login = if url == self.url { self.login } else { new.login };
        Self { command, args, env, inherit_env, cwd, path, url, headers, plain_http, login, ..self }
    }
}

fn summary(lock: &Lock) -> String {
    let mut tools: Vec<_> = lock.tools.iter().map(|(name, item)| (item.assess(&lock.server), name)).collect();
    tools.sort_by_key(|(assessment, _)| std::cmp::Reverse(assessment.tier));
    let held = tools.iter().filter(|(assessment, _)| assessment.tier.needs_approval());
    let rows: Vec<_> = held.map(|(one, name)| [one.tier.to_string(), (*name).clone(), one.reasons.join(" ")]).collect();
    let counts = format!("{} will pass, and {} will ask first.", counted(tools.len() - rows.len(), "tool"), rows.len());
    if rows.is_empty() { counts } else { format!("{counts}\n{}", print::table(["TIER", "TOOL", "WHY"], rows)) }
}
