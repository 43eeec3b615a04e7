use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use surefoot::{Body, Operation, OperationError, Provider};
use surefoot_test::Script;

use crate::support::*;

fn streamed(chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Body {
    Body::new(StreamBody::new(stream::iter(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))))))
}

fn in_pieces() -> Body {
    streamed(["amo", "", "unt=5", "00"].into_iter().map(Bytes::from))
}

async fn fingerprint(body: Body) -> Result<String, OperationError> {
    Ok(Operation::begin(&Provider::stripe_v1(), &mut charge().map(|_| body)).await?.fingerprint().to_string())
}

#[tokio::test(start_paused = true)]
async fn a_fingerprint_is_the_sha_256_of_method_target_and_body_however_framed() {
    // printf 'POST https://bank.example/charges\namount=500' | sha256sum
    const EXPECTED: &str = "c0b6cb8ce8c8815249a4df98f6598d827488240d0b225285e873c3b7c496069e";
    assert_eq!(fingerprint("amount=500".into()).await.unwrap(), EXPECTED);
    assert_eq!(fingerprint(Body::reopenable(|| Ok::<_, Infallible>(in_pieces()))).await.unwrap(), EXPECTED);

    let client = builder().keys(Provider::stripe_v1()).build(Script::new().reset()).unwrap();
    let error = client.send(charge().map(|_| in_pieces())).await.unwrap_err();
    assert_eq!(error.report().operation().unwrap().fingerprint().to_string(), EXPECTED);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_cannot_be_read_twice_cannot_begin_an_operation() {
    assert!(matches!(fingerprint(in_pieces()).await, Err(OperationError::BodyNotRepeatable)));
    let missing = Body::reopenable(|| Err::<Body, _>("no such file"));
    assert!(matches!(fingerprint(missing).await, Err(OperationError::Body(_))));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_succeeds_is_never_hashed() {
    let opened = Arc::new(AtomicUsize::new(0));
    let counter = opened.clone();
    let body = Body::reopenable(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok::<_, Infallible>(in_pieces())
    });
    builder().keys(Provider::stripe_v1()).build(Script::new()).unwrap().send(charge().map(|_| body)).await.unwrap();
    assert_eq!(opened.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_large_body_is_hashed_one_chunk_at_a_time_and_lets_other_tasks_run() {
    const CHUNKS: usize = 1_024;
    let (chunk, read) = (Arc::<[u8]>::from(vec![7; 16 * 1024]), Arc::new(AtomicUsize::new(0)));
    let counter = read.clone();
    let body = Body::reopenable(move || {
        let (chunk, counter) = (Arc::<[u8]>::from(&chunk[..]), counter.clone());
        Ok::<_, Infallible>(streamed((0..CHUNKS).map(move |_| {
            assert_eq!(Arc::strong_count(&chunk), 1, "an earlier chunk is still held");
            counter.fetch_add(1, Ordering::Relaxed);
            Bytes::from_owner(chunk.clone())
        })))
    });
    let (hash, read_meanwhile) = tokio::join!(biased; fingerprint(body), async { read.load(Ordering::Relaxed) });
    // { printf 'POST https://bank.example/charges\n'; head -c 16M /dev/zero | tr '\0' '\7'; } | sha256sum
    assert_eq!(hash.unwrap(), "6cd904df57c8fe4aba0dec800c777faea54f6b1cd72e80082d136b47c99c132f");
    assert!(read_meanwhile < CHUNKS);
}
