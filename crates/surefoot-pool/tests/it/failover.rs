use std::collections::HashSet;

use surefoot::{Client, HedgeLayer, Outcome, Reason};
use surefoot_pool::{Balance, Node, Pool};
use surefoot_test::Script;
use tokio::time::Instant;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_refused_write_moves_to_the_next_node_at_once() {
    let b = Script::new();
    let client = Client::builder().build(pool_of(Pool::builder(), [&Script::new().refuse(), &b])).unwrap();
    let start = Instant::now();
    let answer = client.send(post()).await;

    assert_eq!((route(&answer).as_str(), b.effects(), start.elapsed()), ("ab", 1, ms(0)));
    assert_eq!(b.history()[0].body, "amount=5");
    assert_eq!(report(&answer).attempts()[0].decision.unwrap().reason(), Reason::NotProcessed);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_one_node_read_never_reaches_another() {
    let (a, b) = (Script::new().apply_then_reset(), Script::new());
    let error = attempts(3).build(pool_of(Pool::builder(), [&a, &b])).unwrap().send(post()).await.unwrap_err();

    assert_eq!((a.effects(), b.attempts()), (1, 0));
    assert_eq!((error.report().outcome(), error.report().reason()), (Outcome::Uncertain, Reason::MayHaveBeenApplied));
}

#[tokio::test(start_paused = true)]
async fn a_retry_never_returns_to_a_tried_node_while_an_untried_one_remains() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let count = random.usize(1..7);
        let nodes = ('a'..).take(count).map(|name| {
            let script = Script::new().status(503).after(ms(random.u64(..20)));
            Node::new(name.to_string(), script).weight(random.u32(1..50)).priority(random.i32(-1..2))
        });
        let nodes: Vec<_> = nodes.collect();
        let balance = if random.bool() { Balance::RoundRobin } else { Balance::LeastLoaded };
        let pool = Pool::builder().balance(balance).build(nodes).unwrap();
        let client = attempts(count as u32 + 1).build(pool).unwrap();

        for answer in futures_util::future::join_all((0..10).map(|_| client.send(get()))).await {
            let route = route(&answer);
            assert_eq!(route.len(), count + 1);
            assert_eq!(route[..count].chars().collect::<HashSet<_>>().len(), count, "{route}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_backs_off_only_when_it_must_return_to_a_node() {
    let down = Script::new().refuse();
    let answer = attempts(3).build(pool_of(Pool::builder(), [&down, &down])).unwrap().send(get()).await;
    let offsets: Vec<_> = down.history().iter().map(|attempt| attempt.offset).collect();
    assert!(route(&answer).starts_with("ab") && offsets[1].is_zero() && offsets[2] >= ms(100), "{offsets:?}");
}

#[tokio::test(start_paused = true)]
async fn a_dead_nodes_share_is_spread_over_the_rest() {
    let [dead, b, c] = [Script::new().refuse(), Script::new(), Script::new()];
    routes(&Client::builder().build(pool_of(Pool::builder(), [&dead, &b, &c])).unwrap(), 300).await;
    assert_eq!([dead.attempts(), b.attempts(), c.attempts()], [100, 150, 150]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_stays_in_its_group() {
    let nodes = [refusing("a").group("eu"), up("x").group("us"), refusing("b").group("eu"), refusing("n")];
    let client = attempts(3).build(Pool::builder().build(nodes).unwrap()).unwrap();
    let routes = routes(&client, 4).await;
    assert_eq!([&routes[0][..2], &routes[1], &routes[2][..2], &routes[3]], ["ab", "x", "ba", "nnn"]);
    assert!(!(routes[0].clone() + &routes[2]).contains(['x', 'n']), "{routes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_hedge_goes_to_another_node() {
    let pool = pool_of(Pool::builder(), [&Script::new().hang(), &Script::new()]);
    let answer = Client::builder().hedge(HedgeLayer::after(ms(50))).build(pool).unwrap().send(get()).await;
    assert_eq!((route(&answer).as_str(), answer.unwrap().status().as_u16()), ("ab", 200));
}

#[tokio::test(start_paused = true)]
async fn hedged_calls_all_succeed_beside_a_refusing_node() {
    for refusal_takes in [0, 50, 70, 500] {
        let (dead, slow) = (Script::new().dial_timeout(ms(refusal_takes)), Script::new().ok().after(ms(100)));
        let client = Client::builder().hedge(HedgeLayer::after(ms(50)));
        let client = client.build(pool_of(Pool::builder(), [&dead, &slow])).unwrap();
        let calls = (0..200).map(|call| client.send(if call % 4 < 2 { get() } else { post() }));
        for answer in futures_util::future::join_all(calls).await {
            assert_eq!(answer.unwrap().status(), 200);
        }
        assert_eq!(slow.effects(), 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_sheds_load_does_not_stop_its_sibling_being_tried() {
    let full = tower::ServiceBuilder::new().load_shed().concurrency_limit(0).service(Script::new());
    let client = Client::builder().build(Pool::builder().build([Node::new("a", full), up("b")]).unwrap()).unwrap();
    // More than the retry budget's reserve.
    for _ in 0..100 {
        assert_eq!(client.send(post()).await.unwrap().status(), 200);
    }
}
