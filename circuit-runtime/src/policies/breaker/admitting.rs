//! Whether the breaker lets a call through, and as what.

use std::time::Duration;

use super::streams::Shape;
use super::usual::FIRST_LIMIT;
use super::{Generation, Machine, pace, trip};
use crate::base::error::Refusal;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::options::Opt;

/// Proof of admission.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket {
    pub(crate) generation: Generation,
    pub(crate) role: Role,
    /// When it began. No two calls have the same.
    pub(super) stamp: Moment,
    /// Its place among the calls that were watched.
    pub(super) number: u64,
    /// It is among the running calls.
    pub(crate) is_watched: bool,
    /// It has answered with a stream.
    pub(super) shape: Option<Shape>,
    /// That stream is watched, but its reader is not waiting for it.
    pub(super) is_unread: bool,
    /// Its body has been pending, or is one that blocks.
    pub(crate) has_waited: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Ordinary,
    /// Its own outcome stays out of the window.
    Retry,
    /// It was let in from a backlog.
    TakenIn,
    /// A trial call that holds a slot.
    Trial,
    /// A call inside a trial, on that trial's slot.
    InsideTrial,
    /// A call that would have been refused, were the breaker not observing.
    Spared,
}

/// What a call is to the calls before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    First,
    /// It is nested in an attempt of this generation, and borrows its slots.
    Borrower(Generation),
    /// A retry is never counted, so it can neither be a trial nor spend credit.
    Retry,
    /// It waits its turn at the intake.
    Metered,
    /// It will wait and retry if the server asks, so the ramp after a pause leaves it to the server.
    Polite,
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
    pub(crate) fn refusal(&self, kind: Kind, now: Moment) -> Option<Refusal> {
        let refuses = !self.admits_every_call() && !self.is_observing && self.refuses(kind, now);
        refuses.then(|| match self.phase {
            State::ForcedOpen => Refusal::Open(None),
            State::Open => Refusal::Open(now.until(self.trials.due)),
            State::HalfOpen => Refusal::Open(Some(self.next_chance(now))),
            _ => Refusal::Ramp(self.next_chance(now)),
        })
    }

    #[inline(never)]
    fn refuses(&self, kind: Kind, now: Moment) -> bool {
        match kind {
            _ if self.phase.refuses_all() => true,
            Kind::Borrower(generation) if generation == self.generation => false,
            Kind::Retry => self
                .ramp
                .as_ref()
                .map_or(self.phase.is_tripped(), |it| now < it.calm_at(self.failure_time.get())),
            Kind::Polite if self.ramp.is_some() => false,
            _ => self.room_by_rules(now) == 0,
        }
    }

    pub(super) fn room_by_rules(&self, now: Moment) -> u32 {
        let is_due = now >= self.trials.due;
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
        let ages = self
            .proof()
            .into_iter()
            .chain([self.patience()])
            .map(|age| self.running.latest.after(age));
        ages.chain([self.trials.due])
            .filter_map(|it| now.until(it))
            .min()
            .unwrap_or(self.patience())
    }

    /// A call has been refused for what [`Self::refusal`] said.
    pub(crate) fn note_refusal(&mut self, kind: Kind, now: Moment) {
        if kind != Kind::Retry {
            self.last_refusal = now;
            self.ramp.iter_mut().for_each(|it| (it.refusals, it.needed) = (it.refusals + 1, now));
        }
    }

    /// A call is being held back for what [`Self::refusal`] said, so a ramp is still needed.
    pub(crate) fn note_demand(&mut self, now: Moment) {
        self.ramp.iter_mut().for_each(|ramp| ramp.needed = now);
    }

    /// Admits a call that [`Self::refusal`] has just let through.
    #[inline]
    pub(crate) fn admit(&mut self, kind: Kind, timeout: Option<Span>, now: Moment) -> Ticket {
        let mut ticket = Ticket {
            generation: self.generation,
            stamp: self.running.stamp(now),
            ..Ticket::default()
        };
        if self.is_observing && self.refuses(kind, now) {
            self.note_refusal(kind, now);
            // It belongs to no generation, so the rules see only the outcomes that they would have seen.
            let generation = self.generation.wrapping_sub(1);
            return Ticket { generation, role: Role::Spared, ..Ticket::default() };
        }
        // Until enough is known, a call may take as long as its function says.
        if let Some(timeout) = timeout.filter(|_| !self.usual.is_known()) {
            self.silence.limit = self.silence.limit.max(timeout);
        }
        if kind != Kind::First || !self.admits_every_call() {
            ticket.role = self.take_a_slot(kind, ticket.stamp, now);
        }
        // The lender is watched, and hangs whenever the borrower does.
        if kind != Kind::Retry && kind != Kind::Borrower(self.generation) && self.config.adaptive()
        {
            (ticket.number, ticket.is_watched) = (self.running.add(ticket.stamp), true);
        }
        ticket
    }

    #[inline(never)]
    fn take_a_slot(&mut self, kind: Kind, stamp: Moment, now: Moment) -> Role {
        let (borrows, is_trial) =
            (kind == Kind::Borrower(self.generation), self.phase == State::HalfOpen);
        match (&mut self.ramp, &mut self.intake) {
            _ if kind == Kind::Retry => return Role::Retry,
            _ if is_trial && borrows => return Role::InsideTrial,
            _ if is_trial => {
                self.trials.take(self.config.half_open_calls(), stamp);
                if now >= self.trials.due || !self.config.adaptive() {
                    self.put_off_trials(self.waits + u64::from(self.config.adaptive()), now);
                }
                return Role::Trial;
            }
            (Some(ramp), _) if !borrows && kind != Kind::Polite => {
                ramp.admit(self.running.calls, now);
                let nth = ramp.trial.map_or(0, |_| self.waits + 1);
                self.put_off_trials(nth, now);
            }
            (None, Some(intake)) if kind == Kind::Metered => {
                intake.ramp.admit(intake.calls, now);
                (intake.calls, self.trials.due) = (intake.calls + 1, now.after(self.silence.limit));
                return Role::TakenIn;
            }
            _ => {}
        }
        Role::Ordinary
    }

    /// Begins the `nth` wait.
    pub(super) fn put_off_trials(&mut self, nth: u64, now: Moment) {
        self.waits = nth;
        let longest = pace::longest(
            now.since(self.trials.due),
            self.failure_time.get(),
            self.history.was_overloaded,
        );
        (self.trials.since, self.trials.due) = (now, now.plus(self.wait(longest)));
    }

    /// The latest wait, with these options. The classic breaker waits only for trials that never end.
    pub(super) fn wait(&self, longest: Duration) -> Duration {
        match self.phase == State::Open || self.config.adaptive() {
            true => pace::wait(&self.config, self.waits, longest),
            false if self.config.states(Opt::OpenFor) => self.config.open_for(),
            false => FIRST_LIMIT,
        }
    }

    /// A call in a queue is not hung before it has taken as long as the failures did.
    fn patience(&self) -> Span {
        self.usual.overdue_after.max(Span::new(self.failure_time.get()))
    }

    /// Ends a ramp that is no longer needed, and opens the breaker if its trial hangs.
    pub(super) fn watch_ramp(&mut self, now: Moment) {
        let (proof, patience) = (self.proof(), self.patience());
        let Some(ramp) = &mut self.ramp else { return };
        ramp.advance(&self.running, proof, patience, now);
        let end = ramp.calm_at(self.failure_time.get());
        if ramp.trial.is_some_and(|it| now >= it.after(patience))
            && ramp.limit() <= self.running.calls
        {
            self.open(Reason::TrialOverdue(patience), now);
        } else if now >= end && !trip::is_halfway(&self.config, self.window.counts) {
            (self.ramp, self.history.recovered) = (None, end.max(self.last_outcome));
            (self.history.was_overloaded, self.failure_time) = Default::default();
        }
    }
}
