use surefoot_pool::{Balance, Node, Pool};
use surefoot_test::Script;
use tower::ServiceExt;
use tower::discover::Change;

use crate::discovery::Registry;
use crate::support::*;

async fn order(balance: Balance, weights: &[u32], calls: usize) -> String {
    let nodes = ('a'..).zip(weights).map(|(name, &weight)| up(&name.to_string()).weight(weight));
    let pool = Pool::builder().balance(balance).build(nodes).unwrap();
    routes(&attempts(1).build(pool).unwrap(), calls).await.concat()
}

#[tokio::test(start_paused = true)]
async fn turns_are_spread_evenly_by_weight() {
    assert_eq!(order(Balance::RoundRobin, &[1, 1, 1], 6).await, "abcabc");
    assert_eq!(order(Balance::RoundRobin, &[5, 1, 1], 14).await, "abaaacaabaaaca");
    assert_eq!(order(Balance::RoundRobin, &[200, 100, 0], 6).await, "abaaba");
    assert_eq!(order(Balance::RoundRobin, &[u32::MAX, u32::MAX - 1], 100).await.matches('a').count(), 50);
}

#[tokio::test(start_paused = true)]
async fn every_cycle_gives_each_node_exactly_its_weight() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..40 {
        let weights: Vec<u32> = (0..random.usize(1..8)).map(|_| random.u32(1..12)).collect();
        let order = order(Balance::RoundRobin, &weights, weights.iter().sum::<u32>() as usize).await;
        let served: Vec<u32> = ('a'..).take(weights.len()).map(|name| order.matches(name).count() as u32).collect();
        assert_eq!(served, weights);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_least_loaded_pool_follows_the_weights() {
    assert_eq!(order(Balance::LeastLoaded, &[2, 1], 6).await, "abaaba");
}

#[tokio::test(start_paused = true)]
async fn least_loaded_fills_nodes_in_proportion_to_their_weight() {
    let (light, heavy) = (Script::new().hang(), Script::new().hang());
    let nodes = [Node::new("light", light.clone()), Node::new("heavy", heavy.clone()).weight(3)];
    let client = attempts(1).build(Pool::builder().balance(Balance::LeastLoaded).build(nodes).unwrap()).unwrap();
    futures_util::future::join_all((0..40).map(|_| client.send(get()))).await;
    assert_eq!((light.attempts(), heavy.attempts()), (10, 30));
}

#[tokio::test(start_paused = true)]
async fn a_node_is_loaded_until_its_response_body_is_dropped() {
    let streaming = Script::new().ok().slow_body(["one", "two"], ms(100));
    let pool = pool_of(Pool::builder().balance(Balance::LeastLoaded), [&streaming, &Script::new()]);
    let client = attempts(1).build(pool).unwrap();

    let download = client.send(get()).await;
    assert_eq!(route(&download), "a");
    assert_eq!(routes(&client, 4).await.concat(), "bbbb");
    assert_eq!(download.unwrap().into_body().bytes(100).await.unwrap(), "onetwo");
    assert_eq!(routes(&client, 4).await.concat(), "baba");
}

#[tokio::test(start_paused = true)]
async fn a_backup_serves_only_after_the_nodes_above_it() {
    let primary = Script::new().ok().times(2).refuse();
    let nodes = [up("z").priority(-1), Node::new("a", primary), refusing("b")];
    let client = attempts(3).build(Pool::builder().build(nodes).unwrap()).unwrap();
    assert_eq!(routes(&client, 4).await, ["a", "ba", "abz", "baz"]);
}

#[tokio::test(start_paused = true)]
async fn a_uri_node_gets_the_path_query_and_host_header_unchanged() {
    let transport = Script::new();
    let pool = Pool::builder().build([Node::uri("https://one.internal:8443", transport.clone()).unwrap()]).unwrap();
    let request = http::Request::get("http://orders/7?full=1").header("host", "shop.example").body(String::new());
    pool.oneshot(request.unwrap()).await.unwrap();

    let seen = &transport.history()[0];
    assert_eq!(seen.uri, "https://one.internal:8443/7?full=1");
    assert_eq!(seen.headers["host"], "shop.example");
}

#[tokio::test(start_paused = true)]
async fn a_tiny_share_is_not_rounded() {
    let pool = Pool::builder().build([up("a").weight(199_999), up("b")]).unwrap();
    assert_eq!((0..600_000).filter(|_| &*pool.pick().unwrap().0 == "b").count(), 3);
}

#[tokio::test(start_paused = true)]
async fn shares_hold_while_another_node_comes_and_goes() {
    let (registry, pool) = Registry::behind(Pool::builder());
    registry
        .apply([Change::Insert(1, up("a").weight(9)), Change::Insert(2, up("b")), Change::Insert(3, up("c"))])
        .await;
    let (client, mut served) = (attempts(1).build(pool).unwrap(), String::new());
    for _ in 0..110 {
        registry.apply([Change::Insert(4, up("x"))]).await;
        registry.apply([Change::Remove(4)]).await;
        served += &routes(&client, 1).await[0];
    }
    assert_eq!(["a", "b", "c"].map(|node| served.matches(node).count()), [90, 10, 10]);
}
