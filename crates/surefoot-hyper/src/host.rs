//! The `Host` header, which hyper-util would parse out of the URI and format anew for each request.

use http::{HeaderValue, Request, header::HOST};

/// Copies it from the URI where it stands there as hyper-util would write it, with a port that is
/// no default and no user. Any other is left to hyper-util.
pub(crate) fn copy_host<B>(request: &mut Request<B>) {
    let host = request.uri().authority().and_then(|authority| as_written(authority.as_str()));
    if let Some(Ok(host)) = host.map(HeaderValue::from_str)
        && let Ok(entry) = request.headers_mut().try_entry(HOST)
    {
        _ = entry.or_try_insert(host);
    }
}

fn as_written(authority: &str) -> Option<&str> {
    let (host, port) = authority.rsplit_once(':')?;
    (!host.contains('@') && !matches!(port.parse::<u16>().ok()?, 80 | 443)).then_some(authority)
}

#[cfg(test)]
mod tests {
    use super::as_written;

    #[test]
    fn no_user_or_default_port_is_copied() {
        for authority in ["shop:8080", "[::1]:8080"] {
            assert_eq!(as_written(authority), Some(authority));
        }
        for authority in ["shop", "shop:", "shop:80", "shop:443", "[::1]", "ann:1@shop", "ann:secret@shop:8080"] {
            assert_eq!(as_written(authority), None, "{authority}");
        }
    }
}
