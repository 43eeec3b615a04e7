//! However the reads of several attempts interleave, each gets the request's body or an error:
//! never other bytes, a false end or a lost wake-up. The last attempt gets all of it.
#![no_main]

use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use arbitrary::Arbitrary;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use surefoot::{AttemptBudgetLayer, Body, Error, RetryBudget, RetryPolicyLayer};
use surefoot_fuzz::run;
use tokio::sync::oneshot;
use tower::{ServiceBuilder, ServiceExt, service_fn};

#[derive(Arbitrary, Debug)]
struct Input {
    chunks: Vec<u8>,
    end: End,
    knows_size: bool,
    cap: u8,
    /// Whether a layer between the two retry layers changes the body's type.
    rewraps: bool,
    steps: Vec<Step>,
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
enum End {
    Clean,
    /// `is_end_stream` says so with the last chunk.
    Announced,
    Trailers,
    Error,
}

#[derive(Arbitrary, Debug)]
enum Step {
    /// The producer has its next frame ready.
    Produce,
    /// Counting back from the latest attempt.
    Read(u8),
    Drop(u8),
    FailAttempt,
}

/// The request's body, and how far its producer has got.
#[derive(Default)]
struct Feed {
    frames: VecDeque<io::Result<Frame<Bytes>>>,
    ready: usize,
    waiting: Option<Waker>,
    bytes_taken: usize,
}

struct Source {
    feed: Arc<Mutex<Feed>>,
    size: Option<usize>,
    announces_end: bool,
}

impl http_body::Body for Source {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut feed = self.feed.lock().unwrap();
        if feed.ready == 0 {
            feed.waiting = Some(cx.waker().clone());
            return Poll::Pending;
        }
        feed.ready -= 1;
        let next = feed.frames.pop_front();
        feed.bytes_taken += next.iter().flatten().filter_map(Frame::data_ref).map(Bytes::len).sum::<usize>();
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.announces_end && self.feed.lock().unwrap().frames.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.size.map(|size| size - self.feed.lock().unwrap().bytes_taken);
        left.map_or_else(SizeHint::new, |left| SizeHint::with_exact(left as u64))
    }
}

fn produce(feed: &Mutex<Feed>) {
    let mut feed = feed.lock().unwrap();
    feed.ready += 1;
    feed.waiting.take().into_iter().for_each(Waker::wake);
}

struct Asleep(AtomicBool);

impl Wake for Asleep {
    fn wake(self: Arc<Self>) {
        self.0.store(false, Relaxed);
    }
}

/// One attempt's upload, which a transport may carry on with after the attempt has failed.
struct Upload {
    /// `None` once it has ended, failed or been dropped.
    body: Option<Body>,
    fail: Option<oneshot::Sender<()>>,
    position: usize,
    has_trailers: bool,
    asleep: Arc<Asleep>,
}

impl Upload {
    fn read(&mut self, content: &[u8], end: End, is_latest: bool) {
        let Some(body) = &mut self.body else { return };
        let left = &content[self.position..];
        let is_whole = left.is_empty() && end != End::Error && self.has_trailers == (end == End::Trailers);
        assert!(is_whole || !body.is_end_stream(), "announced a false end");
        let (hint, size) = (body.size_hint(), left.len() as u64);
        assert!((hint.lower()..=hint.upper().unwrap_or(size)).contains(&size), "{hint:?} with {size} bytes left");

        let was_asleep = self.asleep.0.swap(true, Relaxed);
        let Poll::Ready(next) = Pin::new(body).poll_frame(&mut Context::from_waker(&self.asleep.clone().into())) else {
            return;
        };
        assert!(!was_asleep, "a reader could go on, and was not woken");
        self.asleep.0.store(false, Relaxed);
        match next.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => {
                assert!(left.starts_with(&data) && !self.has_trailers, "gave the wrong bytes");
                self.position += data.len();
            }
            Some(Ok(Err(_))) => {
                assert!(left.is_empty() && end == End::Trailers && !self.has_trailers, "gave trailers out of place");
                self.has_trailers = true;
            }
            Some(Err(error)) => {
                assert!(!is_latest || (end == End::Error && left.is_empty()), "the last attempt failed: {error}");
                self.body = None;
            }
            None => {
                assert!(is_whole, "gave a false end");
                self.body = None;
            }
        }
    }
}

async fn check(Input { chunks, end, knows_size, cap, rewraps, steps }: Input) {
    let content: Bytes =
        (0..chunks.iter().map(|&size| usize::from(size)).sum()).map(|at: usize| (at % 251) as u8).collect();
    let mut rest = content.clone();
    let mut frames: VecDeque<_> = chunks.iter().map(|&size| Ok(Frame::data(rest.split_to(size.into())))).collect();
    match end {
        End::Trailers => frames.push_back(Ok(Frame::trailers(HeaderMap::new()))),
        End::Error => frames.push_back(Err(io::ErrorKind::BrokenPipe.into())),
        End::Clean | End::Announced => {}
    }
    let feed = Arc::new(Mutex::new(Feed { frames, ..Feed::default() }));
    let source =
        Source { feed: feed.clone(), size: knows_size.then(|| content.len()), announces_end: end == End::Announced };

    let (started, arrivals) = mpsc::channel();
    let transport = service_fn(move |request: Request<Body>| {
        let ((fail, failed), asleep) = (oneshot::channel(), Arc::new(Asleep(false.into())));
        let body = Some(request.into_body());
        started.send(Upload { body, fail: Some(fail), position: 0, has_trailers: false, asleep }).unwrap();
        async {
            _ = failed.await;
            Err::<Response<Body>, _>(Error::not_processed("refused"))
        }
    });
    let cap = usize::from(cap) * 4;
    let retry = RetryPolicyLayer::gateway().replay_cap(cap);
    let stack = ServiceBuilder::new()
        .layer(AttemptBudgetLayer::new(8).unwrap().budget(RetryBudget::unlimited()))
        .layer(retry.clone())
        .map_request(move |request: Request<Body>| {
            request.map(|body| if rewraps { Body::new(body.boxed_unsync()) } else { body })
        })
        .layer(retry)
        .service(transport);
    let mut call = pin!(futures_util::FutureExt::fuse(stack.oneshot(Request::new(source))));

    // At the end, enough turns for the latest attempt to read everything.
    let finish = (0..2 * chunks.len() + 4).flat_map(|_| [Step::Produce, Step::Read(0)]);
    let mut uploads: Vec<Upload> = Vec::new();
    for step in steps.into_iter().chain(finish) {
        _ = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        uploads.extend(arrivals.try_iter());
        let latest = uploads.len() - 1;
        let index = |back: u8| latest - usize::from(back) % (latest + 1);
        let (taken_before, is_read) = (feed.lock().unwrap().bytes_taken, matches!(step, Step::Read(_)));
        match step {
            Step::Produce => produce(&feed),
            Step::Read(back) => uploads[index(back)].read(&content, end, index(back) == latest),
            Step::Drop(back) => uploads[index(back)].body = None,
            Step::FailAttempt => uploads[latest].fail = None,
        }
        let furthest = uploads.iter().map(|upload| upload.position).max().unwrap_or_default();
        let taken = feed.lock().unwrap().bytes_taken;
        assert!(is_read || taken == taken_before, "read when no attempt asked");
        assert!(taken <= furthest.max(cap) + usize::from(u8::MAX), "read more than a frame past the cap");
    }
    assert!(uploads.last().unwrap().body.is_none(), "the last attempt's body never ended");
}

libfuzzer_sys::fuzz_target!(|input: Input| run(check(input)));
