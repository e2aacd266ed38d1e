//! The primitives that threads share a breaker through, which the model checker replaces.

#[cfg(circuit_loom)]
pub(crate) use loom::sync::{Mutex, MutexGuard, RwLock, atomic};
#[cfg(not(circuit_loom))]
pub(crate) use std::sync::{Mutex, MutexGuard, RwLock, atomic};

/// Takes a lock whatever its poison says: no user code runs under one, so nothing is half-done.
pub(crate) fn unpoisoned<G>(result: std::sync::LockResult<G>) -> G {
    result.unwrap_or_else(std::sync::PoisonError::into_inner)
}
