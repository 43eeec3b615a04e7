//! What the fuzz targets share.

use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use http::HeaderValue;

/// The resolution of tokio's timer.
pub const TICK: Duration = Duration::from_millis(1);

/// Runs one input on a paused clock, with no sockets.
pub fn run(check: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(tokio::task::unconstrained(check));
}

/// Any header value. It takes the input up to a byte that cannot be in one, so that words from
/// the dictionary arrive whole.
#[derive(Clone, Debug)]
pub struct Text(pub HeaderValue);

impl<'a> Arbitrary<'a> for Text {
    fn arbitrary(input: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let rest = input.peek_bytes(input.len()).unwrap_or_default();
        let length = rest.iter().take_while(|&&byte| byte == b'\t' || !byte.is_ascii_control()).count();
        input.bytes(rest.len().min(length + 1))?;
        Ok(Self(HeaderValue::from_bytes(&rest[..length]).unwrap()))
    }
}
