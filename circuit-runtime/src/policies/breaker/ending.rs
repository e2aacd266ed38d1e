//! What the breaker makes of the end of a call.

use std::time::Duration;

use super::failures::Failures;
use super::running::SAME_TIME;
use super::window::Sample;
use super::{Machine, Role, ServerWait, Ticket};
use crate::base::reason::Causes;
use crate::base::state::State;
use crate::base::time::{Moment, Span};

/// Calls that end this soon after a refusal ended because of it.
const TOGETHER: Duration = Duration::from_millis(5);

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) enum Outcome {
    Success,
    Failure,
    Timeout,
    Ignored,
    /// By its caller. The breaker decides whether that is a failure.
    Dropped,
    /// At its deadline, which is judged as a drop: the time may have been spent elsewhere.
    OutOfTime,
    /// By a timeout of its caller's own, which is a failure unless it was shorter than the usual time.
    ClientTimeout,
    /// A stream, by a reader who had what it wanted.
    ReadEnough,
    /// A stream that may be quiet by nature, by its reader.
    LeftQuiet,
    /// Because the other attempt of a hedged call has answered.
    LostRace,
}

/// What an ended attempt counts as, before it is recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Judgement {
    sample: Option<Sample>,
    /// An ignored error or a late drop counts for a recovery, but stays out of the window.
    is_for_window: bool,
    outcome: Outcome,
    began: Moment,
    now: Moment,
}

impl Judgement {
    /// What it is to the window.
    pub(crate) fn sample(&self) -> Option<Sample> {
        self.sample.filter(|_| self.is_for_window)
    }

    /// Whether it failed, or its caller gave up on it.
    pub(crate) fn has_failed(&self) -> bool {
        self.sample.is_some_and(|it| it.failed)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Success | Outcome::ReadEnough)
    }
}

impl Machine {
    /// Frees an ended attempt's slot and learns from it. [`Self::record`] then counts it. A stream's
    /// `began` leaves out the time in which it was yielding.
    #[inline]
    pub(crate) fn end(
        &mut self,
        mut ticket: Ticket,
        outcome: Outcome,
        (began, now): (Moment, Moment),
        timeout: Option<Span>,
    ) -> Judgement {
        let (took, is_adaptive) = (now.span_since(began), self.config.adaptive());
        let began = ticket.shape.map_or(began, |_| ticket.stamp);
        let age = now.span_since(began);
        if let Some(shape) = ticket.shape {
            self.end_stream(&mut ticket, shape, outcome, now);
        }
        if ticket.is_watched {
            self.running.remove(ticket.stamp);
        }
        if ticket.is_trial && ticket.role != Role::Borrower && ticket.generation == self.generation
        {
            self.trials.release(ticket.stamp);
        }
        let slow = self.config.slow_call().is_some_and(|limit| took.duration() > limit);
        // Whether it failed, if it counts at all.
        let (failed, is_for_window) = match outcome {
            Outcome::Success => (Some(false), true),
            Outcome::Ignored => (is_adaptive.then_some(false), false),
            Outcome::ReadEnough => (Some(false), false),
            // Where every reader leaves, no trial would ever pass otherwise.
            Outcome::LeftQuiet if self.phase.is_tripped() && !self.trials.must_end => {
                (Some(false), false)
            }
            Outcome::LeftQuiet | Outcome::LostRace => (None, false),
            Outcome::ClientTimeout
                if is_adaptive && Some(age) < self.usual.time && self.streams.may_take(took) =>
            {
                (None, false)
            }
            Outcome::Failure | Outcome::Timeout | Outcome::ClientTimeout => (Some(true), true),
            Outcome::Dropped | Outcome::OutOfTime => self.judge_drop(ticket, took, timeout, now),
        };
        let sample = failed.map(|failed| Sample { failed, slow: slow && is_for_window });
        let it = Judgement { sample, is_for_window, outcome, began, now };
        if it.has_succeeded() || outcome == Outcome::Ignored {
            self.hear(ticket, age, it.has_succeeded(), now);
        } else if it.has_failed() {
            self.learn_from_failure(ticket, age, !is_for_window);
        } else if outcome == Outcome::LostRace && ticket.role != Role::Retry {
            // The call would have taken longer still.
            self.usual.learn(age.max(self.usual.time.unwrap_or(age)), now);
        }
        it
    }

    /// Takes an answer: a success, or an ignored error.
    #[inline(always)]
    fn hear(&mut self, ticket: Ticket, took: Span, is_success: bool, now: Moment) {
        // The rules would never have seen it, so they learn nothing from it.
        if ticket.role == Role::Shadow {
            return;
        }
        if is_success {
            self.newest_success = self.newest_success.max(ticket.stamp);
        }
        // Neither an answer from a cache nor the stragglers in an outage say how long calls take.
        let is_newest = ticket.stamp > self.silence.heard;
        if is_success && ticket.has_waited && (is_newest || !self.phase.is_tripped()) {
            self.usual.learn(took, now);
            if is_newest && self.admits_every_call() {
                self.stretch.add(took, ticket.stamp.span_since(self.silence.heard));
            }
        }
        if is_newest {
            self.silence.answer(ticket.stamp, self.usual.overdue_after);
        }
        if ticket.generation != self.generation {
            self.take_back(took, is_newest, now);
        } else if !ticket.is_watched {
            self.running.note_ended();
        }
    }

    #[inline(never)]
    fn learn_from_failure(&mut self, ticket: Ticket, age: Span, was_given_up: bool) {
        let time = age.min(self.silence.stuck_after());
        if self.onset.as_ref().is_some_and(|it| ticket.stamp >= it.first_failure) {
            // The quickest failures open it, but a trial has to outlive the slowest.
            self.failure_time.raise(time);
        } else if ticket.generation == self.generation
            && (self.ramp.is_none() || self.proof().is_some())
        {
            self.failure_time.mix(time);
        }
        if ticket.is_watched && (was_given_up || age >= self.silence.limit) {
            self.silence.give_up(ticket.stamp);
        }
    }

    /// Counts the `successes` of calls that were nested in an attempt, and then `own` for itself.
    /// `is_alone` says that it is a first attempt, and that no nested call has counted in its place.
    /// `wait` is what the server asked for.
    #[inline]
    pub(crate) fn record(
        &mut self,
        ticket: Ticket,
        (successes, own): (u8, Option<Sample>),
        is_alone: bool,
        Judgement { sample, is_for_window, outcome, began, now }: Judgement,
        wait: Option<ServerWait>,
    ) {
        for _ in 0..successes {
            if ticket.generation == self.generation {
                self.count(Sample::GOOD, true, began, now);
            }
        }
        match own.or(sample.filter(|_| is_alone && !is_for_window)) {
            _ if ticket.generation != self.generation => {}
            Some(sample) => {
                if sample.failed {
                    self.note_failure(ticket, outcome, wait, now);
                }
                self.count(sample, own.is_some(), began, now);
            }
            None if is_alone && matches!(outcome, Outcome::Dropped | Outcome::Failure) => {
                self.make_room_for_a_fan_out(began, now)
            }
            None => {}
        }
    }

    #[inline(never)]
    fn note_failure(
        &mut self,
        ticket: Ticket,
        outcome: Outcome,
        wait: Option<ServerWait>,
        now: Moment,
    ) {
        let counts = if self.phase.is_tripped() { self.trials.counts } else { self.window.counts };
        if counts.failed == 0 && self.streak == 0 {
            self.failures = Failures::default();
        }
        let (error, abandoned) =
            (outcome == Outcome::Failure, matches!(outcome, Outcome::Dropped | Outcome::OutOfTime));
        let causes = Causes { error, abandoned, timeout: !error && !abandoned };
        let is_overdue =
            ticket.is_watched && now.plus(SAME_TIME) >= ticket.stamp.after(self.silence.limit);
        self.failures.note(causes, ticket.stamp, is_overdue.then_some(ticket.number));
        self.history.throttle.note_failure(wait, self.streak == 0, now);
    }

    /// `try_join_all` drops the calls that were admitted as soon as one is refused. If that leaves
    /// none running, a recovering breaker would never hear of an outcome, so it admits more.
    fn make_room_for_a_fan_out(&mut self, began: Moment, now: Moment) {
        if now > self.trials.refused.plus(TOGETHER) || !self.config.adaptive() {
            return;
        }
        let are_gone = self.running.calls == 0
            || now <= began.plus(TOGETHER)
                && self.running.between(now.minus(TOGETHER), Moment::NEVER) == 0;
        match &mut self.ramp {
            Some(ramp) if are_gone => ramp.double_limit(),
            None if self.phase == State::HalfOpen && self.trials.out == 0 => {
                self.trials.doublings += 1
            }
            _ => return,
        }
        self.trials.refused = Moment::LONG_AGO;
    }
}
