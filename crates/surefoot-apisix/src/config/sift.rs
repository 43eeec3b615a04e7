//! Takes out the keys that change nothing, and refuses those that would.

use serde_json::{Map, Value};

use crate::Error;
use crate::error::{LazyPath, child, element};

const DESCRIPTIVE: [&str; 6] = ["create_time", "desc", "labels", "modifiedIndex", "name", "update_time"];
const LACKING_IN_ROUTES: [&str; 10] = [
    "enable_websocket",
    "filter_func",
    "plugin_config_id",
    "remote_addr",
    "remote_addrs",
    "script",
    "script_id",
    "service_id",
    "service_protocol",
    "vars",
];
const LACKING_IN_UPSTREAMS: [&str; 4] = ["discovery_type", "service_name", "discovery_args", "tls"];
/// The Admin API fills these in, but only the `chash` balancer reads them.
const FOR_CHASH: [&str; 2] = ["hash_on", "key"];

pub(super) fn route(route: &mut Map<String, Value>, path: &str) -> Result<(), Error> {
    route.remove("id");
    match route.remove("plugins") {
        Some(Value::Object(plugins)) => {
            let is_off = |plugin: &Value| plugin["_meta"]["disable"] == true || plugin["disable"] == true;
            if let Some((name, _)) = plugins.iter().find(|(_, plugin)| !is_off(plugin)) {
                let problem = "plugins are not supported; put a Tower layer around the gateway, then remove this";
                return Err(Error::new(child(&child(path, "plugins"), name), problem));
            }
        }
        Some(other) if !is_blank(&other) => return Err(lacking(path, "plugins")),
        _ => {}
    }
    sift(route, &LACKING_IN_ROUTES, path)?;
    let inline = route.get_mut("upstream").and_then(Value::as_object_mut);
    inline.map_or(Ok(()), |inline| upstream(inline, &child(path, "upstream")))
}

pub(super) fn upstream(upstream: &mut Map<String, Value>, path: &str) -> Result<(), Error> {
    upstream.retain(|key, _| !FOR_CHASH.contains(&key.as_str()));
    sift(upstream, &LACKING_IN_UPSTREAMS, path)
}

fn sift(object: &mut Map<String, Value>, unsupported: &[&str], path: &str) -> Result<(), Error> {
    object.retain(|key, _| !DESCRIPTIVE.contains(&key.as_str()));
    let used = unsupported.iter().find(|key| object.remove(**key).is_some_and(|value| !is_blank(&value)));
    used.map_or(Ok(()), |key| Err(lacking(path, key)))
}

/// A template that left `retries:` empty must not get the default in silence.
pub(super) fn refuse_nulls(value: &Value, path: LazyPath<'_>) -> Result<(), Error> {
    match value {
        Value::Null => Err(Error::new(path(), "this has no value; give it one, or remove it for the default")),
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| refuse_nulls(item, &|| element(&path(), index)))
        }
        Value::Object(fields) => {
            let mut fields = fields.iter().filter(|(key, _)| *key != "metadata");
            fields.try_for_each(|(key, value)| refuse_nulls(value, &|| child(&path(), key)))
        }
        _ => Ok(()),
    }
}

fn lacking(path: &str, key: &str) -> Error {
    Error::new(child(path, key), "this is not supported, and ignoring it would change behaviour")
}

/// Whether a value asks for nothing.
pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}
