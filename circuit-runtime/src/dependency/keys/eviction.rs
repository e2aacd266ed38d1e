//! The order in which keys are forgotten.
//!
//! Calls only stamp their key. A key moves to its true position when it comes up for eviction, so the
//! cost of keeping the order falls on new keys alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::index::Index;
use super::{Key, Timestamp};
use crate::base::state::State;

/// Keys in use that one eviction steps over before it leaves the rest to the next.
const MAX_SKIPPED: usize = 64;

/// Closed keys come first, and among equals the one that has been idle longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    tripped: bool,
    used: Timestamp,
    address: usize,
}

#[derive(Default)]
pub(super) struct EvictionQueue {
    queue: BTreeMap<Position, Arc<Key>>,
    /// Where each key is in the queue and which state it is counted under, by its address.
    positions: BTreeMap<usize, (Position, State)>,
    pub(super) by_state: [u32; State::ALL.len()],
}

impl EvictionQueue {
    pub(super) fn keys(&self) -> impl Iterator<Item = &Arc<Key>> {
        self.queue.values()
    }

    /// Adds a key, or moves it to the position that its state and its last use give it.
    pub(super) fn insert(&mut self, key: &Arc<Key>) {
        let address = Arc::as_ptr(key).addr();
        self.remove(address);
        let state = key.circuit.status().state();
        let position = Position { tripped: state != State::Closed, used: key.last_used(), address };
        self.queue.insert(position, Arc::clone(key));
        self.positions.insert(address, (position, state));
        self.by_state[state as usize] += 1;
    }

    /// Forgets idle keys until at most `limit` are left.
    ///
    /// A key in use stays: dropping it would free nothing, and would lose count of its calls.
    pub(super) fn trim(&mut self, limit: usize, index: &Index) {
        let start = super::now();
        let mut in_use: usize = 0;
        while self.queue.len() > limit && in_use < MAX_SKIPPED {
            let Some((position, key)) = self.first_unused_since(start) else { return };
            if key.last_used() == position.used {
                if index.remove_if_idle(key) {
                    self.remove(position.address);
                    continue;
                }
                key.touch(start + 1);
                in_use += 1;
            }
            self.insert(&Arc::clone(key));
        }
    }

    fn first_unused_since(&self, start: Timestamp) -> Option<(Position, &Arc<Key>)> {
        [false, true].into_iter().find_map(|tripped| {
            let first = Position { tripped, used: 0, address: 0 };
            let last = Position { tripped, used: start, address: usize::MAX };
            self.queue.range(first..=last).next().map(|(position, key)| (*position, key))
        })
    }

    fn remove(&mut self, address: usize) {
        if let Some((position, state)) = self.positions.remove(&address) {
            self.queue.remove(&position);
            self.by_state[state as usize] -= 1;
        }
    }
}
