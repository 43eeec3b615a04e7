//! Four charges whose reply is lost, and what each then needs: `cargo run -p payment`.
//!
//! The provider runs in this process on a paused clock, so that a day passes at once.

mod gateway;

use std::time::Duration;

use http::{Request, Response, StatusCode};
use surefoot::{Body, Client, Error, Finding, Operation, Provider, ReconcileLayer, Report};
use tokio::time::sleep;
use tower::BoxError;

use crate::gateway::{Gateway, Mishap};

const OVER_A_DAY: Duration = Duration::from_secs(25 * 3_600);

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    let stripe = Gateway::profile();
    println!("1. The reply is lost, and the charge is replayed under its key");
    println!("   charges: {}\n", replayed(&stripe).await?);
    println!("2. Retry-After outlasts the key, so a look-up finds the charge");
    println!("   charges: {}\n", reconciled(&stripe).await?);
    println!("3. The key has expired and there is no look-up, so someone must decide");
    println!("   charges: {}\n", decided(&stripe).await?);
    println!("4. The amount has changed");
    println!("   charges: {}", changed(&stripe).await?);
    Ok(())
}

fn charge(cents: u32) -> Result<Request<Body>, http::Error> {
    Request::post("https://pay.example/orders/7/charge").body(format!("amount={cents}").into())
}

async fn replayed(stripe: &Provider) -> Result<usize, BoxError> {
    let gateway = Gateway::new([Mishap::ReplyLost]);
    let client = Client::builder().keys(stripe.clone()).build(gateway.transport())?;
    show(client.send(charge(500)?).await);
    Ok(gateway.charges())
}

async fn reconciled(stripe: &Provider) -> Result<usize, BoxError> {
    let gateway = Gateway::new([Mishap::ReplyLost, Mishap::Throttled(OVER_A_DAY)]);
    let reads = Client::builder().build(gateway.transport())?;
    let lookup = ReconcileLayer::new(move |write| find_charge(reads.clone(), write));
    let client = Client::builder().keys(stripe.clone()).reconcile(lookup).build(gateway.transport())?;

    let mut request = charge(500)?;
    let operation = Operation::begin(stripe, &mut request).await?;
    // A service stores the operation here as well, in case it crashes during the call.
    show(client.send(request).await);
    let stored = serde_json::to_string(&operation)?;

    let operation: Operation = serde_json::from_str(&stored)?;
    println!("   stored and loaded; next: {:?}", operation.recovery(stripe));
    sleep(operation.wait(stripe)).await;
    println!("   25 hours later; next: {:?}", operation.recovery(stripe));
    let mut request = charge(500)?;
    operation.resume(stripe, &mut request).await?;
    show(client.send(request).await);
    Ok(gateway.charges())
}

async fn find_charge(client: Client, write: Request<Body>) -> Finding {
    let Ok(read) = Request::get(write.uri()).body(Body::empty()) else { return Finding::CannotTell };
    match client.send(read).await {
        Ok(found) if found.status() == StatusCode::OK => Finding::Applied(found),
        Ok(missing) if missing.status() == StatusCode::NOT_FOUND => Finding::NotFound,
        _ => Finding::CannotTell,
    }
}

async fn decided(stripe: &Provider) -> Result<usize, BoxError> {
    let gateway = Gateway::new([Mishap::ReplyLost, Mishap::ReplyLost]);
    let client = Client::builder().keys(stripe.clone()).build(gateway.transport())?;
    let report = show(client.send(charge(500)?).await);
    let operation = report.operation().ok_or("a failed keyed write has an operation")?;

    sleep(OVER_A_DAY).await;
    println!("   25 hours later:");
    let mut request = charge(500)?;
    operation.resume(stripe, &mut request).await?;
    show(client.send(request).await);
    println!("   charges so far: {}. An operator chooses to send it anyway:", gateway.charges());

    operation.accept_duplicate_risk();
    let mut request = charge(500)?;
    operation.resume(stripe, &mut request).await?;
    show(client.send(request).await);
    Ok(gateway.charges())
}

async fn changed(stripe: &Provider) -> Result<usize, BoxError> {
    let gateway = Gateway::new([Mishap::ReplyLost, Mishap::ReplyLost]);
    let client = Client::builder().keys(stripe.clone()).build(gateway.transport())?;
    let report = show(client.send(charge(500)?).await);
    let operation = report.operation().ok_or("a failed keyed write has an operation")?;

    let mut request = charge(900)?;
    let refusal = operation.resume(stripe, &mut request).await.err().ok_or("another amount cannot resume it")?;
    println!("   resuming with 900 in place of 500: {refusal}");

    println!("   copying the key by hand leaves the comparison to the provider:");
    request.headers_mut().insert("idempotency-key", operation.key().ok_or("it has a key")?.clone());
    println!("   stopped because {}", show(client.send(request).await).reason());
    Ok(gateway.charges())
}

/// Prints a call's timeline.
fn show(answer: Result<Response<Body>, Error>) -> Report {
    let report = Report::of_result(&answer);
    report.to_string().lines().for_each(|line| println!("     {line}"));
    report
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn only_the_explicit_decision_charges_twice() -> Result<(), BoxError> {
    let stripe = &Gateway::profile();
    let charges = [replayed(stripe).await?, reconciled(stripe).await?, decided(stripe).await?, changed(stripe).await?];
    assert_eq!(charges, [1, 1, 2, 1]);
    Ok(())
}
