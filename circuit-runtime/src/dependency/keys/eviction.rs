//! The order in which keys are forgotten.
//!
//! A call only notes the time on its key, and does not reorder the queue. A key is moved to its true position when
//! it comes up for eviction. So calls on known keys pay nothing to keep the order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::index::Index;
use super::spent::Spent;
use super::{Key, Timestamp};
use crate::base::state::State;
use crate::base::time::Moment;

/// The most keys that are tried for eviction when one key is added or released. This bounds the work of one call,
/// and leaves any further eviction to the next.
pub(super) const STEPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Closed,
    Tripped,
    /// The key was in use when it came up for eviction. It is considered again when it is released.
    Held,
    /// Under a control of its own. It is never forgotten, and does not count towards the cap.
    Pinned,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    class: Class,
    used: Timestamp,
    address: usize,
}

#[derive(Default)]
pub(super) struct EvictionQueue {
    queue: BTreeMap<Position, Arc<Key>>,
    /// Where each key is in the queue and which state it is counted under, by its address.
    positions: BTreeMap<usize, (Position, State)>,
    by_class: [usize; 4],
    pub(super) spent: Spent,
    pub(super) by_state: [u32; State::ALL.len()],
}

impl EvictionQueue {
    pub(super) fn keys(&self) -> impl Iterator<Item = &Arc<Key>> {
        self.queue.values()
    }

    /// Every key that is not closed, and a few that are.
    #[cfg(feature = "fleet")]
    pub(super) fn unusual(&self) -> impl Iterator<Item = &Arc<Key>> {
        let first = Position { class: Class::Tripped, used: Timestamp::MIN, address: 0 };
        self.queue.range(first..).map(|(_, key)| key)
    }

    pub(super) fn pinned(&self) -> usize {
        self.by_class[Class::Pinned as usize]
    }

    /// Adds a key, or moves it to the position that its state and its last use give it.
    pub(super) fn insert(&mut self, key: &Arc<Key>) {
        let address = Arc::as_ptr(key).addr();
        self.remove(address);
        let state = key.circuit.status().state();
        let class = match state {
            _ if key.is_pinned() => Class::Pinned,
            _ if key.is_held.load(Relaxed) => Class::Held,
            State::Closed => Class::Closed,
            _ => Class::Tripped,
        };
        let position = Position { class, used: key.last_used(), address };
        self.queue.insert(position, Arc::clone(key));
        self.positions.insert(address, (position, state));
        self.by_class[class as usize] += 1;
        self.by_state[state as usize] += 1;
    }

    /// Forgets idle keys until there is room for `more` under `cap`, or `steps` are used up.
    ///
    /// A key in use stays: dropping it would free nothing, and would lose count of its calls.
    pub(super) fn trim(&mut self, cap: usize, more: usize, steps: usize, index: &Index) {
        let now = Moment::now();
        let (start, mut steps, mut rechecks) = (super::stamp(now), steps, true);
        while self.queue.len() - self.pinned() + more > cap && steps > 0 {
            // A key may have been released just as it was marked as held, and would then stay marked. So each trim
            // checks one held key again.
            let held = self.first(Class::Held, start).filter(|_| std::mem::take(&mut rechecks));
            let Some((position, key)) = held.or_else(|| self.next_to_go(cap, start)) else {
                return;
            };
            let key = Arc::clone(key);
            // A key that was used after it took this position is only moved back. That does not count as a step,
            // because each such move needs a call on the key.
            if key.last_used() == position.used {
                steps -= 1;
                if index.remove_if_idle(&key) {
                    self.remove(position.address);
                    if let Some(usage) = key.circuit.read(|it| it.spent(now)) {
                        self.spent.keep(&key.label, usage, cap, now);
                    }
                    continue;
                }
                key.touch(now);
                key.is_held.store(true, Relaxed);
            }
            self.insert(&key);
        }
    }

    /// The key of a class that has been idle longest, among those last used by `start`.
    fn first(&self, class: Class, start: Timestamp) -> Option<(Position, &Arc<Key>)> {
        let first = Position { class, used: Timestamp::MIN, address: 0 };
        let last = Position { class, used: start, address: usize::MAX };
        self.queue.range(first..=last).next().map(|(position, key)| (*position, key))
    }

    /// The next key to evict. Closed keys go first, so that a flood of new keys does not push out open keys.
    ///
    /// But a new key can open only if it stays in the table long enough to collect failures. So an open key goes
    /// first if closed and held keys have less than a tenth of the table, or if the open key is abandoned.
    fn next_to_go(&self, cap: usize, start: Timestamp) -> Option<(Position, &Arc<Key>)> {
        let [closed, tripped] = [Class::Closed, Class::Tripped].map(|it| self.first(it, start));
        let reserve = if cap < 4 { 0 } else { (cap / 10).max(2) };
        let is_crowded =
            self.by_class[Class::Closed as usize] + self.by_class[Class::Held as usize] < reserve;
        let is_abandoned =
            |key: &Key| key.circuit.peek(|breaker| breaker.is_abandoned(Moment::now()));
        let fill_the_table = self.by_class[Class::Tripped as usize] + reserve >= cap;
        let early = tripped.filter(|(_, key)| is_crowded || is_abandoned(key));
        early.or(closed).or(tripped.filter(|_| fill_the_table))
    }

    fn remove(&mut self, address: usize) {
        if let Some((position, state)) = self.positions.remove(&address) {
            self.queue.remove(&position);
            self.by_class[position.class as usize] -= 1;
            self.by_state[state as usize] -= 1;
        }
    }
}
