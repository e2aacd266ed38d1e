//! The primitives that threads share a breaker through, which the model checker replaces.

use std::panic::{AssertUnwindSafe, catch_unwind};

#[cfg(circuit_loom)]
pub(crate) use loom::sync::{Mutex, MutexGuard, RwLock, atomic};
#[cfg(not(circuit_loom))]
pub(crate) use std::sync::{Mutex, MutexGuard, RwLock, atomic};

/// Takes a lock whatever its poison says: no user code runs under one, so nothing is half-done.
pub(crate) fn unpoisoned<G>(result: std::sync::LockResult<G>) -> G {
    result.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs code that calls a recorder or a log subscriber. A panic of theirs has been printed by the
/// panic hook, and must not fail the call or abort a thread that is already unwinding.
#[inline]
pub(crate) fn shielded<R>(report: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(report)).ok()
}

/// Starts a cache line and shares none, so that writing it does not disturb readers of its neighbours.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct OwnLine<T>(pub(crate) T);
