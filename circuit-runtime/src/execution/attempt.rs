//! One attempt, from its admission to its outcome: what it takes from the policies and tells them.

use std::borrow::Borrow;

use super::admission::{self, Denial, Purpose, Request};
use super::context::{self, Context, Inherited};
use super::deadline;
use super::fan_out;
use super::plan::Plan;
use super::report::{self, Ended, Handles};
#[cfg(feature = "inject")]
use super::strike::Strike;
use super::verdict::{Details, Interrupted};
use crate::base::error::{CircuitError, Refusal};
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::dependency::circuit::Circuit;
use crate::policies::Policies;
use crate::policies::breaker::{Judgement, Outcome, Role, ServerWait, Ticket};
use crate::policies::choice::Grade;
use crate::policies::priority::{End, Rank};
#[cfg(feature = "stream")]
use crate::policies::{breaker::Shape, concurrency::Slot};
use crate::telemetry::Count;

/// An admitted attempt. It is accounted for exactly once: by [`Self::finish`], or when it is dropped.
#[derive(Debug)]
pub(crate) struct Attempt<B: Borrow<Breaker>> {
    pub(super) breaker: B,
    pub(super) context: Context,
    pub(super) started: Moment,
    ticket: Ticket,
    /// The attempt's body has returned `Pending` at least once, or is a blocking body.
    has_waited: bool,
    times_out: bool,
    longest: Option<Span>,
    handles: Handles,
    /// A metrics recorder was listening when the attempt began, so the attempt has been counted as in flight.
    is_heard: bool,
    is_nested: bool,
    /// It goes on as the body of an answer that says no, such as a 404.
    pub(super) is_rejection: bool,
    #[cfg(feature = "inject")]
    pub(super) strike: Option<Strike>,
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
    ) -> Result<(), Denial>
    where
        B: Clone,
    {
        let (breaker, now) = (owner.borrow(), Moment::now());
        let circuit = breaker.circuit();
        breaker.key.iter().for_each(|key| key.touch(now));
        if let Some(wait) = circuit.wait_left(now)
            && request.is_refused_while_open(circuit.status().is_throttled(), now)
        {
            return Err(Denial::Refused(Refusal::Open(Some(wait))));
        }
        let admitted = context::with_outer(
            circuit,
            #[inline(always)]
            |outer| {
                let is_nested = outer.is_some();
                let (ticket, slot) = circuit.update(
                    now,
                    #[inline(always)]
                    |it| admission::admit(it, request, now, outer),
                )?;
                let longest = request.plan.longest_attempt;
                let before = place.replace(Self {
                    breaker: owner.clone(),
                    context: Context::new(
                        circuit,
                        ticket.generation,
                        slot,
                        Inherited { deadline: request.deadline, is_low: request.is_low },
                    ),
                    started: now,
                    ticket,
                    has_waited: false,
                    times_out: longest == request.plan.timeout,
                    longest,
                    handles: None,
                    is_heard: false,
                    is_nested,
                    is_rejection: false,
                    #[cfg(feature = "inject")]
                    strike: None,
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
        if attempt.ticket.role == Role::Shadow && request.purpose == Purpose::First {
            breaker.count(Count::WouldRefuse, 0);
        }
        if breaker.dependency.meter.is_heard() {
            (attempt.handles, attempt.is_heard) = (report::begin(&breaker.dependency, now), true);
        }
        #[cfg(feature = "inject")]
        {
            attempt.strike = breaker.draw_fault().map(Strike::from);
        }
        Ok(())
    }

    /// When it began. No other attempt on its circuit has the same stamp.
    pub(super) fn stamp(&self) -> Moment {
        self.ticket.stamp()
    }

    /// Notes that control goes back to the caller while the attempt goes on. A drop now means that the caller left.
    #[inline]
    pub(super) fn suspend(&mut self) {
        (self.has_waited, self.ticket.is_timed) = (true, true);
        self.if_dropped = Some(Outcome::Dropped);
    }

    /// Notes that code of the attempt is about to run. A drop now means a panic, which counts as a failure.
    #[inline]
    pub(super) fn resume(&mut self) {
        self.if_dropped = Some(Outcome::Failure);
    }

    /// Keeps this attempt's duration out of the usual time. A hedge that ends first was the quicker of two
    /// attempts, so learning from it would make the usual time too short.
    pub(super) fn hide_time(&mut self) {
        (self.ticket.is_timed, self.times_out) = (false, false);
    }

    #[inline]
    pub(super) fn is_trial(&self) -> bool {
        self.ticket.is_trial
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
    pub(super) fn finish_with(&mut self, outcome: Outcome, details: &Details<'_>) {
        if self.if_dropped.take().is_none() {
            return;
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
    fn account_for_no_success(&mut self, outcome: Outcome, details: &Details<'_>, now: Moment) {
        self.ticket.fell_with_a_waiter = outcome == Outcome::Dropped
            && self.is_trial()
            && fan_out::follows_a_refused_waiter(now);
        self.account(outcome, details, now);
    }

    #[inline(always)]
    fn account(&mut self, outcome: Outcome, details: &Details<'_>, now: Moment) {
        let Details { wait, error, is_rejection } = *details;
        self.ticket.hides_a_failure = self.context.nested.failed;
        let had_its_time = outcome == Outcome::OutOfTime && self.had_most_of_the_deadline();
        let longest = self.longest.filter(|_| !had_its_time);
        let Self { breaker, ticket, context, started, is_nested, .. } = self;
        let breaker: &Breaker = (*breaker).borrow();
        let circuit = breaker.circuit();
        let (judgement, has_learned, has_paused, error) = circuit.update(
            now,
            #[inline(always)]
            |policies| {
                let (before, was_ramping) =
                    (policies.breaker.learned_times(), policies.breaker.is_ramping());
                let could_pause = wait.is_some() && policies.breaker.pause().is_none();
                let judgement = policies.breaker.end(ticket, outcome, (*started, now), longest);
                if let Some(record) = &mut policies.record {
                    let result = Grade::of(outcome, is_rejection, now.span_since(*started));
                    record.end(ticket.stamp(), result, now);
                }
                if ticket.rank != Rank::Untracked {
                    let end = End::of(outcome, &judgement, now.span_since(*started), *is_nested);
                    policies.priority.iter_mut().for_each(|it| it.end(ticket, end, now));
                }
                record(policies, (ticket, context), is_nested.then_some(circuit), &judgement, wait);
                let has_paused = could_pause && policies.breaker.pause().is_some();
                let has_learned = was_ramping
                    || ticket.rank == Rank::Low
                    || before != policies.breaker.learned_times();
                (
                    judgement,
                    has_learned,
                    has_paused,
                    error.filter(|_| policies.breaker.wants_an_error(now)),
                )
            },
        );
        error.inspect(|it| breaker.note_error(it, now));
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
    }

    /// Corrects the outcome of a result that came after a time limit. The caller still gets the result itself.
    ///
    /// An async body that overran its timeout without ever waiting counts as timed out. A body that has waited does
    /// not, since it may have been ready in time and only been polled late. A failure after the deadline counts as
    /// out of time.
    #[inline]
    fn in_time(&self, outcome: Outcome, now: Moment) -> Outcome {
        let has_blocked = !self.has_waited && now > self.times_out_at();
        match outcome {
            Outcome::Success | Outcome::Failure if has_blocked => Outcome::Timeout,
            Outcome::Failure if now >= self.context.deadline => Outcome::OutOfTime,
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

/// Counts an attempt that has ended, and frees its slot. `nested_in` is its circuit, if it began inside
/// another attempt on that circuit.
#[inline(always)]
fn record(
    policies: &mut Policies,
    (ticket, context): (&Ticket, &Context),
    nested_in: Option<&Circuit>,
    judgement: &Judgement,
    wait: Option<ServerWait>,
) {
    let mut outcomes = context.nested.outcomes(judgement.sample());
    let is_retry = ticket.role == Role::Retry;
    // Only a first attempt enters the window, so that retries cannot open the breaker.
    outcomes.own.take_if(|_| is_retry || !policies.breaker.is_current(ticket));
    if !is_retry {
        policies.earn_retries();
    }
    let in_outer = |outer: &mut Context| {
        outer.nested.note(judgement.sample(), context.nested);
        admission::release(policies, context, Some(outer));
        // A trial's outcome is what the breaker is waiting for, so it is never held back.
        let may_hold = outer.generation == ticket.generation && !ticket.is_trial;
        if may_hold { outer.nested.hold(outcomes) } else { outcomes }
    };
    match nested_in.and_then(|circuit| context::with_enclosing(circuit, in_outer)) {
        Some(rest) => outcomes = rest,
        None => admission::release(policies, context, None),
    }
    let is_alone = !is_retry && !context.nested.counted;
    policies.breaker.record(ticket, (outcomes.successes, outcomes.own), is_alone, judgement, wait);
}

impl Attempt<Breaker> {
    /// Admits an attempt whose body the caller runs, and which neither waits nor is retried.
    pub(crate) fn acquire(breaker: &Breaker) -> Result<Self, CircuitError> {
        let Inherited { deadline, is_low } = context::inherited();
        let mut request = Request {
            purpose: Purpose::First,
            is_queued: false,
            plan: &Plan::NONE,
            cost: breaker.cost,
            retries: 0,
            patience: None,
            deadline,
            is_low,
        };
        let mut place = None;
        Self::admit(&mut place, breaker, &mut request).map_err(|denial| {
            let Denial::Refused(refusal) = denial else { unreachable!("it may not queue") };
            report::refusal(breaker, refusal);
            let (kind, wait) = refusal.kind_and_wait();
            breaker.error(kind, wait)
        })?;
        let mut attempt = place.expect("it has been admitted");
        #[cfg(feature = "inject")]
        if let Some(Strike::Fail) = attempt.strike {
            attempt.finish(Outcome::Failure);
            return Err(breaker.error(crate::base::error::CircuitErrorKind::Injected, None));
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
            outer.nested.note_stream()
        });
        self.context.deadline = Moment::NEVER;
        self.ticket.hides_a_failure = self.context.nested.failed;
        self.context.nested.pass_stream_on();
        self.ticket.is_timed = !self.context.nested.counted;
        Attempt {
            breaker: self.breaker.borrow().clone(),
            context: self.context,
            started: self.started,
            ticket: self.ticket,
            has_waited: true,
            times_out: false,
            longest: None,
            handles: self.handles.take(),
            is_heard: self.is_heard,
            is_nested: self.is_nested,
            is_rejection: self.is_rejection,
            #[cfg(feature = "inject")]
            strike: None,
            if_dropped: self.if_dropped.take(),
        }
    }

    /// Returns whether the stream is expected to end.
    pub(super) fn open_stream(&mut self, shape: Shape) -> bool {
        let now = Moment::now();
        self.breaker.borrow().update(now, |Policies { breaker, .. }| {
            // A nested attempt is watching the same stream.
            if self.context.nested.has_stream {
                breaker.unwatch(&mut self.ticket);
                return false;
            }
            breaker.open_stream(&mut self.ticket, shape, now)
        })
    }

    pub(super) fn follow_stream(&mut self, is_waiting: bool) {
        if self.ticket.is_watched {
            let (breaker, now) = (self.breaker.borrow(), Moment::now());
            breaker.update(now, |it| it.breaker.follow_stream(&mut self.ticket, is_waiting, now));
        }
    }

    /// Leaves its concurrency slot to the caller, to release later.
    pub(super) fn take_slot(&mut self) -> Context {
        let held = self.context;
        (self.context.slot, self.context.is_lent) = (Slot::Uncounted, false);
        held
    }
}

impl<B: Borrow<Breaker>> Drop for Attempt<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(outcome) = self.if_dropped {
            self.finish(outcome);
        }
    }
}
