//! Has the breaker judge how an attempt has ended, and tells each policy.

use super::Policies;
use super::breaker::{Judgement, Outcome, Role, ServerWait, Ticket};
use super::concurrency::Slot;
use super::grade::Grade;
use super::pass::{Holding, Pass};
use super::priority::Rank;
use crate::base::time::{Moment, Span};

/// What an attempt says of its own end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    /// For a stream, this leaves out the time in which it was yielding.
    pub(crate) started: Moment,
    /// The longest that it could have run.
    pub(crate) longest: Option<Span>,
    /// The nearest deadline around it, or `Moment::NEVER`.
    pub(crate) deadline: Moment,
    pub(crate) wait: Option<ServerWait>,
    /// It is a healthy answer that says no.
    pub(crate) is_rejection: bool,
    /// The server has said that it limits the caller's rate.
    pub(crate) is_throttled: bool,
    /// What it took from the rate, if it has certainly sent nothing.
    pub(crate) unused_cost: u64,
    /// It began inside another attempt on the same circuit.
    pub(crate) is_nested: bool,
    /// Its function has `wait_while_open`.
    pub(crate) is_patient: bool,
}

/// What the policies have made of an attempt, for the metrics and the log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effects {
    pub(crate) judgement: Judgement,
    pub(crate) grade: Grade,
    /// The usual time, or one of the limits, has changed.
    pub(crate) has_learned: bool,
    /// It has begun a pause.
    pub(crate) has_paused: bool,
}

impl Policies {
    /// Counts an attempt that has ended, and frees its slot. `outer` is the attempt around it, if that still runs.
    #[inline(always)]
    pub(crate) fn end(
        &mut self,
        pass: &mut Pass,
        holding: &Holding,
        outer: Option<&mut Holding>,
        ending: Ending,
        now: Moment,
    ) -> Effects {
        let Ending { outcome, started, longest, wait, .. } = ending;
        let learned = self.breaker.learned_times();
        let was_ramping = self.breaker.is_ramping();
        let could_pause = wait.is_some() && self.breaker.pause().is_none();
        pass.ticket.hides_a_failure = holding.nested.failed;
        // To say no often takes no work, so its time does not show how long the work takes.
        pass.ticket.is_timed &= !ending.is_rejection || outcome != Outcome::Success;
        let judgement = self.breaker.end(&mut pass.ticket, outcome, started, now, longest);
        let grade = judgement.grade(ending.is_rejection);
        if grade.is_an_answer() && !holding.nested.failed {
            self.breaker.journal_mut().note_answer();
        }
        if let Some(record) = &mut self.record {
            record.end(pass.stamp, grade, now.span_since(started), now);
        }
        if holding.rank != Rank::Untracked
            && let Some(priority) = &mut self.priority
        {
            // The failure of a nested call is left to the call around it, so that it counts once.
            let grade =
                if ending.is_nested && grade.is_a_failure() { Grade::Nothing } else { grade };
            if ending.is_throttled && holding.rank == Rank::Low {
                priority.note_throttling(pass.stamp, now);
            }
            priority.end(holding.rank, pass.stamp, grade, now.span_since(started), now);
        }
        if ending.deadline != Moment::NEVER && grade.is_an_answer() {
            self.note_allowance(ending.deadline.span_since(started), now);
        }
        if ending.is_patient && grade.is_an_answer() {
            self.repeats.get_or_insert_default().company.note_answer(now.span_since(started));
        }
        if !pass.ticket.is_repeat() {
            self.budget.note_call(now);
        } else if holding.is_paid_for
            && grade.is_an_answer()
            && let Some(percent) = self.breaker.config().retry_budget()
        {
            self.budget.note_success(percent);
        }
        if ending.unused_cost > 0 {
            self.refund(ending.unused_cost, now);
        }
        self.count(&pass.ticket, holding, outer, &judgement, wait);
        Effects {
            judgement,
            grade,
            has_learned: was_ramping
                || holding.rank == Rank::Low
                || learned != self.breaker.learned_times(),
            has_paused: could_pause && self.breaker.pause().is_some(),
        }
    }

    /// Has the breaker count the attempt, or the calls that were nested in it.
    #[inline(always)]
    fn count(
        &mut self,
        ticket: &Ticket,
        holding: &Holding,
        mut outer: Option<&mut Holding>,
        judgement: &Judgement,
        wait: Option<ServerWait>,
    ) {
        let mut outcomes = holding.nested.outcomes(judgement.sample());
        let is_retry = ticket.role == Role::Retry;
        // Only a first attempt enters the window, so that retries cannot open the breaker.
        outcomes.own.take_if(|_| is_retry || !self.breaker.is_current(ticket));
        self.release(holding, outer.as_deref_mut());
        if let Some(outer) = outer {
            outer.nested.note(judgement.sample(), holding.nested);
            // A trial's outcome is what the breaker is waiting for, so it is never held back.
            if outer.generation == ticket.generation && !ticket.is_trial {
                outcomes = outer.nested.hold(outcomes);
            }
        }
        let is_alone = !is_retry && !holding.nested.counted;
        self.breaker.record(ticket, outcomes, is_alone, judgement, wait);
    }

    /// An attempt has been answered whose deadline `allowed` it this long.
    pub(crate) fn note_allowance(&mut self, allowed: Span, now: Moment) {
        self.breaker.note_allowance(allowed, now);
    }

    /// A call inside the attempt is queueing for a limit, so the attempt's silence is no sign of a hang.
    pub(crate) fn stop_watching(&mut self, pass: &mut Pass) {
        self.breaker.unwatch(&mut pass.ticket);
    }

    /// Gives back the slot of an attempt that has ended.
    #[inline]
    pub(crate) fn release(&mut self, ended: &Holding, outer: Option<&mut Holding>) {
        if ended.slot != Slot::Uncounted || ended.is_lent {
            self.give_back(ended, outer);
        }
    }

    #[inline(never)]
    fn give_back(&mut self, ended: &Holding, outer: Option<&mut Holding>) {
        let lent = ended.loan.filter(|_| ended.is_lent);
        let slot = lent.map_or(ended.slot, |loan| self.slots.end_loan(loan, ended.slot));
        match outer.filter(|it| it.is_lent && it.loan.map(Slot::Borrowed) == Some(slot)) {
            Some(lender) => lender.is_lent = false,
            None => self.slots.release(slot, self.breaker.config(), &mut self.queue.to_wake),
        }
        if let Slot::Borrowed(loan) = slot {
            self.queue.wake_borrower(loan);
        }
    }
}

#[cfg(feature = "stream")]
impl Policies {
    /// An attempt has answered with a stream. Returns whether that is expected to end.
    pub(crate) fn open_stream(
        &mut self,
        pass: &mut Pass,
        holding: &Holding,
        shape: super::breaker::Shape,
        now: Moment,
    ) -> bool {
        self.breaker.journal_mut().note_answer();
        // A nested attempt is watching the same stream.
        if holding.nested.has_stream {
            self.breaker.unwatch(&mut pass.ticket);
            return false;
        }
        self.breaker.open_stream(&mut pass.ticket, shape, now)
    }

    /// The stream's reader has begun to wait, or has been given an item.
    pub(crate) fn follow_stream(&mut self, pass: &mut Pass, is_waiting: bool, now: Moment) {
        self.breaker.follow_stream(&mut pass.ticket, is_waiting, now);
    }
}
