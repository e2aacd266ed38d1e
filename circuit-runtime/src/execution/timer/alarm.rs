//! One tokio timer for each thread, which stands in for the time limits of its calls.
//!
//! Most calls end long before their limit, and a timer of their own would take the runtime's lock
//! twice for nothing. A call leaves its waker here instead. The alarm rings no later than the
//! earliest limit and wakes every call that is left, and each of those then starts its own timer.
//! So ringing too early or too often costs only time.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime;
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::base::sync::{shielded, unpoisoned};
use crate::base::time::Moment;

/// Further calls start their own timers at once.
const SLOTS: usize = u128::BITS as usize;

type Wakers = [Option<Waker>; SLOTS];

/// The alarms of threads that have ended.
static SPARE: Mutex<Vec<&Arc<Alarm>>> = Mutex::new(Vec::new());

thread_local!(static ALARM: Owned = Owned::take());

/// A thread's alarm. Alarms are reused and never freed, so that calls need not count references.
struct Owned(&'static Arc<Alarm>);

impl Owned {
    fn take() -> Self {
        let spare = unpoisoned(SPARE.lock()).pop();
        Self(spare.unwrap_or_else(|| Box::leak(Box::new(Arc::new(Alarm::new())))))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        unpoisoned(SPARE.lock()).push(self.0);
    }
}

struct Alarm {
    state: Mutex<State>,
    /// Locked apart from the state, because polling it may ring the alarm.
    sleep: Mutex<Pin<Box<Option<Unconstrained<Sleep>>>>>,
}

struct State {
    set_for: Option<(runtime::Id, Moment)>,
    /// A bit for each slot that no registration holds.
    free: u128,
    /// Ringing empties these, but leaves each slot to its registration.
    wakers: Wakers,
}

impl State {
    /// A runtime that the thread has left may never be driven again.
    fn rings_in_time(&self, runtime: runtime::Id, limit: Moment) -> bool {
        self.set_for.is_some_and(|(own, moment)| own == runtime && moment <= limit)
    }
}

impl Alarm {
    fn new() -> Self {
        let state = State { set_for: None, free: u128::MAX, wakers: [const { None }; SLOTS] };
        Self { state: Mutex::new(state), sleep: Mutex::new(Box::pin(None)) }
    }

    /// Only its owner sets it. `set_for` is written before the timer starts, and a ring clears
    /// it after stopping the timer, so no order of the two leaves it set without a timer.
    #[cold]
    fn set(self: &Arc<Self>, runtime: runtime::Id, moment: Moment) {
        let new = unconstrained(sleep_until(moment.instant()));
        // An earlier alarm still serves the calls that wait. Woken from inside this task, one of them
        // could not be stolen from its worker, however long that stayed busy.
        if self.lock().set_for.is_some_and(|(other, _)| other != runtime) {
            self.ring();
        }
        self.lock().set_for = Some((runtime, moment));
        let poll = shielded(|| {
            let (mut sleep, waker) = (unpoisoned(self.sleep.lock()), Waker::from(Arc::clone(self)));
            sleep.set(Some(new));
            sleep.as_mut().as_pin_mut().map(|sleep| sleep.poll(&mut Context::from_waker(&waker)))
        });
        if poll != Some(Some(Poll::Pending)) {
            self.ring();
        }
    }

    fn ring(&self) {
        // The timer would keep a runtime that has shut down from being freed. If it is locked, it
        // is being replaced or stopped already.
        match self.sleep.try_lock() {
            Ok(mut sleep) => sleep.set(None),
            Err(TryLockError::Poisoned(sleep)) => sleep.into_inner().set(None),
            Err(TryLockError::WouldBlock) => {}
        }
        let mut state = self.lock();
        state.set_for = None;
        let wakers: Wakers = std::mem::replace(&mut state.wakers, [const { None }; SLOTS]);
        drop(state);
        for waker in wakers.into_iter().flatten() {
            shielded(|| waker.wake());
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

/// A call's slot in an alarm.
pub(crate) struct Registration {
    alarm: &'static Alarm,
    slot: usize,
}

impl Registration {
    /// Has `waker` woken by `limit`, if this thread's alarm can do that. `runtime` is the current
    /// one. Like tokio's `sleep`, it panics if that has no timer.
    ///
    /// An alarm that is not set stays so unless `may_set` agrees.
    pub(super) fn new(
        runtime: runtime::Id,
        limit: Moment,
        waker: &Waker,
        may_set: impl FnOnce() -> bool,
    ) -> Option<Self> {
        let (alarm, waker) = (ALARM.try_with(|owned| owned.0).ok()?, waker.clone());
        let mut state = alarm.lock();
        if !state.rings_in_time(runtime, limit) {
            drop(state);
            may_set().then(|| alarm.set(runtime, limit))?;
            state = alarm.lock();
        }
        if state.free == 0 || !state.rings_in_time(runtime, limit) {
            return None;
        }
        let slot = state.free.trailing_zeros() as usize;
        state.free &= !(1 << slot);
        state.wakers[slot] = Some(waker);
        drop(state);
        Some(Self { alarm, slot })
    }

    /// Whether the alarm has yet to ring, and will then wake the same task as `waker`.
    pub(super) fn will_wake(&self, waker: &Waker) -> bool {
        self.alarm.lock().wakers[self.slot].as_ref().is_some_and(|own| own.will_wake(waker))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.alarm.lock();
        state.free |= 1 << self.slot;
        // Dropped after the lock, because it may be the last reference to a task.
        let _waker = state.wakers[self.slot].take();
        drop(state);
    }
}

#[cfg(test)]
mod tests;
