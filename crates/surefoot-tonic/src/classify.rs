//! Which of a tonic channel's errors prove that a call was not processed.
//!
//! Only the error's direct source counts: anything deeper may have come from the request's body.

use std::error::Error as _;
use std::io;
use std::iter::successors;

use surefoot::{ErrorKind, Phase};
use surefoot_hyper::adapter::classify_connection;
use tonic::{ConnectError, TimeoutExpired};

use crate::watch::Watch;

pub(crate) fn classify(error: &tonic::transport::Error, watch: &Watch) -> (ErrorKind, Phase) {
    let Some(cause) = error.source() else { return (ErrorKind::Other, Phase::Unknown) };
    // The connect timeout around a custom connector is the only source of a bare I/O error.
    if cause.is::<ConnectError>() || cause.is::<io::Error>() {
        let mut causes = successors(Some(cause), |&cause| cause.source()).filter_map(|cause| cause.downcast_ref());
        let timed_out = causes.any(|cause: &io::Error| cause.kind() == io::ErrorKind::TimedOut);
        return (if timed_out { ErrorKind::Timeout } else { ErrorKind::Network }, Phase::Connect);
    }
    match cause.downcast_ref::<hyper::Error>() {
        Some(_) if watch.was_dropped_untouched() => (ErrorKind::Network, Phase::Connect),
        Some(error) => classify_connection(error, &watch.upload),
        None if cause.is::<TimeoutExpired>() => (ErrorKind::Timeout, watch.phase()),
        None => (ErrorKind::Other, Phase::Unknown),
    }
}
