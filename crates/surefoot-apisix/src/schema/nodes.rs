use std::fmt;
use std::num::NonZeroU16;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Scheme;
use super::values::Address;

/// `{ "host:port": weight }`, or a list of objects.
#[derive(Clone, Debug)]
pub(crate) struct Nodes(pub(crate) Vec<Node>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `host`, `port` and `weight`")]
pub(crate) struct Node {
    host: Address,
    port: Option<NonZeroU16>,
    pub(crate) weight: u32,
    #[serde(default)]
    pub(crate) priority: i32,
    #[serde(default, rename = "metadata")]
    _metadata: IgnoredAny,
}

impl Node {
    pub(crate) fn origin(&self, scheme: Scheme) -> String {
        let (scheme, usual_port) = if scheme.is_secure() { ("https", 443) } else { ("http", 80) };
        let port = self.port.map(NonZeroU16::get).or(self.host.0.port_u16()).unwrap_or(usual_port);
        format!("{scheme}://{}:{port}", self.host.0.host())
    }
}

impl<'de> Deserialize<'de> for Nodes {
    // An untagged enum would lose the path and the cause of an error.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm).map(Self)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Vec<Node>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from \"host:port\" to a weight, or a list of nodes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Node>, A::Error> {
        let mut nodes = Vec::new();
        while let Some((host, weight)) = map.next_entry()? {
            nodes.push(Node { host, port: None, weight, priority: 0, _metadata: IgnoredAny });
        }
        Ok(nodes)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Node>, A::Error> {
        let nodes = Vec::<Node>::deserialize(SeqAccessDeserializer::new(list))?;
        match nodes.iter().find(|node| node.port.is_some() && node.host.0.port().is_some()) {
            Some(node) => Err(de::Error::custom(format_args!("{} has a port in `host` and in `port`", node.host.0))),
            None => Ok(nodes),
        }
    }
}
