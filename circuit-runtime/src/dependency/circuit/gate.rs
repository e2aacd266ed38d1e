//! The copy of a circuit's state that calls read without the lock.

use crate::base::state::State;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicI64, AtomicU64};
use crate::base::time::Moment;
use crate::policies::Policies;
use crate::policies::breaker::Generation;

const STATE: u64 = 0b111;
/// No policy has to be asked before a call is admitted.
const FREE: u64 = 1 << 3;
/// `slow_call` is on.
const TIMED: u64 = 1 << 4;
/// There are transitions or overdue calls to announce, or waiters to wake.
const EVENTS: u64 = 1 << 5;
/// Calls that wait have to be watched.
const WATCHED: u64 = 1 << 6;
const GENERATION_SHIFT: u32 = 32;

/// The state, the generation and some flags, as they stood together at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(u64);

impl Status {
    #[inline]
    fn of(policies: &Policies) -> Self {
        let breaker = &policies.breaker;
        let flag = |bit: u64, on: bool| if on { bit } else { 0 };
        Self(
            u64::from(breaker.generation) << GENERATION_SHIFT
                | breaker.state() as u64
                | flag(FREE, policies.admit_every_call())
                | flag(TIMED, breaker.config.slow_call().is_some())
                | flag(WATCHED, breaker.watches())
                | flag(EVENTS, !breaker.changes.is_empty() || breaker.overdue_calls > 0)
                | flag(EVENTS, !policies.queue.to_wake.is_empty()),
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

    #[inline]
    pub(crate) fn is_free(self) -> bool {
        self.0 & FREE != 0
    }

    #[inline]
    pub(crate) fn is_timed(self) -> bool {
        self.0 & TIMED != 0
    }

    #[inline]
    pub(crate) fn is_watched(self) -> bool {
        self.0 & WATCHED != 0
    }

    #[inline]
    pub(crate) fn has_events(self) -> bool {
        self.0 & EVENTS != 0
    }
}

/// Written only by the holder of the lock. The fields are read in the opposite order to that in
/// which they are written, so a reader that sees one change sees those before it too.
#[derive(Debug)]
pub(super) struct Gate {
    open_until: AtomicI64,
    status: AtomicU64,
    /// No running call is overdue before this. It may be that of a call which has ended since.
    next_overdue: AtomicI64,
}

impl Gate {
    pub(super) fn new(policies: &Policies) -> Self {
        Self {
            status: AtomicU64::new(Status::of(policies).0),
            open_until: AtomicI64::new(0),
            next_overdue: AtomicI64::new(i64::MAX),
        }
    }

    pub(super) fn copy(&self, policies: &Policies) {
        if let Some(until) = policies.breaker.open_until() {
            self.open_until.store(until.0, Relaxed);
        }
        // Storing an unchanged value would still take its cache line from every reader.
        let status = Status::of(policies);
        if status.0 != self.status.load(Relaxed) {
            self.status.store(status.0, Release);
        }
        let next_overdue = policies.breaker.next_overdue().map_or(i64::MAX, |moment| moment.0);
        if next_overdue != self.next_overdue.load(Relaxed) {
            self.next_overdue.store(next_overdue, Release);
        }
    }

    /// Follows a change that only the running calls can have seen. A later time is left for the
    /// next [`Self::copy`], so that a stream of healthy calls writes here once for each overdue limit.
    #[inline]
    pub(super) fn bring_forward(&self, next_overdue: Option<Moment>) {
        if let Some(moment) = next_overdue.filter(|it| it.0 < self.next_overdue.load(Relaxed)) {
            self.next_overdue.store(moment.0, Release);
        }
    }

    #[inline]
    pub(super) fn status(&self) -> Status {
        Status(self.status.load(Acquire))
    }

    #[inline]
    pub(super) fn next_overdue(&self) -> Moment {
        Moment(self.next_overdue.load(Acquire))
    }

    /// Meaningful after a status that says `Open`.
    #[inline]
    pub(super) fn open_until(&self) -> Moment {
        Moment(self.open_until.load(Relaxed))
    }
}
