use std::fmt;
use std::time::Duration;

use http::uri::Authority;
use serde::Deserialize;
use serde_json::Value;

/// An object's id. `1` and `"1"` are the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Id(pub(crate) String);

impl TryFrom<Value> for Id {
    type Error = &'static str;

    fn try_from(id: Value) -> Result<Self, Self::Error> {
        match id {
            Value::String(id) if !id.is_empty() => Ok(Self(id)),
            Value::Number(id) => Ok(Self(id.to_string())),
            _ => Err("expected a number or a name"),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// A number of seconds, which must be above 0 unless `ZERO_IS_OFF`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Seconds<const ZERO_IS_OFF: bool = false>(pub(crate) Duration);

impl Seconds<true> {
    pub(crate) fn limit(self) -> Option<Duration> {
        Some(self.0).filter(|limit| !limit.is_zero())
    }
}

impl<const ZERO_IS_OFF: bool> TryFrom<Value> for Seconds<ZERO_IS_OFF> {
    type Error = String;

    fn try_from(seconds: Value) -> Result<Self, String> {
        let span = seconds.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let bound = if ZERO_IS_OFF { "" } else { " above 0" };
        let span = span.filter(|span| ZERO_IS_OFF || !span.is_zero());
        span.map(Self).ok_or_else(|| format!("expected a number of seconds{bound}, such as 0.5, not {seconds}"))
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `connect`, `send` and `read`")]
pub(crate) struct Timeout {
    connect: Option<Seconds>,
    send: Option<Seconds>,
    read: Option<Seconds>,
}

impl Timeout {
    const NGINX_DEFAULT: Duration = Duration::from_secs(60);

    /// The connect, send and read timeouts, with a route's in place of these.
    pub(crate) fn with(self, route: Self) -> [Duration; 3] {
        [route.connect.or(self.connect), route.send.or(self.send), route.read.or(self.read)]
            .map(|limit| limit.map_or(Self::NGINX_DEFAULT, |limit| limit.0))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Method(pub(crate) String);

impl TryFrom<String> for Method {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "PURGE"];
        let method = known.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
        method
            .map(|method| Self(method.into()))
            .ok_or_else(|| format!("expected one of {}, not {name:?}", known.join(", ")))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A host, and perhaps a port.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address(pub(crate) Authority);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(address: String) -> Result<Self, Self::Error> {
        let address = address.trim();
        let bracketed = address.parse::<std::net::Ipv6Addr>().map(|ip| format!("[{ip}]"));
        let is_plain = |authority: &Authority| {
            let has_port = authority.port_u16().is_some_and(|port| port > 0);
            !authority.host().is_empty()
                && !authority.as_str().contains(['@', ',', ';'])
                && (has_port || authority.as_str() == authority.host())
        };
        let authority = bracketed.as_deref().unwrap_or(address).parse().ok().filter(is_plain);
        authority.map(Self).ok_or("expected `host` or `host:port`, with no scheme, credentials or path")
    }
}
