//! The attribute on every shape of function. Compiled in editions 2021 and 2024.
//!
//! The lints are part of the test: this code is clean without the attribute, and must stay so.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic, unused_qualifications, unreachable_pub)]

mod blocks;
mod bounds;
mod depth;
mod errors;
mod expressions;
mod hygiene;
mod lending;
mod other_macros;
mod parameters;
mod receivers;
mod results;

fn assert_send<F: Send>(future: F) -> F {
    future
}
