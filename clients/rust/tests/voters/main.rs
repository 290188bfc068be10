//! The client against real voters. `make test-rust` runs these.

mod connecting;
mod doubts;
mod holding;
mod jobs;
mod python;
mod sharing;
mod support;
mod transitions;
mod watching;
