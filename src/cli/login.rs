//! `sint login` and `sint logout`

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use url::Url;

use super::console::open_in_browser;
use super::{Place, print, usage};
use crate::config::{self, Config, Credential, Editor, Server};
use crate::gate::{Cause, Unfit};
use crate::login::{self, Attempt, LoginError};
use crate::text::{brief, visible};

#[derive(Args)]
#[command(after_help = "Running relays use the new login at once. The flags are saved for the next time.

Example:
  sint login tracker
  sint login tracker --no-open --callback-port 8400
  sint login tracker --client-id sint --client-secret-from-env TRACKER_SECRET --scope issues:write")]
pub struct Login {
    /// A configured remote server
    name: String,
    #[command(flatten)]
    options: Options,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Login")]
pub struct Options {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// Ask for this scope, besides those that the server names
    #[arg(long)]
    scope: Vec<String>,
    /// Have the browser come back to http://127.0.0.1:PORT/callback, and not to any free port
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    /// A client that you registered with the authorization server
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "KEY", conflicts_with = "client_secret_from_file")]
    client_secret_from_env: Option<String>,
    /// The file that holds that client's secret
    #[arg(long, value_name = "FILE")]
    client_secret_from_file: Option<PathBuf>,
    /// A client metadata document that you host
    #[arg(long, value_name = "URL")]
    client_metadata: Option<Url>,
    /// Use this authorization server and no other
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// Let the authorization server be on a private network
    #[arg(long)]
    private_network: bool,
}

impl Login {
    pub async fn run(self, place: &Place) -> Result<()> {
        let (config, name) = (place.config()?, &self.name);
        let saved = config.settings.servers.get(name).ok_or_else(|| Unfit::new(name, Cause::NotConfigured))?;
        let mut server = saved.clone();
        self.options.log_in(&config, name, &mut server).await?;
        if !config.lock_of(name, &server).exists() {
            print::note(format_args!("It has no lock yet; `sint seal {name}` makes one."));
        }
        if server.login != saved.login {
            // Read again, since the user may have been in the browser for minutes.
            let latest = place.config()?.settings.servers.remove(name).unwrap_or_else(|| saved.clone());
            let mut editor = Editor::open(place.layout()?)?;
            editor.set_server(name, &Server { login: server.login, ..latest });
            editor.save()?;
        }
        Ok(())
    }
}

impl Options {
    /// Leaves these flags in `server`, for the caller to save.
    pub async fn log_in(self, config: &Config, name: &str, server: &mut Server) -> Result<()> {
        let opens = !self.no_open;
        self.apply(&mut server.login)?;
        let failed = |why: LoginError| anyhow!("cannot log in to `{name}`: {why}");
        let attempt = Attempt::begin(config, name, server).await.map_err(failed)?;
        let scopes = attempt.scopes().collect::<Vec<_>>().join(" ");
        print::note(format_args!(
            "Open this link to log in to `{name}` at {}, with {}:",
            brief(attempt.issuer(), 200),
            if scopes.is_empty() { "its default scopes".to_owned() } else { format!("the scopes {scopes}") }
        ));
        // Not on standard output, where `sint add` prints its client entry.
        print::note(&attempt.link);
        let _page = opens.then(|| open_in_browser(config, &attempt.link).ok());
        let lasts = attempt.finish().await.map_err(failed)?;
        let caveat =
            if lasts { "" } else { " It gave no refresh token, so you will be asked again when this one expires." };
        print::note(format_args!("Logged in to `{name}`.{caveat}"));
        Ok(())
    }

    fn apply(self, login: &mut config::Login) -> Result<()> {
        // Not quoted, in case it is the secret itself.
        if self.client_secret_from_env.as_ref().is_some_and(|key| key.is_empty() || std::env::var_os(key).is_none()) {
            return Err(usage("--client-secret-from-env takes the name of a variable that is set; export the secret"));
        }
        let file = self.client_secret_from_file.map(std::path::absolute).transpose()?;
        let secret = self.client_secret_from_env.map(Credential::Env).or(file.map(Credential::File));
        if self.client_id.is_some() && self.client_id != login.client_id {
            (login.client_id, login.client_secret) = (self.client_id, None);
        }
        login.client_secret = secret.or(login.client_secret.take());
        login.client_metadata = self.client_metadata.or(login.client_metadata.take());
        login.issuer = self.issuer.or(login.issuer.take());
        login.callback_port = self.callback_port.or(login.callback_port);
        login.private_network |= self.private_network;
        login.scopes.retain(|scope| !self.scope.contains(scope));
        login.scopes.extend(self.scope);
        login.check().map_err(usage)
    }
}

#[derive(Args)]
#[command(after_help = "Running relays stop using the login at once.\n\nExample:\n  sint logout tracker")]
pub struct Logout {
    /// The server, which need not be in the config any more
    name: String,
}

impl Logout {
    pub async fn run(self, place: &Place) -> Result<()> {
        let name = &self.name;
        print::out(visible(&match login::logout(&place.config()?, name).await? {
            login::Logout::NotLoggedIn => format!("There is no login for `{name}`."),
            login::Logout::Revoked => format!("Logged out of `{name}`, and its tokens are revoked."),
            login::Logout::Forgotten(why) => {
                format!("Logged out of `{name}`. Its tokens are deleted, but not revoked: {why}.")
            }
        }));
        Ok(())
    }
}
