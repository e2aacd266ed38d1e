//! The slots that all keys of a breaker share under `max_concurrent_total`.
//!
//! A key whose next waiter lacks one stands in line here. A slot that comes free is handed straight
//! to the first key in that line, whose timekeeper is woken to offer it to the waiter.
//!
//! This is the one lock among the policies, since each key has a lock of its own. Nothing else is
//! locked while it is held.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::task::Waker;

use crate::base::sync::{Mutex, unpoisoned};
use crate::base::time::Moment;
use crate::policies::rate::share::Link;

/// Low-priority calls leave one slot in this many to the others.
const RESERVED: u32 = 5;

#[derive(Debug, Default)]
struct Pool {
    taken: u32,
    /// The timekeepers of the keys that wait, by their numbers.
    line: BTreeMap<NonZeroU64, Waker>,
    joined: u64,
    /// When a call that is not of low priority last asked for a slot.
    asked: Option<Moment>,
    /// The link to the fleet. It has nothing to do with slots, but all keys share it too, and keeping it here saves
    /// a field in each key.
    fleet: Arc<Link>,
}

/// One key's access to the shared slots.
#[derive(Debug, Default)]
pub(crate) struct Total {
    pool: Arc<Mutex<Pool>>,
    /// The slots that this key has taken for waiters that have yet to come.
    held: u32,
    /// Its number in the line. If the line lacks that number, the key has been handed a slot.
    number: Option<NonZeroU64>,
}

impl Total {
    /// The access of a named breaker, whose process joins a fleet through this link.
    pub(crate) fn new(fleet: Arc<Link>) -> Self {
        Self {
            pool: Arc::new(Mutex::new(Pool { fleet, ..Pool::default() })),
            held: 0,
            number: None,
        }
    }

    /// The access of another key.
    pub(crate) fn share(&self) -> Self {
        Self { pool: Arc::clone(&self.pool), held: 0, number: None }
    }

    pub(crate) fn fleet(&self) -> Arc<Link> {
        Arc::clone(&unpoisoned(self.pool.lock()).fleet)
    }

    /// Whether a shared slot is available to a call, if `ahead` of the slots that this key holds are kept for
    /// waiters. `asked` is the present time, which is recorded so that low-priority calls leave a reserve. It is
    /// `None` for a low-priority call or a watcher.
    pub(crate) fn has_one(&self, limit: u32, ahead: u32, asked: Option<Moment>) -> bool {
        let has_one_free = || {
            let mut pool = unpoisoned(self.pool.lock());
            pool.asked = pool.asked.max(asked);
            pool.taken < limit
        };
        self.held > ahead || has_one_free()
    }

    /// Whether a low-priority call has to leave the remaining slots free. That is so if only the reserve is left,
    /// and a call of normal priority has asked for a slot on any key after `since`.
    pub(crate) fn is_in_reserve(&self, limit: u32, since: Moment) -> bool {
        let pool = unpoisoned(self.pool.lock());
        let reserve = limit.div_ceil(RESERVED).min(limit - 1);
        pool.asked > Some(since) && pool.taken.saturating_sub(self.held) + reserve >= limit
    }

    /// Takes the slot that [`Self::has_one`] saw, unless another key has been quicker.
    pub(super) fn take(&mut self, limit: u32, ahead: u32) -> bool {
        let has_one = self.held > ahead || self.hold_another(limit, None);
        self.held -= u32::from(has_one);
        has_one
    }

    /// Holds a slot for the next waiter, beside `ahead` for others, or else stands in line for one.
    pub(crate) fn hold(&mut self, limit: u32, ahead: u32, timekeeper: Option<&Waker>) -> bool {
        self.held > ahead || self.hold_another(limit, timekeeper)
    }

    fn hold_another(&mut self, limit: u32, timekeeper: Option<&Waker>) -> bool {
        let pool = &mut *unpoisoned(self.pool.lock());
        let was_handed = self.number.take_if(|number| !pool.line.contains_key(number)).is_some();
        if was_handed || pool.taken < limit {
            pool.taken += u32::from(!was_handed);
            self.held += 1;
            return true;
        }
        if let Some(timekeeper) = timekeeper.filter(|_| self.number.is_none()) {
            pool.joined += 1;
            let number = self.number.insert(NonZeroU64::MIN.saturating_add(pool.joined));
            pool.line.insert(*number, timekeeper.clone());
        }
        false
    }

    /// Gives back all but `needed` of the held slots, and leaves the line unless it `wants_more`.
    pub(crate) fn settle(
        &mut self,
        limit: Option<u32>,
        needed: u32,
        wants_more: bool,
        to_wake: &mut VecDeque<Waker>,
    ) {
        if let Some(number) = self.number.take_if(|_| !wants_more) {
            let timekeeper = unpoisoned(self.pool.lock()).line.remove(&number);
            self.held += u32::from(timekeeper.is_none());
            to_wake.extend(timekeeper);
        }
        while self.held > needed {
            self.held -= 1;
            self.release(limit, to_wake);
        }
    }

    pub(super) fn release(&self, limit: Option<u32>, to_wake: &mut VecDeque<Waker>) {
        let mut pool = unpoisoned(self.pool.lock());
        let is_within_limit = limit.is_some_and(|limit| pool.taken <= limit);
        match is_within_limit.then(|| pool.line.pop_first()).flatten() {
            Some((_, timekeeper)) => to_wake.push_back(timekeeper),
            None => pool.taken -= 1,
        }
    }
}
