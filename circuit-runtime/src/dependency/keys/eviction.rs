//! The order in which keys are forgotten.
//!
//! Calls only stamp their key. A key moves to its true place when it comes up for eviction, so the
//! cost of keeping the order falls on new keys alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::index::Index;
use super::{Key, Stamp};
use crate::base::state::State;

/// Keys in use that one eviction steps over before it leaves the rest to the next.
const PATIENCE: usize = 64;

/// Closed keys come first, and among equals the one that has been idle longest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    tripped: bool,
    used: Stamp,
    address: usize,
}

#[derive(Default)]
pub(super) struct Roster {
    queue: BTreeMap<Place, Arc<Key>>,
    /// Where each key is in the queue and which state it is counted under, by its address.
    filed: BTreeMap<usize, (Place, State)>,
    pub(super) by_state: [u32; State::ALL.len()],
}

impl Roster {
    pub(super) fn keys(&self) -> impl Iterator<Item = &Arc<Key>> {
        self.queue.values()
    }

    /// Adds a key, or moves it to the place that its state and its last use give it.
    pub(super) fn file(&mut self, key: &Arc<Key>) {
        let address: usize = Arc::as_ptr(key).addr();
        self.remove(address);
        let state: State = key.circuit.gate.sign().state();
        let place = Place { tripped: state != State::Closed, used: key.last_used(), address };
        self.queue.insert(place, Arc::clone(key));
        self.filed.insert(address, (place, state));
        self.by_state[state as usize] += 1;
    }

    /// Forgets idle keys until at most `limit` are left.
    ///
    /// A key in use stays: dropping it would free nothing, and would lose count of its calls.
    pub(super) fn trim(&mut self, limit: usize, index: &Index) {
        let start: Stamp = super::now();
        let mut in_use: usize = 0;
        while self.queue.len() > limit && in_use < PATIENCE {
            let Some((place, key)) = self.first_unused_since(start) else { return };
            if key.last_used() == place.used {
                if index.remove_if_idle(key) {
                    self.remove(place.address);
                    continue;
                }
                key.touch(start + 1);
                in_use += 1;
            }
            self.file(&Arc::clone(key));
        }
    }

    fn first_unused_since(&self, start: Stamp) -> Option<(Place, &Arc<Key>)> {
        [false, true].into_iter().find_map(|tripped| {
            let first = Place { tripped, used: 0, address: 0 };
            let last = Place { tripped, used: start, address: usize::MAX };
            self.queue.range(first..=last).next().map(|(place, key)| (*place, key))
        })
    }

    fn remove(&mut self, address: usize) {
        if let Some((place, state)) = self.filed.remove(&address) {
            self.queue.remove(&place);
            self.by_state[state as usize] -= 1;
        }
    }
}
