//! A call with all its attempts: `fallback( deadline( retry( admission( timeout( body )))))`.
//!
//! [`Driver`](super::Driver) takes it through these steps, and the attribute writes them inline:
//!
//! ```text
//! loop {
//!     if !call.start().await { break call.refused(kept) }
//!     let ran = call.scope().run(pin!(body)).await;
//!     let verdict = call.judge(ran, ..);
//!     if let Some(verdict) = call.settle(verdict, kept, ..) { break verdict }
//! }
//! ```

use std::borrow::Borrow;
use std::time::Duration;

use super::attempt::Attempt;
use super::context;
use super::plan::Plan;
use super::report;
use super::schedule::{Next, Schedule};
use super::verdict::{Describe, Details, Failure, Hint, Interrupted, Keep, NotKept, Verdict};
use crate::base::error::{CallError, CircuitErrorKind, Refusal};
use crate::base::text::ErrorText;
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::options::Stated;
use crate::policies::breaker::{Outcome, ServerWait};
use crate::policies::retry::{Caveat, Skip};
use crate::policies::{Denial, Grade, Patience, Purpose, Request, Stay};
use crate::telemetry::Count;

/// A breaker or a reference to one. Each attempt takes a copy.
pub trait Owner: Borrow<Breaker> + Clone {}

impl<B: Borrow<Breaker> + Clone> Owner for B {}

/// One call.
#[derive(Debug)]
pub struct Call<B: Owner> {
    pub(super) attempt: Option<Attempt<B>>,
    pub(super) breaker: B,
    pub(super) plan: Plan,
    pub(super) schedule: Schedule,
}

impl<B: Owner> Call<B> {
    /// A call that has not asked for admission yet.
    #[inline(always)]
    pub fn new(breaker: B, plan: Plan) -> Self {
        Self { attempt: None, breaker, plan, schedule: Schedule::NEW }
    }

    /// Lays the breaker's settings over a plan that was made of `stated`.
    #[inline]
    pub fn tune(&mut self, stated: &Stated) {
        self.plan.tune(self.breaker.borrow(), stated);
    }

    /// Gives a call that has not begun a further deadline. The nearest one wins.
    #[cfg(feature = "tower")]
    pub(crate) fn end_by(&mut self, deadline: Moment) {
        self.schedule.deadline = deadline;
    }

    /// Whether an attempt has been admitted, or `None` if the call has to wait and ask again.
    #[inline]
    pub(super) fn try_start(&mut self) -> Option<bool> {
        match self.schedule.next {
            Next::Begin => self.begin(),
            Next::Start => self.ask_again(),
            Next::Backoff { .. } | Next::Queue => None,
            Next::Decide(_) | Next::Done(_) => Some(false),
        }
    }

    /// Asks for admission for the first time. This is separate from [`Self::ask_again`] so that the compiler can
    /// leave out the code for retries and waiters.
    #[inline(never)]
    fn begin(&mut self) -> Option<bool> {
        let own = self.plan.deadline.map_or(Moment::NEVER, |own| Moment::now().after(own));
        let inherited = context::inherited();
        self.schedule.deadline = self.schedule.deadline.min(inherited.deadline).min(own);
        self.schedule.is_low |= inherited.is_low;
        self.ask(Purpose::First, None)
    }

    #[inline(never)]
    fn ask_again(&mut self) -> Option<bool> {
        let purpose = if self.schedule.has_run { Purpose::Retry } else { Purpose::First };
        self.ask(purpose, self.schedule.stay())
    }

    #[inline(always)]
    fn ask(&mut self, purpose: Purpose, stay: Option<Stay>) -> Option<bool> {
        let is_queued = stay.is_some();
        let Schedule {
            deadline,
            is_low,
            retries,
            is_invited,
            is_last_chance,
            ref mut patience,
            ..
        } = self.schedule;
        let (terms, cost, patience) =
            (&self.plan.terms, self.breaker.borrow().cost, Some(patience));
        let mut request = Request {
            purpose,
            is_queued,
            terms,
            cost,
            deadline,
            is_low,
            retries,
            is_invited,
            is_last_chance,
            patience,
        };
        let decision =
            Attempt::admit(&mut self.attempt, &self.breaker, &mut request, self.plan.timeout);
        let has_to_wait = matches!(decision, Err(Denial::Queued { .. }));
        if has_to_wait && !is_queued {
            report::joined_the_queue(self.breaker.borrow(), self.schedule.stay(), is_low);
        } else if let Some(stay) = stay.filter(|_| !has_to_wait) {
            report::left_the_queue(self.breaker.borrow(), stay);
        }
        match decision {
            Ok(()) => {
                self.schedule.next = Next::Start;
                self.schedule.has_run = true;
                if purpose == Purpose::Retry {
                    self.count(Count::Retry);
                }
                Some(true)
            }
            Err(Denial::Deferred(skip)) => self.defer(skip, purpose),
            Err(Denial::Held(until)) => {
                self.schedule.next = Next::Backoff { since: Moment::now(), until };
                None
            }
            Err(Denial::Queued { for_a_limit }) => {
                if for_a_limit {
                    context::note_queueing(self.breaker.borrow().circuit());
                }
                self.schedule.next = Next::Queue;
                None
            }
            Err(Denial::Refused(refusal)) => {
                self.refuse(refusal, purpose);
                if is_queued && purpose == Purpose::First && matches!(refusal, Refusal::Deadline) {
                    self.schedule.caveat = Caveat::Limited;
                }
                Some(false)
            }
        }
    }

    /// Returns `false`, for an attempt that was not admitted.
    #[inline]
    pub(super) fn refuse(&mut self, refusal: Refusal, purpose: Purpose) -> bool {
        self.schedule.next = Next::Done(refusal);
        if purpose == Purpose::Retry {
            self.skip_retry(Skip::Refused(refusal));
        } else {
            report::refusal(self.breaker.borrow(), refusal);
            if refusal.is_by_a_limit() {
                self.schedule.caveat = Caveat::Limited;
            } else if self.schedule.retries > 0 {
                self.schedule.caveat = Caveat::Retried;
            }
        }
        false
    }

    /// The verdict if an attempt was not admitted. For a call that has run, that is its last failure.
    #[inline]
    pub fn refused<T, E>(&self, kept: &mut impl Keep<T, E>) -> Verdict<T, E> {
        Verdict::Failed(kept.replace(None).unwrap_or_else(|| {
            let (kind, wait) = match self.schedule.next {
                Next::Done(refusal) if !self.schedule.has_run => refusal.kind_and_wait(),
                _ => (CircuitErrorKind::RetryRefused, None),
            };
            Failure {
                why: CallError::Circuit(self.breaker.borrow().error(kind, wait)),
                value: None,
            }
        }))
    }

    /// Asks the protocol and the predicates, and ends the attempt as they say. Either can excuse an error or name a
    /// failure, and neither can take back what the other has said.
    ///
    /// `failure_if` gives `None` if the function does not state it. The protocol then decides alone, and without one
    /// every `Err` is a failure.
    #[inline(always)]
    pub fn judge<T, E>(
        &mut self,
        ran: Result<Result<T, E>, Interrupted>,
        ignore: impl FnOnce(&E) -> bool,
        failure_if: impl FnOnce(&Result<T, E>) -> Option<bool>,
        retry_after: impl FnOnce(&Result<T, E>) -> Option<Duration>,
        hint: impl FnOnce(&Result<T, E>) -> Hint,
        describe: Describe<E>,
    ) -> Verdict<T, E> {
        let hint = ran.as_ref().map_or(Hint::NONE, hint);
        let outcome = match &ran {
            Err(Interrupted::Refused) => return self.refused(&mut NotKept),
            Err(Interrupted::TimedOut) => Outcome::Timeout,
            Err(Interrupted::Deadline) => Outcome::OutOfTime,
            Err(Interrupted::Injected) => Outcome::Failure,
            Ok(result) if result.as_ref().is_err_and(|it| hint.is_ignored() || ignore(it)) => {
                Outcome::Ignored
            }
            Ok(result)
                if hint.is_failure()
                    || failure_if(result).unwrap_or(hint.outcome.is_none() && result.is_err()) =>
            {
                Outcome::Failure
            }
            Ok(_) => Outcome::Success,
        };
        let server_wait = ran.as_ref().ok().filter(|_| outcome == Outcome::Failure);
        let own_wait = server_wait.and_then(retry_after).map(Span::new);
        let server_wait = server_wait.and(own_wait.or(hint.wait));
        let is_rate_limit = own_wait.is_some() || !hint.is_outage;
        let error = || match &ran {
            Ok(Err(error)) => describe(error),
            _ => hint.status.map(|it| ErrorText::new(&format_args!("HTTP status {it}"), None)),
        };
        let details = Details {
            wait: server_wait.map(|time| ServerWait { time, is_rate_limit }),
            error: (outcome == Outcome::Failure).then_some(&error),
            is_rejection: hint.is_rejection || matches!(ran, Ok(Err(_))),
            is_throttled: hint.is_throttled || server_wait.is_some(),
        };
        self.end_attempt(hint.refine(outcome), hint.caveat, &details, matches!(ran, Ok(Ok(_))));
        self.schedule.is_answered =
            matches!(outcome, Outcome::Success | Outcome::Ignored) && !hint.is_conflict;
        let ran = match ran {
            Ok(result) if outcome != Outcome::Failure => return Verdict::Passed(result),
            failed => failed,
        };
        self.schedule.next = Next::Decide(server_wait);
        self.schedule.is_blameless = hint.is_throttled
            || hint.is_turned_away
            || server_wait.is_some()
            || self.schedule.caveat == Caveat::Limited;
        let ours = |kind| CallError::Circuit(self.breaker.borrow().error(kind, None));
        let (why, value) = match ran {
            Ok(Ok(value)) => (ours(CircuitErrorKind::BadValue), Some(value)),
            Ok(Err(error)) => (CallError::Failed(error), None),
            Err(Interrupted::TimedOut) => (ours(CircuitErrorKind::TimedOut), None),
            Err(Interrupted::Injected) => (ours(CircuitErrorKind::Injected), None),
            Err(_) => (ours(CircuitErrorKind::DeadlineExceeded), None),
        };
        Verdict::Failed(Failure { why, value })
    }

    #[inline(always)]
    fn end_attempt(
        &mut self,
        outcome: Outcome,
        caveat: Caveat,
        details: &Details<'_>,
        is_ok: bool,
    ) {
        let Some(attempt) = &mut self.attempt else { return };
        self.schedule.was_trial = attempt.is_trial();
        if outcome != Outcome::Success && self.plan.terms.wait_while_open.is_some() {
            Patience::of(&mut self.schedule.patience, Moment::now())
                .note_attempt(attempt.stamp(), attempt.is_trial());
        }
        // An error that this function does not count as a failure may still be a failure to its caller. So the
        // caveat is kept, to stop the caller from repeating the request.
        self.schedule.caveat = match outcome {
            Outcome::Success if is_ok => Caveat::None,
            Outcome::Timeout | Outcome::OutOfTime => attempt.context.caveat.max(Caveat::TimedOut),
            _ => attempt.context.caveat.max(caveat),
        };
        let mut grade = Grade::Success;
        if self.schedule.streams && outcome == Outcome::Success && is_ok {
            attempt.if_dropped = Some(outcome);
            attempt.is_rejection = details.is_rejection;
        } else {
            grade = attempt.finish_with(outcome, details);
            self.attempt = None;
        }
        if self.schedule.patience.is_some() {
            if grade.is_an_answer() {
                self.note_answer();
            }
            self.end_turn(grade);
        }
    }

    /// Gives the verdict back if it ends the call. After `None`, the call goes on to a retry.
    ///
    /// `retry_if` gives `None` if the function does not state it.
    #[inline(always)]
    pub fn settle<T, E>(
        &mut self,
        verdict: Verdict<T, E>,
        kept: &mut impl Keep<T, E>,
        retry_if: impl FnOnce(&CallError<E>) -> Option<bool>,
    ) -> Option<Verdict<T, E>> {
        match verdict {
            Verdict::Failed(failure) if self.plan.terms.retries.limit > 0 => {
                if !self.schedule_retry(|| retry_if(&failure.why)) {
                    return Some(Verdict::Failed(failure));
                }
                kept.replace(Some(failure));
                None
            }
            verdict => Some(verdict),
        }
    }

    /// Counts the result of the fallback.
    #[inline]
    pub fn fell_back<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        if result.is_ok() {
            self.schedule.caveat = Caveat::None;
            // A refusal is told as the trouble that has caused it.
            if self.schedule.has_run {
                self.breaker.borrow().note_fallback();
            }
        }
        self.count(if result.is_ok() { Count::FallbackOk } else { Count::FallbackError });
        result
    }

    #[inline]
    pub(super) fn count(&self, count: Count) {
        self.breaker.borrow().count(count, self.schedule.retries);
    }
}

impl<B: Owner> Drop for Call<B> {
    #[inline]
    fn drop(&mut self) {
        if self.schedule.patience.is_some() || matches!(self.schedule.next, Next::Backoff { .. }) {
            self.stop_waiting();
        }
        if self.schedule.caveat != Caveat::None {
            context::pass_on(self.schedule.caveat);
        }
    }
}
