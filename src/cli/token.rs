//! `sint token`

use anyhow::Result;
use clap::Subcommand;

use super::{Place, print, usage};
use crate::admin::{TokenView, Tokens};
use crate::config::{files, user_name};
use crate::gate::Installation;
use crate::token::Wish;

#[derive(Subcommand)]
pub enum Token {
    /// Print a new capability token
    #[command(
        after_help = "Example:\n  sint token issue --subject agent:ci --scope 'mcp://files/read_*' --max-tier T1 --rate 60/min"
    )]
    Issue(Wish),
    /// Print a narrower token, made from another
    #[command(
        after_help = "Example:\n  sint token delegate --from - --scope mcp://files/read_file --arg path.under=/srv/docs < ci.token"
    )]
    Delegate {
        /// The parent, or `-` to read it from standard input
        #[arg(long, value_name = "TOKEN")]
        from: String,
        #[command(flatten)]
        wish: Wish,
    },
    /// List the tokens that have not expired
    #[command(after_help = "Example:\n  sint token list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print what a token allows, as JSON
    #[command(after_help = "Example:\n  sint token inspect - < ci.token")]
    Inspect {
        /// A token, its id, or `-` for standard input
        token: String,
        /// It always is
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Revoke a token and all that were made from it
    #[command(after_help = "Example:\n  sint token revoke 5c0e7d21a9b34f68")]
    Revoke {
        /// A token, its id, or `-` for standard input
        token: String,
    },
    /// Replace the key that signs tokens
    #[command(after_help = "Example:\n  sint token rotate --revoke-all")]
    Rotate {
        /// Void every token issued so far, as after a leak; otherwise they last until they expire
        #[arg(long)]
        revoke_all: bool,
    },
}

impl Token {
    pub async fn run(self, place: &Place) -> Result<()> {
        place.with(async |installation| self.run_in(installation).await).await
    }

    async fn run_in(self, installation: &Installation) -> Result<()> {
        let by = user_name();
        match self {
            Self::Issue(wish) => print::out(installation.issue(wish, &by).await?.0),
            Self::Delegate { from, wish } => {
                print::out(installation.delegate(&installation.verify(&given(from)?).map_err(usage)?, wish).await?.0)
            }
            Self::List { json } => {
                let mut all = Tokens::read(installation, "", u16::MAX).await?;
                all.tokens.sort_by_key(|token| token.expires_at);
                let row = |one: &TokenView| {
                    let (parent, until) = (one.parent.clone().unwrap_or_default(), one.expires_at.to_string());
                    [
                        one.id.clone(),
                        one.status.into(),
                        one.subject.clone(),
                        one.max_tier.to_string(),
                        until,
                        parent,
                        one.scopes.join(" "),
                    ]
                };
                let head = ["ID", "STATUS", "SUBJECT", "UP TO", "EXPIRES", "PARENT", "SCOPES"];
                if json { print::json(&all) } else { print::out(print::table(head, all.tokens.iter().map(row))) }
            }
            Self::Inspect { token, .. } => {
                print::json(&TokenView::new(claims_of(installation, token).await?, installation))
            }
            Self::Revoke { token } => {
                let claims = claims_of(installation, token).await?;
                installation.store.add_token(&claims).await?;
                installation.revoke(&claims.id, &by).await?;
                print::out(format_args!("Revoked {} and its descendants.", claims.id));
            }
            Self::Rotate { revoke_all } => {
                installation.rotate_issuer(!revoke_all, &by)?;
                print::out(if revoke_all {
                    "There is a new key, and every earlier token is void."
                } else {
                    "There is a new key. Earlier tokens last until they expire."
                });
            }
        }
        Ok(())
    }
}

fn given(text: String) -> Result<String> {
    Ok(if text == "-" { files::read_input(files::SMALL)?.trim().to_owned() } else { text })
}

async fn claims_of(installation: &Installation, token_or_id: String) -> Result<crate::token::Claims> {
    let text = given(token_or_id)?;
    if text.contains('.') {
        return Ok(installation.verify(&text).map_err(usage)?.claims().clone());
    }
    installation.store.token(&text).await?.ok_or_else(|| usage("no token has that id; see `sint token list`"))
}
