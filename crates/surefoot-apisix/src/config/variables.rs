//! Gives each value the meaning that it has for APISIX.

use serde_json::{Map, Value};

use crate::Error;
use crate::error::{LazyPath, child, element};

/// Replaces environment variables, in keys as well, and makes `1.0` the integer that it is in Lua.
pub(super) fn resolve(value: Value, path: LazyPath<'_>) -> Result<Value, Error> {
    Ok(match value {
        Value::String(text) if text.contains("${{") => {
            let text = expand(&text, path)?;
            text.parse().ok().filter(|typed: &Value| typed.is_number() || typed.is_boolean()).unwrap_or(text.into())
        }
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float == (float as i64) as f64 => (float as i64).into(),
            _ => number.into(),
        },
        Value::Array(items) => {
            let items = items.into_iter().enumerate().map(|(index, item)| resolve(item, &|| element(&path(), index)));
            items.collect::<Result<_, _>>()?
        }
        Value::Object(fields) => {
            let mut resolved = Map::new();
            for (key, value) in fields {
                let path = || child(&path(), &key);
                if resolved.insert(expand(&key, &path)?, resolve(value, &path)?).is_some() {
                    return Err(Error::new(path(), "a variable makes this key the same as another"));
                }
            }
            resolved.into()
        }
        other => other,
    })
}

fn expand(mut text: &str, path: LazyPath<'_>) -> Result<String, Error> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${{") {
        let (variable, after) = rest.split_once("}}").ok_or_else(|| Error::new(path(), "a `${{` is not closed"))?;
        let (name, default) = variable.split_once(":=").map_or((variable, None), |(name, value)| (name, Some(value)));
        let name = name.trim();
        let value = std::env::var(name).ok().or(default.map(|default| default.trim().to_owned()));
        expanded += before;
        expanded +=
            &value.ok_or_else(|| Error::new(path(), format_args!("the environment variable {name} is not set")))?;
        text = after;
    }
    Ok(expanded + text)
}
