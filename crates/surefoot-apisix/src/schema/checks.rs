use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use surefoot_pool::{ActiveChecks, PassiveChecks, Probe};

use super::values::{Address, Seconds};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `active` or `passive`")]
pub(crate) struct Checks {
    pub(crate) active: Option<Active>,
    pub(crate) passive: Option<Passive>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    #[default]
    Http,
    Https,
    Tcp,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Active {
    #[serde(rename = "type")]
    pub(crate) protocol: Protocol,
    timeout: Option<Seconds>,
    concurrency: Option<u16>,
    host: Option<Address>,
    port: Option<u16>,
    http_path: Option<String>,
    pub(crate) https_verify_certificate: Option<bool>,
    req_headers: Vec<HeaderLine>,
    healthy: Healthy,
    unhealthy: Unhealthy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Passive {
    #[serde(rename = "type")]
    protocol: Protocol,
    healthy: Healthy,
    unhealthy: Unhealthy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Healthy {
    interval: Option<Seconds>,
    http_statuses: Option<Vec<u16>>,
    successes: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Unhealthy {
    interval: Option<Seconds>,
    http_statuses: Option<Vec<u16>>,
    http_failures: Option<u32>,
    tcp_failures: Option<u32>,
    timeouts: Option<u32>,
}

impl Active {
    /// `host` is the `Host` header to send if the checks name none.
    pub(crate) fn settings(&self, host: Option<&Address>) -> ActiveChecks {
        let Self { healthy, unhealthy, .. } = self.clone();
        let or_a_second = |span: Option<Seconds>| span.map_or(Duration::from_secs(1), |span| span.0);
        ActiveChecks::new(self.port.into_iter().fold(self.probe(host), Probe::port))
            .timeout(or_a_second(self.timeout))
            .concurrency(self.concurrency.unwrap_or(10))
            .interval(or_a_second(healthy.interval))
            .healthy_statuses(healthy.http_statuses.unwrap_or(vec![200, 302]))
            .successes(healthy.successes.unwrap_or(2))
            .unhealthy_interval(or_a_second(unhealthy.interval))
            .unhealthy_statuses(unhealthy.http_statuses.unwrap_or(vec![404, 429, 500, 501, 502, 503, 504, 505]))
            .http_failures(unhealthy.http_failures.unwrap_or(5))
            .tcp_failures(unhealthy.tcp_failures.unwrap_or(2))
            .timeouts(unhealthy.timeouts.unwrap_or(3))
    }

    fn probe(&self, host: Option<&Address>) -> Probe {
        if self.protocol == Protocol::Tcp {
            return Probe::tcp();
        }
        let host = self.host.as_ref().or(host).map(|host| ("host", host.0.as_str()));
        let headers = host.into_iter().chain(self.req_headers.iter().map(|line| (&*line.name, &*line.value)));
        let probe = Probe::http(self.http_path.as_deref().unwrap_or("/"));
        headers.fold(probe, |probe, (name, value)| probe.header(name, value))
    }
}

impl Passive {
    pub(crate) fn settings(&self) -> PassiveChecks {
        let Self { protocol, healthy, unhealthy } = self.clone();
        let checks = PassiveChecks::default()
            .successes(healthy.successes.unwrap_or(5))
            .tcp_failures(unhealthy.tcp_failures.unwrap_or(2))
            .timeouts(unhealthy.timeouts.unwrap_or(7));
        if protocol == Protocol::Tcp {
            return checks.unhealthy_statuses([]);
        }
        checks
            .healthy_statuses(healthy.http_statuses.unwrap_or((200..=208).chain([226]).chain(300..=308).collect()))
            .unhealthy_statuses(unhealthy.http_statuses.unwrap_or(vec![429, 500, 503]))
            .http_failures(unhealthy.http_failures.unwrap_or(5))
    }

    pub(crate) fn has_interval(&self) -> bool {
        self.healthy.interval.or(self.unhealthy.interval).is_some()
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct HeaderLine {
    name: String,
    value: String,
}

impl TryFrom<String> for HeaderLine {
    type Error = &'static str;

    fn try_from(line: String) -> Result<Self, Self::Error> {
        let (name, value) = line.split_once(':').ok_or("expected a header such as \"User-Agent: probe\"")?;
        Ok(Self { name: name.trim().to_ascii_lowercase(), value: value.trim().to_owned() })
    }
}

impl fmt::Debug for HeaderLine {
    /// The value may be a credential.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
