//! The bookkeeping of an attempt: what it takes from the circuit, and what it reports.

use std::sync::Arc;

use crate::base::time::Moment;

use super::Outcome;
use super::nesting::{self, Marks};
use super::progress::{Progress, Stage};
use crate::base::error::{CircuitError, CircuitErrorKind};
use crate::base::sync::shielded;
use crate::dependency::Breaker;
use crate::dependency::circuit::{Circuit, Glance, Pass};
use crate::policies::breaker::window::Sample;
use crate::policies::breaker::{Refusal, Role, Ticket};
use crate::telemetry::{Count, Instruments};

/// The part of an attempt that does not depend on how it holds its breaker.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) progress: Progress,
    /// `None` for a call that holds no place, is not nested and is not metered.
    pub(super) extras: Option<Extras>,
}

#[derive(Debug, Default)]
pub(super) struct Extras {
    pub(super) role: Role,
    /// It has one of the `max_concurrent` places.
    pub(super) counted: bool,
    pub(super) nested: bool,
    /// Where it is counted as in flight.
    instruments: Option<Arc<Instruments>>,
}

impl Entry {
    #[inline(always)]
    pub(super) fn admit(&mut self, breaker: &Breaker) -> Result<(), Refusal> {
        let circuit = breaker.circuit();
        let is_heard = breaker.dependency.meter.is_heard();
        if !is_heard && nesting::enclosing(circuit).is_none() {
            match circuit.glance() {
                Glance::Admitted(generation) => {
                    self.progress.start(nesting::address(circuit), generation);
                    return Ok(());
                }
                Glance::Open(wait) => return Err(Refusal::Open(Some(wait))),
                Glance::Unsure => {}
            }
        }
        self.admit_in_full(breaker, is_heard)
    }

    #[cold]
    fn admit_in_full(&mut self, breaker: &Breaker, is_heard: bool) -> Result<(), Refusal> {
        let (circuit, dependency) = (breaker.circuit(), &breaker.dependency);
        let outer = nesting::enclosing(circuit);
        let decision = circuit.admit(outer);
        breaker.announce();
        let Pass { ticket, counted } = decision.inspect_err(|&it| count_refusal(breaker, it))?;
        if is_heard || circuit.gate.status().is_timed() {
            self.progress.started = Some(Moment::now());
        }
        let count_in_flight = |now: Moment| {
            let instruments = dependency.instruments(now);
            instruments.add_in_flight(1.0);
            instruments
        };
        let instruments = self
            .progress
            .started
            .filter(|_| is_heard)
            .and_then(|it| shielded(|| count_in_flight(it)));
        self.extras =
            Some(Extras { role: ticket.role, counted, nested: outer.is_some(), instruments });
        self.progress.start(nesting::address(circuit), ticket.generation);
        Ok(())
    }

    /// Ends a success without a lock or a metric, if nothing calls for more.
    #[inline(always)]
    pub(super) fn succeed_plainly(&self, breaker: &Breaker) -> bool {
        let circuit = breaker.circuit();
        // While the call waited, a recorder or `slow_call` may have arrived.
        let still_plain =
            || !circuit.gate.status().is_timed() && !breaker.dependency.meter.is_heard();
        self.extras.is_none()
            && !self.progress.marks.recorded
            && (self.progress.started.is_none() || still_plain())
            && circuit.tally(self.progress.generation)
    }

    #[cold]
    pub(super) fn end_unfinished(&mut self, breaker: &Breaker) {
        let panicked = self.progress.stage == Stage::Running;
        self.progress.resume();
        self.progress.leave(Stage::Idle);
        self.end(breaker, if panicked { Outcome::Failure } else { Outcome::Dropped });
    }

    #[cold]
    pub(super) fn end(&mut self, breaker: &Breaker, outcome: Outcome) {
        let circuit = breaker.circuit();
        let Extras { role, counted, nested, instruments: held } =
            self.extras.take().unwrap_or_default();
        let times = self.progress.started.map(|at| (at, Moment::now()));
        let elapsed = times.map(|(start, end)| end.since(start));
        let (count, failed) = match outcome {
            Outcome::Success => (Count::Success, Some(false)),
            Outcome::Failure => (Count::Failure, Some(true)),
            Outcome::Timeout => (Count::Timeout, Some(true)),
            Outcome::Ignored => (Count::Ignored, None),
            Outcome::Dropped if elapsed.is_some_and(|time| circuit.gate.is_abandoned(time)) => {
                (Count::Abandoned, Some(true))
            }
            Outcome::Dropped => (Count::Cancelled, None),
        };
        let slow = failed.is_some() && elapsed.is_some_and(|time| circuit.gate.is_slow(time));
        let sample =
            self.net_of_nesting(circuit, nested, failed.map(|failed| Sample { failed, slow }));
        let pass = Pass { ticket: Ticket { generation: self.progress.generation, role }, counted };
        circuit.finish(pass, sample, || times.map_or_else(Moment::now, |(_, end)| end));

        let dependency = &breaker.dependency;
        shielded(|| {
            held.iter().for_each(|held| held.add_in_flight(-1.0));
            dependency.meter.is_heard().then_some(())?;
            let to = held
                .filter(|held| times.is_some_and(|(_, now)| held.is_leased(now)))
                .unwrap_or_else(|| dependency.instruments(Moment::now()));
            to.count(count);
            if slow {
                to.count(Count::Slow);
            }
            if let Some(elapsed) = elapsed {
                to.record_duration(elapsed);
            }
            sample.filter(|_| breaker.key.is_none()).map(|it| dependency.publish_ratios(&to, it))
        });
        breaker.announce();
    }

    /// Drops the sample if the calls nested in this attempt have already spoken for it, and tells
    /// the attempt that this one is nested in.
    fn net_of_nesting(
        &self,
        circuit: &Circuit,
        nested: bool,
        sample: Option<Sample>,
    ) -> Option<Sample> {
        let inner = self.progress.marks;
        let failed = sample.is_some_and(|sample| sample.failed);
        if nested {
            let recorded = inner.recorded || sample.is_some();
            nesting::mark(circuit, Marks { recorded, failed: inner.failed || failed });
        }
        sample.filter(|_| !inner.recorded || (failed && !inner.failed))
    }
}

pub(crate) fn count_refusal(breaker: &Breaker, refusal: Refusal) {
    if nesting::is_inside_any() {
        nesting::mark(breaker.circuit(), Marks { recorded: false, failed: true });
    }
    breaker.dependency.report(|to| {
        to.count(match refusal {
            Refusal::Open(_) => Count::RejectedOpen,
            Refusal::Full => Count::RejectedFull,
        });
    });
}

impl Refusal {
    #[inline]
    pub(crate) fn into_error(self, breaker: &Breaker) -> CircuitError {
        match self {
            Self::Open(wait) => breaker.error(CircuitErrorKind::Open, wait),
            Self::Full => breaker.error(CircuitErrorKind::Full, None),
        }
    }
}
