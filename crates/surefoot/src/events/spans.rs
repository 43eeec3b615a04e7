//! A span for each call and each attempt, with OpenTelemetry's field names for HTTP. Numbers are
//! `i64`, its one integer type.

use http::request::Parts;
use http::uri::{Authority, Scheme};
use http::{Method, Uri};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Span, debug_span};

use crate::call::Tried;
use crate::{Ending, Outcome, Safety};

/// It allocates only if the spans are enabled.
pub(crate) struct Trace {
    spans: Option<Box<Spans>>,
    /// Kept for the spans, and for the warning about an uncertain write.
    authority: Option<Authority>,
}

struct Spans {
    call: Span,
    method: &'static str,
    port: Option<i64>,
    attempts: Vec<Span>,
}

pub(crate) struct AttemptSpan(Option<Box<Span>>);

impl Trace {
    pub(crate) const NONE: Self = Self { spans: None, authority: None };

    #[inline]
    pub(crate) fn start_call(&mut self, request: &Parts) {
        // With tracing's `log` feature, which axum turns on, even a disabled span works out its fields.
        if LevelFilter::current() >= LevelFilter::DEBUG {
            self.spans = Self::open(request);
        }
        if self.spans.is_some() || Safety::of(&request.method) == Safety::Write {
            self.authority = request.uri.authority().cloned();
            self.start_attempt();
        }
    }

    #[cold]
    fn open(request: &Parts) -> Option<Box<Spans>> {
        let call = debug_span!(
            target: "surefoot",
            "call",
            http.request.method = method_name(&request.method),
            server.address = request.uri.host(),
            server.port = port(&request.uri),
            http.response.status_code = Empty,
            rpc.grpc.status_code = Empty,
            "error.type" = Empty,
            surefoot.outcome = Empty,
        );
        (!call.is_disabled()).then(|| {
            Box::new(Spans {
                call,
                method: method_name(&request.method),
                port: port(&request.uri),
                attempts: Vec::new(),
            })
        })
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
            http.request.method = spans.method,
            http.request.resend_count = Some(spans.attempts.len() as i64).filter(|&count| count > 0),
            server.address = self.authority.as_ref().map(Authority::host),
            server.port = spans.port,
            http.response.status_code = Empty,
            rpc.grpc.status_code = Empty,
            "error.type" = Empty,
            surefoot.node = Empty,
            surefoot.fallback = Empty,
        ));
    }

    #[inline]
    pub(crate) fn attempt(&self, index: u32) -> AttemptSpan {
        AttemptSpan(self.spans.as_ref().and_then(|spans| spans.attempts.get(index as usize)).cloned().map(Box::new))
    }

    #[inline]
    pub(super) fn end_attempt(&mut self, index: usize, attempt: &Tried, ending: Ending) {
        if let Some(span) = self.spans.as_mut().and_then(|spans| spans.attempts.get_mut(index)) {
            let span = std::mem::replace(span, Span::none());
            if let Some(node) = &attempt.node {
                span.record("surefoot.node", &**node);
            }
            if attempt.scope != 0 {
                span.record("surefoot.fallback", true);
            }
            record(&span, ending);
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

/// A forwarded request's method is its sender's own text, so one that is not standard is `_OTHER`.
fn method_name(method: &Method) -> &'static str {
    const KNOWN: [&str; 9] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE"];
    KNOWN.into_iter().find(|&known| known == method.as_str()).unwrap_or("_OTHER")
}

fn port(uri: &Uri) -> Option<i64> {
    let implied = uri.scheme().map(|scheme| if *scheme == Scheme::HTTPS { 443 } else { 80 });
    uri.port_u16().map(i64::from).or(implied)
}

fn record(span: &Span, ending: Ending) {
    match ending {
        Ending::Status(status) => span.record("http.response.status_code", i64::from(status.as_u16())),
        Ending::Grpc(code) => span.record("rpc.grpc.status_code", i64::from(code)),
        Ending::Failed { .. } => span,
    };
    match (super::labels(ending), ending.status()) {
        (Some((kind, _)), _) => span.record("error.type", kind),
        (_, Some(status)) if !ending.is_success() => span.record("error.type", status.as_str()),
        _ => span,
    };
}

impl AttemptSpan {
    #[inline]
    pub(crate) fn entered(&self) -> Option<Box<tracing::span::EnteredSpan>> {
        self.0.as_deref().map(|span| Box::new(span.clone().entered()))
    }
}
