//! A 1 GiB file is retried in flat memory. It has a binary to itself, since it counts the whole heap.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::put;
use futures_util::TryStreamExt;
use http::StatusCode;
use surefoot::Safety;
use tokio_util::io::ReaderStream;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const MIB: usize = 1 << 20;
const SIZE: usize = 1 << 30;

/// Compares what arrives with the file, and hangs up halfway through the first attempt.
async fn store(State((path, lengths)): State<(PathBuf, Arc<Mutex<Vec<usize>>>)>, body: axum::body::Body) -> StatusCode {
    let is_first = lengths.lock().unwrap().is_empty();
    let (mut file, mut expected, mut length) = (File::open(path).unwrap(), vec![0; MIB], 0);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.try_next().await.unwrap() {
        file.read_exact(&mut expected[..chunk.len()]).unwrap();
        assert!(chunk == expected[..chunk.len()], "the upload differs from the file after {length} bytes");
        length += chunk.len();
        if is_first && length >= SIZE / 2 {
            lengths.lock().unwrap().push(length);
            // Ends the connection's task, which resets the socket.
            std::panic::resume_unwind(Box::new(()));
        }
    }
    lengths.lock().unwrap().push(length);
    StatusCode::CREATED
}

#[tokio::test]
async fn a_gibibyte_is_uploaded_again_in_flat_memory() {
    // Sparse, with each mebibyte stamped so that a chunk out of place shows.
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(SIZE as u64).unwrap();
    for offset in (0..SIZE as u64).step_by(MIB) {
        file.seek(SeekFrom::Start(offset)).unwrap();
        file.write_all(&(offset + 1).to_le_bytes()).unwrap();
    }
    let (path, lengths) = (file.path().to_owned(), Arc::<Mutex<Vec<usize>>>::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let app = Router::new().route("/", put(store)).with_state((path.clone(), lengths.clone()));
    tokio::spawn(axum::serve(listener, app).into_future());

    let policy = surefoot::Client::builder().deadline(Duration::from_secs(600));
    let client = surefoot_reqwest::Client::new(policy, reqwest::Client::builder().no_proxy()).unwrap();
    let upload = client.put(url).extension(Safety::ReplaySafe).reopenable(move || {
        File::open(&path)
            .map(|file| reqwest::Body::wrap_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), MIB)))
    });
    assert_eq!(upload.send().await.unwrap().status(), StatusCode::CREATED);

    let lengths = lengths.lock().unwrap();
    assert!(matches!(lengths[..], [half, SIZE] if half < SIZE), "{lengths:?}");
    println!("peak heap, client and server together: {:.1} MiB", HEAP.peak_usage_as_mb());
    assert!(HEAP.peak_usage() < 32 * MIB);
}
