//! The policies of one name or key, shared between threads.
//!
//! They sit behind a lock. An open breaker refuses most calls without it, at the [`Gate`].

mod gate;

use std::sync::Arc;

use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::base::sync::{Mutex, MutexGuard, unpoisoned};
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::breaker::{Change, Machine};
use crate::policies::rate::share::Link;
use crate::policies::{Policies, Request, Total};
use gate::Gate;
pub(crate) use gate::Status;

/// Aligned so that a thread which spins on the lock takes no cache line from the one that has it.
#[derive(Debug)]
#[repr(C, align(64))]
struct Locked {
    policies: Policies,
    /// A thread is passing on the breaker's transitions.
    announcing: bool,
}

#[derive(Debug)]
pub(crate) struct Circuit {
    gate: Gate,
    locked: Mutex<Locked>,
}

impl Circuit {
    /// The circuit of a name.
    pub(crate) fn new(config: Arc<Config>, fleet: Arc<Link>) -> Self {
        let control = config.control();
        Self::starting(config, control, Total::new(fleet))
    }

    /// The circuit of one of this one's keys.
    pub(crate) fn new_key(&self, config: Arc<Config>, control: Option<Control>) -> Self {
        let total = self.lock().policies.share_total();
        Self::starting(config, control, total)
    }

    /// It starts under `control` without a transition.
    fn starting(config: Arc<Config>, control: Option<Control>, total: Total) -> Self {
        let now = Moment::now();
        let mut policies = Policies::new(config, total, now);
        if let Some(control) = control {
            policies.control(control, Reason::Manual(control), now);
            policies.take_change();
        }
        Self {
            gate: Gate::new(&policies),
            locked: Mutex::new(Locked { policies, announcing: false }),
        }
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        self.gate.status()
    }

    /// The rest of the wait, if the breaker is open, the wait is not over, and the request can be refused unseen.
    #[inline]
    pub(crate) fn refuses(&self, request: &Request<'_>, now: Moment) -> Option<Span> {
        let wait = now.until(self.gate.open_until()?)?;
        let is_refused = request.is_refused_while_open(
            self.status().is_throttled(),
            self.gate.outage_ages_from(),
            now,
        );
        (is_refused && !self.gate.samples_a_call()).then_some(wait)
    }

    pub(crate) fn state(&self) -> State {
        match self.status().state() {
            state if state.is_tripped() => self.update(Moment::now(), |it| it.breaker().state()),
            state => state,
        }
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(self.lock().policies.breaker().config())
    }

    pub(crate) fn reconfigure(&self, config: &Arc<Config>) {
        let now = Moment::now();
        self.update(now, |policies| policies.reconfigure(Arc::clone(config), now));
    }

    /// The control that it is under.
    pub(crate) fn held_by(&self) -> Option<Control> {
        Control::behind(self.status().state())
    }

    /// Runs `action` on policies that know the time. It does not go through [`Self::take`], whose
    /// closure would not be inlined into a call.
    #[inline(always)]
    pub(crate) fn update<R>(&self, now: Moment, action: impl FnOnce(&mut Policies) -> R) -> R {
        let policies = &mut self.lock().policies;
        let (result, is_eventful) = policies.update(now, action);
        if is_eventful {
            self.gate.copy(policies);
        }
        result
    }

    /// Reads the breaker without telling it the time, and so without causing a transition.
    pub(crate) fn peek<R>(&self, read: impl FnOnce(&Machine) -> R) -> R {
        read(self.lock().policies.breaker())
    }

    /// Like [`Self::peek`], for all the policies.
    pub(crate) fn read<R>(&self, read: impl FnOnce(&Policies) -> R) -> R {
        read(&self.lock().policies)
    }

    /// Takes something that is waiting to be dealt with outside the lock.
    #[inline]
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
        while let Some(change) = locked.policies.take_change() {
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
