//! Starts a shop and its faulty upstreams, checks out a few times, and prints what happened.

mod shop;
mod upstreams;

use axum::http::Request;
use surefoot::Body;
use surefoot_hosts::Fault;
use surefoot_test::Script;
use tower::{BoxError, ServiceExt};

use crate::upstreams::{Faults, Upstreams};

fn stories() -> [(&'static str, Faults); 6] {
    let catalogue = |catalogue| Faults { catalogue, ..Faults::default() };
    [
        (
            "The catalogue refuses a connection. Nothing was sent, so it is tried again.",
            catalogue(Script::new().refuse().ok()),
        ),
        (
            "The catalogue asks for a second's wait, and gets all of it.",
            catalogue(Script::new().status(429).retry_after(1).ok()),
        ),
        (
            "The catalogue asks for an hour. That does not fit, so the caller hears at once.",
            catalogue(Script::new().status(429).retry_after(3_600)),
        ),
        ("The catalogue is down. A cached price stands in.", catalogue(Script::new().reset().status(503))),
        (
            "The card is charged but the reply is lost. The charge has a key, so it is safe to ask again.",
            Faults { loses_payment_reply: true, ..Faults::default() },
        ),
        (
            "The tea is reserved but the reply is lost. That call has no key, so it stops as uncertain.",
            Faults { warehouse: Some(Fault::Hang), ..Faults::default() },
        ),
    ]
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    for (number, (title, faults)) in (1..).zip(stories()) {
        println!("{number}. {title}\n");
        let (upstreams, endpoints) = Upstreams::start(faults).await?;
        let shop = upstreams::serve(shop::app(endpoints)?).await?;

        let request = Request::post(format!("http://{shop}/checkout")).body(Body::empty())?;
        let (head, timeline) = surefoot_hyper::transport().oneshot(request).await?.into_parts();
        for line in str::from_utf8(&timeline.bytes(1 << 16).await?)?.lines() {
            println!("   {}{line}", if line.starts_with("outcome") { "          " } else { "" });
        }
        let (teas, charges) = upstreams.effects();
        println!("\n   The customer gets {}. Effects upstream: {teas} reserved, {charges} charged.\n", head.status);
    }
    Ok(())
}
