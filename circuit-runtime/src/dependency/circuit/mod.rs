//! The policies of one name or key, shared between threads.
//!
//! They sit behind a lock. Calls that cannot change them pass it by: those are admitted or refused
//! at the [`Gate`], and their good outcomes wait in the [`Tally`].

mod gate;
mod tally;

use std::sync::Arc;

use crate::base::state::{Control, State};
use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::{Mutex, MutexGuard, unpoisoned};
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::Policies;
use crate::policies::breaker::window::Batch;
use crate::policies::breaker::{Change, Generation, Machine};
use gate::Gate;
pub(crate) use gate::Status;
use tally::Tally;

/// Aligned so that a thread which spins on the lock takes no cache line from the one that has it.
#[derive(Debug)]
#[repr(C, align(64))]
struct Locked {
    policies: Policies,
    /// What the tally is open with, if it is.
    batch: Option<Batch>,
    /// A thread is passing on the breaker's transitions.
    announcing: bool,
}

#[derive(Debug)]
pub(crate) struct Circuit {
    tally: Tally,
    gate: Gate,
    locked: Mutex<Locked>,
}

impl Circuit {
    /// The circuit of a name.
    pub(crate) fn new(config: Arc<Config>) -> Self {
        let control = config.control();
        Self::starting(config, control, Arc::default())
    }

    /// The circuit of one of this one's keys.
    pub(crate) fn new_key(&self, config: Arc<Config>, control: Option<Control>) -> Self {
        let taken_by_all = Arc::clone(&self.lock().policies.places.taken_by_all);
        Self::starting(config, control, taken_by_all)
    }

    /// It starts under `control` without a transition.
    fn starting(
        config: Arc<Config>,
        control: Option<Control>,
        taken_by_all: Arc<AtomicU32>,
    ) -> Self {
        let now = Moment::now();
        let mut policies = Policies::new(config, taken_by_all, now);
        if let Some(control) = control {
            policies.breaker.control(control, now);
            policies.breaker.changes.clear();
        }
        Self {
            gate: Gate::new(&policies),
            tally: Tally::closed(),
            locked: Mutex::new(Locked { policies, batch: None, announcing: false }),
        }
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        self.gate.status()
    }

    /// The rest of the wait, if the status says `Open` and the wait is not over.
    #[inline]
    pub(crate) fn wait_left(&self, status: Status) -> Option<Span> {
        status.is(State::Open).then(|| Moment::now().until(self.gate.open_until()))?
    }

    /// When the policies next have to be told the time, because a running call may be overdue.
    /// Read it before the status.
    #[inline]
    pub(crate) fn next_overdue(&self) -> Moment {
        self.gate.next_overdue()
    }

    pub(crate) fn state(&self) -> State {
        let (next_overdue, status) = (self.next_overdue(), self.status());
        let wait_is_over = status.is(State::Open) && self.wait_left(status).is_none();
        if wait_is_over || next_overdue != Moment::NEVER && next_overdue <= Moment::now() {
            return self.update(Moment::now(), |policies| policies.breaker.state());
        }
        status.state()
    }

    /// Counts a good call, if that can be done without taking the policies' turn.
    #[inline]
    pub(crate) fn tally(&self, generation: Generation) -> bool {
        self.tally.add(generation, Moment::now) || self.tally_after_lock(generation)
    }

    /// The tally is closed while anybody has the lock, and stays so if no call was using it.
    /// Reopening it, instead of closing it again, keeps threads from chasing each other through
    /// the lock.
    #[cold]
    fn tally_after_lock(&self, generation: Generation) -> bool {
        let mut locked = self.lock();
        if locked.batch.is_none() {
            locked.batch = self.open_tally(&locked.policies.breaker);
        }
        drop(locked);
        self.tally.add(generation, Moment::now)
    }

    /// Opens the tally if good calls cannot change the breaker's state.
    fn open_tally(&self, breaker: &Machine) -> Option<Batch> {
        breaker.batch().inspect(|&batch| self.tally.open(breaker.generation, batch))
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.lock().policies.breaker.config)
    }

    pub(crate) fn reconfigure(&self, config: &Arc<Config>) {
        let now = Moment::now();
        self.update(now, |policies| policies.reconfigure(Arc::clone(config), now));
    }

    pub(crate) fn control(&self, control: Control) {
        let now = Moment::now();
        self.update(now, |policies| policies.breaker.control(control, now));
    }

    /// The control that it is under.
    pub(crate) fn held_by(&self) -> Option<Control> {
        Control::behind(self.status().state())
    }

    /// Runs `action` on policies that know of every outcome so far, and of the time.
    pub(crate) fn update<R>(&self, now: Moment, action: impl FnOnce(&mut Policies) -> R) -> R {
        self.with_tally_counted(
            || now,
            |policies| {
                policies.breaker.advance(now);
                action(policies)
            },
        )
    }

    /// Like [`Self::update`] but far cheaper, for an `action` that causes no transition and frees
    /// no place. It does nothing unless the breaker is steady and nothing waits to be counted.
    #[inline]
    pub(crate) fn update_if_steady<R>(
        &self,
        generation: Generation,
        now: Moment,
        action: impl FnOnce(&mut Policies) -> R,
    ) -> Option<R> {
        let Locked { policies, batch, .. } = &mut *self.lock();
        let is_due = batch.is_some() || now >= self.gate.next_overdue();
        if is_due || !policies.breaker.is_steady(generation, now) {
            return None;
        }
        let result = action(policies);
        self.gate.bring_forward(policies.breaker.next_overdue());
        Some(result)
    }

    /// Reads the breaker without telling it the time, and so without causing a transition.
    pub(crate) fn peek<R>(&self, read: impl FnOnce(&Machine) -> R) -> R {
        self.with_tally_counted(Moment::now, |policies| read(&policies.breaker))
    }

    fn with_tally_counted<R>(
        &self,
        now: impl FnOnce() -> Moment,
        action: impl FnOnce(&mut Policies) -> R,
    ) -> R {
        let Locked { policies, batch, .. } = &mut *self.lock();
        let good_calls = batch.take().map_or(0, |opened| self.tally.close(opened));
        if good_calls > 0 {
            policies.breaker.record_batch(good_calls, now());
            policies.earn_retries(good_calls);
        }
        let generation = policies.breaker.generation;
        let result = action(policies);
        if policies.breaker.generation != generation {
            policies.queue.notify_all();
        }
        self.gate.copy(policies);
        // Calls that wait never use the tally, and would only pay for closing it again.
        if good_calls > 0 {
            *batch = self.open_tally(&policies.breaker);
        }
        result
    }

    /// Takes something that is waiting to be dealt with outside the lock.
    pub(crate) fn take<R>(&self, take: impl FnOnce(&mut Policies) -> R) -> R {
        let policies = &mut self.lock().policies;
        let taken = take(policies);
        self.gate.copy(policies);
        taken
    }

    /// Passes each new transition to `tell`, in order and outside the lock. `tell` must not panic.
    ///
    /// If a thread is doing that already, perhaps this very one inside `tell`, it is left to it.
    pub(crate) fn announce(&self, mut tell: impl FnMut(Change)) {
        let mut locked = self.lock();
        if std::mem::replace(&mut locked.announcing, true) {
            return;
        }
        while let Some(change) = locked.policies.breaker.changes.pop_front() {
            self.gate.copy(&locked.policies);
            drop(locked);
            tell(change);
            locked = self.lock();
        }
        locked.announcing = false;
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Locked> {
        unpoisoned(self.locked.lock())
    }
}
