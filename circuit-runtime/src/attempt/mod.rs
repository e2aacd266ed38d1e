//! One attempt, from admission to its outcome. Every way of calling goes through here.

mod nesting;
mod progress;

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::breaker::{Breaker, Family};
use crate::circuit::{Circuit, Glance, Pass};
use crate::error::{CircuitError, CircuitErrorKind};
use crate::machine::{Refusal, Role, Stay, Ticket};
use crate::telemetry::{Instruments, Listener, Meter, Tick, shielded};
use crate::window::Sample;
use nesting::Marks;
pub use progress::Watch;
use progress::{Progress, Stage};

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Success,
    Failure,
    Timeout,
    Ignored,
    /// By its caller. How long it had run decides whether that is a failure.
    Dropped,
}

/// One attempt at a call. Once admitted it is accounted for exactly once, however it ends.
///
/// It is made empty and filled in where it stands, because moving it would cost as much as all
/// the rest of a healthy call.
#[derive(Debug)]
pub struct Attempt<B: Borrow<Breaker>> {
    breaker: B,
    entry: Entry,
}

/// The part of an attempt that does not depend on how it holds its breaker.
#[derive(Debug)]
struct Entry {
    progress: Progress,
    /// `None` for a call that holds no place, is not nested and is not metered.
    extras: Option<Extras>,
}

#[derive(Debug, Default)]
struct Extras {
    role: Role,
    /// It has one of the `max_concurrent` places.
    counted: bool,
    nested: bool,
    /// Where it is counted as in flight.
    instruments: Option<Arc<Instruments>>,
}

impl<B: Borrow<Breaker>> Attempt<B> {
    /// An attempt that has not asked for admission yet.
    #[inline]
    pub fn new(breaker: B) -> Self {
        let progress =
            Progress { circuit: 0, stay: 0, marks: Marks::NONE, stage: Stage::Idle, started: None };
        Self { breaker, entry: Entry { progress, extras: None } }
    }

    /// Asks the breaker for admission.
    #[inline(always)]
    pub fn admit(&mut self) -> Result<(), Refusal> {
        self.entry.admit(self.breaker.borrow())
    }

    /// Runs a blocking body.
    #[inline]
    pub fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        self.entry.progress.run(body)
    }

    /// Runs an async body.
    #[inline]
    pub fn watch<F: Future>(&mut self, body: F) -> Watch<'_, F> {
        Watch::new(&mut self.entry.progress, body)
    }

    #[inline]
    pub(crate) fn breaker(&self) -> &Breaker {
        self.breaker.borrow()
    }

    /// Gives an admitted attempt to its caller to keep. If it is nested it may now outlive the
    /// attempt whose concurrency place it shares, so it is counted by itself as well.
    pub(crate) fn hand_over(&mut self) {
        self.entry.progress.wait();
        if let Some(extras @ Extras { nested: true, .. }) = &mut self.entry.extras {
            extras.counted = self.breaker.borrow().circuit().force_place();
        }
    }

    /// For an attempt that was handed over and is polled where it began: shares the place again.
    #[cfg(feature = "tower")]
    pub(crate) fn take_back(&mut self) {
        let circuit: &Circuit = self.breaker.borrow().circuit();
        if let Some(extras @ Extras { nested: true, counted: true, .. }) = &mut self.entry.extras
            && nesting::enclosing(circuit).is_some()
        {
            extras.counted = false;
            circuit.free_place();
        }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn progress(&mut self) -> &mut Progress {
        &mut self.entry.progress
    }

    #[inline]
    pub(crate) fn is_trial(&self) -> bool {
        self.entry.extras.as_ref().is_some_and(|extras| extras.role != Role::Ordinary)
    }

    #[inline(always)]
    pub(crate) fn end(&mut self, outcome: Outcome) {
        let breaker: &Breaker = self.breaker.borrow();
        self.entry.progress.stage = Stage::Idle;
        if outcome != Outcome::Success || !self.entry.succeed_plainly(breaker) {
            self.entry.end(breaker, outcome);
        }
    }
}

impl<B: Borrow<Breaker>> Drop for Attempt<B> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.entry.progress.stage {
            Stage::Idle => {}
            Stage::Running => self.entry.end(self.breaker.borrow(), Outcome::Failure),
            Stage::Waiting => self.entry.end(self.breaker.borrow(), Outcome::Dropped),
        }
    }
}

impl Entry {
    #[inline(always)]
    fn admit(&mut self, breaker: &Breaker) -> Result<(), Refusal> {
        let circuit: &Circuit = breaker.circuit();
        if nesting::enclosing(circuit).is_none() && breaker.family.meter.listener().is_none() {
            match circuit.glance() {
                Glance::Admitted(stay) => {
                    self.start(circuit, stay);
                    return Ok(());
                }
                Glance::Open(wait) => return Err(Refusal::Open(Some(wait))),
                Glance::Unsure => {}
            }
        }
        self.admit_in_full(breaker)
    }

    #[cold]
    fn admit_in_full(&mut self, breaker: &Breaker) -> Result<(), Refusal> {
        let (circuit, family): (&Circuit, &Family) = (breaker.circuit(), &breaker.family);
        let outer: Option<Stay> = nesting::enclosing(circuit);
        let decision: Result<Pass, Refusal> = circuit.admit(outer);
        breaker.announce();
        let Pass { ticket, counted } = decision.inspect_err(|&it| count_refusal(breaker, it))?;
        self.start(circuit, ticket.stay);
        let listener: Option<Listener> = family.meter.listener();
        if listener.is_some() || circuit.gate.sign().is_timed() {
            self.progress.started = Some(Instant::now());
        }
        let count_in_flight = |(listener, now): (Listener, Instant)| {
            let instruments: Arc<Instruments> = family.instruments(listener, now);
            instruments.add_in_flight(1.0);
            instruments
        };
        let instruments =
            listener.zip(self.progress.started).and_then(|it| shielded(|| count_in_flight(it)));
        self.extras =
            Some(Extras { role: ticket.role, counted, nested: outer.is_some(), instruments });
        Ok(())
    }

    #[inline]
    fn start(&mut self, circuit: &Circuit, stay: Stay) {
        self.progress.circuit = nesting::address(circuit);
        self.progress.stay = stay;
        self.progress.stage = Stage::Running;
    }

    /// Ends a success without a lock or a metric, if nothing calls for more.
    #[inline(always)]
    fn succeed_plainly(&self, breaker: &Breaker) -> bool {
        let circuit: &Circuit = breaker.circuit();
        // While the call waited, a recorder or `slow_call` may have arrived.
        let still_plain =
            || !circuit.gate.sign().is_timed() && breaker.family.meter.listener().is_none();
        self.extras.is_none()
            && !self.progress.marks.recorded
            && (self.progress.started.is_none() || still_plain())
            && circuit.tally(self.progress.stay)
    }

    #[cold]
    fn end(&mut self, breaker: &Breaker, outcome: Outcome) {
        let circuit: &Circuit = breaker.circuit();
        let Extras { role, counted, nested, instruments: held } =
            self.extras.take().unwrap_or_default();
        let times: Option<(Instant, Instant)> =
            self.progress.started.map(|at| (at, Instant::now()));
        let elapsed: Option<Duration> = times.map(|(start, end)| end.duration_since(start));
        let (tick, failed): (Tick, Option<bool>) = match outcome {
            Outcome::Success => (Tick::Success, Some(false)),
            Outcome::Failure => (Tick::Failure, Some(true)),
            Outcome::Timeout => (Tick::Timeout, Some(true)),
            Outcome::Ignored => (Tick::Ignored, None),
            Outcome::Dropped if elapsed.is_some_and(|time| circuit.gate.is_abandoned(time)) => {
                (Tick::Abandoned, Some(true))
            }
            Outcome::Dropped => (Tick::Cancelled, None),
        };
        let slow: bool = failed.is_some() && elapsed.is_some_and(|time| circuit.gate.is_slow(time));
        let sample: Option<Sample> =
            self.net_of_nesting(circuit, nested, failed.map(|failed| Sample { failed, slow }));
        let pass = Pass { ticket: Ticket { stay: self.progress.stay, role }, counted };
        circuit.finish(pass, sample, || times.map_or_else(Instant::now, |(_, end)| end));

        let family: &Family = &breaker.family;

        shielded(|| {
            held.iter().for_each(|held| held.add_in_flight(-1.0));
            let listener: Listener = family.meter.listener()?;
            let to: Arc<Instruments> = held
                .filter(|held| elapsed.is_some_and(|age| Meter::still_good(held, listener, age)))
                .unwrap_or_else(|| family.instruments(listener, Instant::now()));
            to.tick(tick);
            if slow {
                to.tick(Tick::Slow);
            }
            if let Some(elapsed) = elapsed {
                to.record_duration(elapsed);
            }
            sample.filter(|_| breaker.key.is_none()).map(|it| family.publish_ratios(&to, it))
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
        let inner: Marks = self.progress.marks;
        let failed: bool = sample.is_some_and(|sample| sample.failed);
        if nested {
            let recorded: bool = inner.recorded || sample.is_some();
            nesting::mark(circuit, Marks { recorded, failed: inner.failed || failed });
        }
        sample.filter(|_| !inner.recorded || (failed && !inner.failed))
    }
}

pub(crate) fn count_refusal(breaker: &Breaker, refusal: Refusal) {
    if nesting::is_inside_any() {
        nesting::mark(breaker.circuit(), Marks { recorded: false, failed: true });
    }
    breaker.family.report(|to| {
        to.tick(match refusal {
            Refusal::Open(_) => Tick::RejectedOpen,
            Refusal::Full => Tick::RejectedFull,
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
