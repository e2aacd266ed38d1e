//! The state machine of a call: `fallback( deadline( retry( admission( timeout( body )))))`.
//!
//! Every way of calling drives it with the same loop:
//!
//! ```text
//! loop {
//!     match call.step() {
//!         Step::Wait => call.wait(),
//!         Step::Refused => break call.refused(kept),
//!         Step::Run => {
//!             let ran = call.scope().run(pin!(body));
//!             let verdict = call.judge(ran, ..);
//!             if let Some(verdict) = call.settle(verdict, kept, ..) { break verdict }
//!         }
//!     }
//! }
//! ```

use std::borrow::Borrow;

use super::admission::{self, Denial, Queued, Request};
use super::attempt::Attempt;
use super::context;
use super::plan::Plan;
use super::verdict::{Failure, Keep, Verdict};
use crate::base::error::{CallError, CircuitError, Refusal};
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::policies::breaker::Outcome;
use crate::policies::retry::Caveat;
use crate::telemetry::Count;

/// What the driver of a call does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the body, and pass its result to `Call::judge`.
    Run,
    /// Wait, and ask again.
    Wait,
    /// The call is over: `Call::refused` has its verdict.
    Refused,
}

/// Why the body was dropped before it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupted {
    /// It was never begun.
    Refused,
    /// It outlasted `timeout`.
    TimedOut,
    /// The call's deadline came.
    Deadline,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    New,
    /// Between attempts, and after the last. It holds nothing.
    Idle,
    Queued {
        queued: Queued,
        is_due: bool,
    },
    /// The body or a predicate is running, so a drop can only be a panic in one of them.
    Running,
    /// The body is waiting, and the caller has control.
    Suspended,
    /// The body has answered with a stream, which is about to take the attempt over.
    Opened,
    /// An attempt has failed. With the wait that the server asked for.
    Failed(Option<Span>),
    /// Before a retry. One that has been admitted already takes its rate when the pause ends.
    Pausing {
        until: Moment,
        is_admitted: bool,
        owes_rate: bool,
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
    pub(super) deadline: Moment,
    /// Counts a retry from the moment that it is decided on.
    pub(super) retries: u32,
    /// On its failure, for the attempt that made this call.
    pub(super) caveat: Caveat,
    /// A success is not the end of its attempt.
    pub(super) streams: bool,
}

impl<B: Borrow<Breaker>> Call<B> {
    /// A call that has not asked for admission yet.
    #[inline(always)]
    pub fn new(breaker: B, plan: Plan) -> Self {
        let (attempt, deadline) = (Attempt::NONE, Moment::NEVER);
        Self {
            breaker,
            plan,
            stage: Stage::New,
            attempt,
            deadline,
            retries: 0,
            caveat: Caveat::None,
            streams: false,
        }
    }

    /// Says what to do next.
    #[inline(always)]
    pub fn step(&mut self) -> Step {
        if self.is_running() { Step::Run } else { self.resume() }
    }

    #[inline(always)]
    pub(super) fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Suspended)
    }

    /// The first step of any call.
    #[inline]
    pub(crate) fn begin(&mut self, may_queue: bool) -> Step {
        self.deadline = context::deadline();
        if let Some(own) = self.plan.deadline {
            self.deadline = self.deadline.min(Moment::now().after(own));
        }
        self.ask(Request { is_retry: false, may_queue, ..self.request() })
    }

    #[inline(never)]
    fn resume(&mut self) -> Step {
        match self.stage {
            Stage::Running | Stage::Suspended | Stage::Opened => Step::Run,
            Stage::Pausing { .. } | Stage::Queued { is_due: false, .. } => Step::Wait,
            Stage::Refused(_) => Step::Refused,
            Stage::Queued { queued, .. } => {
                self.ask(Request { queued: Some(queued), ..self.request() })
            }
            Stage::New => self.begin(true),
            Stage::Idle | Stage::Failed(_) => self.ask(self.request()),
        }
    }

    #[inline(always)]
    pub(super) fn request(&self) -> Request {
        let (deadline, patience) = (self.deadline, self.plan.patience());
        Request { is_retry: self.retries > 0, may_queue: true, queued: None, deadline, patience }
    }

    #[inline(always)]
    fn ask(&mut self, request: Request) -> Step {
        match self.attempt.admit(self.breaker.borrow(), request) {
            Ok(()) => {
                self.start_attempt();
                Step::Run
            }
            Err(Denial::Queued(queued)) => {
                self.stage = Stage::Queued { queued, is_due: false };
                Step::Wait
            }
            Err(Denial::Refused(refusal)) => {
                self.refuse(refusal);
                Step::Refused
            }
        }
    }

    pub(super) fn start_attempt(&mut self) {
        self.stage = Stage::Running;
        if self.retries > 0 {
            self.count(Count::Retry);
        }
        self.attempt.start(self.breaker.borrow());
    }

    #[inline]
    pub(crate) fn refuse(&mut self, refusal: Refusal) {
        self.stage = Stage::Refused(refusal);
        if self.retries > 0 {
            return self.skip_refused_retry(refusal);
        }
        context::with_enclosing(self.breaker.borrow().circuit(), |outer| {
            outer.nested.note_refusal()
        });
        #[cfg(feature = "admin")]
        self.breaker.borrow().dependency.totals.count_refusal();
        self.count(match refusal {
            Refusal::Open(_) => Count::RejectedOpen,
            Refusal::Ramp => Count::RejectedRamp,
            Refusal::Full => Count::RejectedFull,
            Refusal::RateLimited(_) => Count::RejectedRate,
            Refusal::Deadline => Count::RejectedDeadline,
        });
    }

    /// The verdict after [`Step::Refused`]. For a call that has run, that is its last failure.
    #[inline]
    pub fn refused<T, E>(&self, kept: &mut impl Keep<T, E>) -> Verdict<T, E> {
        let refusal = || Failure { why: CallError::Circuit(self.refusal()), value: None };
        Verdict::Failed(kept.replace(None).unwrap_or_else(refusal))
    }

    #[inline]
    pub(crate) fn refusal(&self) -> CircuitError {
        let Stage::Refused(refusal) = self.stage else { unreachable!("the call was not refused") };
        let (kind, wait) = refusal.kind_and_wait();
        self.breaker.borrow().error(kind, wait)
    }

    /// Counts the result of the fallback.
    #[inline]
    pub fn fell_back<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        if result.is_ok() {
            self.caveat = Caveat::None;
        }
        self.count(if result.is_ok() { Count::FallbackOk } else { Count::FallbackError });
        result
    }

    /// Gives control back to the caller while the attempt goes on.
    #[inline]
    pub(crate) fn suspend(&mut self) {
        self.stage = Stage::Suspended;
        self.attempt.ticket.has_waited = true;
    }

    #[inline]
    pub(super) fn count(&self, count: Count) {
        self.breaker.borrow().count(count, self.retries);
    }

    #[cold]
    fn wind_up(&mut self) {
        let breaker = self.breaker.borrow();
        match self.stage {
            Stage::Running => self.end_attempt(Outcome::Failure),
            Stage::Opened => self.end_attempt(Outcome::Success),
            Stage::Suspended => self.end_attempt(Outcome::Dropped),
            Stage::Queued { queued, .. } => {
                breaker.update(Moment::now(), |it| admission::leave(it, queued))
            }
            Stage::Pausing { is_admitted: true, .. } => self.attempt.cancel(breaker),
            _ => context::pass_on(self.caveat),
        }
    }
}

impl<B: Borrow<Breaker>> Drop for Call<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Idle) {
            self.wind_up();
        }
    }
}
