//! The record that all layers share for one call.
//!
//! Layers register their rules in it on the way down and decide from it on the way up, so their
//! order cannot break a promise.

mod conclude;
mod guard;
mod limits;
mod record;
mod scope;
mod settle;
mod state;
mod ticket;
mod timer;
mod timing;
mod visit;

pub(crate) use self::guard::Guard;
pub(crate) use self::limits::{Budgets, Limits};
pub(crate) use self::record::{CallId, Record};
pub(crate) use self::scope::Scope;
pub(crate) use self::state::{State, Tried};
pub(crate) use self::ticket::{Position, Stub, Ticket};
pub(crate) use self::timer::Timer;
pub(crate) use self::visit::{Entry, Visit};
