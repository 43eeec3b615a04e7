//! The six drills.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use surefoot::Phase;
use tower::BoxError;

use super::{Drills, Verdict, backlog::FullBacklog, call::Call};
use crate::Script;

/// More than the socket buffers at both ends can swallow.
const UPLOAD_BYTES: usize = 32 << 20;
/// Enough failures to trip the usual passive checks on both nodes.
const CALLS_TO_SICKEN: usize = 30;
const CALLS_WHILE_SICK: usize = 10;
const STORM_CALLERS: usize = 200;
const STORM_CONCURRENCY: usize = 16;
const CALLER_ATTEMPTS: usize = 3;

/// The drills. In all of them a call must end by the deadline, keep to the attempt limit, and
/// deliver a write at most once.
impl Drills {
    /// One node refuses connections, and then the other does.
    ///
    /// Every read must be served, unless the policy allows only one attempt. A write need not fail
    /// over, but it must be served if and only if it was applied.
    pub async fn refused_node(&self) -> Result<Verdict, BoxError> {
        let (mut verdict, mut calls) = (Verdict::new("refused node"), Vec::new());
        for method in self.methods() {
            for down in 0..2 {
                let rig = self.rig(|node| if node == down { Script::new().refuse() } else { Script::new() }).await?;
                calls.extend([rig.call(method).await?, rig.call(method).await?]);
            }
        }
        for call in &calls {
            verdict.judge(&self.policy, call);
            let (method, must_be_served) = (&call.method, call.method == Method::GET && self.policy.attempts > 1);
            verdict.require(call.served || !must_be_served, "a GET failed although a node was up");
            verdict.require(call.served == (call.effects > 0), format_args!("a {method}'s answer belied its effect"));
        }
        verdict.require(calls.iter().any(|call| call.served), "no call was served");
        let served = |reads: bool| {
            let calls = calls.iter().filter(|call| (call.method == Method::GET) == reads);
            format!("{}/{}", calls.clone().filter(|call| call.served).count(), calls.count())
        };
        verdict.measured = format!("served {} reads, {} writes; {}", served(true), served(false), attempts(&calls));
        Ok(verdict)
    }

    /// Both nodes stall: first in accepting a connection, then in reading a 32 MiB request, then
    /// in answering.
    ///
    /// The timeout of that phase must end the call, and no other.
    pub async fn slow_phases(&self) -> Result<Verdict, BoxError> {
        let (mut verdict, policy) = (Verdict::new("slow phases"), &self.policy);
        let write = policy.writes.first().unwrap_or(&Method::POST);

        let ports = [FullBacklog::open().await?, FullBacklog::open().await?];
        let dial = self.rig_at(ports.each_ref().map(|port| port.addr)).await?.call(write).await?;
        let deaf = self.rig(|_| Script::new().hang().after_reading(0)).await?;
        let upload = deaf.send(write, vec![0; UPLOAD_BYTES].into()).await?;
        let wait = self.rig(|_| Script::new().apply_then_hang()).await?.call(write).await?;
        verdict.require_arrival(&upload);
        verdict.require_arrival(&wait);

        let mut times = Vec::new();
        for (call, phase, name, timeout) in [
            (dial, Phase::Connect, "connect", policy.connect),
            (upload, Phase::Send, "send", policy.send),
            (wait, Phase::Read, "read", policy.read),
        ] {
            verdict.judge(policy, &call);
            // Only a stalled dial may be tried again, and no node can count those.
            let tries = if phase == Phase::Connect { policy.attempts } else { 1 };
            let limit = timeout.min(policy.deadline);
            let expected = limit - limit / 10..=limit.saturating_mul(tries).saturating_add(policy.slack);
            let took = millis(call.took);
            verdict.require(
                expected.contains(&call.took),
                format_args!("a stalled {name} ended after {took}, with a timeout of {limit:?}"),
            );
            if let Some(expired) = call.account.expired {
                verdict.require(expired == phase, format_args!("a stalled {name} timed out in {expired:?}"));
            }
            times.push(format!("{name} {}{took}", if call.ended { "" } else { ">" }));
        }
        verdict.measured = times.join(", ");
        Ok(verdict)
    }

    /// Both nodes apply each request and answer 500, 501, 502, 503 or 504.
    ///
    /// A read must be retried on the policy's statuses and on no others, and on the other node first.
    pub async fn server_errors(&self) -> Result<Verdict, BoxError> {
        let (mut verdict, mut retried, mut calls) = (Verdict::new("server errors"), Vec::new(), Vec::new());
        for status in 500..=504 {
            for method in self.methods() {
                let call = self.rig(|_| Script::new().apply_then_status(status)).await?.call(method).await?;
                verdict.require_arrival(&call);
                verdict.require_failover(&call);
                if method == Method::GET {
                    let was_retried = call.nodes.len() > 1;
                    let is_meant = self.policy.attempts > 1 && self.policy.retried_statuses.contains(&status);
                    let was = if was_retried { "was" } else { "was not" };
                    verdict.require(was_retried == is_meant, format_args!("a GET {was} retried on {status}"));
                    retried.extend(was_retried.then(|| status.to_string()));
                }
                verdict.judge(&self.policy, &call);
                calls.push(call);
            }
        }
        let retried = if retried.is_empty() { "none".into() } else { retried.join(" ") };
        verdict.measured = format!("reads retried on {retried}; {}", repeats(&calls));
        Ok(verdict)
    }

    /// A node applies a write, then closes or resets the connection, which is new or kept alive.
    ///
    /// The write must not be sent again, and the caller must not be told that it succeeded.
    pub async fn lost_reply(&self) -> Result<Verdict, BoxError> {
        let (mut verdict, mut calls) = (Verdict::new("lost reply"), Vec::new());
        for method in &self.policy.writes {
            for fault in [Script::new().apply_then_close(), Script::new().apply_then_reset()] {
                for warm_up in [0, 2] {
                    let rig = self.rig(|_| Script::new()).await?;
                    for _ in 0..warm_up {
                        rig.call(&Method::GET).await?;
                    }
                    rig.switch_to(&fault);
                    let call = rig.call(method).await?;
                    verdict.judge(&self.policy, &call);
                    verdict.require_arrival(&call);
                    verdict.require(!call.served, format_args!("a {method} succeeded although no node answered"));
                    calls.push(call);
                }
            }
        }
        verdict.require(!calls.is_empty(), "the policy names no write to test");
        verdict.measured = repeats(&calls);
        Ok(verdict)
    }

    /// Both nodes answer 503, to probes too, until the health checks have had time to notice.
    ///
    /// A stack that fails open must then still send every call. One that does not may let a few
    /// through as trials, and must refuse the rest.
    pub async fn all_unhealthy(&self) -> Result<Verdict, BoxError> {
        let (mut verdict, mut calls) = (Verdict::new("all unhealthy"), Vec::new());
        let rig = self.rig(|_| Script::new().status(503)).await?;
        while calls.len() < CALLS_TO_SICKEN + CALLS_WHILE_SICK {
            if calls.len() == CALLS_TO_SICKEN {
                tokio::time::sleep(self.policy.detection).await;
            }
            calls.push(rig.call(&Method::GET).await?);
        }
        verdict.require_arrival(&calls[0]);
        calls.iter().for_each(|call| verdict.judge(&self.policy, call));

        let sick = &calls[CALLS_TO_SICKEN..];
        let sent = sick.iter().filter(|call| !call.nodes.is_empty()).count();
        if self.policy.fails_open {
            verdict.require(sent == sick.len(), "calls were refused, but the policy is to fail open");
        } else {
            verdict.require(sent < sick.len() / 2, "calls still went out, but the policy is to fail fast");
        }
        let [a, b] = [0, 1].map(|node| sick.iter().flat_map(|call| &call.nodes).filter(|&&seen| seen == node).count());
        verdict.measured = format!("sent {sent}/{} calls; nodes saw {a} + {b}; {}", sick.len(), attempts(&calls));
        Ok(verdict)
    }

    /// Both nodes answer 503 while 200 callers, 16 at a time, each try three times without a pause.
    ///
    /// What reaches the nodes must stay within their capacity.
    pub async fn retry_storm(&self) -> Result<Verdict, BoxError> {
        let mut verdict = Verdict::new("retry storm");
        let rig = self.rig(|_| Script::new().status(503)).await?;
        let caller = async |_| {
            let mut calls: Vec<Call> = Vec::new();
            while calls.len() < CALLER_ATTEMPTS && !calls.iter().any(|call| call.served) {
                calls.push(rig.call(&Method::GET).await?);
            }
            Ok::<_, BoxError>(calls)
        };
        let calls = stream::iter(0..STORM_CALLERS).map(caller).buffer_unordered(STORM_CONCURRENCY).try_concat().await?;

        let arrivals: usize = calls.iter().map(|call| call.nodes.len()).sum();
        let (load, capacity) = (arrivals as f64 / calls.len() as f64, self.policy.capacity);
        verdict.require(arrivals > 0, "no request reached a node");
        verdict.require(load <= capacity, format_args!("the load was over the capacity of {capacity}x"));
        calls.iter().for_each(|call| verdict.judge(&self.policy, call));
        verdict.measured = format!("{} requests became {arrivals} ({load:.2}x)", calls.len());
        Ok(verdict)
    }

    fn methods(&self) -> impl Iterator<Item = &Method> {
        [&Method::GET].into_iter().chain(&self.policy.writes)
    }
}

fn attempts(calls: &[Call]) -> String {
    format!("most attempts {}", calls.iter().map(Call::attempts).max().unwrap_or_default())
}

fn repeats(calls: &[Call]) -> String {
    let writes = calls.iter().filter(|call| call.method != Method::GET);
    format!("{}/{} writes repeated", writes.clone().filter(|call| call.effects > 1).count(), writes.count())
}

fn millis(time: Duration) -> String {
    format!("{} ms", time.as_millis())
}
