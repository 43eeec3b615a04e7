//! What routes are matched against.

use http::Request;
use http::header::HOST;
use http::uri::Authority;
use percent_encoding::percent_decode_str;

pub(super) struct Target {
    /// In lower case, with no port or final dot. Empty if the request names none.
    pub(super) host: String,
    pub(super) path: Vec<u8>,
}

impl Target {
    /// `None` for a request that NGINX would refuse.
    pub(super) fn of<B>(request: &Request<B>) -> Option<Self> {
        let authority = authority(request);
        let hosts = request.headers().get_all(HOST).iter().count();
        if hosts > 1 || (hosts == 1 && authority.is_none()) {
            return None;
        }
        let host = authority.as_ref().map_or("", Authority::host).trim_end_matches('.').to_ascii_lowercase();
        Some(Self { host, path: normalize(request.uri().path())? })
    }
}

/// The host and port that the client asked for. One in the request line wins over the header.
pub(super) fn authority<B>(request: &Request<B>) -> Option<Authority> {
    let header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    request.uri().authority().cloned().or_else(header).filter(|authority| !authority.as_str().contains('@'))
}

/// Decodes the path, merges its slashes and resolves its dot segments, as NGINX does. Otherwise
/// `/public/../admin` would pass for a path under `/public/*`.
fn normalize(path: &str) -> Option<Vec<u8>> {
    let decoded: Vec<u8> = percent_decode_str(path.strip_prefix('/')?).collect();
    let mut normal = vec![b'/'];
    let mut ends_in_name = false;
    for segment in decoded.split(|&byte| byte == b'/') {
        ends_in_name = !matches!(segment, b"" | b"." | b"..");
        if ends_in_name {
            normal.extend(segment.iter().chain(b"/"));
        } else if segment == b".." {
            normal.pop();
            normal.truncate(normal.iter().rposition(|&byte| byte == b'/')? + 1);
        }
    }
    normal.truncate(normal.len() - usize::from(ends_in_name));
    Some(normal)
}
