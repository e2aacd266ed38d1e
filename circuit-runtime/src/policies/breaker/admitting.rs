//! Whether the breaker lets a call through, and as what.

use super::pace::Conditions;
use super::phase::Phase;
use super::{Machine, Role, Ticket};
use crate::base::error::Refusal;
use crate::base::state::State;
use crate::base::time::{Moment, Span};

impl Machine {
    #[inline]
    pub(crate) fn admits_every_call(&self) -> bool {
        matches!(self.phase, Phase::Closed(_) | Phase::Bypassed) && self.recovery.ramp().is_none()
    }

    /// Whether the breaker really refuses some calls: it is open, half-open or ramping, and does not only observe.
    pub(crate) fn holds_calls_back(&self) -> bool {
        !self.admits_every_call() && !self.is_observing
    }

    /// Admits a low-priority call while the breaker holds no calls back. The ticket gets a past generation, so that
    /// the call's outcome does not count.
    pub(crate) fn admit_in_the_background(&mut self, now: Moment) -> Ticket {
        let (generation, stamp) = (self.generation.wrapping_sub(1), self.calls.begin(None, now));
        Ticket { generation, role: Role::Background, stamp, ..Ticket::default() }
    }

    /// Opens the breaker if its calls hang. This runs only before an admission, because only new calls show that
    /// the process is running and the old calls are being polled.
    #[inline]
    pub(crate) fn look_for_a_hang(&mut self, now: Moment) {
        if let Phase::Closed(_) = self.phase
            && let Some(reason) = self.calls.find_a_hang(&self.config, now)
            && self.rules.watches_calls
        {
            self.open(reason, now);
        }
    }

    /// Why it would refuse a call, if it would.
    #[inline]
    pub(crate) fn refusal(&self, role: Role, now: Moment) -> Option<Refusal> {
        let refuses = self.holds_calls_back() && self.refuses(role, now);
        refuses.then(|| match &self.phase {
            Phase::ForcedOpen => Refusal::Open(None),
            Phase::Down(down) => Refusal::Open(match down.open_until() {
                Some(until) => now.until(until),
                None => Some(self.next_chance(down.next_trial(), now)),
            }),
            Phase::Closed(_) | Phase::Bypassed => {
                let next_trial = self.recovery.ramp().map_or(now, |ramp| ramp.next_trial());
                Refusal::Ramp(self.next_chance(next_trial, now))
            }
        })
    }

    #[inline(never)]
    fn refuses(&self, role: Role, now: Moment) -> bool {
        match (role, self.recovery.ramp()) {
            (Role::Borrower, _) => self.phase.state().refuses_all(),
            (Role::Retry, Some(ramp)) => !ramp.is_calm(self.calls.failure_time(), now),
            (Role::Retry, None) => !self.admits_every_call(),
            (Role::First | Role::Shadow | Role::Background, _) => self.room_by_rules(now) == 0,
        }
    }

    /// How many first attempts it would admit now.
    pub(crate) fn room(&self, now: Moment) -> u32 {
        if self.is_observing { u32::MAX } else { self.room_by_rules(now) }
    }

    fn room_by_rules(&self, now: Moment) -> u32 {
        match (&self.phase, self.recovery.ramp()) {
            (Phase::ForcedOpen, _) => 0,
            (Phase::Down(down), _) => down.room(&self.config, now),
            (_, Some(ramp)) => ramp.room(self.calls.running().calls(), now),
            (_, None) => u32::MAX,
        }
    }

    /// How long a call that is refused during a recovery should wait before it asks again. That is until the next
    /// trial is due, or until the latest call has outlived the failures or is overdue. An answer can make room
    /// sooner.
    fn next_chance(&self, next_trial: Moment, now: Moment) -> Span {
        let (latest, overdue) = (self.calls.running().latest(), self.calls.overdue_after());
        let outlived = self.outlives_failures_after().unwrap_or(overdue);
        let moments = [latest.after(outlived), latest.after(overdue), next_trial];
        moments.into_iter().filter_map(|it| now.until(it)).min().unwrap_or(overdue)
    }

    /// A call has been refused for what [`Self::refusal`] said.
    pub(crate) fn note_refusal(&mut self, role: Role, now: Moment) {
        if role == Role::Retry {
            return;
        }
        self.phase.down_mut().into_iter().for_each(|down| down.trials_mut().note_refusal(now));
        self.recovery.ramp_mut().into_iter().for_each(|ramp| ramp.note_refusal(now));
    }

    /// A call is waiting for what [`Self::refusal`] said, so a ramp is still needed.
    pub(crate) fn note_demand(&mut self, now: Moment) {
        self.recovery.ramp_mut().into_iter().for_each(|ramp| ramp.note_demand(now));
    }

    /// Whether `ready()` has let a caller past the full ramp, and no new call has come since.
    pub(crate) fn awaits_a_call(&self) -> bool {
        self.recovery.ramp().is_some_and(|ramp| ramp.awaits_a_call())
    }

    /// Sets what [`Self::awaits_a_call`] says, if there is a ramp.
    pub(crate) fn await_a_call(&mut self, awaits: bool) {
        self.recovery.ramp_mut().into_iter().for_each(|ramp| ramp.await_a_call(awaits));
    }

    /// Admits a call that [`Self::refusal`] has just let through, and that may run for `timeout`.
    #[inline(always)]
    pub(crate) fn admit(&mut self, role: Role, timeout: Option<Span>, now: Moment) -> Ticket {
        debug_assert!(self.refusal(role, now).is_none());
        if self.is_observing && self.refuses(role, now) {
            self.note_refusal(role, now);
            // The breaker would have refused this call. The ticket gets a past generation, so that the rules see
            // only the outcomes that they would see if the breaker did refuse calls.
            let generation = self.generation.wrapping_sub(1);
            return Ticket { generation, role: Role::Shadow, ..Ticket::default() };
        }
        let (generation, stamp) = (self.generation, self.calls.begin(timeout, now));
        let is_recovering = !self.admits_every_call();
        let is_trial = is_recovering && self.phase.state() == State::HalfOpen;
        let mut ticket = Ticket { generation, role, is_trial, stamp, ..Ticket::default() };
        // A borrower needs no watching: the attempt around it is watched, and hangs whenever it does.
        if role == Role::First {
            if is_recovering {
                self.admit_during_a_recovery(stamp, now);
            }
            if self.rules.watches_calls {
                self.calls.watch(&mut ticket);
            }
        }
        ticket
    }

    #[inline(never)]
    fn admit_during_a_recovery(&mut self, stamp: Moment, now: Moment) {
        let (config, conditions) = (&*self.config, self.conditions());
        if let Some(down) = self.phase.down_mut() {
            down.admit(config, stamp, now.after(self.calls.overdue_after()));
            if !self.rules.overlaps_trials {
                down.wait_for_this_round(config, now);
            } else if now >= down.next_trial() {
                down.wait_longer(config, conditions, now);
            }
        } else if let Some(ramp) = self.recovery.ramp_mut() {
            ramp.admit(self.calls.running().calls(), config, conditions, now);
        }
    }

    pub(super) fn conditions(&self) -> Conditions {
        let (failure_time, is_overloaded) =
            (self.calls.failure_time(), self.recovery.is_overloaded());
        Conditions { failure_time, is_overloaded, breaking_for: None }
    }
}
