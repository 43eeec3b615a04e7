use std::time::Duration;

use futures_util::{StreamExt, stream};
use surefoot::{Client, RetryPolicyLayer};
use surefoot_pool::{ActiveChecks, Balance, Node, PassiveChecks, Pool, Probe};
use surefoot_test::{Script, Server};

use crate::support::*;

fn node(server: &Server) -> Node {
    Node::uri(&server.addr().to_string(), surefoot_hyper::transport()).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_one_of_two_nodes_refusing_every_call_succeeds_and_is_applied_once() {
    const CALLS: usize = 400;
    let pools = [
        Pool::builder(),
        Pool::builder().balance(Balance::LeastLoaded),
        Pool::builder().passive(PassiveChecks::default().first_pause(ms(5))),
    ];
    for (builder, retry) in
        pools.iter().flat_map(|b| [(b, RetryPolicyLayer::client()), (b, RetryPolicyLayer::gateway())])
    {
        let alive = Script::new();
        let servers = [Script::new().refuse().serve().await.unwrap(), alive.serve().await.unwrap()];
        let client = Client::builder().retry(retry).build(builder.clone().build(servers.iter().map(node)).unwrap());
        let client = client.unwrap();

        let calls = stream::iter(0..CALLS).map(|call| {
            let mut request = if call % 4 < 2 { get() } else { post() };
            request.headers_mut().insert("x-call", call.into());
            tokio::spawn(client.send(request))
        });
        let answers: Vec<Answer> = calls.buffer_unordered(16).map(Result::unwrap).collect().await;
        assert!(answers.iter().any(|answer| report(answer).attempts().len() == 2));
        for answer in answers {
            assert_eq!(answer.unwrap().status(), 200);
        }
        let history = alive.history();
        let mut applied: Vec<usize> =
            history.iter().map(|attempt| attempt.headers["x-call"].to_str().unwrap().parse().unwrap()).collect();
        applied.sort_unstable();
        assert_eq!(applied, Vec::from_iter(0..CALLS));
    }
}

#[tokio::test]
async fn probes_eject_a_closed_port_and_readmit_it_when_it_opens() {
    for probe in [Probe::tcp(), Probe::http("/health")] {
        let server = Script::new().refuse().ok().serve().await.unwrap();
        let pool = Pool::builder().active(ActiveChecks::new(probe).interval(ms(5))).build([node(&server)]).unwrap();
        let mut health = pool.health();
        let round_trip = async {
            health.wait_for(|health| health.nodes().all(|(_, is_healthy)| !is_healthy)).await.unwrap();
            server.recover().unwrap();
            health.wait_for(|health| health.nodes().all(|(_, is_healthy)| is_healthy)).await.unwrap();
        };
        tokio::time::timeout(Duration::from_secs(30), round_trip).await.unwrap();
    }
}

#[tokio::test]
async fn a_read_timeout_counts_against_a_node_and_a_shorter_deadline_does_not() {
    for (read, deadline, stays_healthy) in [(50, 30_000, false), (30_000, 100, true)] {
        let server = Script::new().hang().serve().await.unwrap();
        let transport = surefoot_hyper::Transport::builder().timeouts(surefoot_hyper::Timeouts::new().read(ms(read)));
        let name = server.addr().to_string();
        let node = Node::uri(&name, transport.build().unwrap()).unwrap();
        let pool = Pool::builder().passive(PassiveChecks::default().timeouts(1)).build([node]).unwrap();
        attempts(1).deadline(ms(deadline)).build(pool.clone()).unwrap().send(get()).await.unwrap_err();
        assert_eq!(is_healthy(&pool, &name), stays_healthy);
    }
}
