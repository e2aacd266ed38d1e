//! The state machine of a call: `fallback( retry( admission( timeout( body ))))`.
//!
//! Every way of calling drives it with the same loop:
//!
//! ```text
//! loop {
//!     match call.step() {
//!         Step::Wait => call.wait(),
//!         Step::Refused => break call.refused(),
//!         Step::Run => {
//!             let ran = call.run(body);
//!             let verdict = call.judge(ran, ..);
//!             if let Some(verdict) = call.settle(verdict, ..) { break verdict }
//!         }
//!     }
//! }
//! ```

use std::borrow::Borrow;

use super::attempt::Attempt;
use super::context;
use super::plan::Plan;
use super::verdict::{Failure, Verdict};
use crate::base::error::{CallError, CircuitError, CircuitErrorKind, Refusal};
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::policies::breaker::Outcome;
use crate::telemetry::Count;

/// What the driver of a call does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the body, and pass its result to [`Call::judge`].
    Run,
    /// Wait, and ask again.
    Wait,
    /// The call is over: [`Call::refused`] has its verdict.
    Refused,
}

/// The body ran out of time, and was dropped.
#[derive(Debug)]
pub struct TimedOut;

#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    /// It holds nothing.
    Idle,
    /// The body or a predicate is running, so a drop can only be a panic in one of them.
    Running,
    /// The body is waiting, and the caller has control.
    Suspended,
    /// Before a retry.
    Pausing {
        until: Moment,
    },
    Refused(Refusal),
}

/// One call, with all its attempts. Each is accounted for exactly once, however it ends.
#[derive(Debug)]
pub struct Call<B: Borrow<Breaker>> {
    pub(super) breaker: B,
    pub(super) plan: Plan,
    pub(super) stage: Stage,
    pub(super) attempt: Attempt,
    retried: u32,
}

impl<B: Borrow<Breaker>> Call<B> {
    /// A call that has not asked for admission yet.
    #[inline(always)]
    pub fn new(breaker: B, plan: Plan) -> Self {
        Self { breaker, plan, stage: Stage::Idle, attempt: Attempt::NONE, retried: 0 }
    }

    /// Says what to do next.
    #[inline(always)]
    pub fn step(&mut self) -> Step {
        match self.stage {
            Stage::Idle => {}
            Stage::Running | Stage::Suspended => return Step::Run,
            Stage::Pausing { .. } => return Step::Wait,
            Stage::Refused(_) => return Step::Refused,
        }
        if let Err(refusal) = self.attempt.begin(self.breaker.borrow(), &self.plan) {
            self.refuse(refusal);
            return Step::Refused;
        }
        self.stage = Stage::Running;
        Step::Run
    }

    #[inline]
    pub(crate) fn refuse(&mut self, refusal: Refusal) {
        let breaker = self.breaker.borrow();
        self.stage = Stage::Refused(refusal);
        context::with_enclosing(breaker.circuit(), |outer| outer.nested.note_refusal());
        self.count(match refusal {
            Refusal::Open(_) => Count::RejectedOpen,
            Refusal::Ramp => Count::RejectedRamp,
            Refusal::Full => Count::RejectedFull,
        });
    }

    /// The verdict after [`Step::Refused`].
    #[inline]
    pub fn refused<T, E>(&self) -> Verdict<T, E> {
        Verdict::Failed(Failure { why: CallError::Circuit(self.refusal()), value: None })
    }

    #[inline]
    pub(crate) fn refusal(&self) -> CircuitError {
        let Stage::Refused(refusal) = self.stage else { unreachable!("the call was not refused") };
        let (kind, wait) = refusal.kind_and_wait();
        self.breaker.borrow().error(kind, wait)
    }

    /// Asks the predicates, and ends the attempt as they say.
    #[inline(always)]
    pub fn judge<T, E>(
        &mut self,
        ran: Result<Result<T, E>, TimedOut>,
        ignore: impl FnOnce(&E) -> bool,
        failure_if: impl FnOnce(&Result<T, E>) -> bool,
    ) -> Verdict<T, E> {
        let outcome = match &ran {
            Err(TimedOut) => Outcome::Timeout,
            Ok(result) if result.as_ref().is_err_and(ignore) => Outcome::Ignored,
            Ok(result) if failure_if(result) => Outcome::Failure,
            Ok(_) => Outcome::Success,
        };
        self.end_attempt(outcome);
        let ours = |kind| CallError::Circuit(self.breaker.borrow().error(kind, None));
        let (why, value) = match ran {
            Ok(result) if outcome != Outcome::Failure => return Verdict::Passed(result),
            Ok(Ok(value)) => (ours(CircuitErrorKind::BadValue), Some(value)),
            Ok(Err(error)) => (CallError::Failed(error), None),
            Err(TimedOut) => (ours(CircuitErrorKind::TimedOut), None),
        };
        Verdict::Failed(Failure { why, value })
    }

    /// Gives the verdict back if it ends the call. After `None`, the call goes on to a retry.
    #[inline(always)]
    pub fn settle<T, E>(
        &mut self,
        verdict: Verdict<T, E>,
        retry_if: impl FnOnce(&CallError<E>) -> bool,
    ) -> Option<Verdict<T, E>> {
        let Verdict::Failed(failure) = &verdict else { return Some(verdict) };
        let Some(pause) = self.plan.retries.pause(self.retried) else { return Some(verdict) };
        if self.attempt.is_trial()
            || self.breaker.borrow().state().refuses_all()
            || !retry_if(&failure.why)
        {
            return Some(verdict);
        }
        self.stage = Stage::Pausing { until: Moment::now().plus(pause) };
        None
    }

    /// Counts the result of the fallback.
    #[inline]
    pub fn fell_back<T, E>(&self, result: Result<T, E>) -> Result<T, E> {
        self.count(if result.is_ok() { Count::FallbackOk } else { Count::FallbackError });
        result
    }

    /// When the call's present wait is over.
    pub(super) fn waits_until(&self) -> Option<Moment> {
        if let Stage::Pausing { until } = self.stage { Some(until) } else { None }
    }

    pub(super) fn end_wait(&mut self) {
        self.stage = Stage::Idle;
        self.retried += 1;
        self.count(Count::Retry);
    }

    /// When the running attempt is out of time.
    #[inline]
    pub(super) fn time_limit(&self) -> Option<Moment> {
        Some(self.attempt.started?.plus(self.plan.timeout?.duration()))
    }

    /// Gives control back to the caller while the attempt goes on.
    #[inline]
    pub(crate) fn suspend(&mut self) {
        self.stage = Stage::Suspended;
        self.watch();
    }

    /// Comes before anything that may take a while.
    #[inline]
    pub(super) fn watch(&mut self) {
        self.attempt.watch(self.breaker.borrow(), &self.plan);
    }

    #[inline(always)]
    pub(crate) fn end_attempt(&mut self, outcome: Outcome) {
        self.stage = Stage::Idle;
        self.attempt.end(self.breaker.borrow(), &self.plan, outcome);
    }

    #[inline]
    fn count(&self, count: Count) {
        self.breaker.borrow().dependency.report(|to| to.count(count));
    }

    #[cold]
    fn end_unfinished(&mut self) {
        let has_panicked = matches!(self.stage, Stage::Running);
        self.end_attempt(if has_panicked { Outcome::Failure } else { Outcome::Dropped });
    }
}

impl<B: Borrow<Breaker>> Drop for Call<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Running | Stage::Suspended) {
            self.end_unfinished();
        }
    }
}
