//! One timer for each thread, which stands in for the time limits of its calls.
//!
//! Most calls end long before their limit, and a timer of their own would take the runtime's lock
//! twice for nothing. A call leaves its waker here instead. The alarm rings no later than the
//! earliest limit and wakes every call that is left, and each of those then starts its own timer.
//! So ringing too early or too often costs only time.

use std::pin::Pin;
use std::sync::{Arc, TryLockError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime;

use super::Timer;
use crate::base::sync::{Mutex, MutexGuard, shielded, unpoisoned};
use crate::base::time::Moment;

/// Further calls start their own timers at once.
const ENTRIES: usize = u128::BITS as usize;

/// `None` outside tokio.
type Runtime = Option<runtime::Id>;
type Wakers = [Option<Waker>; ENTRIES];

/// The alarms of threads that have ended.
static SPARE: std::sync::Mutex<Vec<&Arc<Alarm>>> = std::sync::Mutex::new(Vec::new());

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
    timer: Mutex<Pin<Box<Timer>>>,
}

struct State {
    set_for: Option<(Runtime, Moment)>,
    /// A bit for each entry that no registration holds.
    free: u128,
    /// Ringing empties these, but leaves each entry to its registration.
    wakers: Wakers,
}

impl State {
    /// A runtime that the thread has left may never be driven again.
    fn rings_in_time(&self, runtime: Runtime, limit: Moment) -> bool {
        self.set_for.is_some_and(|(own, moment)| own == runtime && moment <= limit)
    }
}

impl Alarm {
    fn new() -> Self {
        let state = State { set_for: None, free: u128::MAX, wakers: [const { None }; ENTRIES] };
        Self { state: Mutex::new(state), timer: Mutex::new(Box::pin(Timer::Stopped)) }
    }

    /// Only its owner sets it. `set_for` is written before the timer starts, and a ring clears
    /// it after stopping the timer, so no order of the two leaves it set without a timer.
    #[cold]
    fn set(self: &Arc<Self>, runtime: Runtime, moment: Moment) {
        // An earlier alarm still serves the calls that wait. Woken from inside this task, one of them
        // could not be stolen from its worker, however long that stayed busy.
        if self.lock().set_for.is_some_and(|(other, _)| other != runtime) {
            self.ring();
        }
        self.lock().set_for = Some((runtime, moment));
        let poll = shielded(|| {
            let (mut timer, waker) = (unpoisoned(self.timer.lock()), Waker::from(Arc::clone(self)));
            timer.as_mut().stop();
            timer.as_mut().poll_until(moment, &mut Context::from_waker(&waker))
        });
        if poll != Some(Poll::Pending) {
            self.ring();
        }
    }

    fn ring(&self) {
        // The timer would keep a runtime that has shut down from being freed. If it is locked, it
        // is being replaced or stopped already.
        match self.timer.try_lock() {
            Ok(mut timer) => timer.as_mut().stop(),
            Err(TryLockError::Poisoned(timer)) => timer.into_inner().as_mut().stop(),
            Err(TryLockError::WouldBlock) => {}
        }
        let mut state = self.lock();
        state.set_for = None;
        let wakers: Wakers = std::mem::replace(&mut state.wakers, [const { None }; ENTRIES]);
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

/// A call's entry in an alarm.
pub(crate) struct Registration {
    alarm: &'static Alarm,
    entry: usize,
}

impl Registration {
    /// Has `waker` woken by `limit`, if this thread's alarm can do that. `runtime` is the current
    /// one.
    ///
    /// An alarm that is not set stays so unless `may_set` agrees.
    pub(super) fn new(
        runtime: Runtime,
        limit: Moment,
        waker: &Waker,
        may_set: impl FnOnce() -> bool,
    ) -> Option<Self> {
        Self::with(ALARM.try_with(|owned| owned.0).ok()?, runtime, limit, waker.clone(), may_set)
    }

    #[inline]
    fn with(
        alarm: &'static Arc<Alarm>,
        runtime: Runtime,
        limit: Moment,
        waker: Waker,
        may_set: impl FnOnce() -> bool,
    ) -> Option<Self> {
        let mut state = alarm.lock();
        if !state.rings_in_time(runtime, limit) {
            drop(state);
            may_set().then(|| alarm.set(runtime, limit))?;
            state = alarm.lock();
        }
        if state.free == 0 || !state.rings_in_time(runtime, limit) {
            return None;
        }
        let entry = state.free.trailing_zeros() as usize;
        state.free &= !(1 << entry);
        state.wakers[entry] = Some(waker);
        drop(state);
        Some(Self { alarm, entry })
    }

    /// Whether the alarm has yet to ring, and will then wake the same task as `waker`.
    pub(super) fn will_wake(&self, waker: &Waker) -> bool {
        self.alarm.lock().wakers[self.entry].as_ref().is_some_and(|own| own.will_wake(waker))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.alarm.lock();
        state.free |= 1 << self.entry;
        // Dropped after the lock, because it may be the last reference to a task.
        let _waker = state.wakers[self.entry].take();
        drop(state);
    }
}

#[cfg(circuit_loom)]
pub mod model;
#[cfg(all(test, not(circuit_loom)))]
mod tests;
