//! The URL of the request that this thread has just started, so that the transport need not parse it again.
//!
//! It is used only for a URI of the same text, and a miss costs no more than the parsing.

use std::cell::Cell;

use http::Uri;
use reqwest::Url;

thread_local! {
    static LAST: Cell<Option<Url>> = const { Cell::new(None) };
}

pub(crate) fn keep(url: Url) {
    _ = LAST.try_with(|last| last.set(Some(url)));
}

/// The URL that `uri` parses to, unless a pool, a redirect or another request has come between.
pub(crate) fn take(uri: &Uri) -> Option<Url> {
    let url = LAST.try_with(Cell::take).ok()??;
    let parts = [uri.scheme_str()?, "://", uri.authority()?.as_str(), uri.path_and_query()?.as_str()];
    parts.into_iter().try_fold(url.as_str(), |rest, part| rest.strip_prefix(part))?.is_empty().then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_text_gets_the_url() {
        let url = Url::parse("http://shop:81/a?b").unwrap();
        let others = ["http://shop:81/a", "http://shop:81/a?bc", "http://shop:8/a?b", "https://shop:81/a?b", "/a?b"];
        for other in others {
            keep(url.clone());
            assert_eq!(take(&Uri::from_static(other)), None, "{other}");
        }
        keep(url.clone());
        assert_eq!(take(&Uri::from_static("http://shop:81/a?b")), Some(url));
    }
}
