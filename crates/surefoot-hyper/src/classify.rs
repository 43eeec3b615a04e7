//! Which of hyper's errors prove that a request was not processed.
//!
//! An error is judged by its position in the chain, never by searching the chain for a cause that
//! looks harmless. hyper promises nothing about its sources, so each rule has a socket test, and
//! an error that matches no rule may have been processed.

use std::{error::Error as StdError, io, iter};

use hyper_util::client::legacy;
use surefoot::{ErrorKind, Phase};

use crate::{connector::UnsupportedScheme, timeouts::Expired, upload::Progress};

/// The kind and phase of an error from hyper-util's legacy client, which reqwest uses.
#[must_use]
pub fn classify(error: &legacy::Error, upload: &Progress) -> (ErrorKind, Phase) {
    // Every error raised after a connection was checked out describes that connection.
    if error.connect_info().is_none() {
        return classify_dial(error);
    }
    if was_handed_back(error) {
        return (ErrorKind::Network, Phase::Connect);
    }
    let cause = error.source().and_then(|source| source.downcast_ref());
    cause.map_or((ErrorKind::Other, Phase::Unknown), |cause| classify_connection(cause, upload))
}

/// The kind and phase of an error from the connection that was given the request.
#[must_use]
pub fn classify_connection(error: &hyper::Error, upload: &Progress) -> (ErrorKind, Phase) {
    if error.is_body_write_aborted() {
        (ErrorKind::RequestBody, Phase::Send)
    } else if error.is_user() {
        (ErrorKind::Other, Phase::Unknown)
    } else if was_refused(error, upload) {
        (ErrorKind::Network, Phase::Admission)
    } else {
        (ErrorKind::Network, upload.phase())
    }
}

/// The kind and phase of an error whose source says why there was no connection.
pub(crate) fn classify_dial(error: &dyn StdError) -> (ErrorKind, Phase) {
    // Nothing was sent whatever the chain holds, so searching it is safe here.
    let mut causes = iter::successors(error.source(), |&cause| cause.source());
    match error.source() {
        Some(cause) if cause.is::<UnsupportedScheme>() => (ErrorKind::InvalidRequest, Phase::Queue),
        _ if causes.any(is_timeout) => (ErrorKind::Timeout, Phase::Connect),
        _ => (ErrorKind::Network, Phase::Connect),
    }
}

fn is_timeout(cause: &(dyn StdError + 'static)) -> bool {
    cause.is::<Expired>() || cause.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::TimedOut)
}

/// Whether the connection closed and returned the request unstarted.
///
/// hyper-util has a kind for exactly this, but shows it only in the message. The public
/// `hyper::Error::is_canceled` will not do: HTTP/2 also gives it to requests that then go out.
fn was_handed_back(error: &legacy::Error) -> bool {
    error.to_string() == "client error (Canceled)"
}

/// Whether an HTTP/2 peer declined the stream (RFC 9113, 8.7).
fn was_refused(error: &hyper::Error, upload: &Progress) -> bool {
    let Some(error) = error.source().and_then(|source| source.downcast_ref::<h2::Error>()) else {
        return false;
    };
    let refused = error.is_reset() && error.reason() == Some(h2::Reason::REFUSED_STREAM);
    // h2 fails a stream with GOAWAY only if the peer excluded it. But hyper gives the same error
    // for any GOAWAY that lands just as it queues the head, and that head can still go out. It
    // polls the body only after that moment, so a polled body rules the race out.
    let excluded = error.is_go_away() && upload.was_polled();
    error.is_remote() && (refused || excluded)
}
