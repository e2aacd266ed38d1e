//! One attempt, from its admission to its outcome: what it takes from the policies and tells them.

use std::borrow::Borrow;
use std::time::Duration;

use super::context::{self, Context, Inherited};
use super::deadline;
use super::plan::Plan;
use super::report::{self, Ended, Handles};
#[cfg(feature = "inject")]
use super::strike::Strike;
use super::verdict::{Details, Interrupted};
use crate::base::error::{CircuitError, CircuitErrorKind, Refusal};
use crate::base::sync::shielded;
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::policies::breaker::{Blame, Outcome};
use crate::policies::retry::Caveat;
use crate::policies::{Denial, Effects, Ending, Grade, Pass, Purpose, Request};
#[cfg(feature = "stream")]
use crate::policies::{Holding, breaker::Shape};
use crate::telemetry::Count;

/// No request is sent and answered in less time than this.
const TO_SEND: Duration = Duration::from_micros(50);

/// An admitted attempt. It is accounted for exactly once: by [`Self::finish`], or when it is dropped.
#[derive(Debug)]
pub(crate) struct Attempt<B: Borrow<Breaker>> {
    pub(super) breaker: B,
    pub(super) context: Context,
    pub(super) started: Moment,
    pass: Pass,
    /// The attempt's body has returned `Pending` at least once, or is a blocking body.
    has_waited: bool,
    times_out: bool,
    longest: Option<Span>,
    handles: Handles,
    /// A metrics recorder was listening when the attempt began, so the attempt has been counted as in flight.
    is_heard: bool,
    is_nested: bool,
    is_patient: bool,
    /// It goes on as the body of an answer that says no, such as a 404.
    pub(super) is_rejection: bool,
    #[cfg(feature = "inject")]
    pub(super) strike: Option<Strike>,
    /// By how much an injected fault has delayed it.
    #[cfg(feature = "inject")]
    delay: Option<Span>,
    /// The outcome to record if the attempt is dropped now. `None` once the attempt has been accounted for.
    pub(super) if_dropped: Option<Outcome>,
}

impl<B: Borrow<Breaker>> Attempt<B> {
    /// Asks for admission, which is the only way to begin an attempt. The attempt is built in `place`, which must
    /// be empty, so that it need not be moved. Until the attempt is suspended, only a panic can drop it, so a drop
    /// counts as a failure.
    #[inline(always)]
    pub(super) fn admit(
        place: &mut Option<Self>,
        owner: &B,
        request: &mut Request<'_>,
        timeout: Option<Span>,
    ) -> Result<(), Denial>
    where
        B: Clone,
    {
        let (breaker, now) = (owner.borrow(), Moment::now());
        let circuit = breaker.circuit();
        if let Some(key) = &breaker.key {
            key.touch(now);
        }
        if let Some(wait) = circuit.refuses(request, now) {
            return Err(Denial::Refused(Refusal::Open(Some(wait))));
        }
        let admitted = context::with_outer(
            circuit,
            true,
            #[inline(always)]
            |outer| {
                let is_nested = outer.is_some();
                let (pass, holding) = circuit.update(
                    now,
                    #[inline(always)]
                    |it| it.admit(request, outer, now),
                )?;
                let longest = request.terms.longest_attempt;
                let before = place.replace(Self {
                    breaker: owner.clone(),
                    context: Context::new(
                        circuit,
                        holding,
                        Inherited { deadline: request.deadline, is_low: request.is_low },
                    ),
                    started: now,
                    pass,
                    has_waited: false,
                    times_out: longest == timeout,
                    longest,
                    handles: None,
                    is_heard: false,
                    is_nested,
                    is_patient: request.terms.wait_while_open.is_some(),
                    is_rejection: false,
                    #[cfg(feature = "inject")]
                    strike: None,
                    #[cfg(feature = "inject")]
                    delay: None,
                    if_dropped: Some(Outcome::Failure),
                });
                debug_assert!(before.is_none());
                std::mem::forget(before);
                Ok(())
            },
        );
        breaker.announce_on(circuit);
        admitted?;
        let Some(attempt) = place else { return Ok(()) };
        if attempt.pass.is_shadow() && request.purpose == Purpose::First {
            breaker.count(Count::WouldRefuse, 0);
        }
        if breaker.dependency.meter.is_heard() {
            attempt.handles = report::begin(&breaker.dependency, now);
            attempt.is_heard = true;
        }
        #[cfg(feature = "inject")]
        {
            attempt.strike = breaker.draw_fault().map(Strike::from);
            attempt.delay = attempt.strike.and_then(Strike::delay);
        }
        Ok(())
    }

    /// When it began. No other attempt on its circuit has the same stamp.
    pub(super) fn stamp(&self) -> Moment {
        self.pass.stamp()
    }

    /// Notes that control goes back to the caller while the attempt goes on. A drop now means that the caller left.
    #[inline]
    pub(super) fn suspend(&mut self) {
        self.has_waited = true;
        self.pass.set_timed(true);
        self.if_dropped = Some(Outcome::Dropped);
        if self.context.has_queued {
            self.stop_watching();
        }
    }

    /// A call inside the attempt has queued for a limit, so the attempt is not hanging.
    #[cold]
    fn stop_watching(&mut self) {
        if self.pass.is_watched() {
            self.breaker.borrow().update(Moment::now(), |it| it.stop_watching(&mut self.pass));
        }
    }

    /// Notes that code of the attempt is about to run. A drop now means a panic, which counts as a failure.
    #[inline]
    pub(super) fn resume(&mut self) {
        self.if_dropped = Some(Outcome::Failure);
    }

    /// Keeps this attempt's duration out of the usual time. A hedge that ends first was the quicker of two
    /// attempts, so learning from it would make the usual time too short.
    pub(super) fn hide_time(&mut self) {
        self.pass.set_timed(false);
        self.times_out = false;
    }

    #[inline]
    pub(super) fn is_trial(&self) -> bool {
        self.pass.is_trial()
    }

    /// The sooner of its timeout and its deadline.
    #[inline]
    pub(super) fn time_limit(&self) -> (Moment, Interrupted) {
        let (timeout, deadline) = (self.times_out_at(), self.context.deadline);
        if timeout <= deadline {
            (timeout, Interrupted::TimedOut)
        } else {
            (deadline, Interrupted::Deadline)
        }
    }

    #[inline]
    fn times_out_at(&self) -> Moment {
        self.longest
            .filter(|_| self.times_out)
            .map_or(Moment::NEVER, |timeout| self.started.after(timeout))
    }

    #[inline]
    pub(crate) fn finish(&mut self, outcome: Outcome) {
        self.finish_with(outcome, &Details { is_rejection: self.is_rejection, ..Details::NONE });
    }

    /// Accounts for the attempt. Every ending comes through here, and only the first outcome counts.
    #[inline(never)]
    pub(super) fn finish_with(&mut self, outcome: Outcome, details: &Details<'_>) -> Grade {
        if self.if_dropped.take().is_none() {
            return Grade::Nothing;
        }
        let now = Moment::now();
        // The same code serves both, but most of it folds away for a success.
        match self.in_time(outcome, now) {
            Outcome::Success => self.account(
                Outcome::Success,
                &Details { is_rejection: details.is_rejection, ..Details::NONE },
                now,
            ),
            outcome => self.account_for_no_success(outcome, details, now),
        }
    }

    #[inline(never)]
    fn account_for_no_success(
        &mut self,
        outcome: Outcome,
        details: &Details<'_>,
        now: Moment,
    ) -> Grade {
        if self.is_trial() && self.has_failed_on_its_own_refusal(details) {
            self.context.holding.nested.note_refusal();
        }
        self.account(outcome, details, now)
    }

    /// Whether its error is a refusal by its own breaker. A trial that spawns a task for a further call would
    /// otherwise fail every time, since that call is not nested in it. Only the text survives every kind of wrapper.
    fn has_failed_on_its_own_refusal(&self, details: &Details<'_>) -> bool {
        let refusal = self.breaker.borrow().error(CircuitErrorKind::Open, None).to_string();
        details.error.and_then(shielded).flatten().is_some_and(|it| it.contains(&refusal))
    }

    /// Whose failure it is, if the attempt has failed. A delay gives an attempt no error, but can make it too late
    /// if it is a tenth of the attempt's time or more.
    #[inline]
    fn blame(&self, _outcome: Outcome, _now: Moment) -> Blame {
        #[cfg(feature = "inject")]
        if matches!(self.strike, Some(Strike::Fail))
            || _outcome != Outcome::Failure
                && self.delay.is_some_and(|it| it.times(10) >= _now.span_since(self.started))
        {
            return Blame::Fault;
        } else if self.breaker.borrow().injected().is_some() {
            return Blame::DependencyBesideAFault;
        }
        Blame::Dependency
    }

    #[inline(always)]
    fn account(&mut self, outcome: Outcome, details: &Details<'_>, now: Moment) -> Grade {
        let had_its_time = outcome == Outcome::OutOfTime && self.had_most_of_the_deadline();
        let has_sent_nothing =
            outcome == Outcome::Limited && (!self.has_waited || now < self.started.plus(TO_SEND));
        if self.context.has_queued {
            self.pass.set_timed(false);
        }
        let ending = Ending {
            outcome,
            started: if self.context.has_queued { now } else { self.started },
            is_throttled: details.is_throttled,
            unused_cost: if has_sent_nothing { self.breaker.borrow().cost } else { 0 },
            longest: self.longest.filter(|_| !had_its_time),
            deadline: self.context.deadline,
            wait: details.wait,
            is_rejection: details.is_rejection,
            is_nested: self.is_nested,
            is_patient: self.is_patient,
        };
        let blame = (outcome != Outcome::Success).then(|| self.blame(outcome, now));
        let Self { breaker, pass, context, .. } = self;
        let breaker: &Breaker = (*breaker).borrow();
        let circuit = breaker.circuit();
        let (Effects { judgement, grade, has_learned, has_paused }, is_looked_at) =
            context::with_outer(
                circuit,
                ending.is_nested,
                #[inline(always)]
                |outer| {
                    circuit.update(
                        now,
                        #[inline(always)]
                        |it| {
                            let effects = it.end(pass, &context.holding, outer, ending, now);
                            let blame = blame.filter(|_| effects.grade.is_a_failure());
                            (effects, blame.is_some_and(|blame| it.blame(blame, now)))
                        },
                    )
                },
            );
        if is_looked_at {
            let is_an_error = outcome == Outcome::Failure && blame != Some(Blame::Fault);
            breaker.note_failure(is_an_error.then_some(details.error.unwrap_or(&|| None)), now);
        }
        if has_paused {
            breaker.count(Count::Pause, 0);
        }
        #[cfg(feature = "admin")]
        breaker.dependency.totals.count_attempt(judgement.has_failed());
        let is_heard = breaker.dependency.meter.is_heard();
        if is_heard || self.is_heard {
            let ended =
                Ended { outcome, judgement, elapsed: now.span_since(self.started), has_learned };
            ended.report(breaker, self.is_heard.then(|| self.handles.take()), is_heard, now);
        }
        match outcome {
            Outcome::Timeout => breaker.trace(Count::Timeout, 0),
            Outcome::OutOfTime => breaker.trace(Count::DeadlineExceeded, 0),
            _ => {}
        }
        breaker.announce_on(circuit);
        grade
    }

    /// Corrects the outcome of a result that came after a time limit. The caller still gets the result itself.
    ///
    /// An async body that overran its timeout without ever waiting counts as timed out. A body that has waited does
    /// not, since it may have been ready in time and only been polled late. A failure after the deadline counts as
    /// out of time. And what a limit inside the attempt has caused is no failure of the attempt's own dependency.
    #[inline]
    fn in_time(&self, outcome: Outcome, now: Moment) -> Outcome {
        let has_blocked = !self.has_waited && now > self.times_out_at();
        match outcome {
            Outcome::Failure if self.context.caveat == Caveat::Limited => Outcome::Limited,
            Outcome::Timeout | Outcome::OutOfTime if self.context.has_queued => Outcome::Limited,
            Outcome::Success | Outcome::Failure if has_blocked => Outcome::Timeout,
            Outcome::Failure | Outcome::ClientTimeout if now >= self.context.deadline => {
                Outcome::OutOfTime
            }
            _ => outcome,
        }
    }

    /// Whether the attempt had at least three quarters of the time that `with_deadline` gave.
    ///
    /// While no usual time is known, an attempt that a deadline cuts short of its `timeout` is excused, because the
    /// time may have been spent elsewhere. An attempt that had most of the time gets no such excuse. Otherwise a
    /// dependency that hangs from start-up might never be noticed.
    fn had_most_of_the_deadline(&self) -> bool {
        let had = self.context.deadline.span_since(self.started);
        deadline::allowance(self.context.deadline).is_some_and(|all| had.times(4) >= all.times(3))
    }
}

impl Attempt<Breaker> {
    /// Admits an attempt whose body the caller runs, and which neither waits nor is retried.
    pub(crate) fn acquire(breaker: &Breaker) -> Result<Self, CircuitError> {
        let Inherited { deadline, is_low } = context::inherited();
        let mut request = Request {
            purpose: Purpose::First,
            is_queued: false,
            is_invited: false,
            is_last_chance: false,
            terms: &Plan::NONE.terms,
            cost: breaker.cost,
            retries: 0,
            patience: None,
            deadline,
            is_low,
        };
        let mut place = None;
        Self::admit(&mut place, breaker, &mut request, None).map_err(|denial| {
            let Denial::Refused(refusal) = denial else { unreachable!("it may not queue") };
            report::refusal(breaker, refusal);
            if refusal.is_by_a_limit() {
                context::pass_on(Caveat::Limited);
            }
            let (kind, wait) = refusal.kind_and_wait();
            breaker.error(kind, wait)
        })?;
        let mut attempt = place.expect("it has been admitted");
        #[cfg(feature = "inject")]
        if let Some(Strike::Fail) = attempt.strike {
            attempt.finish(Outcome::Failure);
            return Err(breaker.error(CircuitErrorKind::Injected, None));
        }
        attempt.suspend();
        Ok(attempt)
    }
}

#[cfg(feature = "stream")]
impl<B: Borrow<Breaker>> Attempt<B> {
    /// Turns this attempt into one that lasts as long as the stream that it answered with. Neither the timeout nor
    /// the deadline covers that stream.
    pub(super) fn into_owned(mut self) -> Attempt<Breaker> {
        // The attempt around it may pass the stream on, and must not count it too.
        context::with_enclosing(self.breaker.borrow().circuit(), |outer| {
            outer.holding.nested.note_stream()
        });
        let deadline = std::mem::replace(&mut self.context.deadline, Moment::NEVER);
        if deadline != Moment::NEVER {
            let (allowed, now) = (deadline.span_since(self.started), Moment::now());
            self.breaker.borrow().update(now, |it| it.note_allowance(allowed, now));
        }
        self.pass.become_a_stream(&mut self.context.holding.nested);
        Attempt {
            breaker: self.breaker.borrow().clone(),
            context: self.context,
            started: self.started,
            pass: self.pass,
            has_waited: true,
            times_out: false,
            longest: None,
            handles: self.handles.take(),
            is_heard: self.is_heard,
            is_nested: self.is_nested,
            is_patient: self.is_patient,
            is_rejection: self.is_rejection,
            #[cfg(feature = "inject")]
            strike: None,
            #[cfg(feature = "inject")]
            delay: None,
            if_dropped: self.if_dropped.take(),
        }
    }

    /// Returns whether the stream is expected to end.
    pub(super) fn open_stream(&mut self, shape: Shape) -> bool {
        let now = Moment::now();
        let Self { breaker, pass, context, .. } = self;
        (*breaker).borrow().update(now, |it| it.open_stream(pass, &context.holding, shape, now))
    }

    pub(super) fn is_watched(&self) -> bool {
        self.pass.is_watched()
    }

    pub(super) fn follow_stream(&mut self, is_waiting: bool, now: Moment) {
        if self.is_watched() {
            let breaker = self.breaker.borrow();
            breaker.update(now, |it| it.follow_stream(&mut self.pass, is_waiting, now));
        }
    }

    /// Leaves its concurrency slot to the caller, to release later.
    pub(super) fn take_slot(&mut self) -> Holding {
        self.context.holding.take_slot()
    }
}

impl<B: Borrow<Breaker>> Drop for Attempt<B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(outcome) = self.if_dropped {
            self.finish(outcome);
        }
    }
}
