use std::collections::BTreeMap;

use futures_util::future::join_all;

use crate::server::{ANY_PORT, Caller, Server, postgres, redis};

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: run .ci/stores"]
async fn a_thousand_duplicates_over_two_processes_have_one_effect() {
    for (name, store) in [("PostgreSQL", postgres()), ("Redis", redis())] {
        let options = ["--store", &store, "--work-ms=200", "--lease-ms=60000"];
        let servers = join_all([0, 1].map(|_| Server::start(ANY_PORT, &options))).await;
        let caller = Caller::new();

        let duplicates = (0..1000).map(|n| caller.place(&servers[n % 2], "key", "boots"));
        let responses = join_all(duplicates).await;

        let orders = caller.orders(&servers[0]).await;
        assert_eq!(orders.len(), 1, "{name}");
        let mut tally = BTreeMap::<_, usize>::new();
        for response in responses {
            let replayed = response.headers().contains_key("idempotent-replayed");
            let kind = match response.status().as_u16() {
                201 if *response.body() == orders[0] && replayed => "replayed",
                201 if *response.body() == orders[0] => "created",
                409 => "in use",
                // A busy machine may keep a claim waiting past the store timeout.
                503 => "unavailable",
                _ => panic!("{name}: {response:?}"),
            };
            *tally.entry(kind).or_default() += 1;
        }
        println!("{name}: {tally:?}");
        assert_eq!(tally["created"], 1);
        for server in &servers {
            assert_eq!(*caller.place(server, "key", "boots").await.body(), orders[0]);
        }
    }
}
