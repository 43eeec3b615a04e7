//! Which upstream serves a route?

use std::collections::HashMap;

use super::{Config, Placed};
use crate::Error;
use crate::error::child;
use crate::schema::{Id, Route, Upstream};

/// A configuration's upstreams by their ids. Two may share one until a route refers to it.
pub(crate) struct Upstreams<'a>(HashMap<&'a Id, Vec<&'a Placed<Upstream>>>);

impl<'a> Upstreams<'a> {
    pub(crate) fn of(config: &'a Config) -> Self {
        let mut by_id = HashMap::<_, Vec<_>>::new();
        for upstream in &config.upstreams {
            upstream.object.id.iter().for_each(|id| by_id.entry(id).or_default().push(upstream));
        }
        Self(by_id)
    }

    /// The upstream of `route`, and its path. As in APISIX, an id wins over an inline one.
    pub(crate) fn serving(&self, route: &'a Placed<Route>) -> Result<Placed<&'a Upstream>, Error> {
        let Some(id) = &route.object.upstream_id else {
            let inline = route.object.upstream.as_ref();
            let object = inline.ok_or_else(|| Error::new(&route.path, "a route needs `upstream` or `upstream_id`"))?;
            return Ok(Placed { path: child(&route.path, "upstream"), object });
        };
        match self.0.get(id).map_or(&[][..], Vec::as_slice) {
            [only] => Ok(Placed { path: only.path.clone(), object: &only.object }),
            [_, second, ..] => {
                Err(Error::new(child(&second.path, "id"), format_args!("two upstreams have the id {id}")))
            }
            [] => Err(Error::new(child(&route.path, "upstream_id"), format_args!("no upstream has the id {id}"))),
        }
    }
}
