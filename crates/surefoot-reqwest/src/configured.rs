//! What a `reqwest::ClientBuilder` has been told.
//!
//! It and its client have no getters, and show their settings only through `Debug`. A test pins each of these.

/// As many as reqwest follows.
const DEFAULT_REDIRECTS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Configured {
    pub(crate) connect_timeout: bool,
    /// A custom policy cannot be run from here, and may be what keeps requests off a host, so it is 0.
    pub(crate) max_redirects: usize,
    /// Whether reqwest adds credentials to every request, below anything that could remove them.
    pub(crate) default_credentials: bool,
}

impl Configured {
    pub(crate) fn of(builder: &reqwest::ClientBuilder) -> Self {
        let shown = format!("{builder:?}");
        let credentials = ["\"authorization\": ", "\"proxy-authorization\": ", "\"cookie\": ", "\": Sensitive"];
        Self {
            connect_timeout: shown.contains(" connect_timeout: "),
            max_redirects: shown
                .split_once(" redirect_policy: ")
                .map_or(DEFAULT_REDIRECTS, |(_, policy)| limit(policy).unwrap_or(0)),
            // If the headers are not shown at all, assume the worst.
            default_credentials: shown
                .split_once(" default_headers: {")
                .is_none_or(|(_, headers)| credentials.iter().any(|credential| headers.contains(credential))),
        }
    }
}

pub(crate) fn has_read_timeout(client: &reqwest::Client) -> bool {
    format!("{client:?}").contains(" read_timeout: ")
}

fn limit(policy: &str) -> Option<usize> {
    policy.strip_prefix("Policy(Limit(")?.split_once(')')?.0.parse().ok()
}
