//! One attempt, from its admission to its outcome: what it takes from the policies and tells them.

use super::admission::{self, Denial, Request};
use super::context::{self, Context};
use super::nesting::Nested;
use super::plan::Plan;
use super::report::{Ended, InFlight};
use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::dependency::circuit::Circuit;
use crate::policies::Policies;
#[cfg(feature = "stream")]
use crate::policies::breaker::Opening;
use crate::policies::breaker::window::Sample;
use crate::policies::breaker::{Moved, Outcome, Role, Ticket};
use crate::policies::concurrency::Place;
use crate::telemetry::Count;

#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) context: Context,
    /// Unless an option or a recorder needs it sooner, the clock is read when the body first waits.
    pub(super) started: Option<Moment>,
    role: Role,
    /// The policies do not know of it, so it holds nothing that has to be given back.
    is_free: bool,
    is_nested: bool,
    has_waited: bool,
    /// Its own outcome stays out of the window: it is a retry, or a stream that has been counted.
    is_unrecorded: bool,
    in_flight: InFlight,
}

impl Attempt {
    pub(super) const NONE: Self = Self {
        context: Context::NONE,
        started: None,
        role: Role::Ordinary,
        is_free: true,
        is_nested: false,
        has_waited: false,
        is_unrecorded: false,
        in_flight: InFlight::Uncounted,
    };

    /// Admits a first attempt that is nested in nothing, if the gate alone can do that.
    #[inline(always)]
    pub(super) fn admit_if_free(&mut self, circuit: &Circuit) -> bool {
        let (next_overdue, status) = (circuit.next_overdue(), circuit.status());
        let is_free = status.is_free()
            && (next_overdue == Moment::NEVER || self.start_clock() < next_overdue);
        if is_free {
            self.context.bind(circuit, status.generation());
        }
        is_free
    }

    /// Asks for admission. It fills `self` in where it stands, because moving an attempt would cost
    /// as much as the rest of a healthy call.
    #[inline(always)]
    pub(super) fn admit(&mut self, breaker: &Breaker, request: Request) -> Result<(), Denial> {
        let circuit = breaker.circuit();
        let (next_event, mut is_late) = (circuit.next_overdue().min(request.deadline), false);
        (self.started, self.has_waited) = (None, false);
        if next_event != Moment::NEVER {
            let now = self.start_clock();
            if now >= next_event {
                breaker.update(now, |_| ());
                is_late = now >= request.deadline;
            }
        }
        let status = circuit.status();
        self.is_unrecorded = request.is_retry;
        self.is_nested = context::with_enclosing(circuit, |_| ()).is_some();
        let is_special = self.is_nested || request.is_retry || request.queued.is_some();
        self.is_free = status.is_free() && !is_special && !is_late;
        if self.is_free {
            self.role = Role::Ordinary;
            self.context =
                Context::new(circuit, status.generation(), Place::Uncounted, request.deadline);
            return Ok(());
        }
        match circuit.wait_left(status) {
            Some(wait) if request.queued.is_none() => {
                Err(Denial::Refused(Refusal::Open(Some(wait))))
            }
            _ => self.admit_under_lock(breaker, request),
        }
    }

    #[cold]
    fn admit_under_lock(&mut self, breaker: &Breaker, request: Request) -> Result<(), Denial> {
        let (circuit, now) = (breaker.circuit(), self.start_clock());
        let (ticket, place) = breaker.update(now, |policies| {
            self.with_outer(breaker, |outer| admission::admit(policies, request, now, outer))
        })?;
        self.context = Context::new(circuit, ticket.generation, place, request.deadline);
        (self.role, self.context.serial) = (ticket.role, ticket.serial);
        if ticket.role == Role::Spared && !request.is_retry {
            breaker.count(Count::WouldRefuse, 0);
        }
        Ok(())
    }

    /// Comes just before the body runs.
    #[inline(always)]
    pub(super) fn start(&mut self, breaker: &Breaker, plan: &Plan) {
        if breaker.dependency.meter.is_heard() {
            self.in_flight = InFlight::begin(&breaker.dependency, self.start_clock());
        } else if plan.timeout.is_some() || breaker.circuit().status().is_timed() {
            self.start_clock();
        }
    }

    /// Gives back the admission of a retry that never started.
    pub(super) fn cancel(&self, breaker: &Breaker) {
        breaker.update(Moment::now(), |policies| {
            self.with_outer(breaker, |outer| admission::release(policies, &self.context, outer));
        });
    }

    /// Runs `action` with the attempt that this one is nested in, if it still is.
    fn with_outer<R>(
        &self,
        breaker: &Breaker,
        mut action: impl FnMut(Option<&mut Context>) -> R,
    ) -> R {
        let nested = || context::with_enclosing(breaker.circuit(), |outer| action(Some(outer)));
        self.is_nested.then(nested).flatten().unwrap_or_else(|| action(None))
    }

    /// Has the breaker watch for the attempt becoming overdue. One that never waits is spared this.
    #[inline]
    pub(super) fn watch(&mut self, breaker: &Breaker, plan: &Plan) {
        let began = self.start_clock();
        self.has_waited = true;
        if self.is_free && breaker.circuit().status().is_watched() {
            self.begin_watch(breaker, began, plan.patience());
        }
    }

    fn begin_watch(&mut self, breaker: &Breaker, began: Moment, patience: Option<Span>) {
        let generation = self.context.generation;
        let watch = |it: &mut Policies| it.breaker.watch(generation, began, patience);
        self.is_free = false;
        self.context.serial = (breaker.circuit().update_if_steady(generation, began, watch))
            .unwrap_or_else(|| breaker.update(began, watch));
    }

    #[inline]
    pub(super) fn start_clock(&mut self) -> Moment {
        *self.started.get_or_insert_with(Moment::now)
    }

    #[inline]
    fn ticket(&self) -> Ticket {
        let Context { generation, serial, .. } = self.context;
        Ticket { generation, role: self.role, serial, has_waited: self.has_waited }
    }

    /// Returns whether the breaker is waiting for its outcome.
    #[cfg(feature = "stream")]
    pub(super) fn open_stream(&mut self, breaker: &Breaker, now: Moment) -> bool {
        let (ticket, began) = (self.ticket(), self.started.unwrap_or(now));
        let opening =
            breaker.update(now, |policies| policies.breaker.open_stream(ticket, began, now));
        (self.context.serial, self.is_free) = (None, false);
        if opening == Opening::WasOverdue {
            (self.role, self.is_unrecorded) = (Role::Ordinary, true);
        }
        opening == Opening::IsAwaited && !self.is_unrecorded
    }

    /// Counts a stream as a success while it goes on, and keeps its concurrency place.
    #[cfg(feature = "stream")]
    pub(super) fn pass_early(&mut self, breaker: &Breaker, times: (Moment, Moment)) {
        let ticket = self.ticket();
        breaker.update(times.1, |policies| {
            let judgement = policies.breaker.end(ticket, Outcome::Success, times, None);
            policies.breaker.record(ticket.generation, 0, judgement.sample, judgement);
        });
        (self.role, self.is_unrecorded) = (Role::Ordinary, true);
    }

    #[inline]
    pub(super) fn is_trial(&self) -> bool {
        matches!(self.role, Role::Trial(_) | Role::InsideTrial)
    }

    /// Ends a success that nothing needed the time of, if it can pass the lock by.
    #[inline(always)]
    pub(super) fn pass_untimed(&self, breaker: &Breaker) -> bool {
        self.started.is_none() && self.tally(breaker)
    }

    pub(super) fn end(
        &mut self,
        breaker: &Breaker,
        patience: Option<Span>,
        outcome: Outcome,
        now: Option<Moment>,
    ) {
        let is_tallied = outcome == Outcome::Success && self.tally(breaker);
        let is_heard = breaker.dependency.meter.is_heard();
        if is_tallied && !is_heard && matches!(self.in_flight, InFlight::Uncounted) {
            return;
        }
        let now = now.unwrap_or_else(Moment::now);
        let passed = if is_tallied {
            Some(Moved { counts: true, learned: false })
        } else {
            self.pass(breaker, outcome, now)
        };
        let (sample, moved) = match passed {
            Some(moved) => (Some(Sample::GOOD), moved),
            None => self.end_in_full(breaker, patience, outcome, now),
        };
        #[cfg(feature = "admin")]
        if !is_tallied {
            breaker.dependency.totals.count_attempt(sample.is_some_and(|it| it.failed));
        }
        let elapsed = self.started.map(|started| now.span_since(started));
        let ended = Ended { outcome, sample, elapsed, moved };
        self.in_flight.end(breaker, is_heard, now, ended);
        breaker.announce();
    }

    /// Counts a success without the lock, if nothing about it calls for more.
    #[inline(always)]
    fn tally(&self, breaker: &Breaker) -> bool {
        let circuit = breaker.circuit();
        let is_tallied = self.is_free
            && self.context.nested == Nested::NONE
            && (self.started.is_none() || !circuit.status().is_timed())
            && circuit.tally(self.context.generation);
        #[cfg(feature = "admin")]
        if is_tallied {
            breaker.dependency.totals.count_tallied();
        }
        is_tallied
    }

    /// Counts a success the short way, if it holds no place and has no calls around or inside it.
    #[inline]
    fn pass(&self, breaker: &Breaker, outcome: Outcome, now: Moment) -> Option<Moved> {
        let Context { generation, place, loan, nested, .. } = self.context;
        let is_alone = !self.is_nested && nested == Nested::NONE && loan.is_none();
        let is_ordinary = matches!(self.role, Role::Ordinary) && !self.is_unrecorded;
        if outcome != Outcome::Success || !is_alone || !is_ordinary || place != Place::Uncounted {
            return None;
        }
        breaker.circuit().update_if_steady(generation, now, |policies| {
            let moved = policies.breaker.pass(self.ticket(), (self.started.unwrap_or(now), now))?;
            policies.earn_retries(1);
            Some(moved)
        })?
    }

    /// Returns what the outcome counts as.
    #[inline(never)]
    fn end_in_full(
        &self,
        breaker: &Breaker,
        patience: Option<Span>,
        outcome: Outcome,
        now: Moment,
    ) -> (Option<Sample>, Moved) {
        breaker.circuit().update(now, |policies| {
            let before = policies.breaker.learned();
            let sample = self.record(policies, breaker, patience, outcome, now);
            (sample, Moved { counts: true, learned: before != policies.breaker.learned() })
        })
    }

    /// Tells the policies of the outcome, and returns what it counts as.
    fn record(
        &self,
        policies: &mut Policies,
        breaker: &Breaker,
        patience: Option<Span>,
        outcome: Outcome,
        now: Moment,
    ) -> Option<Sample> {
        let Context { generation, nested, .. } = self.context;
        let times = (self.started.unwrap_or(now), now);
        let judgement = policies.breaker.end(self.ticket(), outcome, times, patience);
        let sample = judgement.sample;
        let mut outcomes = nested.outcomes(sample);
        // Only a first attempt enters the window, so that retries cannot open the breaker.
        outcomes.own.take_if(|_| self.is_unrecorded || !judgement.is_recorded());
        policies.earn_retries((!self.is_unrecorded).into());
        self.with_outer(breaker, |mut outer| {
            if let Some(outer) = &mut outer {
                outer.nested.note(sample, nested);
                // An overdue lender stood for its borrower, which is not watched.
                let has_given_up =
                    |serial| policies.breaker.has_given_up_on(outer.generation, serial);
                if self.context.serial.is_none()
                    && !outer.has_stood_in
                    && outer.serial.is_some_and(has_given_up)
                {
                    (outcomes.own, outer.has_stood_in) = (None, true);
                }
                // A trial's outcome is what the breaker is waiting for, so it is never held back.
                if outer.generation == generation && !self.is_trial() {
                    outcomes = outer.nested.hold(outcomes);
                }
            }
            admission::release(policies, &self.context, outer);
        });
        policies.breaker.record(generation, outcomes.successes.into(), outcomes.own, judgement);
        sample
    }
}
