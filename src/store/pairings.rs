//! Console links that wait to be opened. The command and the browser may each reach another process.

use super::{Result, Store, Timely};
use crate::time::Timestamp;

/// A browser's claim and the command's answer, as JSON, once there are any.
#[derive(Debug, Default, PartialEq)]
pub struct Pairing {
    pub claim: Option<String>,
    pub answer: Option<String>,
}

impl Store {
    /// False if `most` are waiting already.
    pub async fn open_pairing(&self, id: &str, expires_at: Timestamp, most: i64, now: Timestamp) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let stale = sqlx::query("DELETE FROM pairings WHERE expires_at <= $1").bind(now.millis());
        stale.execute(&mut *transaction.inner).timely().await?;
        let waiting = sqlx::query_scalar("SELECT COUNT(*) FROM pairings WHERE answer = ''");
        let waiting: i64 = waiting.fetch_one(&mut *transaction.inner).timely().await?;
        if waiting >= most {
            return Ok(false);
        }
        let open = sqlx::query("INSERT INTO pairings VALUES ($1, $2, '', '') ON CONFLICT DO NOTHING");
        open.bind(id).bind(expires_at.millis()).execute(&mut *transaction.inner).timely().await?;
        transaction.commit().await.map(|()| true)
    }

    pub async fn pairing(&self, id: &str, now: Timestamp) -> Result<Option<Pairing>> {
        let query = sqlx::query_as("SELECT claim, answer FROM pairings WHERE id = $1 AND expires_at > $2");
        let row = query.bind(id).bind(now.millis()).fetch_optional(&self.pool).timely().await?;
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        Ok(row.map(|(claim, answer)| Pairing { claim: given(claim), answer: given(answer) }))
    }

    /// Only the first claim counts.
    pub async fn claim_pairing(&self, id: &str, claim: &str) -> Result<bool> {
        self.fill_pairing("UPDATE pairings SET claim = $2 WHERE id = $1 AND claim = ''", id, claim).await
    }

    pub async fn answer_pairing(&self, id: &str, answer: &str) -> Result<bool> {
        self.fill_pairing("UPDATE pairings SET answer = $2 WHERE id = $1 AND answer = ''", id, answer).await
    }

    async fn fill_pairing(&self, update: &'static str, id: &str, text: &str) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let filled = sqlx::query(update).bind(id).bind(text).execute(&mut *transaction.inner).timely().await?;
        transaction.commit().await.map(|()| filled.rows_affected() > 0)
    }
}
