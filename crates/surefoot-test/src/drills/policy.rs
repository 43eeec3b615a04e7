use std::time::Duration;

use http::Method;

/// What a stack is meant to do. The drills hold it to this, and configure nothing.
///
/// Start from the default, and set the fields in which your stack differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The most attempts of a call, counting the first. The default is 2.
    pub attempts: u32,
    /// The time for a whole call. The default is 3 s.
    pub deadline: Duration,
    /// The connect timeout. The default is 200 ms.
    pub connect: Duration,
    /// The send timeout. The default is 500 ms.
    pub send: Duration,
    /// The read timeout. The default is 1 s.
    pub read: Duration,
    /// How far past any of those limits a call may end, for a busy machine. The default is 250 ms.
    pub slack: Duration,
    /// The statuses on which a GET is retried. The default is 502, 503 and 504.
    pub retried_statuses: Vec<u16>,
    /// The methods that must never reach a node twice. The default is POST, PUT, PATCH and DELETE.
    pub writes: Vec<Method>,
    /// Whether calls still go out when every node is unhealthy, as they do by default. If not,
    /// the stack is a circuit breaker, and must refuse them.
    pub fails_open: bool,
    /// How long active health checks take to notice a sick node. The default is zero.
    pub detection: Duration,
    /// The nodes' capacity, as a multiple of the requests that the stack receives. The default is 1.2.
    pub capacity: f64,
    /// The path of every request, for a stack that routes. The default is `/drill`.
    pub path: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            attempts: 2,
            deadline: Duration::from_secs(3),
            connect: Duration::from_millis(200),
            send: Duration::from_millis(500),
            read: Duration::from_secs(1),
            slack: Duration::from_millis(250),
            retried_statuses: vec![502, 503, 504],
            writes: vec![Method::POST, Method::PUT, Method::PATCH, Method::DELETE],
            fails_open: true,
            detection: Duration::ZERO,
            capacity: 1.2,
            path: "/drill".into(),
        }
    }
}
