use breadth_bench::{Case, Protocol, hyper_client, serve_http};
use bytes::Bytes;
use http::{Request, Uri};
use http_body_util::Full;
use surefoot::HttpService;
use surefoot::transport::Signals;
use surefoot_bench::{Subject, five_layers, request, tower_stack};
use surefoot_hyper::Transport;
use tower::{BoxError, ServiceExt};

use crate::{policy, read};

pub(crate) fn case(protocol: Protocol, body_bytes: usize) -> Case {
    let uri = format!("http://{}/v1/items?page=2", serve_http(protocol, body_bytes));
    let mut request = request(8, body_bytes)();
    *request.uri_mut() = Uri::try_from(uri).expect("the URI is valid");
    let signalling = |signals| {
        let builder = Transport::builder().signals(signals);
        if protocol == Protocol::Http2 { builder.http2_only() } else { builder }
            .build()
            .expect("the defaults are valid")
    };
    let transport = || signalling(Signals::default());
    vec![
        ("bare", subject(hyper_client(protocol), &request)),
        ("transport alone", subject(transport(), &request)),
        ("five layers", subject(five_layers(transport()), &request)),
        (
            "… with no time-left header",
            subject(five_layers(signalling(Signals::default().without_deadline())), &request),
        ),
        ("`Client`", subject(policy().build(transport()).expect("the policy is valid"), &request)),
        ("tower", subject(tower_stack(hyper_client(protocol)), &request)),
    ]
}

fn subject(client: impl HttpService<Full<Bytes>> + Clone + Send + 'static, request: &Request<Full<Bytes>>) -> Subject {
    let (client, request) = (client.map_err(Into::<BoxError>::into).and_then(read), request.clone());
    Subject::new(client, move || {
        let request = request.clone();
        move || request.clone()
    })
}
