//! One attempt, from admission to its outcome. Every way of calling goes through here.

mod nesting;
mod progress;

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::breaker::{Breaker, Family};
use crate::circuit::{Circuit, Pass};
use crate::error::{CircuitError, CircuitErrorKind};
use crate::machine::{Refusal, Role, Stay};
use crate::telemetry::{Instruments, Listener, Meter, Tick, shielded};
use crate::window::Sample;
use nesting::{Frame, Marks};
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

/// An admitted call. However it ends, even by being dropped, it is accounted for exactly once.
#[derive(Debug)]
pub struct Attempt<B: Borrow<Breaker>> {
    breaker: B,
    entry: Entry,
}

/// The part of an attempt that does not depend on how it holds its breaker.
#[derive(Debug)]
struct Entry {
    pass: Pass,
    progress: Progress,
    nested: bool,
    /// It holds no place, is not nested and is not metered, so a success is a tally mark alone.
    plain: bool,
    /// Where it is counted as in flight.
    instruments: Option<Arc<Instruments>>,
}

impl<B: Borrow<Breaker>> Attempt<B> {
    /// Asks the breaker for admission.
    #[inline]
    pub fn begin(breaker: B) -> Result<Self, Refusal> {
        let entry: Entry = Entry::begin(breaker.borrow())?;
        Ok(Self { breaker, entry })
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

    pub(crate) fn progress(&mut self) -> &mut Progress {
        &mut self.entry.progress
    }

    #[inline]
    pub(crate) fn is_trial(&self) -> bool {
        self.entry.pass.ticket.role != Role::Ordinary
    }

    #[inline]
    pub(crate) fn end(&mut self, outcome: Outcome) {
        let breaker: &Breaker = self.breaker.borrow();
        self.entry.progress.stage = Stage::Ended;
        if outcome != Outcome::Success || !self.entry.succeed_plainly(breaker) {
            self.entry.end(breaker, outcome);
        }
    }
}

impl<B: Borrow<Breaker>> Drop for Attempt<B> {
    #[inline]
    fn drop(&mut self) {
        match self.entry.progress.stage {
            Stage::Ended => {}
            Stage::Running => self.entry.end(self.breaker.borrow(), Outcome::Failure),
            Stage::Waiting => self.entry.end(self.breaker.borrow(), Outcome::Dropped),
        }
    }
}

impl Entry {
    #[inline]
    fn begin(breaker: &Breaker) -> Result<Self, Refusal> {
        let circuit: &Circuit = breaker.circuit();
        let outer: Option<Stay> = nesting::enclosing(circuit);
        let listener: Option<Listener> = breaker.family.listener();
        if let (None, None, Some(pass)) = (outer, listener, circuit.admit_freely()) {
            return Ok(Self { plain: true, ..Self::new(circuit, pass) });
        }
        Self::begin_in_full(breaker, outer, listener)
    }

    #[inline]
    fn new(circuit: &Circuit, pass: Pass) -> Self {
        let frame = Frame::new(circuit, pass.ticket.stay);
        let progress = Progress { frame, stage: Stage::Running, started: None };
        Self { pass, progress, nested: false, plain: false, instruments: None }
    }

    fn begin_in_full(
        breaker: &Breaker,
        outer: Option<Stay>,
        listener: Option<Listener>,
    ) -> Result<Self, Refusal> {
        let (circuit, family): (&Circuit, &Family) = (breaker.circuit(), &breaker.family);
        let decision: Result<Pass, Refusal> = circuit.admit(outer);
        breaker.announce();
        let pass: Pass = decision.inspect_err(|&refusal| {
            if outer.is_some() || listener.is_some() {
                count_refusal(breaker, refusal);
            }
        })?;
        let mut entry = Self { nested: outer.is_some(), ..Self::new(circuit, pass) };
        entry.instruments = listener.and_then(|listener| {
            shielded(|| {
                let instruments: Arc<Instruments> = family.instruments(listener);
                instruments.add_in_flight(1.0);
                instruments
            })
        });
        if listener.is_some() || circuit.gate.sign().is_timed() {
            entry.progress.started = Some(Instant::now());
        }
        Ok(entry)
    }

    /// Ends a success without a lock or a metric, if nothing calls for more.
    #[inline]
    fn succeed_plainly(&self, breaker: &Breaker) -> bool {
        let circuit: &Circuit = breaker.circuit();
        // While the call waited, a recorder or `slow_call` may have arrived.
        let still_plain = || !circuit.gate.sign().is_timed() && breaker.family.listener().is_none();
        self.plain
            && !self.progress.frame.marks.recorded
            && (self.progress.started.is_none() || still_plain())
            && circuit.tally(self.pass.ticket.stay, Instant::now)
    }

    fn end(&mut self, breaker: &Breaker, outcome: Outcome) {
        let circuit: &Circuit = breaker.circuit();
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
            self.net_of_nesting(circuit, failed.map(|failed| Sample { failed, slow }));
        circuit.finish(self.pass, sample, || times.map_or_else(Instant::now, |(_, end)| end));

        let family: &Family = &breaker.family;
        let held: Option<Arc<Instruments>> = self.instruments.take();
        shielded(|| {
            held.iter().for_each(|held| held.add_in_flight(-1.0));
            let listener: Listener = family.meter.listener()?;
            let to: Arc<Instruments> = held
                .filter(|held| elapsed.is_some_and(|age| Meter::still_good(held, listener, age)))
                .unwrap_or_else(|| family.instruments(listener));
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
    fn net_of_nesting(&self, circuit: &Circuit, sample: Option<Sample>) -> Option<Sample> {
        let inner: Marks = self.progress.frame.marks;
        let failed: bool = sample.is_some_and(|sample| sample.failed);
        if self.nested {
            let recorded: bool = inner.recorded || sample.is_some();
            nesting::mark(circuit, Marks { recorded, failed: inner.failed || failed });
        }
        sample.filter(|_| !inner.recorded || (failed && !inner.failed))
    }
}

pub(crate) fn count_refusal(breaker: &Breaker, refusal: Refusal) {
    nesting::mark(breaker.circuit(), Marks { recorded: false, failed: true });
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
