//! What the breaker makes of each call: its admission, the time it runs, and its outcome.

use std::time::Duration;

use super::running::{Rank, Serial};
use super::trials::Round;
use super::window::Sample;
use super::{Generation, Machine, Phase};
use crate::base::error::Refusal;
use crate::base::reason::Causes;
use crate::base::time::{Moment, Span};
use crate::options::{Opt, Window};

/// Proof of admission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) generation: Generation,
    pub(crate) role: Role,
    /// It is watched for becoming overdue.
    pub(crate) serial: Option<Serial>,
    /// Its body has been pending, or is one that blocks.
    pub(crate) has_waited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    /// A trial call that holds a place.
    Trial(Round),
    /// A call inside a trial, on that trial's place.
    InsideTrial,
    /// A call that would have been refused, were the breaker not observing.
    Spared,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Success,
    Failure,
    Timeout,
    Ignored,
    /// By its caller. The breaker decides whether that is a failure.
    Dropped,
    /// At its deadline, which is judged as a drop: the time may have been spent elsewhere.
    OutOfTime,
    /// A stream that was doing well, by its reader.
    #[cfg(feature = "stream")]
    Left,
}

/// What an ended attempt counts as, before it is recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Judgement {
    /// `None` if it counts neither way.
    pub(crate) sample: Option<Sample>,
    causes: Causes,
    /// How many times it enters the window: not at all if it is late or has been counted as overdue,
    /// and more than once if it settles the drops beside it.
    weight: u32,
    times: (Moment, Moment),
    outcome: Outcome,
}

impl Judgement {
    pub(crate) fn is_recorded(&self) -> bool {
        self.weight > 0
    }
}

/// What the outcome of a stream that has just opened is to the breaker.
#[cfg(feature = "stream")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    Ordinary,
    /// It has been counted already.
    WasOverdue,
    /// The breaker is recovering, and cannot wait for a long stream to end.
    IsAwaited,
}

impl Machine {
    pub(crate) fn admits_every_call(&self) -> bool {
        matches!(self.phase, Phase::Closed(None) | Phase::Bypassed)
    }

    /// Whether running calls are watched for becoming overdue.
    #[inline]
    pub(crate) fn watches(&self) -> bool {
        self.config.adaptive() && !matches!(self.phase, Phase::Bypassed)
    }

    /// Why it would refuse a call, if it would. `lender` is the generation of the attempt whose
    /// places the call would borrow.
    pub(crate) fn refusal(&mut self, now: Moment, lender: Option<Generation>) -> Option<Refusal> {
        if self.is_observing { None } else { self.refusal_by_rules(now, lender) }
    }

    fn refusal_by_rules(&mut self, now: Moment, lender: Option<Generation>) -> Option<Refusal> {
        let (in_flight, are_watched) = (self.running.calls(), self.watches());
        let refusal = match &mut self.phase {
            Phase::Open { until } => Some(Refusal::Open(now.until(*until))),
            Phase::ForcedOpen => Some(Refusal::Open(None)),
            _ if lender == Some(self.generation) => None,
            Phase::HalfOpen(trials) => {
                let has_place = trials.has_place(&self.config, are_watched && in_flight > 0, now);
                (!has_place).then_some(Refusal::Open(None))
            }
            Phase::Closed(Some(ramp)) => (!ramp.has_room(in_flight, now)).then_some(Refusal::Ramp),
            Phase::Closed(None) | Phase::Bypassed => None,
        };
        refusal.inspect(|_| self.drops.note_refusal(now))
    }

    /// A retry is never recorded, so it can neither be a trial nor count towards the ramp's limit.
    pub(crate) fn refusal_of_retry(
        &mut self,
        now: Moment,
        lender: Option<Generation>,
    ) -> Option<Refusal> {
        if self.is_observing { None } else { self.refusal_of_retry_by_rules(now, lender) }
    }

    fn refusal_of_retry_by_rules(
        &mut self,
        now: Moment,
        lender: Option<Generation>,
    ) -> Option<Refusal> {
        match &self.phase {
            Phase::HalfOpen(_) => Some(Refusal::Open(None)),
            Phase::Closed(Some(ramp)) if ramp.limit.is_some() => Some(Refusal::Ramp),
            _ => self.refusal_by_rules(now, lender),
        }
    }

    /// Admits a retry that [`Self::refusal_of_retry`] has just let through.
    pub(crate) fn admit_retry(&mut self, now: Moment, lender: Option<Generation>) -> Ticket {
        if self.is_observing && self.refusal_of_retry_by_rules(now, lender).is_some() {
            return self.spare();
        }
        Ticket {
            generation: self.generation,
            role: Role::Ordinary,
            serial: None,
            has_waited: false,
        }
    }

    /// Admits a call that [`Self::refusal`] has just let through.
    pub(crate) fn admit(
        &mut self,
        now: Moment,
        lender: Option<Generation>,
        timeout: Option<Span>,
    ) -> Ticket {
        if self.is_observing && self.refusal_by_rules(now, lender).is_some() {
            return self.spare();
        }
        let (generation, borrows) = (self.generation, lender == Some(self.generation));
        let role = match &mut self.phase {
            Phase::HalfOpen(_) if borrows => Role::InsideTrial,
            Phase::HalfOpen(trials) => Role::Trial(trials.take(now)),
            _ => Role::Ordinary,
        };
        // The lender is watched, and would be overdue whenever the borrower is.
        let serial = if borrows { None } else { self.watch(generation, now, timeout) };
        Ticket { generation, role, serial, has_waited: false }
    }

    /// Starts to watch a call that has been admitted.
    #[inline]
    pub(crate) fn watch(
        &mut self,
        generation: Generation,
        began: Moment,
        timeout: Option<Span>,
    ) -> Option<Serial> {
        self.usual.allow_for(timeout);
        self.usual.review(&self.running);
        (generation == self.generation && self.watches()).then(|| self.running.add(began))
    }

    /// A call has answered with a stream, which can no longer be overdue.
    #[cfg(feature = "stream")]
    pub(crate) fn open_stream(&mut self, ticket: Ticket, began: Moment, now: Moment) -> Opening {
        if ticket.role == Role::Spared {
            return Opening::Ordinary;
        }
        self.usual.learn(began, now, ticket.has_waited);
        self.drops.note_success(now);
        let serial = ticket.serial.filter(|_| ticket.generation == self.generation);
        let rank = serial.map(|serial| self.running.remove(serial));
        self.usual.review(&self.running);
        match rank {
            Some(Rank::Overdue) => Opening::WasOverdue,
            _ if ticket.generation == self.generation && !self.admits_every_call() => {
                Opening::IsAwaited
            }
            _ => Opening::Ordinary,
        }
    }

    /// When the next running call becomes overdue.
    #[inline]
    pub(crate) fn next_overdue(&self) -> Option<Moment> {
        let oldest = self.running.oldest().filter(|_| self.watches())?;
        Some(oldest.last.after(self.usual.overdue_after()))
    }

    /// Counts the overdue calls as failures, until there are none or they have opened the breaker.
    pub(super) fn count_overdue(&mut self, now: Moment) {
        self.usual.review(&self.running);
        while self.next_overdue().is_some_and(|moment| moment <= now) {
            let limit = self.usual.overdue_after();
            let Some(cohort) = self.running.take_begun_by(now.minus(limit.duration())) else {
                return;
            };
            self.overdue_calls = self.overdue_calls.saturating_add(cohort.running);
            if let Phase::HalfOpen(trials) = &mut self.phase {
                trials.give_up_on(cohort.running);
            }
            // A cohort that is larger than the window would flush the successes among its calls.
            let failures = match self.config.window() {
                Window::Calls(window) if cohort.size > window && self.admits_every_call() => {
                    (u64::from(cohort.running) * u64::from(window)).div_ceil(cohort.size.into())
                        as u32
                }
                _ => cohort.running,
            };
            let sample = Sample { failed: true, slow: self.is_slow(limit) };
            let causes = Causes { overdue: Some(limit), ..Causes::default() };
            self.record_each(sample, failures, causes, (cohort.first, now));
            self.usual.review(&self.running);
        }
    }

    /// Frees an ended attempt's place and learns from it. [`Self::record`] then counts it.
    #[inline]
    pub(crate) fn end(
        &mut self,
        ticket: Ticket,
        outcome: Outcome,
        times @ (began, now): (Moment, Moment),
        timeout: Option<Span>,
    ) -> Judgement {
        let is_current = ticket.generation == self.generation;
        let rank = match ticket.serial {
            Some(serial) if is_current => self.running.remove(serial),
            _ if self.running.any_older_than(began) => Rank::Younger,
            _ => Rank::Oldest,
        };
        let mut weight = u32::from(is_current && rank != Rank::Overdue);
        if let (Phase::HalfOpen(trials), Role::Trial(round), 1) =
            (&mut self.phase, ticket.role, weight)
        {
            trials.release(round);
        }
        let mut causes = Causes::default();
        match outcome {
            // The rules would never have seen it, so they learn nothing from it.
            _ if ticket.role == Role::Spared => {
                let limits = [self.config.abandoned_after(), self.config.slow_call()];
                causes.error = matches!(outcome, Outcome::Failure | Outcome::Timeout);
                causes.abandoned = matches!(outcome, Outcome::Dropped | Outcome::OutOfTime)
                    && limits.into_iter().flatten().any(|limit| now.since(began) >= limit);
            }
            Outcome::Success => {
                self.usual.learn(began, now, ticket.has_waited);
                self.drops.note_success(now);
            }
            Outcome::Failure | Outcome::Timeout | Outcome::Ignored => {
                (causes.error, causes.timeout) =
                    (outcome == Outcome::Failure, outcome == Outcome::Timeout);
                self.drops.note_error(now);
            }
            #[cfg(feature = "stream")]
            Outcome::Left if is_current => self.failures.note_healthy(),
            #[cfg(feature = "stream")]
            Outcome::Left => {}
            Outcome::Dropped | Outcome::OutOfTime => {
                let failures = self.judge_drop(rank, times, timeout);
                causes.abandoned = failures > 0 || rank == Rank::Overdue;
                weight *= failures.max(1);
            }
        }
        self.usual.review(&self.running);
        let failed = causes != Causes::default();
        let slow = self.is_slow(now.span_since(began));
        let sample = (failed || outcome == Outcome::Success).then_some(Sample { failed, slow });
        Judgement { sample, causes, weight, times, outcome }
    }

    /// Counts the `successes` of calls that were nested in an attempt, and then `own` for itself.
    #[inline]
    pub(crate) fn record(
        &mut self,
        generation: Generation,
        successes: u32,
        own: Option<Sample>,
        judgement: Judgement,
    ) {
        let Judgement { causes, weight, times, outcome, .. } = judgement;
        let is_wasted = successes == 0
            && own.is_none()
            && matches!(outcome, Outcome::Dropped | Outcome::Failure);
        if is_wasted && generation == self.generation {
            self.make_room_for_a_fan_out(times.1);
        }
        for (sample, count) in [(Some(Sample::GOOD), successes), (own, weight)] {
            if let Some(sample) = sample.filter(|_| count > 0 && generation == self.generation) {
                self.record_each(sample, count, causes, times);
            }
        }
    }

    /// `try_join_all` drops the calls that were admitted as soon as one is refused. If that leaves
    /// none running, a recovering breaker would never hear of an outcome, so it admits more.
    fn make_room_for_a_fan_out(&mut self, now: Moment) {
        if self.watches() && self.running.calls() == 0 && self.drops.take_refusal(now) {
            match &mut self.phase {
                Phase::HalfOpen(trials) => trials.double_places(),
                Phase::Closed(Some(ramp)) => ramp.limit = ramp.limit.map(|it| it.saturating_mul(2)),
                _ => {}
            }
        }
    }

    /// Whether a call that was being watched has been counted as overdue.
    pub(crate) fn has_given_up_on(&self, generation: Generation, serial: Serial) -> bool {
        generation == self.generation && !self.running.has(serial)
    }

    fn record_each(&mut self, sample: Sample, count: u32, causes: Causes, times: (Moment, Moment)) {
        let generation = self.generation;
        for _ in 0..count {
            if generation == self.generation {
                self.record_one(sample, causes, times);
            }
        }
    }

    /// The failures that a dropped call amounts to.
    fn judge_drop(
        &mut self,
        rank: Rank,
        times @ (began, now): (Moment, Moment),
        timeout: Option<Span>,
    ) -> u32 {
        let has_passed = |limit: Option<Duration>| limit.is_some_and(|it| now.since(began) >= it);
        let fixed = self.config.abandoned_after();
        let failures = if self.config.adaptive() && !self.config.states(Opt::AbandonedAfter) {
            let first_limit = timeout.map(Span::duration).or(fixed).unwrap_or_default();
            self.drops.judge(rank, times, self.usual.time().map(Span::duration), first_limit)
        } else {
            has_passed(fixed).into()
        };
        failures.max(has_passed(self.config.slow_call()).into())
    }

    #[inline]
    pub(super) fn is_slow(&self, elapsed: Span) -> bool {
        self.config.slow_call().is_some_and(|limit| elapsed.duration() > limit)
    }
}
