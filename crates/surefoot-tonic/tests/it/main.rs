//! A generated client over the layers, against real servers on loopback.

mod connections;
mod deadlines;
mod pool;
mod retries;
mod statuses;
mod streams;
mod support;
