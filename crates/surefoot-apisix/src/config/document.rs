//! The shapes that objects come in: bare, in a standalone file, or wrapped by the Admin API.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::sift::{self, is_blank};
use super::{Config, Placed};
use crate::Error;
use crate::error::{child, element};
use crate::schema::Upstream;

/// What the Admin API puts beside its payload, in versions 2 and 3.
const ENVELOPE: [&str; 8] = ["action", "count", "createdIndex", "dir", "header", "key", "modifiedIndex", "total"];

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Route,
    Upstream,
}

impl Kind {
    fn of_section(section: &str, path: &str) -> Result<Self, Error> {
        match section {
            "routes" => Ok(Self::Route),
            "upstreams" => Ok(Self::Upstream),
            _ => Err(Error::new(path, format_args!("only `routes` and `upstreams` are supported, not `{section}`"))),
        }
    }

    fn of_bare(object: &Map<String, Value>) -> Option<Self> {
        let has_any = |keys: &[&str]| keys.iter().any(|key| object.contains_key(*key));
        if has_any(&["routes", "upstreams"]) {
            None
        } else if has_any(&["uri", "uris", "upstream", "upstream_id"]) {
            Some(Self::Route)
        } else {
            has_any(&["nodes", "type"]).then_some(Self::Upstream)
        }
    }
}

impl Config {
    /// Adds every object in `value`. `kind` is what the surrounding document says they are.
    pub(super) fn add(&mut self, value: Value, path: &str, kind: Option<Kind>) -> Result<(), Error> {
        let mut object = match value {
            Value::Array(items) => {
                let mut items = items.into_iter().enumerate();
                return items.try_for_each(|(index, item)| self.add(item, &element(path, index), kind));
            }
            // The Admin API writes an empty list as `{}`.
            blank if is_blank(&blank) => return Ok(()),
            Value::Object(object) => object,
            _ => return Err(Error::new(path, "expected APISIX objects, such as a list under `routes`")),
        };
        if let Some(payload) = payload_key(&object) {
            let mut value = object.remove(payload).unwrap_or_default();
            // An object's key is `/apisix/<section>/<id>`.
            let key = object.get("key").and_then(Value::as_str).filter(|_| payload == "value" && !is_blank(&value));
            let Some((prefix, id)) = key.and_then(|key| key.rsplit_once('/')) else {
                return self.add(value, &child(path, payload), kind);
            };
            let kind = Kind::of_section(prefix.rsplit('/').next().unwrap_or_default(), &child(path, "key"))?;
            value.as_object_mut().map(|object| object.entry("id").or_insert(id.into()));
            return self.add(value, &child(path, payload), Some(kind));
        }
        match kind.or_else(|| Kind::of_bare(&object)) {
            Some(Kind::Route) => self.add_route(object, path),
            Some(Kind::Upstream) => self.add_upstream(object, path),
            None => self.add_sections(object, path),
        }
    }

    fn add_sections(&mut self, sections: Map<String, Value>, path: &str) -> Result<(), Error> {
        for (section, objects) in sections {
            if !is_blank(&objects) && !section.ends_with("_conf_version") {
                let path = child(path, &section);
                self.add(objects, &path, Some(Kind::of_section(&section, &path)?))?;
            }
        }
        Ok(())
    }

    fn add_route(&mut self, mut route: Map<String, Value>, path: &str) -> Result<(), Error> {
        match route.remove("status") {
            // A disabled route does nothing, whatever it holds.
            Some(status) if status == 0 => return Ok(()),
            Some(status) if status != 1 => {
                return Err(Error::new(child(path, "status"), "expected 1, or 0 for disabled"));
            }
            _ => sift::route(&mut route, path)?,
        }
        self.routes.push(parse(route, path)?);
        Ok(())
    }

    fn add_upstream(&mut self, mut upstream: Map<String, Value>, path: &str) -> Result<(), Error> {
        sift::upstream(&mut upstream, path)?;
        let upstream: Placed<Upstream> = parse(upstream, path)?;
        if upstream.object.id.is_none() {
            return Err(Error::new(child(path, "id"), "no route can refer to an upstream that has no `id`"));
        }
        self.upstreams.push(upstream);
        Ok(())
    }
}

/// The key of the payload, if this is an envelope of the Admin API.
fn payload_key(object: &Map<String, Value>) -> Option<&'static str> {
    let is_around = |payload: &&str| {
        object.contains_key(*payload) && object.keys().all(|key| key == payload || ENVELOPE.contains(&key.as_str()))
    };
    ["value", "list", "node"].into_iter().chain(object.contains_key("dir").then_some("nodes")).find(is_around)
}

fn parse<T: DeserializeOwned>(object: Map<String, Value>, path: &str) -> Result<Placed<T>, Error> {
    let object = Value::Object(object);
    sift::refuse_nulls(&object, &|| path.to_owned())?;
    match serde_path_to_error::deserialize(object) {
        Ok(object) => Ok(Placed { path: path.to_owned(), object }),
        Err(error) => Err(Error::new(child(path, error.path().to_string().trim_start_matches('.')), error.inner())),
    }
}
