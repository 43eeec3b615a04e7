//! reqwest's request builder over the layers, against real servers on loopback.

mod credentials;
mod deadlines;
mod redirects;
mod requests;
mod support;
