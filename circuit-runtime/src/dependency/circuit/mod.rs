//! One state machine, shared between threads.
//!
//! The machine sits behind a lock. Calls that cannot change its state pass it by: they are
//! admitted or refused at the [`Gate`], and their good outcomes wait in the [`Tally`].

mod gate;
mod tally;

use std::cell::LazyCell;
use std::sync::Arc;

use crate::base::state::{Control, State};
use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::base::sync::{Mutex, MutexGuard, unpoisoned};
use crate::base::time::{Moment, Wait};
use crate::options::Config;
use crate::policies::breaker::window::{Batch, Sample};
use crate::policies::breaker::{Change, Generation, Machine, Refusal, Role, Ticket};
use gate::{Gate, Status};
use tally::Tally;

/// What an admitted call holds until it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    pub(crate) ticket: Ticket,
    /// It has one of the `max_concurrent` places.
    pub(crate) counted: bool,
}

/// What the gate alone says about a call.
pub(crate) enum Glance {
    /// It holds no place and need not be timed.
    Admitted(Generation),
    Open(Wait),
    Unsure,
}

#[derive(Debug)]
struct Locked {
    machine: Machine,
    /// What the tally is open with, if it is.
    batch: Option<Batch>,
    /// A thread is passing on the machine's transitions.
    announcing: bool,
}

/// The fields that a healthy call reads come first, to span as few cache lines as they can.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Circuit {
    tally: Tally,
    pub(crate) gate: Gate,
    /// Calls that were admitted while `max_concurrent` was on.
    in_flight: AtomicU32,
    locked: Mutex<Locked>,
}

impl Circuit {
    /// A circuit that is closed, or that starts under `control` without a transition.
    pub(crate) fn new(config: Arc<Config>, control: Option<Control>) -> Self {
        let now = Moment::now();
        let mut machine = Machine::new(config, now);
        if let Some(control) = control {
            machine.control(control, now);
            machine.changes.clear();
        }
        Self {
            gate: Gate::new(&machine),
            tally: Tally::closed(),
            in_flight: AtomicU32::new(0),
            locked: Mutex::new(Locked { machine, batch: None, announcing: false }),
        }
    }

    #[inline]
    pub(crate) fn glance(&self) -> Glance {
        let status = self.gate.status();
        if status.admits_freely() {
            return Glance::Admitted(status.generation());
        }
        self.wait_left(status).map_or(Glance::Unsure, Glance::Open)
    }

    /// Decides on a call. `outer` is the generation of an attempt whose places the call shares.
    pub(crate) fn admit(&self, outer: Option<Generation>) -> Result<Pass, Refusal> {
        let status = self.gate.status();
        if let Some(wait) = self.wait_left(status) {
            return Err(Refusal::Open(Some(wait)));
        }
        let counted = status.is_limited() && outer.is_none();
        let has_room = || !counted || self.take_place();
        let ticket = if status.is(State::ForcedOpen) {
            return Err(Refusal::Open(None));
        } else if !status.admits() {
            self.with_machine(|machine, now| machine.admit(now, outer, has_room))?
        } else if has_room() {
            Ticket { generation: status.generation(), role: Role::Ordinary }
        } else {
            return Err(Refusal::Full);
        };
        Ok(Pass { ticket, counted })
    }

    /// Counts a good call, if that can be done without the lock.
    #[inline]
    pub(crate) fn tally(&self, generation: Generation) -> bool {
        self.tally.add(generation, Moment::now)
    }

    /// Ends a call and frees its places. Without a sample it counts neither way.
    pub(crate) fn finish(&self, pass: Pass, sample: Option<Sample>, now: impl FnOnce() -> Moment) {
        let now = LazyCell::new(now);
        let tally = || self.tally.add(pass.ticket.generation, || *now);
        let done = match sample {
            // The tally is closed while anybody has the lock. Waiting for it to reopen, instead of
            // closing it again, keeps threads from chasing each other through the lock.
            Some(Sample::GOOD) => {
                tally() || {
                    drop(self.lock());
                    tally()
                }
            }
            Some(_) => false,
            None => pass.ticket.role == Role::Ordinary,
        };
        if !done {
            self.settled(|machine| {
                machine.advance(|| *now);
                machine.finish(pass.ticket, sample, || *now);
            });
        }
        // Last, so that a call waiting for this place meets the state that this outcome led to.
        if pass.counted {
            self.free_place();
        }
    }

    /// Takes a place for a nested call, even beyond the limit. Returns whether there is a limit.
    pub(crate) fn force_place(&self) -> bool {
        let limited = self.gate.status().is_limited();
        self.in_flight.fetch_add(limited.into(), AcqRel);
        limited
    }

    pub(crate) fn free_place(&self) {
        self.in_flight.fetch_sub(1, Release);
    }

    pub(crate) fn state(&self) -> State {
        let status = self.gate.status();
        if status.is(State::Open) && self.wait_left(status).is_none() {
            return self.with_machine(|machine, _| machine.state());
        }
        status.state()
    }

    /// The time until trials begin, if it is open.
    #[cfg(feature = "tower")]
    pub(crate) fn wait(&self) -> Option<Wait> {
        self.wait_left(self.gate.status())
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.lock().machine.config)
    }

    pub(crate) fn reconfigure(&self, config: &Arc<Config>) {
        self.with_machine(|machine, now| {
            machine.reconfigure(Arc::clone(config), now);
            self.gate.copy_options(config);
        });
    }

    /// Runs `action` on a machine that knows of every outcome so far, and the time.
    pub(crate) fn with_machine<R>(&self, action: impl FnOnce(&mut Machine, Moment) -> R) -> R {
        let now = Moment::now();
        self.settled(|machine| {
            machine.advance(|| now);
            action(machine, now)
        })
    }

    /// Reads the machine without telling it the time, and so without causing a transition.
    pub(crate) fn peek<R>(&self, read: impl FnOnce(&Machine) -> R) -> R {
        self.settled(|machine| read(machine))
    }

    fn settled<R>(&self, action: impl FnOnce(&mut Machine) -> R) -> R {
        let Locked { machine, batch, .. } = &mut *self.lock();
        let good_calls = batch.map_or(0, |opened| self.tally.close(opened));
        if good_calls > 0 {
            machine.record(Sample::GOOD, good_calls);
        }
        let result = action(machine);
        self.gate.copy_state(machine);
        *batch = machine.batch().inspect(|&batch| self.tally.open(machine.generation, batch));
        result
    }

    /// Passes each new transition to `tell`, in order and outside the lock. `tell` must not panic.
    ///
    /// If a thread is doing that already, perhaps this very one inside `tell`, it is left to it.
    pub(crate) fn announce(&self, tell: impl Fn(Change)) {
        let mut locked = self.lock();
        if std::mem::replace(&mut locked.announcing, true) {
            return;
        }
        while let Some(change) = locked.machine.changes.pop_front() {
            self.gate.copy_state(&locked.machine);
            drop(locked);
            tell(change);
            locked = self.lock();
        }
        locked.announcing = false;
    }

    /// The rest of the wait, if the status says `Open` and the wait is not over.
    #[inline]
    fn wait_left(&self, status: Status) -> Option<Wait> {
        if !status.is(State::Open) {
            return None;
        }
        let (until, now) = (self.gate.open_until(), Moment::now());
        now.until(until)
    }

    fn take_place(&self) -> bool {
        let limit = self.gate.max_concurrent();
        let take = |taken: u32| (taken < limit).then(|| taken + 1);
        self.in_flight.fetch_update(AcqRel, Acquire, take).is_ok()
    }

    fn lock(&self) -> MutexGuard<'_, Locked> {
        unpoisoned(self.locked.lock())
    }
}
