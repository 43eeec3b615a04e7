//! What a `reqwest::ClientBuilder` has been told.
//!
//! It has no getters, and shows its settings only through `Debug`. A test pins each of these.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Configured {
    pub(crate) connect_timeout: bool,
    pub(crate) redirect_policy: bool,
    /// Whether reqwest adds credentials to every request, below anything that could remove them.
    pub(crate) default_credentials: bool,
}

impl Configured {
    pub(crate) fn of(builder: &reqwest::ClientBuilder) -> Self {
        let shown = format!("{builder:?}");
        let credentials = ["\"authorization\": ", "\"proxy-authorization\": ", "\"cookie\": ", "\": Sensitive"];
        Self {
            connect_timeout: shown.contains(" connect_timeout: "),
            redirect_policy: shown.contains(" redirect_policy: "),
            // If the headers are not shown at all, assume the worst.
            default_credentials: shown
                .split_once(" default_headers: {")
                .is_none_or(|(_, headers)| credentials.iter().any(|credential| headers.contains(credential))),
        }
    }
}
