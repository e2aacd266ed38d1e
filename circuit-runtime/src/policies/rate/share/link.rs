//! What the breakers of one process know of the fleet that shares their rates.

use std::any::Any;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Every breaker has this from the start, so a rate is shared whether its breaker is made before or after the
/// process joins.
#[derive(Debug, Default)]
pub(crate) struct Link {
    pub(crate) has_joined: AtomicBool,
    /// The store's latest answer was an error, or came too late.
    pub(crate) is_failing: AtomicBool,
    /// How many replicas there are, or zero if the store has never said.
    pub(crate) replicas: AtomicU32,
    /// The way to the task that speaks to the store. Its type names a breaker, which the policies do not know.
    pub(crate) mailbox: Mutex<Option<Box<dyn Any + Send>>>,
}
