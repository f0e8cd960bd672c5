//! What only PostgreSQL needs: a safe address, connections that give up, and being told of changes.

use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::postgres::{PgConnectOptions, PgListener};
use sqlx::{AnyConnection, AnyPool, ConnectOptions, Connection};
use url::Url;

use super::{PATIENCE, Timely};

/// A connection that was used this recently is taken to be alive.
const FRESH: Duration = Duration::from_secs(1);
/// A connection that only listens cannot tell silence from a dead peer, so it is renewed.
const LISTEN_FOR: Duration = Duration::from_secs(60);

/// The last makes a replica that froze while it had the writers' turn give that up.
const SETUP: &str = "SET default_transaction_isolation = 'read committed'; SET statement_timeout = '10s';
                     SET idle_in_transaction_session_timeout = '5s'";

/// Unless `url` says otherwise, a database on another machine must prove who it is. The driver would not ask.
pub(super) fn address(url: &Url, password: Option<&str>) -> sqlx::Result<Url> {
    let options = PgConnectOptions::from_url(url)?;
    let host = options.get_host().trim_matches(['[', ']']);
    let is_here = options.get_socket().is_some()
        || host.starts_with('/')
        || host == "localhost"
        || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let is_chosen = url.query_pairs().any(|(key, _)| key == "sslmode" || key == "ssl-mode");
    let mut url = url.clone();
    url.query_pairs_mut()
        .extend_pairs((!is_here && !is_chosen).then_some(("sslmode", "verify-full")))
        .extend_pairs(password.map(|password| ("password", password)));
    Ok(url)
}

pub(super) async fn connect(url: &Url) -> sqlx::Result<AnyPool> {
    // A pool would keep trying, and then report only that time ran out.
    AnyConnection::connect(url.as_str()).timely().await?.close().timely().await?;
    AnyPoolOptions::new()
        .max_connections(8)
        .acquire_timeout(PATIENCE)
        .after_connect(|connection, _| Box::pin(async { sqlx::raw_sql(SETUP).execute(connection).await.map(drop) }))
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move { if about.idle_for < FRESH { Ok(true) } else { answers(connection).await } })
        })
        .after_release(|connection, _| Box::pin(answers(connection)))
        .connect_lazy(url.as_str())
}

/// The pool's own check has no time limit, so silent connections would come to fill it.
async fn answers(connection: &mut AnyConnection) -> sqlx::Result<bool> {
    let ping = tokio::time::timeout(Duration::from_secs(2), connection.ping());
    ping.await.map_err(|_| sqlx::Error::PoolTimedOut)?.map(|()| true)
}

/// Calls `wake` for each change that any process commits, until the connection is lost or due to be renewed.
pub(super) async fn listen(url: &Url, wake: impl Fn()) -> sqlx::Result<()> {
    let mut listener = PgListener::connect(url.as_str()).timely().await?;
    listener.listen("sint").timely().await?;
    while let Ok(notice) = tokio::time::timeout(LISTEN_FOR, listener.try_recv()).await {
        notice.map(|_| wake())?;
    }
    Ok(())
}
