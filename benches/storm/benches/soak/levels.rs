//! What the process holds.

use std::time::Duration;

use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

#[derive(Debug)]
pub(crate) struct Levels {
    pub(crate) heap_bytes: usize,
    pub(crate) descriptors: usize,
    pub(crate) tasks: usize,
}

impl Levels {
    /// After long enough for stalled attempts to end and idle connections to close.
    pub(crate) async fn at_rest() -> Self {
        tokio::time::sleep(Duration::from_secs(5)).await;
        Self {
            heap_bytes: heap_bytes(),
            descriptors: std::fs::read_dir("/dev/fd").expect("a Unix").count(),
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
        }
    }
}

pub(crate) fn heap_bytes() -> usize {
    ALLOCATOR.current_usage()
}
