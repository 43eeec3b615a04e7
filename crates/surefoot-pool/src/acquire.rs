//! Finding a node that is ready.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use surefoot::transport::Dispatch;
use surefoot::{Error, ErrorKind, Phase};
use tokio::sync::OwnedSemaphorePermit;
use tower_service::Service;

use crate::node::NodeService;
use crate::pool::Shared;
use crate::roster::{Choice, Tried};

/// Picks a node, names it in the call's record, and gives its service or why that cannot get ready.
pub(crate) async fn acquire(pool: &Shared, dispatch: &Dispatch) -> Result<(Choice, Result<NodeService, Error>), Error> {
    // Kept while the pool changes, so that the attempt keeps its place.
    let mut at_front = None;
    loop {
        let names = dispatch.tried_nodes();
        let tried = Tried::new(&names);
        // Made first, so that it sees every change from the pick onwards.
        let changed = pool.changed.notified();
        let (first, has_alternative, awaits_nodes) = {
            let mut roster = pool.roster.lock();
            let first = roster.pick(&tried);
            let has_alternative = first.as_ref().is_some_and(|first| roster.has_alternative(&first.member, &tried));
            (first, has_alternative, roster.awaits_nodes())
        };
        let found = match first.map(Candidate::new) {
            Some(mut first) => match poll_fn(|cx| Poll::Ready(first.service.poll_ready(cx))).await {
                Poll::Ready(readiness) => Some((first, readiness, has_alternative)),
                Poll::Pending => {
                    dispatch.enter(Phase::Queue)?;
                    let found = Box::pin(queue(pool, first, &tried, changed, &mut at_front)).await;
                    // A hedge of this call may take a node in the meantime.
                    found.filter(|_| dispatch.tried_nodes() == names).map(|(found, readiness)| {
                        let has_alternative = pool.roster.lock().has_alternative(&found.choice.member, &tried);
                        (found, readiness, has_alternative)
                    })
                }
            },
            None if awaits_nodes => {
                dispatch.enter(Phase::Queue)?;
                changed.await;
                None
            }
            None => return Err(dispatch.fail(ErrorKind::Overloaded, Phase::Queue, "the pool has no healthy node")),
        };
        if let Some((Candidate { choice, service }, readiness, has_alternative)) = found {
            dispatch.set_node(choice.member.name.clone(), has_alternative);
            return Ok((choice, readiness.map(|()| service)));
        }
    }
}

struct Candidate {
    choice: Choice,
    service: NodeService,
}

impl Candidate {
    fn new(choice: Choice) -> Self {
        Self { service: choice.member.node.service.clone(), choice }
    }
}

/// Queues at every node that could stand in for `first`, until one is ready. `None` means to pick
/// again: the pool has changed, or the attempt has only now come to the front of the queue.
async fn queue(
    pool: &Shared,
    first: Candidate,
    tried: &Tried<'_>,
    changed: impl Future<Output = ()>,
    at_front: &mut Option<OwnedSemaphorePermit>,
) -> Option<(Candidate, Result<(), Error>)> {
    let front = pool.roster.lock().front_of_queue(tried)?;
    let held = at_front.take().filter(|permit| Arc::ptr_eq(permit.semaphore(), &front));
    *at_front = held.or_else(|| front.clone().try_acquire_owned().ok());
    if at_front.is_none() {
        drop(first);
        *at_front = front.acquire_owned().await.ok();
        return None;
    }

    let stand_ins = pool.roster.lock().stand_ins(&first.choice.member, tried);
    let mut unasked = stand_ins.into_iter().map(Candidate::new);
    let mut asked = vec![first];
    let mut changed = pin!(changed);
    poll_fn(|cx| {
        if changed.as_mut().poll(cx).is_ready() {
            return Poll::Ready(None);
        }
        let mut index = 0;
        while index < asked.len() {
            if let Poll::Ready(readiness) = asked[index].service.poll_ready(cx) {
                return Poll::Ready(Some((asked.swap_remove(index), readiness)));
            }
            asked.extend(unasked.next());
            index += 1;
        }
        Poll::Pending
    })
    .await
}
