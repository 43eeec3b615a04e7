//! Six fault-injection experiments to run against your own stack, on real sockets.
//!
//! Each drill starts two nodes on loopback, has you build a stack over them, breaks them in one
//! way, and holds the stack to its [`Policy`]. It judges what the nodes saw and how long each call
//! took, never which error status came back, so it suits any Tower service, or a client in front
//! of a proxy.
//!
//! ```no_run
//! use surefoot_test::drills::{Drills, Policy};
//!
//! # fn my_stack(_: [std::net::SocketAddr; 2]) -> Result<surefoot::Client, tower::BoxError> { unreachable!() }
//! # async fn test() -> Result<(), tower::BoxError> {
//! let drills = Drills::new(Policy::default(), async |nodes| my_stack(nodes));
//! for verdict in drills.all().await? {
//!     assert!(verdict.passed(), "{verdict}");
//! }
//! # Ok(()) }
//! ```

mod account;
mod backlog;
mod call;
mod experiments;
mod policy;
mod rig;
mod table;
mod verdict;

use std::{fmt, net::SocketAddr, rc::Rc};

use futures_util::future::LocalBoxFuture;
use http::{Request, Response};
use surefoot::{Body, HttpService};
use tower::{BoxError, ServiceExt, util::BoxCloneService};

pub use self::{account::Account, policy::Policy, table::Table, verdict::Verdict};

type Stack = BoxCloneService<Request<Body>, Response<Body>, BoxError>;
type Build = dyn Fn([SocketAddr; 2]) -> LocalBoxFuture<'static, Result<Stack, BoxError>>;

/// The drills, for one stack. They need a running clock.
///
/// A stack that misbehaves gets a [`Verdict`] that has not passed. A drill returns an error only
/// if it cannot open its ports or build the stack.
pub struct Drills {
    policy: Policy,
    build: Box<Build>,
}

impl Drills {
    /// `build` makes the stack over two nodes that speak cleartext HTTP/1.1.
    ///
    /// It is called for every fault, so that no budget or health carries over. The requests are
    /// addressed to the first node.
    pub fn new<S>(policy: Policy, build: impl AsyncFn([SocketAddr; 2]) -> Result<S, BoxError> + 'static) -> Self
    where
        S: HttpService + Clone + Send + 'static,
    {
        let build = Rc::new(build);
        let build: Box<Build> = Box::new(move |nodes| {
            let build = build.clone();
            Box::pin(async move {
                let stack = build(nodes).await?;
                Ok(Stack::new(stack.map_response(|response| response.map(Body::new)).map_err(Into::into)))
            })
        });
        Self { policy, build }
    }

    /// Runs the six drills, one after another.
    pub async fn all(&self) -> Result<Vec<Verdict>, BoxError> {
        Ok(vec![
            self.refused_node().await?,
            self.slow_phases().await?,
            self.server_errors().await?,
            self.lost_reply().await?,
            self.all_unhealthy().await?,
            self.retry_storm().await?,
        ])
    }
}

impl fmt::Debug for Drills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drills").field("policy", &self.policy).finish_non_exhaustive()
    }
}
