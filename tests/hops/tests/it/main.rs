//! Chains of services on real sockets, and one table of faults for every transport.

mod amplification;
mod deadlines;
mod faults;
mod hop;
mod servers;
