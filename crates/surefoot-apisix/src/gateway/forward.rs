//! The headers that APISIX sets on the way to an upstream.

use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Request};

use super::target::authority;

const FORWARDED_FOR: &str = "x-forwarded-for";
const REAL_IP: &str = "x-real-ip";

#[derive(Clone)]
pub(super) enum Host {
    Clients,
    /// Left for the transport, which sets it for each attempt.
    Nodes,
    Fixed(String),
}

pub(super) fn forward<B>(request: &mut Request<B>, host: &Host) {
    let asked = authority(request);
    let peer = request.extensions().get().map(|ConnectInfo::<SocketAddr>(peer)| peer.ip().to_canonical().to_string());
    let scheme = request.uri().scheme_str().unwrap_or("http").to_owned();
    // With no host in the URI, a client cannot get a fresh retry budget by naming another.
    *request.uri_mut() = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")).into();

    let headers = request.headers_mut();
    let host = match host {
        Host::Clients => asked.as_ref().map(|asked| asked.as_str()),
        Host::Nodes => None,
        Host::Fixed(host) => Some(host.as_str()),
    };
    set(headers, "host", host);

    // Upstreams trust the last address, so with no peer to add, the client's own must not pass for one.
    let earlier = headers.get_all(FORWARDED_FOR).iter().filter_map(|addresses| addresses.to_str().ok());
    let chain = peer.as_deref().map(|peer| earlier.chain([peer]).collect::<Vec<_>>().join(", "));
    set(headers, FORWARDED_FOR, chain.as_deref());
    set(headers, REAL_IP, peer.as_deref());

    let port = asked.as_ref().and_then(|asked| asked.port());
    let origin = [
        ("x-forwarded-proto", Some(scheme.as_str())),
        ("x-forwarded-host", asked.as_ref().map(|asked| asked.host())),
        ("x-forwarded-port", port.as_ref().map(|port| port.as_str())),
    ];
    for (name, value) in origin {
        if !headers.contains_key(name) {
            set(headers, name, value);
        }
    }
}

fn set(headers: &mut HeaderMap, name: &'static str, value: Option<&str>) {
    headers.remove(name);
    if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
        // `insert` would panic on a map that the client has filled.
        _ = headers.try_insert(name, value);
    }
}
