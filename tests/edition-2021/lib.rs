//! A library with a breaker of its own, for programs that depend on it.

use circuit_runtime::{CircuitError, circuit_breaker};

/// The name of this crate's breaker.
pub const NAME: &str = "in-a-dependency";

/// Never called: the breaker must be listed all the same.
#[circuit_breaker(name = NAME, failure_rate = 35)]
pub fn uncalled() -> Result<(), CircuitError> {
    Ok(())
}
