//! The supported part of APISIX's schema, with APISIX's defaults.

mod checks;
mod nodes;
mod route;
mod upstream;
mod values;

pub(crate) use self::checks::{Checks, Protocol};
pub(crate) use self::route::{Pattern, Route};
pub(crate) use self::upstream::{PassHost, Scheme, Upstream};
pub(crate) use self::values::{Id, Method, Timeout};
