//! What holds across processes about callers: marks, rates and the stop switch.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::Row;
use utoipa::ToSchema;

use super::{Result, Store, Timely, json_in};
use crate::json;
use crate::time::Timestamp;
use crate::token::Rate;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Marked {
    pub caller: String,
    pub name: String,
    /// The server whose call or result left it.
    pub server: String,
    pub expires_at: Timestamp,
}

/// With neither a server nor a caller, it is everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StopTarget {
    pub server: Option<String>,
    pub caller: Option<String>,
}

impl StopTarget {
    pub fn covers(&self, server: &str, caller: &str) -> bool {
        self.server.as_ref().is_none_or(|own| own == server) && self.caller.as_ref().is_none_or(|own| own == caller)
    }
}

impl std::fmt::Display for StopTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let named = |name: &Option<String>, all: &str| {
            name.as_ref().map_or(all.to_owned(), |name| format!("`{}`", crate::text::visible(name)))
        };
        write!(f, "{} for {}", named(&self.server, "every server"), named(&self.caller, "every caller"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    pub target: StopTarget,
    pub by: String,
    pub at: Timestamp,
    /// Only the breaker's stops end by themselves.
    pub until: Option<Timestamp>,
}

impl Store {
    pub async fn add_mark(&self, mark: &Marked) -> Result<()> {
        let query = "INSERT INTO marks VALUES ($1, $2, $3, $4) ON CONFLICT (caller, name)
                     DO UPDATE SET server = $3, expires_at = $4 WHERE marks.expires_at < $4";
        sqlx::query(query)
            .bind(&mark.caller)
            .bind(&mark.name)
            .bind(&mark.server)
            .bind(mark.expires_at.millis())
            .execute(&self.pool)
            .timely()
            .await?;
        Ok(())
    }

    /// The live ones of one caller, or of all.
    pub async fn marks(&self, caller: Option<&str>, now: Timestamp) -> Result<Vec<Marked>> {
        let query = match caller {
            Some(caller) => sqlx::query("SELECT * FROM marks WHERE caller = $1 AND expires_at > $2").bind(caller),
            None => sqlx::query("SELECT * FROM marks WHERE expires_at > $1 ORDER BY caller, name"),
        };
        let marked = |row: &sqlx::any::AnyRow| {
            let expires_at = Timestamp::from_millis(row.try_get("expires_at")?);
            Ok(Marked {
                caller: row.try_get("caller")?,
                name: row.try_get("name")?,
                server: row.try_get("server")?,
                expires_at,
            })
        };
        query.bind(now.millis()).fetch_all(&self.pool).timely().await?.iter().map(marked).collect()
    }

    pub async fn clear_marks(&self, caller: &str) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM marks WHERE caller = $1")
            .bind(caller)
            .execute(&mut *transaction.inner)
            .timely()
            .await?;
        transaction.commit().await
    }

    /// Counts one call against every counter, or against none. A full one comes back with the time until it has room.
    pub async fn charge(&self, counters: &[(String, Rate)], now: Timestamp) -> Result<Option<(Rate, Duration)>> {
        let mut transaction = self.take_turn(0).await?;
        sqlx::query("DELETE FROM uses WHERE expires_at <= $1")
            .bind(now.millis())
            .execute(&mut *transaction.inner)
            .timely()
            .await?;
        for (counter, rate) in counters {
            // Otherwise a clock that has gone back would keep the counter full until it caught up.
            let clamp = sqlx::query("UPDATE uses SET expires_at = $2 WHERE counter = $1 AND expires_at > $2");
            clamp.bind(counter).bind((now + rate.per).millis()).execute(&mut *transaction.inner).timely().await?;
            let query = sqlx::query_as("SELECT COUNT(*), COALESCE(MIN(expires_at), 0) FROM uses WHERE counter = $1");
            let (used, first): (i64, i64) = query.bind(counter).fetch_one(&mut *transaction.inner).timely().await?;
            if used >= rate.calls.into() {
                return transaction.commit().await.map(|()| Some((*rate, Timestamp::from_millis(first).since(now))));
            }
        }
        for (counter, rate) in counters {
            let query = sqlx::query("INSERT INTO uses VALUES ($1, $2)").bind(counter).bind((now + rate.per).millis());
            query.execute(&mut *transaction.inner).timely().await?;
        }
        transaction.commit().await.map(|()| None)
    }

    pub async fn add_stop(&self, stop: &Stop) -> Result<()> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query("INSERT INTO stops VALUES ($1, $2) ON CONFLICT (target) DO UPDATE SET stop = $2");
        query
            .bind(json::to_string(&stop.target))
            .bind(json::to_string(stop))
            .execute(&mut *transaction.inner)
            .timely()
            .await?;
        transaction.commit().await
    }

    pub async fn remove_stop(&self, target: &StopTarget) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM stops WHERE target = $1")
            .bind(json::to_string(target))
            .execute(&mut *transaction.inner)
            .timely()
            .await?;
        transaction.commit().await
    }

    pub async fn stops(&self, now: Timestamp) -> Result<Vec<Stop>> {
        let rows = sqlx::query("SELECT stop FROM stops ORDER BY target").fetch_all(&self.pool).timely().await?;
        let all = rows.iter().map(|row| json_in::<Stop>(row, "stop")).collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().filter(|stop| stop.until.is_none_or(|until| until > now)).collect())
    }
}
