//! reqwest's request builder over the layers: `cargo run -p surefoot-hosts --bin reqwest`.

use std::time::Duration;

use serde_json::{Value, json};
use surefoot_test::Script;

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    // The order is taken and redirected to its receipt, which is unavailable at first.
    let shop = Script::new().apply_then_status(303).header("location", "/orders/7");
    let shop = shop.status(503).status(200).body(r#"{"order": 7}"#);
    let server = shop.serve().await?;

    let policy = surefoot::Client::builder().deadline(Duration::from_secs(5));
    let client = surefoot_reqwest::Client::new(policy, reqwest::Client::builder().no_proxy())?;
    let response = client.post(server.uri("/orders").to_string()).json(&json!({ "sku": "tea" })).send().await?;

    println!("{}", surefoot_reqwest::report(&response));
    println!("receipt: {}, orders taken: {}", response.json::<Value>().await?, shop.effects());
    Ok(())
}
