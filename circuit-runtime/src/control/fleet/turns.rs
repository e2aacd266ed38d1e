//! How often a replica speaks to the store.

use std::time::Duration;

use super::target::Millis;

/// The time between two reads of the store.
pub(super) const TURN: Duration = Duration::from_millis(700);
/// An unchanged report is written again at every fourth turn.
pub(super) const HEARTBEAT: Millis = 2_500;
