//! Tasks, tokens and refused servers.

use std::collections::HashSet;
use std::time::Duration;

use sqlx::Row;

use super::{Result, Store, Timely, json_in};
use crate::json;
use crate::mcp::Persona;
use crate::time::Timestamp;
use crate::token::Claims;

const TASK_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// Sealing starts the server once for each of these.
const REFUSALS_KEPT: i64 = 8;

/// A time that a server was refused.
pub struct Refused {
    /// The client that was shown something else, if it came to that.
    pub client: Option<Persona>,
    pub at: Timestamp,
    pub cause: String,
}

impl Store {
    pub async fn add_task(&self, server: &str, task: &str, caller: &str, now: Timestamp) -> Result<()> {
        sqlx::query("DELETE FROM tasks WHERE expires_at <= $1").bind(now.millis()).execute(&self.pool).timely().await?;
        let query = sqlx::query("INSERT INTO tasks VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
        query
            .bind(server)
            .bind(task)
            .bind(caller)
            .bind((now + TASK_LIFE).millis())
            .execute(&self.pool)
            .timely()
            .await?;
        Ok(())
    }

    pub async fn owns_task(&self, server: &str, task: &str, caller: &str) -> Result<bool> {
        let query = sqlx::query("SELECT task FROM tasks WHERE server = $1 AND task = $2 AND caller = $3");
        Ok(query.bind(server).bind(task).bind(caller).fetch_optional(&self.pool).timely().await?.is_some())
    }

    /// Keeps a token's claims, and never the token.
    pub async fn add_token(&self, claims: &Claims) -> Result<()> {
        let query = sqlx::query("INSERT INTO tokens VALUES ($1, $2, $3, NULL) ON CONFLICT DO NOTHING");
        query
            .bind(&claims.id)
            .bind(json::to_string(claims))
            .bind(claims.expires_at().millis())
            .execute(&self.pool)
            .timely()
            .await?;
        Ok(())
    }

    pub async fn token(&self, id: &str) -> Result<Option<Claims>> {
        let row =
            sqlx::query("SELECT claims FROM tokens WHERE id = $1").bind(id).fetch_optional(&self.pool).timely().await?;
        row.map(|row| json_in(&row, "claims")).transpose()
    }

    /// Those that have not expired, by id, starting after `cursor`.
    pub async fn tokens(&self, cursor: &str, limit: u16, now: Timestamp) -> Result<Vec<Claims>> {
        let query = sqlx::query("SELECT claims FROM tokens WHERE id > $1 AND expires_at > $2 ORDER BY id LIMIT $3");
        let rows = query.bind(cursor).bind(now.millis()).bind(i64::from(limit)).fetch_all(&self.pool).timely().await?;
        rows.iter().map(|row| json_in(row, "claims")).collect()
    }

    pub async fn revoke_token(&self, id: &str, now: Timestamp) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("UPDATE tokens SET revoked_at = $1 WHERE id = $2")
            .bind(now.millis())
            .bind(id)
            .execute(&mut *transaction.inner)
            .timely()
            .await?;
        transaction.commit().await
    }

    /// Expired ones too, since a clock can go back.
    pub async fn revoked_tokens(&self) -> Result<HashSet<String>> {
        let query = sqlx::query_scalar("SELECT id FROM tokens WHERE revoked_at IS NOT NULL");
        Ok(query.fetch_all(&self.pool).timely().await?.into_iter().collect())
    }

    /// Copies what forbids, so that a move to another database revives no token and lifts no stop.
    pub(super) async fn take_over(&self, old: &Self) -> Result<()> {
        let mut transaction = self.begin().await?;
        let tokens = sqlx::query_as("SELECT id, claims, expires_at, COALESCE(revoked_at, 0) FROM tokens");
        for token in tokens.fetch_all(&old.pool).timely().await? {
            let (id, claims, expires_at, revoked_at): (String, String, i64, i64) = token;
            let copy = sqlx::query("INSERT INTO tokens VALUES ($1, $2, $3, NULLIF($4, 0)) ON CONFLICT DO NOTHING");
            copy.bind(id)
                .bind(claims)
                .bind(expires_at)
                .bind(revoked_at)
                .execute(&mut *transaction.inner)
                .timely()
                .await?;
        }
        for stop in sqlx::query_as("SELECT target, stop FROM stops").fetch_all(&old.pool).timely().await? {
            let (target, stop): (String, String) = stop;
            let copy = sqlx::query("INSERT INTO stops VALUES ($1, $2) ON CONFLICT DO NOTHING");
            copy.bind(target).bind(stop).execute(&mut *transaction.inner).timely().await?;
        }
        transaction.commit().await
    }

    pub async fn add_refusal(&self, server: &str, refused: &Refused) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query(
            "INSERT INTO refusals VALUES ($1, $2, $3, $4)
             ON CONFLICT (server, client) DO UPDATE SET refused_at = $3, cause = $4",
        )
        .bind(server)
        .bind(json::to_string(&refused.client))
        .bind(refused.at.millis())
        // PostgreSQL's text cannot hold that one character.
        .bind(refused.cause.replace('\0', "\u{fffd}"))
        .execute(&mut *transaction.inner)
        .timely()
        .await?;
        let trim = "DELETE FROM refusals WHERE server = $1 AND client NOT IN
                    (SELECT client FROM refusals WHERE server = $1 ORDER BY refused_at DESC LIMIT $2)";
        sqlx::query(trim).bind(server).bind(REFUSALS_KEPT).execute(&mut *transaction.inner).timely().await?;
        transaction.commit().await
    }

    /// Those since the server was last sealed, newest first.
    pub async fn refusals(&self, server: &str) -> Result<Vec<Refused>> {
        let query = sqlx::query("SELECT * FROM refusals WHERE server = $1 ORDER BY refused_at DESC");
        let refused = |row| {
            let client = json_in(row, "client")?;
            Ok(Refused { client, at: Timestamp::from_millis(row.try_get("refused_at")?), cause: row.try_get("cause")? })
        };
        query.bind(server).fetch_all(&self.pool).timely().await?.iter().map(refused).collect()
    }

    /// Forgets the refusals that no client's view of the server caused.
    pub async fn clear_failures(&self, server: &str) -> Result<()> {
        if self.refusals(server).await?.iter().any(|refused| refused.client.is_none()) {
            let mut transaction = self.begin().await?;
            let query = sqlx::query("DELETE FROM refusals WHERE server = $1 AND client = 'null'");
            query.bind(server).execute(&mut *transaction.inner).timely().await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    pub async fn clear_refusals(&self, server: &str) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM refusals WHERE server = $1")
            .bind(server)
            .execute(&mut *transaction.inner)
            .timely()
            .await?;
        transaction.commit().await
    }
}
