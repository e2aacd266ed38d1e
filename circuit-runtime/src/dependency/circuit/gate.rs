//! The copy of a circuit's state that is read without the lock.

use crate::base::state::State;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicI64, AtomicU32};
use crate::base::time::Moment;
use crate::policies::Policies;

const STATE: u32 = 0b111;
/// There are transitions or overdue calls to announce, or waiters to wake.
const EVENTS: u32 = 1 << 3;
/// The server limits its rate and has asked for a wait, which calls with retries sit out.
const THROTTLED: u32 = 1 << 4;

/// The state and its flags, as they stood together at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(u32);

impl Status {
    #[inline]
    fn of(policies: &Policies) -> Self {
        let (breaker, has_events) = (policies.breaker(), policies.has_news());
        let is_throttled = breaker.is_throttled();
        let flag = |flag: u32, is_set: bool| if is_set { flag } else { 0 };
        Self(breaker.state() as u32 | flag(EVENTS, has_events) | flag(THROTTLED, is_throttled))
    }

    #[inline]
    pub(crate) fn state(self) -> State {
        State::ALL[(self.0 & STATE) as usize]
    }

    #[inline]
    pub(super) fn is(self, state: State) -> bool {
        self.0 & STATE == state as u32
    }

    #[inline]
    pub(crate) fn is_throttled(self) -> bool {
        self.0 & THROTTLED != 0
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
    outage_ages_from: AtomicI64,
    /// One in this many of the calls that an open breaker would refuse goes on to the lock.
    sample_size: AtomicU32,
    status: AtomicU32,
}

impl Gate {
    pub(super) fn new(policies: &Policies) -> Self {
        Self {
            status: AtomicU32::new(Status::of(policies).0),
            open_until: AtomicI64::new(0),
            outage_ages_from: AtomicI64::new(0),
            sample_size: AtomicU32::new(1),
        }
    }

    #[inline(never)]
    pub(super) fn copy(&self, policies: &Policies) {
        if let Some(until) = policies.breaker().open_until() {
            self.open_until.store(until.0, Relaxed);
            self.outage_ages_from.store(policies.breaker().outage_ages_from().0, Relaxed);
            self.sample_size.store(policies.breaker().sample_size(), Relaxed);
        }
        // Storing an unchanged value would still take its cache line from every reader.
        let status = Status::of(policies);
        if status.0 != self.status.load(Relaxed) {
            self.status.store(status.0, Release);
        }
    }

    #[inline]
    pub(super) fn status(&self) -> Status {
        Status(self.status.load(Acquire))
    }

    #[inline]
    pub(super) fn outage_ages_from(&self) -> Moment {
        Moment(self.outage_ages_from.load(Relaxed))
    }

    /// Whether the open breaker has to hear of this call, to count it or to draw it as a trial.
    #[inline]
    pub(super) fn samples_a_call(&self) -> bool {
        match self.sample_size.load(Relaxed) {
            u32::MAX => false,
            size => size == 1 || fastrand::u32(..size) == 0,
        }
    }

    /// `Some` if the breaker is open, even if its wait is over.
    #[inline]
    pub(super) fn open_until(&self) -> Option<Moment> {
        self.status().is(State::Open).then(|| Moment(self.open_until.load(Relaxed)))
    }
}
