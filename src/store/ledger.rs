//! The ledger's checkpoints, and the copy of its files that replicas ship to the database.

use std::ops::Range;

use sqlx::Row;

use super::{Result, Store, Timely, json_in};
use crate::json;
use crate::key::Signed;
use crate::time::Timestamp;

/// One file of the ledger, wherever it is kept.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct LedgerFile {
    pub name: String,
    pub bytes: u64,
    pub written_at: Timestamp,
}

impl Store {
    pub async fn save_checkpoint(&self, file: &str, signed: &Signed) -> Result<()> {
        let query = sqlx::query("INSERT INTO checkpoints VALUES ($1, $2) ON CONFLICT (file) DO UPDATE SET signed = $2");
        query.bind(file).bind(json::to_string(signed)).execute(&self.pool).timely().await?;
        Ok(())
    }

    pub async fn checkpoint(&self, file: &str) -> Result<Option<Signed>> {
        let query = sqlx::query("SELECT signed FROM checkpoints WHERE file = $1").bind(file);
        query.fetch_optional(&self.pool).timely().await?.map(|row| json_in(&row, "signed")).transpose()
    }

    /// The latest for each file of the ledger.
    pub async fn checkpoints(&self) -> Result<Vec<(String, Signed)>> {
        let rows = sqlx::query("SELECT file, signed FROM checkpoints").fetch_all(&self.pool).timely().await?;
        rows.iter().map(|row| Ok((row.try_get("file")?, json_in(row, "signed")?))).collect()
    }

    pub async fn shipped_files(&self) -> Result<Vec<LedgerFile>> {
        let query = sqlx::query_as("SELECT file, bytes, written_at FROM ledger_files");
        let file = |(name, bytes, at): (String, i64, i64)| LedgerFile {
            name,
            bytes: bytes.unsigned_abs(),
            written_at: Timestamp::from_millis(at),
        };
        Ok(query.fetch_all(&self.pool).timely().await?.into_iter().map(file).collect())
    }

    pub async fn shipped_length(&self, file: &str) -> Result<u64> {
        let query = sqlx::query_scalar("SELECT bytes FROM ledger_files WHERE file = $1").bind(file);
        Ok(query.fetch_optional(&self.pool).timely().await?.map_or(0, i64::unsigned_abs))
    }

    /// Adds `bytes` at `start`, which is where the copy ends. A second process that tries the same fails.
    pub async fn ship(&self, file: &str, start: u64, bytes: &[u8], written_at: Timestamp) -> Result<()> {
        let (start, mut transaction) = (start.cast_signed(), self.pool.begin().timely().await?);
        let piece = sqlx::query("INSERT INTO ledger_pieces VALUES ($1, $2, $3)");
        piece.bind(file).bind(start).bind(bytes).execute(&mut *transaction).timely().await?;
        let length = "INSERT INTO ledger_files VALUES ($1, $2, $3)
                      ON CONFLICT (file) DO UPDATE SET bytes = $2, written_at = $3";
        let length = sqlx::query(length).bind(file).bind(start + bytes.len() as i64).bind(written_at.millis());
        length.execute(&mut *transaction).timely().await?;
        Ok(transaction.commit().timely().await?)
    }

    /// The whole pieces that hold `range`, joined, and where the first starts.
    pub async fn shipped_pieces(&self, file: &str, range: Range<u64>) -> Result<(u64, Vec<u8>)> {
        let query = "SELECT start, piece FROM ledger_pieces WHERE file = $1 AND start < $3 AND start >=
                     (SELECT MAX(start) FROM ledger_pieces WHERE file = $1 AND start <= $2) ORDER BY start";
        let query = sqlx::query_as(query).bind(file).bind(range.start.cast_signed()).bind(range.end.cast_signed());
        let pieces: Vec<(i64, Vec<u8>)> = query.fetch_all(&self.pool).timely().await?;
        let start = pieces.first().map_or(range.start, |(start, _)| start.unsigned_abs());
        Ok((start, pieces.into_iter().map(|(_, piece)| piece).collect::<Vec<_>>().concat()))
    }

    pub async fn delete_shipped(&self, file: &str) -> Result<()> {
        let mut transaction = self.pool.begin().timely().await?;
        for delete in ["DELETE FROM ledger_pieces WHERE file = $1", "DELETE FROM ledger_files WHERE file = $1"] {
            sqlx::query(delete).bind(file).execute(&mut *transaction).timely().await?;
        }
        Ok(transaction.commit().timely().await?)
    }
}
