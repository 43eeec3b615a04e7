//! What the caller can read from a `Status`.

use surefoot::{Outcome, Reason};
use surefoot_hosts::{Fault, Item};
use surefoot_test::Script;
use tonic::{Code, Status};

use crate::support::*;

#[tokio::test]
async fn the_servers_last_status_arrives_whole_with_a_report() {
    let mut last = Status::with_details(Code::Unavailable, "100% geschäftig", "details".into());
    last.metadata_mut().insert("shard", 7.into());
    let (mut client, _) = serve(reads(), [unavailable(), unavailable(), Fault::Fail(last)]);
    let status = client.check(tea()).await.unwrap_err();
    assert_eq!((status.message(), status.details()), ("100% geschäftig", &b"details"[..]));
    assert_eq!(status.metadata().get("shard").unwrap(), "7");
    assert_eq!(summary(&status), (Outcome::Answered, Reason::AttemptsSpent, 3));
}

#[tokio::test]
async fn a_rejected_write_is_answered() {
    let status = serve(writes(), []).0.reserve(Item::new("tea", 101)).await.unwrap_err();
    assert_eq!((status.code(), summary(&status).0), (Code::FailedPrecondition, Outcome::Answered));
}

#[tokio::test]
async fn a_proxys_error_page_gets_its_grpc_code_and_a_report() {
    for (http, code, attempts) in [(503, Code::Unavailable, 3), (404, Code::Unimplemented, 1), (500, Code::Unknown, 1)]
    {
        let server = Script::new().status(http).body("<html>no</html>").serve_http2().await.unwrap();
        let status = connect(reads(), server.addr()).check(tea()).await.unwrap_err();
        assert_eq!((status.code(), summary(&status).2), (code, attempts));
        assert!(status.metadata().is_empty());
    }
}

#[tokio::test]
async fn details_that_are_not_base64_cause_no_panic() {
    let script = Script::new().status(200).header("content-type", "application/grpc").header("grpc-status", 5);
    let server = script.header("grpc-status-details-bin", "!!!").serve_http2().await.unwrap();
    assert_eq!(connect(reads(), server.addr()).check(tea()).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_message_too_large_to_send_keeps_tonics_status_and_is_not_retried() {
    let status = serve(reads(), []).0.max_encoding_message_size(2).check(tea()).await.unwrap_err();
    assert_eq!(
        (status.code(), summary(&status).1, summary(&status).2),
        (Code::OutOfRange, Reason::RequestBodyFailed, 1)
    );
}
