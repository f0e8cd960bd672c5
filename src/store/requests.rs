//! Requests for approval, and the grants and continuations that approvals leave.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::{Result, Store, Timely, Transaction, json_in, word_in};
use crate::approval::{Approval, Status, Vote};
use crate::digest::Digest;
use crate::json;
use crate::time::Timestamp;

macro_rules! select {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT id, position, digest, status, terms, votes, created_at, expires_at, ",
            "COALESCE(secret_call, masked_call) AS shown_call FROM requests ",
            $rest
        ))
    };
}

fn approval(row: &AnyRow) -> Result<Approval> {
    Ok(Approval {
        id: row.try_get("id")?,
        status: word_in(row, "status")?,
        terms: json_in(row, "terms")?,
        digest: word_in(row, "digest")?,
        call: row.try_get("shown_call")?,
        votes: json_in(row, "votes")?,
        created_at: Timestamp::from_millis(row.try_get("created_at")?),
        expires_at: Timestamp::from_millis(row.try_get("expires_at")?),
    })
}

impl Store {
    pub async fn request(&self, id: &str) -> Result<Option<Approval>> {
        select!("WHERE id = $1").bind(id).fetch_optional(&self.pool).timely().await?.as_ref().map(approval).transpose()
    }

    /// Oldest first, each with the position after which the next page starts.
    pub async fn requests(&self, status: Option<Status>, after: i64, limit: u16) -> Result<Vec<(i64, Approval)>> {
        let query = match status {
            Some(_) => select!("WHERE position > $1 AND status = $3 ORDER BY position LIMIT $2"),
            None => select!("WHERE position > $1 AND status <> $3 ORDER BY position LIMIT $2"),
        };
        let query = query.bind(after).bind(i64::from(limit)).bind(status.map_or("", Status::as_str));
        query
            .fetch_all(&self.pool)
            .timely()
            .await?
            .iter()
            .map(|row| Ok((row.try_get("position")?, approval(row)?)))
            .collect()
    }

    /// Those that last changed after the version `after`, and by the version `until`.
    pub async fn requests_changed(&self, after: i64, until: i64) -> Result<Vec<Approval>> {
        let query = select!("WHERE changed > $1 AND changed <= $2 ORDER BY changed").bind(after).bind(until);
        query.fetch_all(&self.pool).timely().await?.iter().map(approval).collect()
    }

    /// The votes that left the live grants.
    pub async fn grants(&self, now: Timestamp) -> Result<Vec<Vote>> {
        let query = sqlx::query("SELECT vote FROM grants WHERE expires_at > $1 ORDER BY expires_at").bind(now.millis());
        query.fetch_all(&self.pool).timely().await?.iter().map(|row| json_in(row, "vote")).collect()
    }

    /// So that a clock which goes back does not revive them.
    pub async fn delete_lapsed_grants(&self, now: Timestamp) -> Result<()> {
        let any = sqlx::query("SELECT request FROM grants WHERE expires_at <= $1").bind(now.millis());
        if any.fetch_optional(&self.pool).timely().await?.is_some() {
            sqlx::query("DELETE FROM grants WHERE expires_at <= $1")
                .bind(now.millis())
                .execute(&self.pool)
                .timely()
                .await?;
        }
        Ok(())
    }

    pub async fn pending_total(&self, now: Timestamp) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT COUNT(*) FROM requests WHERE status = 'pending' AND expires_at > $1");
        Ok(query.bind(now.millis()).fetch_one(&self.pool).timely().await?)
    }

    pub async fn overdue_requests(&self, now: Timestamp) -> Result<Vec<String>> {
        let query = "SELECT id FROM requests WHERE status IN ('pending', 'approved') AND expires_at <= $1";
        Ok(sqlx::query_scalar(query).bind(now.millis()).fetch_all(&self.pool).timely().await?)
    }
}

impl Transaction {
    pub async fn request(&mut self, id: &str) -> Result<Option<Approval>> {
        select!("WHERE id = $1")
            .bind(id)
            .fetch_optional(&mut *self.inner)
            .timely()
            .await?
            .as_ref()
            .map(approval)
            .transpose()
    }

    /// The request that the same call joins: one that is open, or a denial that still stands.
    pub async fn standing_request(&mut self, digest: Digest, now: Timestamp) -> Result<Option<Approval>> {
        let query = select!(
            "WHERE digest = $1 AND expires_at > $2 AND status NOT IN ('spent', 'expired') ORDER BY position DESC LIMIT 1"
        );
        let row = query.bind(digest.to_string()).bind(now.millis()).fetch_optional(&mut *self.inner).timely().await?;
        row.as_ref().map(approval).transpose()
    }

    pub async fn pending_count(&mut self, caller: &str, now: Timestamp) -> Result<usize> {
        let query = "SELECT COUNT(*) FROM requests WHERE status = 'pending' AND expires_at > $1 AND caller = $2";
        let count: i64 =
            sqlx::query_scalar(query).bind(now.millis()).bind(caller).fetch_one(&mut *self.inner).timely().await?;
        Ok(usize::try_from(count).unwrap_or(usize::MAX))
    }

    pub async fn insert_request(&mut self, approval: &Approval, masked_call: &str) -> Result<()> {
        sqlx::query(
            "INSERT INTO requests VALUES ($1, $2, $3, $4, 'pending', $5, '[]', $6, $7, $8, NULLIF($9, ''), $2)",
        )
        .bind(&approval.id)
        .bind(self.version)
        .bind(approval.digest.to_string())
        .bind(&approval.terms.caller)
        .bind(json::to_string(&approval.terms))
        .bind(approval.created_at.millis())
        .bind(approval.expires_at.millis())
        .bind(masked_call)
        .bind(if approval.call == masked_call { "" } else { &approval.call })
        .execute(&mut *self.inner)
        .timely()
        .await?;
        Ok(())
    }

    /// Saves the status, votes and deadline. Returns whether that dropped secrets, as settling a request does.
    pub async fn update_request(&mut self, approval: &Approval) -> Result<bool> {
        sqlx::query("UPDATE requests SET status = $1, votes = $2, expires_at = $3, changed = $5 WHERE id = $4")
            .bind(approval.status.as_str())
            .bind(json::to_string(&approval.votes))
            .bind(approval.expires_at.millis())
            .bind(&approval.id)
            .bind(self.version)
            .execute(&mut *self.inner)
            .timely()
            .await?;
        let forget =
            "UPDATE requests SET secret_call = NULL WHERE id = $1 AND status <> 'pending' AND secret_call IS NOT NULL";
        Ok(sqlx::query(forget).bind(&approval.id).execute(&mut *self.inner).timely().await?.rows_affected() > 0)
    }

    pub async fn insert_grant(&mut self, request: &str, vote: &Vote, until: Timestamp) -> Result<()> {
        let query = sqlx::query("INSERT INTO grants VALUES ($1, $2, $3)").bind(request).bind(json::to_string(vote));
        query.bind(until.millis()).execute(&mut *self.inner).timely().await?;
        Ok(())
    }

    /// Returns whether there was one.
    pub async fn delete_grant(&mut self, request: &str) -> Result<bool> {
        Ok(sqlx::query("DELETE FROM grants WHERE request = $1")
            .bind(request)
            .execute(&mut *self.inner)
            .timely()
            .await?
            .rows_affected()
            > 0)
    }

    pub async fn insert_continuation(&mut self, digest: Digest, request: &str, expires_at: Timestamp) -> Result<()> {
        let query = sqlx::query("INSERT INTO continuations VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        query
            .bind(digest.to_string())
            .bind(request)
            .bind(expires_at.millis())
            .execute(&mut *self.inner)
            .timely()
            .await?;
        Ok(())
    }

    /// Uses up one continuation, and returns the request that it came from.
    pub async fn take_continuation(&mut self, digest: Digest, now: Timestamp) -> Result<Option<String>> {
        let stale = sqlx::query("DELETE FROM continuations WHERE expires_at <= $1");
        stale.bind(now.millis()).execute(&mut *self.inner).timely().await?;
        let take = "DELETE FROM continuations WHERE digest = $1
                    AND request = (SELECT MIN(request) FROM continuations WHERE digest = $1) RETURNING request";
        Ok(sqlx::query_scalar(take).bind(digest.to_string()).fetch_optional(&mut *self.inner).timely().await?)
    }
}
