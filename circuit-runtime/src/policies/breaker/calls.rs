//! What the breaker makes of the end of a call.

use std::time::Duration;

use super::decisions::Entry;
use super::window::Sample;
use super::{Machine, Role, Ticket, drops, streams};
use crate::base::reason::Causes;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::options::Opt;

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
    Impatient,
    /// A stream, by a reader who had what it wanted.
    Finished,
    /// A stream that may be quiet by nature, by its reader.
    Left,
    /// Because the other attempt of a hedged call has answered.
    Lost,
}

/// What an ended attempt counts as, before it is recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Judgement {
    /// What it is to the window.
    pub(crate) sample: Option<Sample>,
    /// What it is to a recovery, if it is nothing to the window.
    sign: Option<Sample>,
    causes: Causes,
    outcome: Outcome,
    began: Moment,
    now: Moment,
}

impl Judgement {
    /// Whether it failed, or its caller gave up on it.
    pub(crate) fn has_failed(&self) -> bool {
        self.causes != Causes::default()
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Success | Outcome::Finished)
    }
}

impl Machine {
    /// Frees an ended attempt's slot and learns from it. [`Self::record`] then counts it.
    #[inline]
    pub(crate) fn end(
        &mut self,
        ticket: Ticket,
        outcome: Outcome,
        (began, now): (Moment, Moment),
        timeout: Option<Span>,
    ) -> Judgement {
        let took = now.span_since(began);
        let age = if ticket.flow.is_some() { self.end_stream(ticket, outcome, now) } else { took };
        if ticket.is_watched {
            self.running.remove(ticket.stamp);
        }
        if ticket.role == Role::Trial && ticket.generation == self.generation {
            self.trials.release(ticket.stamp);
        }
        let slow = self.config.slow_call().is_some_and(|limit| took.duration() > limit);
        let (sample, causes) = (Some(Sample { failed: false, slow }), Causes::default());
        let began = if ticket.flow.is_some() { ticket.stamp } else { began };
        let judgement = Judgement { sample, sign: None, causes, outcome, began, now };
        if outcome != Outcome::Success {
            return self.end_otherwise(ticket, judgement, took, timeout);
        }
        self.hear(ticket, age, true, now);
        judgement
    }

    /// For a stream, `took` leaves out the time in which it was yielding.
    #[inline(never)]
    fn end_otherwise(
        &mut self,
        ticket: Ticket,
        success: Judgement,
        took: Span,
        timeout: Option<Span>,
    ) -> Judgement {
        let Judgement { outcome, began, now, .. } = success;
        let (age, is_adaptive) = (now.span_since(began), self.config.adaptive());
        let failure = success.sample.map(|it| Sample { failed: true, ..it });
        let mut it = Judgement { sample: None, ..success };
        match outcome {
            Outcome::Success | Outcome::Ignored => {
                self.hear(ticket, age, false, now);
                it.sign = is_adaptive.then_some(Sample::GOOD);
            }
            Outcome::Finished => {
                self.hear(ticket, age, true, now);
                it.sign = Some(Sample::GOOD);
            }
            // The call would have taken longer still.
            Outcome::Lost if ticket.role != Role::Retry => {
                self.usual.learn(age.max(self.usual.time().unwrap_or(age)), now)
            }
            Outcome::Lost => {}
            // Where every reader leaves, no trial would ever pass otherwise.
            Outcome::Left => {
                it.sign =
                    (self.phase.is_tripped() && !self.streams.must_end).then_some(Sample::GOOD)
            }
            Outcome::Impatient
                if is_adaptive && Some(age) < self.usual.time() && self.streams.may_take(took) => {}
            Outcome::Failure => (it.sample, it.causes.error) = (failure, true),
            Outcome::Timeout | Outcome::Impatient => {
                (it.sample, it.causes.timeout) = (failure, true)
            }
            Outcome::Dropped | Outcome::OutOfTime => {
                let has_passed =
                    |limit: Option<Duration>| limit.is_some_and(|it| took.duration() >= it);
                let is_fixed = !is_adaptive || self.config.states(Opt::AbandonedAfter);
                let fixed = self.config.abandoned_after();
                if has_passed(self.config.slow_call()) || is_fixed && has_passed(fixed) {
                    it.sample = failure;
                } else if !is_fixed {
                    let is_late =
                        drops::is_late(took, &self.usual, timeout.map(Span::duration).or(fixed));
                    let is_timeout = ticket.is_watched
                        && took >= self.silence.limit
                        && self.drops.is_timeout(age, &self.running, now);
                    (it.sample, it.sign) =
                        (failure.filter(|_| is_timeout), failure.filter(|_| is_late));
                }
                it.causes.abandoned = it.sample.or(it.sign).is_some();
            }
        }
        let time = age.min(self.silence.stuck_after());
        if it.has_failed() && ticket.generation != self.generation {
            // The quickest failures open it. The calls that began with them show how long others take.
            if ticket.role != Role::Spared
                && self.onset.as_ref().is_some_and(|it| began >= it.first_failure)
            {
                self.failure_time.raise(time);
            }
        } else if it.has_failed() {
            // A trial has to outlive the slowest of an outage's failures, not only the latest.
            if self.phase.is_tripped() {
                self.failure_time.raise(time);
            } else if self.ramp.is_none() || self.proof().is_some() {
                self.failure_time.mix(time);
            }
            if ticket.is_watched && (it.sign.is_some() || age >= self.silence.limit) {
                self.silence.give_up(ticket.stamp);
            }
        }
        it
    }

    /// Takes an answer: a success, or an ignored error.
    #[inline(always)]
    pub(super) fn hear(&mut self, ticket: Ticket, took: Span, is_success: bool, now: Moment) {
        // The rules would never have seen it, so they learn nothing from it.
        if ticket.role == Role::Spared {
            return;
        }
        // One that never waited, as from a cache, says nothing of how long the dependency takes.
        if is_success && ticket.has_waited && !(ticket.flow.is_some() && streams::is_endless(took))
        {
            self.usual.learn(took, now);
            if ticket.stamp > self.silence.heard && self.admits_every_call() {
                self.stretch.add(took, ticket.stamp.span_since(self.silence.heard));
            }
        }
        let is_newest = self.silence.answer(ticket.stamp, self.usual.overdue_after());
        if ticket.generation != self.generation {
            self.take_back(took, is_newest, now);
        } else if !ticket.is_watched {
            self.running.note_ended();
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
        Judgement { sample, sign, causes, outcome, began, now }: Judgement,
        wait: Option<Span>,
    ) {
        if let Some(intake) = self.intake.as_mut().filter(|_| ticket.role == Role::TakenIn) {
            intake.calls = intake.calls.saturating_sub(1);
            sample
                .or(sign)
                .inspect(|&it| intake.ramp.record(&self.config, it, now.span_since(began)));
        }
        let overdue =
            (ticket.is_watched && now >= began.after(self.silence.limit)).then_some(ticket.number);
        let entry = |sample, is_for_window| Entry {
            sample,
            is_for_window,
            causes,
            overdue,
            wait,
            began,
            now,
        };
        let last =
            own.map(|it| entry(it, true)).or(sign.filter(|_| is_alone).map(|it| entry(it, false)));
        for _ in 0..successes {
            if ticket.generation == self.generation {
                self.count(entry(Sample::GOOD, true));
            }
        }
        match last {
            _ if ticket.generation != self.generation => {}
            Some(entry) => self.count(entry),
            None if is_alone && matches!(outcome, Outcome::Dropped | Outcome::Failure) => {
                self.make_room_for_a_fan_out(began, now);
            }
            None => {}
        }
    }

    /// `try_join_all` drops the calls that were admitted as soon as one is refused. If that leaves
    /// none running, a recovering breaker would never hear of an outcome, so it admits more.
    fn make_room_for_a_fan_out(&mut self, began: Moment, now: Moment) {
        if now > self.last_refusal.plus(TOGETHER) || !self.config.adaptive() {
            return;
        }
        let are_gone = self.running.calls() == 0
            || now <= began.plus(TOGETHER)
                && self.running.between(now.minus(TOGETHER), Moment::NEVER) == 0;
        match &mut self.ramp {
            Some(ramp) if are_gone => ramp.double_limit(),
            None if self.phase == State::HalfOpen && self.trials.out == 0 => {
                self.trials.doublings += 1
            }
            _ => return,
        }
        self.last_refusal = Moment::LONG_AGO;
    }
}
