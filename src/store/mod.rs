//! All SQL, written once for SQLite and PostgreSQL.
//!
//! Every [`Transaction`] begins by raising one counter. That makes writers take turns on both databases, and tells
//! every other process that something changed.

mod history;
mod ledger;
mod pairings;
mod postgres;
mod records;
mod requests;
mod sqlite;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use history::{Marked, Stop, StopTarget};
pub use ledger::LedgerFile;
pub use pairings::Pairing;
pub use records::Refused;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Any, AnyPool, Row};
use tokio::sync::{Mutex, OwnedMutexGuard};
use url::Url;

use crate::config::{Config, files};

/// For each query. A database that has gone silent must not leave a request without its answer.
pub const PATIENCE: Duration = Duration::from_secs(10);

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {}", explained(.0))]
    Sql(#[from] sqlx::Error),
    #[error("cannot open the store at {place}: {cause}")]
    Open { place: String, cause: String },
    #[error("the store has format {0}, and this sint reads up to {known}; upgrade sint", known = MIGRATIONS.len())]
    Newer(i64),
    #[error("the store has a damaged row: {0}")]
    Damaged(#[from] serde_json::Error),
}

fn explained(error: &sqlx::Error) -> String {
    match (error, sqlite::advice(error)) {
        (sqlx::Error::Io(error), _) => files::explained(error),
        (_, Some(advice)) => format!("{error}; {advice}"),
        (_, None) => error.to_string(),
    }
}

type Result<T> = std::result::Result<T, StoreError>;

trait Timely<T>: Future<Output = sqlx::Result<T>> + Sized {
    fn timely(self) -> impl Future<Output = sqlx::Result<T>> {
        let late = |_| sqlx::Error::Io(io::ErrorKind::TimedOut.into());
        async move {
            tokio::time::timeout(PATIENCE, self).await.map_err(late).flatten().inspect_err(|_| sqlite::note_failure())
        }
    }
}

impl<T, F: Future<Output = sqlx::Result<T>>> Timely<T> for F {}

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    /// Its address, with the password, if it is not SQLite.
    postgres: Option<Arc<Url>>,
    file: Option<Arc<sqlite::Whereabouts>>,
    /// This process's writers wait here, and not each on a connection that readers need.
    turn: Arc<Mutex<()>>,
}

pub struct Transaction {
    inner: sqlx::Transaction<'static, Any>,
    version: i64,
    _turn: OwnedMutexGuard<()>,
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().timely().await?)
    }
}

impl Store {
    pub async fn open(config: &Config) -> Result<Self> {
        let (settings, path) = (&config.settings.store, config.layout.store());
        let (place, opened) = match &settings.url {
            Some(url) => {
                let place =
                    format!("postgres://{}{}", &url[url::Position::BeforeHost..url::Position::AfterPort], url.path());
                let password = settings.password.as_ref().map(|password| password.located(config).read()).transpose();
                let password = password.map_err(|cause| StoreError::Open { place: place.clone(), cause })?;
                (place, Self::open_postgres(url, password.as_deref(), &path).await)
            }
            None => (path.display().to_string(), Self::open_file(&path).await),
        };
        opened.map_err(|error| match error {
            StoreError::Sql(cause) => StoreError::Open { place, cause: explained(&cause) },
            other => other,
        })
    }

    async fn open_file(path: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        match path.metadata().map(|file| file.len()) {
            // SQLite would take it for a new store, and every stop and revocation would be gone without a word.
            Ok(0) => {
                return Err(sqlx::Error::Io(io::Error::other(format!("it is empty, so {}", sqlite::DAMAGED))).into());
            }
            Ok(_) => {}
            Err(_) => Self::make_file(path).await?,
        }
        let file = Some(Arc::new(sqlite::Whereabouts::of(path)));
        Ok(Self { file, ..Self::on(sqlite::connect(path).await?, None).await? })
    }

    /// It gets its name only once it is whole, and is its owner's alone.
    async fn make_file(path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        let draft = files::make_private_folder(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
        let draft = draft.map_err(sqlx::Error::Io)?.into_temp_path();
        Self::on(sqlite::connect(&draft).await?, None).await?.pool.close().await;
        match draft.persist_noclobber(path) {
            Err(failure) if !path.exists() => Err(sqlx::Error::Io(failure.error).into()),
            // Another process may have been first.
            _ => Ok(()),
        }
    }

    /// `before` is where SQLite may have served this installation until now.
    async fn open_postgres(url: &Url, password: Option<&str>, before: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let url = postgres::address(url, password)?;
        let store = Self::on(postgres::connect(&url).await?, Some(url)).await?;
        if before.exists() && store.version().await? == 0 {
            store.take_over(&Self::open_file(before).await?).await?;
        }
        Ok(store)
    }

    async fn on(pool: AnyPool, postgres: Option<Url>) -> Result<Self> {
        let store = Self { pool, postgres: postgres.map(Arc::new), file: None, turn: Arc::default() };
        store.migrate().await.map(|()| store)
    }

    /// Whether it is a database that replicas share, which then keeps the ledger too.
    pub fn is_shared(&self) -> bool {
        self.postgres.is_some()
    }

    async fn migrate(&self) -> Result<()> {
        const FORMAT: &str = "SELECT format FROM meta";
        let known = MIGRATIONS.len() as i64;
        match sqlx::query_scalar::<_, i64>(FORMAT).fetch_one(&self.pool).timely().await {
            Ok(format) if format == known => return Ok(()),
            Ok(format) if format > known => return Err(StoreError::Newer(format)),
            _ => {}
        }
        if !self.is_shared() {
            sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&self.pool).await?;
        }
        // Several processes may find the store empty at once.
        let begin = if self.is_shared() { "BEGIN; SELECT pg_advisory_xact_lock(7468)" } else { "BEGIN IMMEDIATE" };
        let mut transaction = self.pool.begin_with(begin).await?;
        let meta = "CREATE TABLE IF NOT EXISTS meta (format BIGINT NOT NULL, version BIGINT NOT NULL);
                    INSERT INTO meta SELECT 0, 0 WHERE NOT EXISTS (SELECT 1 FROM meta)";
        sqlx::raw_sql(meta).execute(&mut *transaction).await?;
        let format: i64 = sqlx::query_scalar(FORMAT).fetch_one(&mut *transaction).await?;
        if format > known {
            return Err(StoreError::Newer(format));
        }
        for migration in MIGRATIONS.iter().skip(usize::try_from(format).unwrap_or_default()) {
            sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
        }
        sqlx::query("UPDATE meta SET format = $1").bind(known).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Whether its file has been moved or replaced since this was last asked. Later queries go to the new one.
    pub fn was_replaced(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.have_changed())
    }

    /// Rises with every committed [`Transaction`].
    pub async fn version(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT version FROM meta").fetch_one(&self.pool).timely().await?)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let mut transaction = self.take_turn(1).await?;
        if self.is_shared() {
            sqlx::raw_sql("NOTIFY sint").execute(&mut *transaction.inner).timely().await?;
        }
        Ok(transaction)
    }

    /// With a `step` of zero, nobody is told.
    async fn take_turn(&self, step: i64) -> Result<Transaction> {
        let taking = async {
            let (_turn, mut inner) = (self.turn.clone().lock_owned().await, self.pool.begin().await?);
            let raise = sqlx::query_scalar("UPDATE meta SET version = version + $1 RETURNING version").bind(step);
            Ok(Transaction { version: raise.fetch_one(&mut *inner).await?, inner, _turn })
        };
        Ok(taking.timely().await?)
    }

    /// For a while, calls `wake` whenever another process has changed a shared store. SQLite can only be polled.
    pub async fn listen(&self, wake: impl Fn()) -> Result<()> {
        let Some(url) = &self.postgres else { return Ok(()) };
        Ok(postgres::listen(url, wake).await?)
    }

    /// Empties SQLite's write-ahead log, which keeps old copies of rows.
    pub async fn forget_old_rows(&self) -> Result<()> {
        if !self.is_shared() {
            sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.pool).await?;
        }
        Ok(())
    }

    pub async fn close(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(2), self.pool.close()).await;
    }
}

fn json_in<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_str(&row.try_get::<String, _>(column)?)?)
}

fn word_in<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_value(row.try_get::<String, _>(column)?.into())?)
}
