use breadth_bench::{Case, Protocol, serve_http};
use reqwest::Url;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use surefoot_bench::{ATTEMPT_TIMEOUT, Subject, request};
use tower::{BoxError, service_fn};

use crate::{policy, read};

pub(crate) fn case(body_bytes: usize) -> Case {
    let url = format!("http://{}/v1/items?page=2", serve_http(Protocol::Http1, body_bytes));
    let url = Url::parse(&url).expect("the URL is valid");
    let (head, body) = request(8, body_bytes)().into_parts();
    let body = body.into_inner().unwrap_or_default();

    // The three request builders have the same methods, and no trait in common.
    macro_rules! subject {
        ($client:expr) => {{
            let (client, head, url, body) = ($client, head.clone(), url.clone(), body.clone());
            let call = move |()| {
                let request = client.request(head.method.clone(), url.clone()).headers(head.headers.clone());
                let response = request.body(body.clone()).send();
                async { read(http::Response::from(response.await.map_err(BoxError::from)?)).await }
            };
            Subject::new(service_fn(call), || || ())
        }};
    }

    let http = || reqwest::Client::builder().no_proxy();
    // reqwest's timeout is the nearest thing to an attempt timeout. There is no deadline or budget.
    let timed = http().timeout(ATTEMPT_TIMEOUT).build().expect("the settings are valid");
    let retry = RetryTransientMiddleware::new_with_policy(ExponentialBackoff::builder().build_with_max_retries(2));
    vec![
        ("bare", subject!(http().build().expect("the defaults are valid"))),
        ("Surefoot", subject!(surefoot_reqwest::Client::new(policy(), http()).expect("the policy is valid"))),
        ("reqwest-retry", subject!(reqwest_middleware::ClientBuilder::new(timed).with(retry).build())),
    ]
}
