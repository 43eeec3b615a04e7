use crate::server::{ANY_PORT, Caller, Server, postgres, redis, send};

async fn orders_are_created_once_for_each_caller(options: &[&str]) {
    let server = Server::start(ANY_PORT, options).await;
    let (ada, bob) = (Caller::new(), Caller::new());
    let boots = "boots'; --\"é";

    assert_eq!(ada.place(&server, "1", "a\0").await.status(), 400);
    let first = ada.place(&server, "1", boots).await;
    assert_eq!(first.status(), 201);
    assert_eq!(first.body()["sku"], boots);
    let repeat = ada.place(&server, "\"1\"", boots).await;
    assert_eq!(repeat.headers()["idempotent-replayed"], "true");
    assert_eq!(repeat.body(), first.body());
    assert_eq!(ada.place(&server, "1", "sandals").await.status(), 422);
    assert_eq!(send(ada.order(server.address, boots)).await.status(), 400);

    let mut anonymous = ada.order(server.address, boots);
    anonymous.headers_mut().remove("authorization");
    assert_eq!(send(anonymous).await.status(), 401);

    let bobs = bob.place(&server, "1", boots).await;
    assert_ne!(bobs.body(), first.body());
    assert_eq!(ada.orders(&server).await, [first.into_body()]);
    assert_eq!(bob.orders(&server).await, [bobs.into_body()]);
}

#[tokio::test]
async fn orders_are_created_once_in_memory() {
    orders_are_created_once_for_each_caller(&[]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run .ci/stores"]
async fn orders_are_created_once_in_each_shared_store() {
    for store in [postgres(), redis()] {
        orders_are_created_once_for_each_caller(&["--store", &store]).await;
    }
}
