//! The one loop that sends a request again, and the one gate that it passes.
//!
//! Every layer that can re-send is a rule for this loop, so that attempts add and never multiply.
//! "May this be sent again?" is answered in `gate.rs`.

mod again;
mod flat_head;
mod gate;
mod hold;
mod replay;
mod short_copy;

pub(crate) use self::again::Resending;
pub(crate) use self::gate::Plan;
pub(crate) use self::replay::Replay;
