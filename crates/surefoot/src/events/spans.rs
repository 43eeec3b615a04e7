//! A span for each call and each attempt, with OpenTelemetry's field names for HTTP.

use http::Method;
use http::request::Parts;
use http::uri::Authority;
use tracing::field::Empty;
use tracing::{Span, debug_span};

use crate::{Ending, Outcome, Safety};

/// It allocates only if the spans are enabled.
pub(crate) struct Trace {
    spans: Option<Box<Spans>>,
    /// Kept for the spans, and for the warning about an uncertain write.
    authority: Option<Authority>,
}

struct Spans {
    call: Span,
    method: Method,
    attempts: Vec<Span>,
}

pub(crate) struct AttemptSpan(Option<Box<Span>>);

impl Trace {
    #[inline]
    pub(crate) fn start(request: &Parts) -> Self {
        let call = debug_span!(
            target: "surefoot",
            "call",
            http.request.method = request.method.as_str(),
            server.address = request.uri.host(),
            server.port = request.uri.port_u16(),
            http.response.status_code = Empty,
            "error.type" = Empty,
            surefoot.outcome = Empty,
        );
        let spans = (!call.is_disabled())
            .then(|| Box::new(Spans { call, method: request.method.clone(), attempts: Vec::new() }));
        let is_needed = spans.is_some() || Safety::of(&request.method) == Safety::Write;
        let mut trace = Self { spans, authority: request.uri.authority().filter(|_| is_needed).cloned() };
        trace.start_attempt();
        trace
    }

    /// The host alone: an authority can hold credentials.
    pub(super) fn host(&self) -> Option<&str> {
        self.authority.as_ref().map(Authority::host)
    }

    #[inline]
    pub(crate) fn start_attempt(&mut self) {
        let Some(spans) = &mut self.spans else { return };
        spans.attempts.push(debug_span!(
            target: "surefoot",
            parent: &spans.call,
            "attempt",
            http.request.method = spans.method.as_str(),
            http.request.resend_count = Some(spans.attempts.len()).filter(|&count| count > 0),
            server.address = self.authority.as_ref().map(Authority::host),
            server.port = self.authority.as_ref().and_then(Authority::port_u16),
            http.response.status_code = Empty,
            "error.type" = Empty,
        ));
    }

    #[inline]
    pub(crate) fn attempt(&self, index: u32) -> AttemptSpan {
        AttemptSpan(self.spans.as_ref().and_then(|spans| spans.attempts.get(index as usize)).cloned().map(Box::new))
    }

    #[inline]
    pub(super) fn end_attempt(&mut self, index: usize, ending: Ending) {
        if let Some(span) = self.spans.as_mut().and_then(|spans| spans.attempts.get_mut(index)) {
            record(&std::mem::replace(span, Span::none()), ending);
        }
    }

    #[inline]
    pub(super) fn end_call(&mut self, outcome: Outcome, ending: Option<Ending>) {
        if let Some(spans) = self.spans.take() {
            spans.call.record("surefoot.outcome", outcome.as_str());
            ending.into_iter().for_each(|ending| record(&spans.call, ending));
        }
    }

    pub(super) fn in_scope(&self, emit: impl FnOnce()) {
        let _entered = self.spans.as_ref().map(|spans| spans.call.enter());
        emit();
    }
}

fn record(span: &Span, ending: Ending) {
    if let Ending::Status(status) = ending {
        span.record("http.response.status_code", status.as_u16());
    }
    match (super::labels(ending), ending.status()) {
        (Some((kind, _)), _) => span.record("error.type", kind),
        (_, Some(status)) if !ending.is_success() => span.record("error.type", status.as_str()),
        _ => span,
    };
}

impl AttemptSpan {
    #[inline]
    pub(crate) fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.0.as_ref().map(|span| span.enter());
        work()
    }
}
