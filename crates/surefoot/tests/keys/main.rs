//! Idempotency keys, operations and reconciliation, with effects counted at the upstream.

mod bank;
mod clocks;
mod fingerprint;
mod keying;
mod operations;
mod orders;
mod profiles;
mod reconcile;
mod recovery;
mod simulation;
mod stored;
mod support;
