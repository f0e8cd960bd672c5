//! What operators change, whether they come by the CLI or the API. Each change is on record before it is made.

use super::{Installation, OpenError};
use crate::approval::{Approval, Choice, Vote};
use crate::audit::{Entry, Event};
use crate::config::files;
use crate::key::SecretKey;
use crate::policy::Refusal;
use crate::queue::QueueError;
use crate::store::{Stop, StopTarget, StoreError};
use crate::time::Timestamp;
use crate::token::{Claims, Rate, Token, Wish, WishError};

/// Delegating needs no operator, so it must not be a way to fill the store.
const DELEGATIONS: Rate = Rate { calls: 600, per: std::time::Duration::from_secs(3600) };

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(transparent)]
    Wish(#[from] WishError),
    #[error("there is no {0} `{1}`")]
    Unknown(&'static str, String),
    #[error("the parent cannot delegate, because {0}")]
    Parent(Refusal),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot write to the ledger: {0}")]
    Ledger(#[from] std::io::Error),
}

impl ChangeError {
    pub fn http_status(&self) -> u16 {
        match self {
            Self::Wish(WishError::Widens(_) | WishError::TooDeep) | Self::Parent(_) => 403,
            Self::Wish(_) => 400,
            Self::Unknown(..) => 404,
            Self::Open(_) | Self::Store(_) | Self::Ledger(_) => 503,
        }
    }
}

type Result<T> = std::result::Result<T, ChangeError>;

impl Installation {
    pub fn record_change(&self, by: &str, code: &str, detail: &str) -> Result<()> {
        self.ledger.append(
            Timestamp::now(),
            &Entry { by: Some(by), code: Some(code), detail: Some(detail), ..Entry::of(Event::Admin) },
        )?;
        Ok(())
    }

    pub async fn issue(&self, wish: Wish, by: &str) -> Result<(String, Claims)> {
        self.register(wish.root(Timestamp::now())?, by, "token_issued").await
    }

    pub async fn delegate(&self, parent: &Token, wish: Wish) -> Result<(String, Claims)> {
        let now = Timestamp::now();
        self.check_token(parent, now).map_err(ChangeError::Parent)?;
        let claims = wish.child_of(parent, now)?;
        if let Some((rate, free_in)) =
            self.store.charge(&[(format!("delegations of {}", parent.caller()), DELEGATIONS)], now).await?
        {
            return Err(ChangeError::Parent(Refusal::RateLimited { rate, free_in }));
        }
        self.register(claims, &parent.claims().subject, "token_delegated").await
    }

    async fn register(&self, claims: Claims, by: &str, code: &str) -> Result<(String, Claims)> {
        // A misspelt name would let that person approve their own agent's calls.
        let settings = &self.rules().config.settings;
        let signs_in = |name| settings.sign_in().and(settings.oidc.as_ref()).is_some_and(|oidc| oidc.could_name(name));
        if let Some(name) =
            claims.on_behalf_of.as_deref().filter(|name| !settings.approvers.contains_key(*name) && !signs_in(name))
        {
            return Err(ChangeError::Unknown("approver", crate::text::brief(name, 64)));
        }
        let token = self.sign(&claims)?;
        self.record_change(by, code, &format!("{} for {}", claims.id, claims.subject))?;
        self.store.add_token(&claims).await?;
        Ok((token, claims))
    }

    /// Its descendants carry its id, and so go with it.
    pub async fn revoke(&self, id: &str, by: &str) -> Result<()> {
        if self.store.token(id).await?.is_none() {
            return Err(ChangeError::Unknown("token", crate::text::brief(&crate::secret::Masker::PLAIN.text(id), 40)));
        }
        self.record_change(by, "token_revoked", id)?;
        self.store.revoke_token(id, Timestamp::now()).await?;
        Ok(self.read_shared().await?)
    }

    /// Unless `keep_old`, every token issued so far stops working.
    pub fn rotate_issuer(&self, keep_old: bool, by: &str) -> Result<()> {
        let rules = self.rules();
        // A newer sint may have replaced the key since these rules were loaded.
        crate::config::Keys::read(&rules.config.keys().issuer()).map_err(OpenError::from)?;
        self.record_change(
            by,
            "issuer_rotated",
            if keep_old { "earlier tokens stay valid" } else { "earlier tokens are void" },
        )?;
        let retired: String = rules.issuers.iter().filter(|_| keep_old).map(|key| format!("{key}\n")).collect();
        files::replace(&rules.config.retired_issuers(), retired).map_err(OpenError::from)?;
        Ok(files::replace(&rules.config.keys().issuer(), SecretKey::generate().reveal() + "\n")
            .map_err(OpenError::from)?)
    }

    pub async fn stop(&self, target: StopTarget, by: &str) -> Result<()> {
        // Stopping must work on a full disk too.
        let _ = self.record_change(by, "stopped", &target.to_string()).inspect_err(|error| tracing::error!("{error}"));
        self.store.add_stop(&Stop { target, by: by.to_owned(), at: Timestamp::now(), until: None }).await?;
        Ok(self.read_shared().await?)
    }

    /// Lifts every stop that lies within `target`, and returns those that remain.
    pub async fn resume(&self, target: &StopTarget, by: &str) -> Result<Vec<Stop>> {
        let within = |own: &Option<String>, wanted: &Option<String>| wanted.is_none() || own == wanted;
        let all = self.store.stops(Timestamp::now()).await?.into_iter();
        let (lifted, kept): (Vec<_>, _) = all.partition(|stop| {
            within(&stop.target.server, &target.server) && within(&stop.target.caller, &target.caller)
        });
        for stop in lifted {
            self.record_change(by, "resumed", &stop.target.to_string())?;
            self.store.remove_stop(&stop.target).await?;
        }
        self.read_shared().await?;
        Ok(kept)
    }

    pub async fn vote(&self, id: &str, vote: Vote) -> std::result::Result<Approval, QueueError> {
        // A denial rests on no other vote, and so never waits for the provider on their account.
        let approves = vote.claimed().is_some_and(|ballot| ballot.decision == Choice::Approve);
        let earlier =
            self.store.request(id).await?.filter(|_| approves).map(|approval| approval.votes).unwrap_or_default();
        let roster = self.roster_for(earlier.iter().chain([&vote])).await;
        let approval =
            self.queue.vote(id, vote, &roster.map_err(|error| QueueError::Provider(error.to_string()))?).await?;
        self.nudge();
        Ok(approval)
    }

    pub async fn revoke_grant(&self, id: &str, by: &str) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        if !transaction.delete_grant(id).await? {
            return Err(ChangeError::Unknown("grant", crate::text::brief(id, 40)));
        }
        self.record_change(by, "grant_revoked", id)?;
        Ok(transaction.commit().await?)
    }

    pub async fn clear_marks(&self, caller: &str, by: &str) -> Result<()> {
        self.record_change(by, "marks_cleared", caller)?;
        self.store.clear_marks(caller).await?;
        Ok(self.read_shared().await?)
    }
}
