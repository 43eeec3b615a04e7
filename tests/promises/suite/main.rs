//! The core layers against scripted upstreams, on the paused clock.

mod bodies;
mod budget;
mod client;
mod deadline;
mod fallback;
mod foreign;
mod handlers;
mod inbound;
mod oracle;
mod orders;
mod retry_after;
mod retry_policy;
mod reuse;
mod support;
mod table;
