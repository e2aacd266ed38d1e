//! Whether the breaker lets a call through, and as what.

use super::ramp::calm_after;
use super::streams::Shape;
use super::{Generation, Machine};
use crate::base::error::Refusal;
use crate::base::state::State;
use crate::base::time::{Moment, Span};

/// Proof of admission.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket {
    pub(crate) generation: Generation,
    pub(crate) role: Role,
    pub(crate) is_trial: bool,
    /// When it began. No two calls have the same.
    pub(super) stamp: Moment,
    /// How many calls were watched before it. It wraps.
    pub(super) number: u32,
    /// It is among the running calls.
    pub(crate) is_watched: bool,
    /// It has answered with a stream.
    pub(super) shape: Option<Shape>,
    /// That stream is watched, but its reader is not waiting for it.
    pub(super) is_unread: bool,
    /// Its body has been pending, or is one that blocks.
    pub(crate) has_waited: bool,
}

/// What a call is to the calls before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    First,
    /// It is nested in an attempt of this generation, and borrows its slots.
    Borrower,
    /// A retry is never counted, so it can neither be a trial nor spend credit.
    Retry,
    /// It would have been refused, were the breaker not observing.
    Shadow,
}

impl Machine {
    #[inline]
    pub(crate) fn admits_every_call(&self) -> bool {
        matches!(self.phase, State::Closed | State::Bypassed) && self.ramp.is_none()
    }

    /// Opens the breaker if its calls hang. It comes before each admission and at no other time, as
    /// only new calls show that the old ones are being polled.
    #[inline]
    pub(crate) fn look_for_a_hang(&mut self, now: Moment) {
        if self.phase == State::Closed
            && let Some(reason) = self.silence.check(&self.running, &self.config, now)
            && self.config.adaptive()
        {
            self.open(reason, now);
        }
    }

    /// Why it would refuse a call, if it would.
    #[inline]
    pub(crate) fn refusal(&self, role: Role, now: Moment) -> Option<Refusal> {
        let refuses = !self.admits_every_call() && !self.is_observing && self.refuses(role, now);
        refuses.then(|| match self.phase {
            State::ForcedOpen => Refusal::Open(None),
            State::Open => Refusal::Open(now.until(self.pace.due)),
            State::HalfOpen => Refusal::Open(Some(self.next_chance(now))),
            _ => Refusal::Ramp(self.next_chance(now)),
        })
    }

    #[inline(never)]
    fn refuses(&self, role: Role, now: Moment) -> bool {
        match (role, &self.ramp) {
            (Role::Borrower, _) => self.phase.refuses_all(),
            (Role::Retry, Some(ramp)) => now < calm_after(ramp.needed, self.failure_time.get()),
            (Role::Retry, None) => !self.admits_every_call(),
            _ => self.room_by_rules(now) == 0,
        }
    }

    /// Whether it admits no more than trials.
    pub(crate) fn is_down(&self) -> bool {
        !self.is_observing && (self.phase.is_tripped() || self.phase == State::ForcedOpen)
    }

    /// How many first attempts it would admit now.
    pub(crate) fn room(&self, now: Moment) -> u32 {
        if self.is_observing { u32::MAX } else { self.room_by_rules(now) }
    }

    fn room_by_rules(&self, now: Moment) -> u32 {
        let is_due = now >= self.pace.due;
        match (self.phase, &self.ramp) {
            (State::ForcedOpen | State::Open, _) => 0,
            (State::HalfOpen, _) => {
                self.trials.free_slots(self.config.half_open_calls()).max(is_due.into())
            }
            (_, ramp) => ramp.as_ref().map_or(u32::MAX, |it| it.room(self.running.calls, is_due)),
        }
    }

    /// When time alone may make room during a recovery: the next trial is due, or the latest call
    /// has outlived the failures or is overdue. An answer can make room sooner.
    pub(crate) fn next_chance(&self, now: Moment) -> Span {
        let (latest, patience) = (self.running.latest, self.usual.overdue_after);
        let times = [self.proof().unwrap_or(patience), patience].map(|age| latest.after(age));
        times
            .iter()
            .chain([&self.pace.due])
            .filter_map(|&it| now.until(it))
            .min()
            .unwrap_or(patience)
    }

    /// A call has been refused for what [`Self::refusal`] said.
    pub(crate) fn note_refusal(&mut self, role: Role, now: Moment) {
        if role != Role::Retry {
            self.trials.refused = now;
            self.ramp.iter_mut().for_each(|ramp| ramp.refusals += 1);
            self.note_demand(now);
        }
    }

    /// A call is being held back for what [`Self::refusal`] said, so a ramp is still needed.
    pub(crate) fn note_demand(&mut self, now: Moment) {
        self.ramp.iter_mut().for_each(|ramp| ramp.needed = now);
    }

    /// Admits a call that [`Self::refusal`] has just let through.
    #[inline]
    pub(crate) fn admit(&mut self, role: Role, timeout: Option<Span>, now: Moment) -> Ticket {
        if self.is_observing && self.refuses(role, now) {
            self.note_refusal(role, now);
            // It belongs to no generation, so the rules see only the outcomes that they would have seen.
            let generation = self.generation.wrapping_sub(1);
            return Ticket { generation, role: Role::Shadow, ..Ticket::default() };
        }
        // Until enough is known, a call may take as long as its function says.
        if let Some(timeout) =
            timeout.filter(|&it| !self.usual.is_known() && it > self.usual.overdue_after)
        {
            (self.usual.overdue_after, self.silence.limit) = (timeout, timeout);
        }
        let (generation, stamp) = (self.generation, self.running.stamp(now));
        let is_trial = self.phase == State::HalfOpen;
        let mut ticket = Ticket { generation, role, is_trial, stamp, ..Ticket::default() };
        // The lender is watched, and hangs whenever the borrower does.
        if role != Role::Retry && role != Role::Borrower {
            if !self.admits_every_call() {
                self.take_a_slot(stamp, now);
            }
            if self.config.adaptive() {
                (ticket.number, ticket.is_watched) = (self.running.add(stamp), true);
            }
        }
        ticket
    }

    #[inline(never)]
    fn take_a_slot(&mut self, stamp: Moment, now: Moment) {
        if self.phase == State::HalfOpen {
            self.history.throttle.note_trial(now.after(self.usual.overdue_after));
            self.trials.take(self.config.half_open_calls(), stamp);
            if !self.config.adaptive() {
                self.pace.hold_slots(&self.config, now);
            } else if now >= self.pace.due {
                self.wait_longer(now);
            }
        } else if let Some(ramp) = &mut self.ramp {
            ramp.admit(self.running.calls, now);
            match ramp.trial {
                Some(_) => self.wait_longer(now),
                None => self.pace.start_over(&self.config, now),
            }
        }
    }

    pub(super) fn wait_longer(&mut self, now: Moment) {
        self.pace.next(&self.config, self.failure_time.get(), self.history.was_overloaded, now);
    }
}
