//! Whether the breaker lets a call through, and as what.

use super::streams::Flow;
use super::trials::Round;
use super::{Generation, Machine};
use crate::base::error::Refusal;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};

/// Proof of admission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) generation: Generation,
    pub(crate) role: Role,
    /// When it began, moved on by nanoseconds so that it is later than every call before it.
    pub(super) stamp: Moment,
    /// Its place among the calls that were watched.
    pub(super) number: u64,
    /// It is among the running calls.
    pub(crate) is_watched: bool,
    /// It has answered with a stream.
    pub(super) flow: Option<Flow>,
    /// Its body has been pending, or is one that blocks.
    pub(crate) has_waited: bool,
}

impl Ticket {
    pub(crate) const NONE: Self = Self {
        generation: 0,
        role: Role::Ordinary,
        stamp: Moment::LONG_AGO,
        number: 0,
        is_watched: false,
        flow: None,
        has_waited: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    /// Its own outcome stays out of the window.
    Retry,
    /// It was let in from a backlog.
    TakenIn,
    /// A trial call that holds a slot.
    Trial(Round),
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
            && let Some(reason) =
                self.silence.check(&self.running, self.streams.unread, &self.config, now)
            && self.config.adaptive()
        {
            self.open(reason, now);
        }
    }

    /// Why it would refuse a call, if it would.
    #[inline]
    pub(crate) fn refusal(&self, kind: Kind, now: Moment) -> Option<Refusal> {
        if self.admits_every_call() || self.is_observing {
            None
        } else {
            self.refusal_by_rules(kind, now)
        }
    }

    #[inline(never)]
    fn refusal_by_rules(&self, kind: Kind, now: Moment) -> Option<Refusal> {
        match (self.phase, &self.ramp) {
            (State::ForcedOpen, _) => Some(Refusal::Open(None)),
            (State::Open, _) => Some(Refusal::Open(now.until(self.trials.next_round))),
            _ if kind == Kind::Borrower(self.generation) => None,
            (State::HalfOpen, _) => {
                let is_refused = kind == Kind::Retry || self.room_by_rules(now) == 0;
                is_refused.then(|| Refusal::Open(Some(self.next_chance(now))))
            }
            (_, Some(ramp)) => {
                let is_refused = match kind {
                    Kind::Retry => ramp.limit().is_some(),
                    Kind::Polite => false,
                    _ => self.room_by_rules(now) == 0,
                };
                is_refused.then(|| Refusal::Ramp(self.next_chance(now)))
            }
            (_, None) => None,
        }
    }

    /// How many calls that wait for it it would admit now.
    pub(crate) fn room(&self, now: Moment) -> u32 {
        match &self.intake {
            _ if self.is_observing => u32::MAX,
            Some(intake) if self.admits_every_call() => intake.ramp.room(&intake.running, now),
            _ => self.room_by_rules(now),
        }
    }

    fn room_by_rules(&self, now: Moment) -> u32 {
        match (self.phase, &self.ramp) {
            (State::ForcedOpen | State::Open, _) => 0,
            (State::HalfOpen, _) => {
                let free = self.trials.free_slots(self.config.half_open_calls());
                free.max((now >= self.trials.next_round).into())
            }
            (_, Some(ramp)) => ramp.room(&self.running, now),
            (_, None) => u32::MAX,
        }
    }

    /// When time alone may make room during a recovery: the next trial is due, or the latest call
    /// has outlived the failures or is overdue. An answer can make room sooner.
    pub(crate) fn next_chance(&self, now: Moment) -> Span {
        let overdue_after = self.usual.overdue_after();
        let (trial, proof, overdue_after) =
            match self.ramp.as_deref().or(self.intake.as_ref().map(|it| &it.ramp)) {
                Some(ramp) => (ramp.next_trial, ramp.proof, ramp.patience(overdue_after)),
                None => (self.trials.next_round, self.proof(), overdue_after),
            };
        let ages = proof.into_iter().chain([overdue_after]).map(|age| self.last_stamp.after(age));
        ages.chain([trial]).filter_map(|it| now.until(it)).min().unwrap_or(overdue_after)
    }

    /// A call has been refused for what [`Self::refusal`] said.
    pub(crate) fn note_refusal(&mut self, kind: Kind, now: Moment) {
        if kind != Kind::Retry {
            self.last_refusal = now;
            self.ramp.iter_mut().for_each(|ramp| ramp.refusals += 1);
            self.note_demand(now);
        }
    }

    /// A call is being held back for what [`Self::refusal`] said, so a ramp is still needed.
    pub(crate) fn note_demand(&mut self, now: Moment) {
        self.ramp.iter_mut().for_each(|ramp| ramp.note_demand(now));
    }

    /// Admits a call that [`Self::refusal`] has just let through.
    #[inline]
    pub(crate) fn admit(&mut self, kind: Kind, timeout: Option<Span>, now: Moment) -> Ticket {
        let role = if kind == Kind::Retry { Role::Retry } else { Role::Ordinary };
        let mut ticket =
            Ticket { generation: self.generation, role, stamp: self.stamp(now), ..Ticket::NONE };
        if self.is_observing && self.refusal_by_rules(kind, now).is_some() {
            self.note_refusal(kind, now);
            // It belongs to no generation, so the rules see only the outcomes that they would have seen.
            let generation = self.generation.wrapping_sub(1);
            return Ticket { generation, role: Role::Spared, ..Ticket::NONE };
        }
        if self.usual.allow_for(timeout, now) {
            self.silence.limit = self.usual.overdue_after();
        }
        let borrows = kind == Kind::Borrower(self.generation);
        let skips_ramp = kind == Kind::Polite && self.ramp.is_some();
        if !self.admits_every_call() && kind != Kind::Retry && !skips_ramp {
            ticket.role = self.take_a_slot(borrows, now);
        } else if kind == Kind::Metered {
            ticket.role = self.take_in(ticket.stamp, now);
        }
        // The lender is watched, and hangs whenever the borrower does.
        ticket.is_watched = kind != Kind::Retry && !borrows && self.config.adaptive();
        if ticket.is_watched {
            ticket.number = self.running.add(ticket.stamp);
        }
        ticket
    }

    /// Starts to watch a retry or a borrower, whose stream outlasts the call that was watched for it.
    pub(super) fn watch(&mut self, ticket: &mut Ticket, now: Moment) {
        ticket.stamp = self.stamp(now);
        (ticket.number, ticket.is_watched) = (self.running.add(ticket.stamp), true);
    }

    #[inline]
    fn stamp(&mut self, now: Moment) -> Moment {
        self.last_stamp = now.max(Moment(self.last_stamp.0.saturating_add(1)));
        self.last_stamp
    }

    #[inline(never)]
    fn take_a_slot(&mut self, borrows: bool, now: Moment) -> Role {
        match (&self.ramp, borrows) {
            (Some(_), true) => Role::Ordinary,
            (None, true) => Role::InsideTrial,
            (Some(ramp), false) => {
                let wait = if ramp.has_credit(&self.running) {
                    self.pace.reset();
                    self.pace.latest(&self.config)
                } else {
                    self.next_wait(now)
                };
                let next_trial = now.plus(wait);
                self.ramp.iter_mut().for_each(|ramp| ramp.admit(&self.running, next_trial, now));
                Role::Ordinary
            }
            (None, false) if self.config.adaptive() => {
                if now >= self.trials.next_round {
                    self.trials.start_round();
                    self.trials.next_round = now.plus(self.next_wait(now));
                }
                Role::Trial(self.trials.take(now))
            }
            (None, false) => {
                if self.trials.free_slots(self.config.half_open_calls()) == 0 {
                    self.trials.start_round();
                }
                self.trials.next_round = now.plus(self.round_time());
                Role::Trial(self.trials.take(now))
            }
        }
    }

    /// Ends a ramp that is no longer needed, and opens the breaker if its trial hangs.
    #[inline(never)]
    pub(super) fn watch_ramp(&mut self, now: Moment) {
        let Some(ramp) = &mut self.ramp else { return };
        let limit = ramp.patience(self.usual.overdue_after());
        let end = ramp.advance(&self.running, self.usual.overdue_after(), now);
        let has_hung = ramp.trial.is_some_and(|trial| now >= trial.after(limit))
            && !ramp.has_credit(&self.running);
        if has_hung {
            self.open(Reason::TrialOverdue(limit), now);
        } else if end.is_some() {
            (self.ramp, self.history.recovered) = (None, end);
            self.history.was_overloaded = false;
            self.failure_time = Default::default();
        }
    }
}
