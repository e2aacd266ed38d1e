//! One attempt, from its admission to its outcome: what it takes from the policies and tells them.

use super::admission::{self, Denial, Request};
use super::context::{self, Context};
use super::report::{Ended, InFlight};
use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::dependency::Breaker;
use crate::policies::Policies;
use crate::policies::breaker::{Judgement, Outcome, Role, Ticket};
use crate::telemetry::Count;

#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) context: Context,
    pub(super) started: Moment,
    pub(super) ticket: Ticket,
    is_nested: bool,
    /// Its own outcome stays out of the window: it is a retry, or a stream that has been counted.
    is_unrecorded: bool,
    in_flight: InFlight,
}

impl Attempt {
    pub(super) const NONE: Self = Self {
        context: Context::NONE,
        started: Moment::NEVER,
        ticket: Ticket::NONE,
        is_nested: false,
        is_unrecorded: false,
        in_flight: InFlight::Uncounted,
    };

    /// Asks for admission. It fills `self` in where it stands, because moving an attempt would cost
    /// as much as the rest of a healthy call.
    #[inline]
    pub(super) fn admit(&mut self, breaker: &Breaker, request: Request) -> Result<(), Denial> {
        let (circuit, now) = (breaker.circuit(), Moment::now());
        breaker.key.iter().for_each(|key| key.touch(now));
        (self.started, self.is_unrecorded) = (now, request.is_retry);
        self.is_nested = context::with_enclosing(circuit, |_| ()).is_some();
        if let Some(wait) =
            circuit.wait_left(now).filter(|_| request.queued.is_none() && !self.is_nested)
        {
            return Err(Denial::Refused(Refusal::Open(Some(wait))));
        }
        let (ticket, place) = breaker.update(now, |policies| {
            self.with_outer(breaker, |outer| admission::admit(policies, request, now, outer))
        })?;
        self.context = Context::new(circuit, ticket.generation, place, request.deadline);
        self.ticket = ticket;
        if ticket.role == Role::Spared && !request.is_retry {
            breaker.count(Count::WouldRefuse, 0);
        }
        Ok(())
    }

    /// Comes just before the body runs.
    #[inline(always)]
    pub(super) fn start(&mut self, breaker: &Breaker) {
        if breaker.dependency.meter.is_heard() {
            self.in_flight = InFlight::begin(&breaker.dependency, self.started);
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

    /// Returns whether the breaker is waiting for its outcome.
    #[cfg(feature = "stream")]
    pub(super) fn open_stream(&mut self, breaker: &Breaker, now: Moment) -> bool {
        breaker.update(now, |it| it.breaker.open_stream(&mut self.ticket, self.started, now))
            && !self.is_unrecorded
    }

    /// Counts a stream as a success while it goes on, and keeps its concurrency place.
    #[cfg(feature = "stream")]
    pub(super) fn pass_early(&mut self, breaker: &Breaker, times: (Moment, Moment)) {
        let ticket = self.ticket;
        breaker.update(times.1, |policies| {
            let judgement = policies.breaker.end(ticket, Outcome::Success, times, None);
            policies.breaker.record(ticket, (0, judgement.sample), true, judgement);
        });
        (self.ticket.role, self.is_unrecorded) = (Role::Ordinary, true);
    }

    #[inline]
    pub(super) fn is_trial(&self) -> bool {
        matches!(self.ticket.role, Role::Trial(_) | Role::InsideTrial)
    }

    pub(super) fn end(
        &mut self,
        breaker: &Breaker,
        patience: Option<Span>,
        outcome: Outcome,
        now: Moment,
    ) {
        let (judgement, has_learned) = breaker.circuit().update(now, |policies| {
            let before = policies.breaker.lessons();
            let judgement = self.record(policies, breaker, patience, outcome, now);
            (judgement, before != policies.breaker.lessons())
        });
        #[cfg(feature = "admin")]
        breaker.dependency.totals.count_attempt(judgement.has_failed());
        let ended =
            Ended { outcome, judgement, elapsed: now.span_since(self.started), has_learned };
        self.in_flight.end(breaker, now, ended);
        breaker.announce();
    }

    /// Tells the policies of the outcome, and returns what it counts as.
    fn record(
        &self,
        policies: &mut Policies,
        breaker: &Breaker,
        patience: Option<Span>,
        outcome: Outcome,
        now: Moment,
    ) -> Judgement {
        let Context { generation, nested, .. } = self.context;
        let times = (self.started, now);
        let judgement = policies.breaker.end(self.ticket, outcome, times, patience);
        let sample = judgement.sample;
        let mut outcomes = nested.outcomes(sample);
        // Only a first attempt enters the window, so that retries cannot open the breaker.
        outcomes.own.take_if(|_| {
            self.is_unrecorded || self.ticket.generation != policies.breaker.generation
        });
        policies.earn_retries((!self.is_unrecorded).into());
        self.with_outer(breaker, |mut outer| {
            if let Some(outer) = &mut outer {
                outer.nested.note(sample, nested);
                // A trial's outcome is what the breaker is waiting for, so it is never held back.
                if outer.generation == generation && !self.is_trial() {
                    outcomes = outer.nested.hold(outcomes);
                }
            }
            admission::release(policies, &self.context, outer);
        });
        let is_alone = !self.is_unrecorded && !nested.counted;
        policies.breaker.record(
            self.ticket,
            (outcomes.successes, outcomes.own),
            is_alone,
            judgement,
        );
        judgement
    }
}
