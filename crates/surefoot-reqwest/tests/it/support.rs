use std::time::Duration;

use surefoot::{ClientBuilder, RetryPolicyLayer};
use surefoot_reqwest::Client;
use surefoot_test::{Script, Server};

pub(crate) const SHORT: Duration = Duration::from_millis(500);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// Three attempts with no backoff.
pub(crate) fn policy() -> ClientBuilder {
    let retry = RetryPolicyLayer::default().backoff(Duration::ZERO, Duration::ZERO).unwrap();
    surefoot::Client::builder().deadline(HOUR).attempts(3).retry(retry)
}

pub(crate) fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}

pub(crate) fn client() -> Client {
    Client::new(policy(), http()).unwrap()
}

/// The server, which stops when dropped, and a URL on it.
pub(crate) async fn serve(script: &Script) -> (Server, String) {
    let server = script.serve().await.unwrap();
    let url = server.uri("/").to_string();
    (server, url)
}

pub(crate) fn redirect(status: u16, to: &str) -> Script {
    Script::new().status(status).header("location", to)
}

/// The time that each attempt said it had left.
pub(crate) fn time_stated(script: &Script) -> Vec<Duration> {
    let history = script.history();
    let millis = history.iter().map(|attempt| attempt.headers["x-request-timeout-ms"].to_str().unwrap());
    millis.map(|millis| Duration::from_millis(millis.parse().unwrap())).collect()
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(15), work).await.expect("it should have ended by now")
}
