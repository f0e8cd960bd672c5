use super::*;
use crate::digest::Digest;
use crate::time::Timestamp;

#[tokio::test]
async fn a_continuation_is_taken_once_and_not_after_its_time() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open_file(&folder.path().join("odd name?#%.db")).await.unwrap();
    let (now, later) = (Timestamp::from_seconds(1), Timestamp::from_seconds(2));
    let mut transaction = store.begin().await.unwrap();
    for call in ["a", "b"] {
        transaction.insert_continuation(Digest::of(call), "request", later).await.unwrap();
    }
    assert_eq!(transaction.take_continuation(Digest::of("a"), now).await.unwrap().as_deref(), Some("request"));
    assert_eq!(transaction.take_continuation(Digest::of("a"), now).await.unwrap(), None);
    assert_eq!(transaction.take_continuation(Digest::of("b"), later).await.unwrap(), None);
    transaction.commit().await.unwrap();
    assert_eq!(store.version().await.unwrap(), 1);
}

#[tokio::test]
async fn a_newer_store_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sint.db");
    let store = Store::open_file(&path).await.unwrap();
    sqlx::query("UPDATE meta SET format = 99").execute(&store.pool).await.unwrap();
    assert!(matches!(Store::open_file(&path).await, Err(StoreError::Newer(99))));
}
