//! The copy of the machine's state and options that calls read without the lock.

use std::time::Duration;

use crate::base::state::State;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use crate::base::time::{Moment, nanos};
use crate::options::Config;
use crate::policies::breaker::{Generation, Machine};

const STATE: u64 = 0b111;
/// Calls are admitted without asking the machine.
const ADMITS: u64 = 1 << 3;
/// `max_concurrent` is on.
const LIMITED: u64 = 1 << 4;
/// `slow_call` is on.
const TIMED: u64 = 1 << 5;
/// The machine holds transitions that nobody has been told of.
const EVENTS: u64 = 1 << 6;
const GENERATION_SHIFT: u32 = 32;

/// The state, the generation and some flags, as they stood together at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(u64);

impl Status {
    fn of(machine: &Machine) -> Self {
        let state = machine.state();
        let flag = |bit: u64, on: bool| if on { bit } else { 0 };
        let admits = matches!(state, State::Closed | State::Bypassed | State::ObserveOnly);
        Self(
            u64::from(machine.generation) << GENERATION_SHIFT
                | state as u64
                | flag(ADMITS, admits)
                | flag(LIMITED, machine.config.max_concurrent().is_some())
                | flag(TIMED, machine.config.slow_call().is_some())
                | flag(EVENTS, !machine.changes.is_empty()),
        )
    }

    #[inline]
    pub(crate) fn generation(self) -> Generation {
        (self.0 >> GENERATION_SHIFT) as Generation
    }

    #[inline]
    pub(crate) fn state(self) -> State {
        State::ALL[(self.0 & STATE) as usize]
    }

    #[inline]
    pub(super) fn is(self, state: State) -> bool {
        self.0 & STATE == state as u64
    }

    /// Whether a call needs nothing but the generation: no place and no clock.
    #[inline]
    pub(super) fn admits_freely(self) -> bool {
        self.0 & (ADMITS | LIMITED | TIMED) == ADMITS
    }

    pub(super) fn admits(self) -> bool {
        self.0 & ADMITS != 0
    }

    pub(super) fn is_limited(self) -> bool {
        self.0 & LIMITED != 0
    }

    #[inline]
    pub(crate) fn is_timed(self) -> bool {
        self.0 & TIMED != 0
    }

    #[inline]
    pub(crate) fn has_events(self) -> bool {
        self.0 & EVENTS != 0
    }
}

/// Written only by the holder of the lock. The status is stored last, with `Release`, so whoever
/// reads it sees values at least as new in the other fields.
#[derive(Debug)]
pub(crate) struct Gate {
    status: AtomicU64,
    open_until: AtomicI64,
    slow_after: AtomicI64,
    abandoned_after: AtomicI64,
    max_concurrent: AtomicU32,
}

impl Gate {
    pub(super) fn new(machine: &Machine) -> Self {
        let gate = Self {
            status: AtomicU64::new(Status::of(machine).0),
            open_until: AtomicI64::new(0),
            slow_after: AtomicI64::new(0),
            abandoned_after: AtomicI64::new(0),
            max_concurrent: AtomicU32::new(0),
        };
        gate.copy_options(&machine.config);
        gate
    }

    pub(super) fn copy_options(&self, config: &Config) {
        let [slow, abandoned] =
            [config.slow_call(), config.abandoned_after()].map(|time| time.map_or(i64::MAX, nanos));
        self.slow_after.store(slow, Relaxed);
        self.abandoned_after.store(abandoned.min(slow), Relaxed);
        self.max_concurrent.store(config.max_concurrent().unwrap_or(u32::MAX), Relaxed);
    }

    pub(super) fn copy_state(&self, machine: &Machine) {
        if let Some(until) = machine.open_until() {
            self.open_until.store(until.0, Relaxed);
        }
        // Storing an unchanged status would still take its cache line from every reader.
        let status = Status::of(machine);
        if status.0 != self.status.load(Relaxed) {
            self.status.store(status.0, Release);
        }
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        Status(self.status.load(Acquire))
    }

    /// Meaningful after a status that says `Open`.
    #[inline]
    pub(super) fn open_until(&self) -> Moment {
        Moment(self.open_until.load(Relaxed))
    }

    pub(super) fn max_concurrent(&self) -> u32 {
        self.max_concurrent.load(Relaxed)
    }

    pub(crate) fn is_slow(&self, elapsed: Duration) -> bool {
        nanos(elapsed) > self.slow_after.load(Relaxed)
    }

    /// Whether a call that is dropped after this long is a failure.
    pub(crate) fn is_abandoned(&self, elapsed: Duration) -> bool {
        nanos(elapsed) >= self.abandoned_after.load(Relaxed)
    }
}
