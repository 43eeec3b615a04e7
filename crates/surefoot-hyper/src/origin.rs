//! Where a request goes, and how HTTP/1.1 says so.

use std::hash::{Hash, Hasher};

use http::{
    HeaderValue, Method, Request, Uri,
    header::HOST,
    uri::{Authority, Scheme},
};

/// Requests with the same origin share connections.
#[derive(Clone, Eq)]
pub(crate) struct Origin {
    scheme: Scheme,
    authority: Authority,
}

impl Origin {
    /// The origin of a [prepared](crate::prepare::prepare) request, where only CONNECT may lack a scheme.
    pub(crate) fn of(uri: &Uri) -> Self {
        let authority = uri.authority().expect("a prepared request has an authority").clone();
        let implied = || if authority.port_u16() == Some(443) { Scheme::HTTPS } else { Scheme::HTTP };
        Self { scheme: uri.scheme().cloned().unwrap_or_else(implied), authority }
    }

    /// What a connector is asked to dial.
    pub(crate) fn uri(&self) -> Uri {
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone()).path_and_query("/");
        uri.build().expect("all three parts are given")
    }

    /// The authority without its user, or a port that is the scheme's default.
    pub(crate) fn host_header(&self) -> HeaderValue {
        let default = if matches!(self.scheme.as_str(), "https" | "wss") { 443 } else { 80 };
        let host = self.authority.host();
        let port = self.authority.port_u16().filter(|&port| port != default);
        let header = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        header.try_into().expect("a URI holds no control characters")
    }
}

// `Authority` folds case one byte at a time, at ten times the cost. A name that is spelt in two
// ways merely gets two sets of connections.
impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.authority.as_str() == other.authority.as_str() && self.scheme == other.scheme
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.authority.as_str().as_bytes());
    }
}

/// Gives a request the `Host` header and the form of target that HTTP/1.1 needs (RFC 9112, 3.2).
pub(crate) fn address<B>(request: &mut Request<B>, host: &HeaderValue, is_proxied: bool) {
    // A full header map takes no more, and the upstream will say what it misses.
    if let Ok(entry) = request.headers_mut().try_entry(HOST) {
        _ = entry.or_try_insert_with(|| host.clone());
    }
    let is_connect = request.method() == Method::CONNECT;
    if is_connect || !is_proxied {
        let uri = request.uri_mut();
        // An empty path reads as "/" but would be written as nothing. The default is a true "/".
        let path = || uri.path_and_query().filter(|path| path.as_str() != "/").cloned().map(Uri::from);
        *uri = if is_connect { uri.authority().cloned().map(Uri::from) } else { path() }.unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_holds_no_user_or_default_port() {
        for (uri, host) in [
            ("http://shop:8080/a", "shop:8080"),
            ("http://[::1]:8080", "[::1]:8080"),
            ("http://[::1]", "[::1]"),
            ("http://shop:", "shop"),
            ("http://shop:80", "shop"),
            ("http://shop:443", "shop:443"),
            ("https://shop:443", "shop"),
            ("https://shop:80", "shop:80"),
            ("http://ann:1@shop", "shop"),
            ("http://ann:secret@shop:8080", "shop:8080"),
        ] {
            assert_eq!(Origin::of(&Uri::from_static(uri)).host_header(), host, "{uri}");
        }
    }

    #[test]
    fn a_connect_target_implies_its_scheme() {
        for (target, dialled) in [("shop:443", "https://shop:443/"), ("shop:22", "http://shop:22/")] {
            assert_eq!(Origin::of(&Uri::from_static(target)).uri(), dialled);
        }
    }
}
