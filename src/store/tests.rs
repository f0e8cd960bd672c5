//! Each case runs on SQLite, and on the PostgreSQL that `tests/interop/run` starts.

use futures_util::future::join_all;

use super::*;
use crate::approval::{Approval, Choice, Quorum, Seats, Status, Terms, Voter};
use crate::digest::{Digest, random_id};
use crate::key::SecretKey;
use crate::tier::Tier;
use crate::time::Timestamp;
use crate::token::{Claims, Scope};

/// An empty database. Each [`Self::open`] stands for another process.
enum Database {
    Sqlite(tempfile::TempDir),
    Postgres(Url),
}

async fn empty_postgres() -> Url {
    let mut url: Url = std::env::var("SINT_TEST_POSTGRES").expect("SINT_TEST_POSTGRES is not set").parse().unwrap();
    sqlx::any::install_default_drivers();
    let (server, name) = (AnyPool::connect(url.as_str()).await.unwrap(), format!("test_{}", random_id::<8>()));
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&server).await.unwrap();
    url.set_path(&name);
    url
}

impl Database {
    async fn try_open(&self) -> Result<Store> {
        match self {
            Self::Sqlite(folder) => Store::open_file(&folder.path().join("odd name#%.db")).await,
            Self::Postgres(url) => Store::open_postgres(url, None, Path::new("")).await,
        }
    }

    async fn open(&self) -> Store {
        self.try_open().await.unwrap()
    }
}

macro_rules! on_both {
    ($($case:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $case() {
                super::$case(&super::Database::Sqlite(tempfile::tempdir().unwrap())).await;
            }
        )*}
        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL, which tests/interop/run starts"]
            async fn $case() {
                super::$case(&super::Database::Postgres(super::empty_postgres().await)).await;
            }
        )*}
    };
}

on_both![
    processes_that_start_together_make_one_schema,
    a_newer_store_is_refused_by_name_and_left_as_it_is,
    a_request_keeps_its_secrets_only_while_pending,
    a_continuation_is_taken_once_and_not_after_its_time,
    a_rate_is_exact_across_processes,
    marks_and_stops_last_as_long_as_they_say,
    tokens_tasks_and_refusals_are_kept,
    a_pairing_takes_one_claim,
    shipped_pieces_join_up_and_never_double,
];

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_seconds(seconds)
}

async fn processes_that_start_together_make_one_schema(database: &Database) {
    let stores = join_all([(); 4].map(|()| database.open())).await;
    join_all(stores.iter().map(async |store| store.begin().await.unwrap().commit().await.unwrap())).await;
    assert_eq!(stores[0].version().await.unwrap(), 4);
}

async fn a_newer_store_is_refused_by_name_and_left_as_it_is(database: &Database) {
    let store = database.open().await;
    sqlx::query("UPDATE meta SET format = 99").execute(&store.pool).await.unwrap();
    assert!(matches!(database.try_open().await, Err(StoreError::Newer(99))));
    assert_eq!(sqlx::query_scalar::<_, i64>("SELECT format FROM meta").fetch_one(&store.pool).await.unwrap(), 99);
}

async fn a_request_keeps_its_secrets_only_while_pending(database: &Database) {
    let (store, digest) = (database.open().await, Digest::of("secret"));
    let quorum = Quorum::new(1.try_into().unwrap(), &Default::default(), Seats::default(), true, PATIENCE).unwrap();
    let [caller, server, tool, id, call] = ["agent", "files", "bash", "r1", "secret"].map(String::from);
    let terms = Terms { caller, server, tool, tier: Tier::T2, reasons: vec![], raised: false, quorum };
    let (status, votes) = (Status::Pending, vec![]);
    let mut request = Approval { id, status, terms, digest, call, votes, created_at: at(1), expires_at: at(9) };
    let mut transaction = store.begin().await.unwrap();
    transaction.insert_request(&request, "masked").await.unwrap();
    assert_eq!(transaction.standing_request(digest, at(8)).await.unwrap().as_ref(), Some(&request));
    assert_eq!(transaction.standing_request(digest, at(9)).await.unwrap(), None);
    assert_eq!(transaction.pending_count("agent", at(1)).await.unwrap(), 1);
    transaction.commit().await.unwrap();
    assert_eq!(store.requests(Some(Status::Pending), 0, 9).await.unwrap(), [(1, request.clone())]);
    assert_eq!(
        (store.pending_total(at(1)).await.unwrap(), store.overdue_requests(at(9)).await.unwrap()),
        (1, vec!["r1".into()])
    );

    let vote = Voter::new("ops", SecretKey::generate()).vote("r1", digest, Choice::Approve, None, at(2));
    (request.status, request.votes, request.call) = (Status::Approved, vec![vote.clone()], "masked".into());
    let mut transaction = store.begin().await.unwrap();
    assert!(transaction.update_request(&request).await.unwrap());
    transaction.insert_grant("r1", &vote, at(5)).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(store.requests_changed(1, 2).await.unwrap(), [request.clone()]);
    assert_eq!(store.requests(None, 0, 9).await.unwrap(), [(1, request)]);
    assert_eq!((store.grants(at(4)).await.unwrap(), store.grants(at(5)).await.unwrap()), (vec![vote], vec![]));
    assert!(store.begin().await.unwrap().delete_grant("r1").await.unwrap());
}

async fn a_continuation_is_taken_once_and_not_after_its_time(database: &Database) {
    let mut transaction = database.open().await.begin().await.unwrap();
    for call in ["a", "b"] {
        transaction.insert_continuation(Digest::of(call), "request", at(2)).await.unwrap();
    }
    assert_eq!(transaction.take_continuation(Digest::of("a"), at(1)).await.unwrap().as_deref(), Some("request"));
    assert_eq!(transaction.take_continuation(Digest::of("a"), at(1)).await.unwrap(), None);
    assert_eq!(transaction.take_continuation(Digest::of("b"), at(2)).await.unwrap(), None);
}

async fn a_rate_is_exact_across_processes(database: &Database) {
    let stores = [database.open().await, database.open().await];
    let counters = [("token".to_owned(), "7/min".parse().unwrap())];
    let charges = join_all(stores.iter().cycle().take(20).map(|store| store.charge(&counters, at(0)))).await;
    assert_eq!(charges.into_iter().filter(|charge| charge.as_ref().unwrap().is_none()).count(), 7);
    assert_eq!(stores[0].charge(&counters, at(50)).await.unwrap().unwrap().1, Duration::from_secs(10));
    assert_eq!(stores[1].charge(&counters, at(60)).await.unwrap(), None);
    assert_eq!(stores[0].version().await.unwrap(), 0, "counting wakes nobody");
}

async fn marks_and_stops_last_as_long_as_they_say(database: &Database) {
    let store = database.open().await;
    for expires_at in [at(9), at(5)] {
        let [caller, name, server] = ["agent", "secret", "files"].map(String::from);
        store.add_mark(&Marked { caller, name, server, expires_at }).await.unwrap();
    }
    let live = async |caller, seconds| store.marks(caller, at(seconds)).await.unwrap().len();
    assert_eq!(
        [live(Some("agent"), 8).await, live(None, 8).await, live(Some("other"), 8).await, live(None, 9).await],
        [1, 1, 0, 0]
    );
    store.clear_marks("agent").await.unwrap();
    assert_eq!(live(None, 0).await, 0);

    let stopped = async |seconds| store.stops(at(seconds)).await.unwrap().len();
    for until in [None, Some(at(5))] {
        store.add_stop(&Stop { target: StopTarget::default(), by: "ops".into(), at: at(0), until }).await.unwrap();
    }
    assert_eq!([stopped(4).await, stopped(5).await], [1, 0]);
    store.remove_stop(&StopTarget::default()).await.unwrap();
    assert_eq!(stopped(0).await, 0);
}

async fn tokens_tasks_and_refusals_are_kept(database: &Database) {
    let (store, claims) = (database.open().await, Claims::new("agent", vec![Scope::all_of("files")], at(0), PATIENCE));
    store.add_token(&claims).await.unwrap();
    assert_eq!(store.token(&claims.id).await.unwrap().as_slice(), store.tokens("", 9, at(0)).await.unwrap());
    store.revoke_token(&claims.id, at(1)).await.unwrap();
    assert_eq!(store.revoked_tokens().await.unwrap(), [claims.id].into());

    store.add_task("files", "t", "agent", at(0)).await.unwrap();
    assert!(
        store.owns_task("files", "t", "agent").await.unwrap() && !store.owns_task("files", "t", "other").await.unwrap()
    );

    for cause in ["first", "it said \0"] {
        store.add_refusal("files", &Refused { client: None, at: at(1), cause: cause.into() }).await.unwrap();
    }
    assert_eq!(store.refusals("files").await.unwrap()[0].cause, "it said \u{fffd}");
    store.clear_failures("files").await.unwrap();
    assert!(store.refusals("files").await.unwrap().is_empty());
}

async fn a_pairing_takes_one_claim(database: &Database) {
    let store = database.open().await;
    assert!(
        store.open_pairing("a", at(9), 1, at(0)).await.unwrap()
            && !store.open_pairing("b", at(9), 1, at(0)).await.unwrap()
    );
    assert!(store.claim_pairing("a", "mine").await.unwrap() && !store.claim_pairing("a", "theirs").await.unwrap());
    assert!(store.answer_pairing("a", "yes").await.unwrap());
    assert_eq!(
        store.pairing("a", at(8)).await.unwrap(),
        Some(Pairing { claim: Some("mine".into()), answer: Some("yes".into()) })
    );
    assert_eq!(store.pairing("a", at(9)).await.unwrap(), None);
}

async fn shipped_pieces_join_up_and_never_double(database: &Database) {
    let store = database.open().await;
    for (start, piece) in [(0, &b"12"[..]), (2, b"\0\xff"), (4, b"end")] {
        store.ship("file", start, piece, at(1)).await.unwrap();
    }
    assert!(store.ship("file", 2, b"again", at(2)).await.is_err());
    assert_eq!(store.shipped_pieces("file", 3..5).await.unwrap(), (2, b"\0\xffend".to_vec()));
    assert_eq!(store.shipped_files().await.unwrap(), [LedgerFile { name: "file".into(), bytes: 7, written_at: at(1) }]);
    let signed = crate::key::Signed { statement: "s".into(), signature: "x".into() };
    store.save_checkpoint("file", &signed).await.unwrap();
    store.delete_shipped("file").await.unwrap();
    assert_eq!(
        (store.shipped_length("file").await.unwrap(), store.checkpoint("file").await.unwrap()),
        (0, Some(signed))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which tests/interop/run starts"]
async fn postgres_wakes_a_listener_when_another_process_commits() {
    let database = Database::Postgres(empty_postgres().await);
    let (listening, writing, woken) = (database.open().await, database.open().await, tokio::sync::Notify::new());
    let commits = async {
        for _ in 0..500 {
            writing.begin().await.unwrap().commit().await.unwrap();
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = woken.notified() => {}
        ended = listening.listen(|| woken.notify_one()) => panic!("{ended:?}"),
        () = commits => panic!("no commit woke it"),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, which tests/interop/run starts"]
async fn postgres_takes_over_revocations_and_stops_once() {
    let (folder, url) = (tempfile::tempdir().unwrap(), empty_postgres().await);
    let path = folder.path().join("sint.db");
    let (old, claims) = (Store::open_file(&path).await.unwrap(), Claims::new("agent", vec![], at(0), PATIENCE));
    old.add_token(&claims).await.unwrap();
    old.revoke_token(&claims.id, at(1)).await.unwrap();
    old.add_stop(&Stop { target: StopTarget::default(), by: "ops".into(), at: at(0), until: None }).await.unwrap();
    let new = Store::open_postgres(&url, None, &path).await.unwrap();
    assert_eq!((new.revoked_tokens().await.unwrap(), new.stops(at(1)).await.unwrap().len()), ([claims.id].into(), 1));
    new.remove_stop(&StopTarget::default()).await.unwrap();
    assert!(Store::open_postgres(&url, None, &path).await.unwrap().stops(at(1)).await.unwrap().is_empty());
}

#[test]
fn a_distant_database_must_prove_who_it_is() {
    let query = |url: &str, password| {
        super::postgres::address(&url.parse().unwrap(), password).unwrap().query().unwrap().to_owned()
    };
    assert_eq!(query("postgres://db.example/sint", Some("a&b")), "sslmode=verify-full&password=a%26b");
    assert_eq!(query("postgres://localhost/sint?host=db.example", None), "host=db.example&sslmode=verify-full");
    assert_eq!(query("postgres://db.example/sint?sslmode=disable", None), "sslmode=disable");
    assert_eq!(query("postgres://[::1]/sint", None), "");
}
