//! All SQL, written once for SQLite and PostgreSQL.
//!
//! Every [`Transaction`] begins by raising one counter. That makes writers take turns on both databases, and tells
//! every other process that something changed.

mod history;
mod records;
mod requests;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use history::{Marked, Stop, StopTarget};
pub use records::Refused;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{Any, AnyPool, Row};

use crate::config::{Config, files};

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Sql(#[from] sqlx::Error),
    #[error("cannot open the store at {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error("the store has format {0}, and this sint reads up to {known}; upgrade sint", known = MIGRATIONS.len())]
    Newer(i64),
    #[error("the store has a damaged row: {0}")]
    Damaged(#[from] serde_json::Error),
}

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    is_sqlite: bool,
}

pub struct Transaction {
    inner: sqlx::Transaction<'static, Any>,
    version: i64,
}

impl Transaction {
    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().await?)
    }
}

impl Store {
    pub async fn open(config: &Config) -> Result<Self> {
        let path = config.layout.store();
        match &config.settings.store.url {
            Some(url) => Self::connect(url).await,
            None => Self::open_file(&path).await.map_err(|error| match error {
                StoreError::Sql(cause) => StoreError::Open { path, cause: cause.to_string() },
                other => other,
            }),
        }
    }

    async fn open_file(path: &Path) -> Result<Self> {
        // SQLite would make the file readable by all. And closing any handle on it drops this process's locks.
        if !path.exists() {
            files::open_private(path).map_err(sqlx::Error::Io)?;
        }
        let url = url::Url::from_file_path(path).map_err(|()| sqlx::Error::Configuration("not a full path".into()))?;
        Self::connect(&format!("sqlite://{}", url.path())).await
    }

    async fn connect(url: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let is_sqlite = url.starts_with("sqlite:");
        let options = AnyPoolOptions::new().max_connections(4).acquire_timeout(Duration::from_secs(10));
        let options = options.test_before_acquire(!is_sqlite).after_connect(move |connection, _| {
            // Without this, the secrets of a settled call would stay in the file's free pages.
            let setup = if is_sqlite { "PRAGMA secure_delete = ON" } else { "SELECT 1" };
            Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) })
        });
        let store = Self { pool: options.connect(url).await?, is_sqlite };
        store.migrate().await?;
        Ok(store)
    }

    async fn migrate(&self) -> Result<()> {
        const FORMAT: &str = "SELECT format FROM meta";
        let known = MIGRATIONS.len() as i64;
        match sqlx::query_scalar::<_, i64>(FORMAT).fetch_one(&self.pool).await {
            Ok(format) if format == known => return Ok(()),
            Ok(format) if format > known => return Err(StoreError::Newer(format)),
            _ => {}
        }
        if self.is_sqlite {
            sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&self.pool).await?;
        }
        // Several processes may find the store empty at once.
        let begin = if self.is_sqlite { "BEGIN IMMEDIATE" } else { "BEGIN; SELECT pg_advisory_xact_lock(7468)" };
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

    /// Rises with every committed [`Transaction`].
    pub async fn version(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT version FROM meta").fetch_one(&self.pool).await?)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let mut inner = self.pool.begin().await?;
        let raise = sqlx::query_scalar("UPDATE meta SET version = version + 1 RETURNING version");
        let version = raise.fetch_one(&mut *inner).await?;
        Ok(Transaction { inner, version })
    }

    /// Empties SQLite's write-ahead log, which keeps old copies of rows.
    pub async fn forget_old_rows(&self) -> Result<()> {
        if self.is_sqlite {
            sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&self.pool).await?;
        }
        Ok(())
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn json_in<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_str(&row.try_get::<String, _>(column)?)?)
}

fn word_in<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_value(row.try_get::<String, _>(column)?.into())?)
}
