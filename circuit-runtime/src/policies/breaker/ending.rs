//! What the breaker makes of the end of a call.

use std::time::Duration;

use super::phase::Phase;
use super::rush::SHORTEST_CALL;
use super::ticket::Weight;
use super::window::Sample;
use super::{Blame, Judgement, Machine, Outcome, Role, ServerWait, Shape, Ticket};
use crate::base::reason::Causes;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::policies::caps;
use crate::policies::nesting::Outcomes;

/// A call that ends within this time after another was refused is taken to have ended because of that refusal.
const TOGETHER: Duration = Duration::from_millis(5);
impl Machine {
    /// Frees an ended attempt's slot and learns from it. [`Self::record`] then counts it. A stream's
    /// `began` leaves out the time in which it was yielding. `timeout` is the longest that it could run.
    #[inline(always)]
    pub(crate) fn end(
        &mut self,
        ticket: &mut Ticket,
        outcome: Outcome,
        began: Moment,
        now: Moment,
        timeout: Option<Span>,
    ) -> Judgement {
        let took = now.span_since(began);
        let began = ticket.shape.map_or(began, |_| ticket.stamp);
        let age = now.span_since(began);
        if let Some(shape) = ticket.shape {
            self.end_stream(ticket, shape, outcome, now);
        }
        self.calls.end(ticket);
        if ticket.is_trial
            && ticket.role != Role::Borrower
            && self.is_current(ticket)
            && let Some(down) = self.phase.down_mut()
        {
            down.trials_mut().release(ticket.stamp);
        }
        let weight = self.weigh(ticket, outcome, took, age, timeout, now);
        let judgement = Judgement { weight, outcome, began, now };
        if judgement.has_succeeded() || outcome == Outcome::Ignored {
            self.hear(ticket, age.min(Span::new(caps::ANSWER)), judgement.has_succeeded(), now);
        } else if judgement.has_failed() {
            self.learn_from_failure(ticket, age, judgement.sample().is_none(), now);
        } else if outcome == Outcome::LostRace
            && !matches!(ticket.role, Role::Retry | Role::Background)
        {
            self.calls.learn_from_a_lost_race(age.min(Span::new(caps::ANSWER)), now);
        }
        judgement
    }

    /// Notes whose failure an attempt's was, and returns whether it is one of the few to be looked at for people.
    #[inline(never)]
    pub(crate) fn blame(&mut self, blame: Blame, now: Moment) -> bool {
        let (is_unwell, is_news) = (self.is_unwell(), self.journal.has_news());
        let symptoms = self.journal.symptoms_mut();
        symptoms.note_failure(blame, now);
        symptoms.take_a_look(blame, is_unwell, is_news, now)
    }

    /// A call has been answered whose deadline `allowed` it this long.
    pub(crate) fn note_allowance(&mut self, allowed: Span, now: Moment) {
        self.calls.note_allowance(allowed, now);
    }

    /// Decides what an outcome counts as. `took` is how long the call kept its caller waiting, and `age` is the
    /// time since it began. The two differ only for a stream.
    #[inline(always)]
    fn weigh(
        &mut self,
        ticket: &Ticket,
        outcome: Outcome,
        took: Span,
        age: Span,
        timeout: Option<Span>,
        now: Moment,
    ) -> Weight {
        let slow = self.rules.is_slow(took);
        let passes_a_trial = Weight::ForRecovery(Sample::GOOD);
        match outcome {
            Outcome::Success => Weight::Full(Sample { slow, ..Sample::GOOD }),
            Outcome::Ignored if self.rules.overlaps_trials => passes_a_trial,
            // A reader who leaves a quiet stream passes the trial. Subscriptions always end this way, so otherwise
            // none of their trials might ever pass.
            Outcome::LeftQuiet
                if self.phase.down().is_some_and(|it| !it.trials().streams_must_end()) =>
            {
                passes_a_trial
            }
            Outcome::Ignored | Outcome::LeftQuiet | Outcome::LostRace | Outcome::Limited => {
                Weight::Nothing
            }
            Outcome::ClientTimeout
                if self.rules.watches_calls && self.calls.was_cut_short(took, age) =>
            {
                Weight::Nothing
            }
            // A body of known length is of no use without its end, so it always counts.
            Outcome::Failure
                if self.rules.watches_calls
                    && ticket.shape.is_some_and(|it| it != Shape::Bounded)
                    && !self.calls.counts_a_cut(age, now) =>
            {
                Weight::Nothing
            }
            Outcome::Failure | Outcome::Timeout | Outcome::ClientTimeout => {
                // A stream that breaks has wasted all the time that it ran for.
                let is_quick = outcome == Outcome::Failure
                    && ticket.shape.is_none()
                    && !self.calls.is_slow_failure(age, self.recovery.have_answers_slowed());
                Weight::Full(Sample {
                    failed: true,
                    slow,
                    ordinary: is_quick && self.rules.tolerates_errors,
                })
            }
            Outcome::Dropped | Outcome::OutOfTime if ticket.role == Role::Background => {
                Weight::Nothing
            }
            Outcome::OutOfTime if self.rules.watches_calls && self.calls.was_hasty(took, now) => {
                Weight::Nothing
            }
            Outcome::Dropped | Outcome::OutOfTime => {
                self.calls.weigh_drop(ticket, &self.config, &self.rules, took, timeout, now)
            }
        }
    }

    /// Takes an answer: a success, or an ignored error.
    #[inline(always)]
    fn hear(&mut self, ticket: &Ticket, took: Span, is_success: bool, now: Moment) {
        if ticket.role.is_unseen() {
            return;
        }
        if self.phase.down().is_some() && took >= self.calls.hung_after() {
            self.recovery.note_late_answer(now);
        }
        // The stragglers that still succeed in an outage do not say how long calls take.
        let is_newest = self.calls.is_newest(ticket);
        if is_success && ticket.is_timed && (is_newest || self.phase.down().is_none()) {
            let gap = self.calls.learn(ticket, took, now);
            if is_newest && self.admits_every_call() {
                self.recovery.note_answer(took, gap);
            }
        }
        self.calls.hear(ticket, is_success, self.is_current(ticket), now);
        if !self.is_current(ticket) {
            self.take_back_a_hang(took, is_newest, now);
        }
    }

    #[inline(never)]
    fn learn_from_failure(&mut self, ticket: &Ticket, age: Span, gave_up: bool, now: Moment) {
        let time = ticket.shape.map_or(age, |_| age.min(Span::new(caps::BREAKING)));
        self.was_failure_real = ticket.is_timed && age.duration() >= SHORTEST_CALL;
        // A ramp raises the load until the server queues calls, so its failures may be unusually slow. Learn from
        // them only while failures are still far quicker than answers.
        let is_typical = self.recovery.ramp().is_none() || self.outlives_failures_after().is_some();
        if self.phase.down().is_some_and(|it| ticket.stamp >= it.first_failure()) {
            self.calls.raise_failure_time(time);
        } else if self.is_current(ticket) && is_typical {
            self.calls.average_failure_time(time);
        } else if !self.is_current(ticket)
            && !ticket.role.is_unseen()
            && self.phase.closed().is_some()
        {
            self.calls.review_a_mistake(Some(age), now);
        }
        if !ticket.role.is_unseen() {
            self.calls.note_unanswered(ticket, age, gave_up);
        }
    }

    /// Counts the outcomes of an attempt that has ended: first the `successes` of the calls nested in it, and then
    /// its `own` outcome. `is_alone` says that this was a first attempt, and that no nested call has counted in its
    /// place. `wait` is the wait that the server asked for.
    #[inline(always)]
    pub(crate) fn record(
        &mut self,
        ticket: &Ticket,
        Outcomes { successes, own }: Outcomes,
        is_alone: bool,
        &Judgement { weight, outcome, began, now }: &Judgement,
        wait: Option<ServerWait>,
    ) {
        if successes > 0 {
            self.count_successes(ticket, successes, began, now);
        }
        if !self.is_current(ticket) {
            return;
        }
        let (weight, sample) = match (own, weight) {
            (Some(sample), _) if ticket.is_repeat() => (Weight::ForRecovery(sample), sample),
            (Some(sample), _) => (Weight::Full(sample), sample),
            (None, Weight::ForRecovery(sample)) if is_alone => (weight, sample),
            (None, _) => {
                if is_alone && matches!(outcome, Outcome::Dropped | Outcome::Failure) {
                    self.make_room_for_a_fan_out(began, now);
                } else if ticket.is_repeat() && matches!(weight, Weight::Full(it) if it.failed) {
                    self.judge_again(ticket.repeat, now);
                }
                return;
            }
        };
        if sample.failed {
            self.note_failure(ticket, outcome, wait, now);
        }
        self.count(weight, began, now);
        if sample.failed && ticket.shape.is_some() {
            self.judge_broken_streams(began, now);
        }
    }

    #[inline(never)]
    fn count_successes(&mut self, ticket: &Ticket, successes: u8, began: Moment, now: Moment) {
        for _ in 0..successes {
            if self.is_current(ticket) {
                self.count(Weight::Full(Sample::GOOD), began, now);
            }
        }
    }

    #[inline(never)]
    fn note_failure(
        &mut self,
        ticket: &Ticket,
        outcome: Outcome,
        wait: Option<ServerWait>,
        now: Moment,
    ) {
        let (error, abandoned) =
            (outcome == Outcome::Failure, matches!(outcome, Outcome::Dropped | Outcome::OutOfTime));
        let causes = Causes { error, abandoned, timeout: !error && !abandoned };
        match &mut self.phase {
            Phase::Closed(closed) => {
                closed.note_failure(
                    causes,
                    ticket.stamp,
                    now,
                    self.calls.number_if_overdue(ticket, now),
                );
            }
            Phase::Down(down) => down.trials_mut().note_failure(causes, ticket.shape.is_some()),
            Phase::ForcedOpen | Phase::Bypassed => {}
        }
        let follows_success = self.phase.closed().is_none_or(|it| it.streak() == 0);
        self.throttle.note_failure(wait, follows_success, now);
    }

    /// `try_join_all` drops the calls that were admitted as soon as one is refused. If that leaves
    /// none running, a recovering breaker would never hear of an outcome, so it admits more.
    #[inline(never)]
    fn make_room_for_a_fan_out(&mut self, began: Moment, now: Moment) {
        let (since, running) = (now.minus(TOGETHER), self.calls.running());
        if let Some(ramp) = self.recovery.ramp_mut() {
            if running.calls() == 0 || began >= since && running.between(since, Moment::NEVER) == 0
            {
                ramp.make_room_for_a_fan_out(since);
            }
        } else if let Some(down) = self.phase.down_mut()
            && down.state() == State::HalfOpen
        {
            down.trials_mut().make_room_for_a_fan_out(since, self.rules.cancellations_to_double);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;
    use crate::policies::grade::Grade;

    #[test]
    fn a_clients_timeout_that_is_excused_is_no_failure_to_any_policy() {
        let mut machine = Machine::new(Default::default(), at(0));
        let mut grade = |outcome: Outcome, began: i64, ended: i64| {
            let mut ticket =
                Ticket { is_timed: true, ..machine.admit(Role::First, None, at(began)) };
            machine.end(&mut ticket, outcome, at(began), at(ended), None).grade(false)
        };
        assert_eq!(grade(Outcome::Success, 0, 5_000), Grade::Success);
        assert_eq!(grade(Outcome::ClientTimeout, 5_000, 5_020), Grade::Left);
        assert_eq!(grade(Outcome::ClientTimeout, 6_000, 20_000), Grade::TimedOut);
    }
}
