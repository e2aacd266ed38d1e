//! Decides when a breaker looks its series up again.
//!
//! The facade does not say when its recorder changes or drops a series, so only a fresh look-up is
//! certain to be heard. Every call makes one until the breaker has been busier than a test would
//! be. From then on the handles are kept for a second.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use super::cache;
use super::facade::Probe;
use super::instruments::Instruments;
use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::{OwnLine, unpoisoned};
use crate::base::time::Moment;

const LEASE: Duration = Duration::from_secs(1);
const LOOK_UPS_BEFORE_LEASING: u64 = 10_000;
/// After this many look-ups, the zeros are published once a second.
const LOOK_UPS_WITH_ZEROS: u64 = 100;
const PUBLISH_TRIES: usize = 8;

/// A breaker's way to the recorder.
#[derive(Debug)]
pub(crate) struct Meter {
    id: usize,
    name: Arc<str>,
    probe: Probe,
    leased: RwLock<Option<Arc<Instruments>>>,
    look_ups: AtomicU64,
    /// The attempts that began while a recorder listened, and have not ended.
    in_flight: OwnLine<AtomicU32>,
    waiting: AtomicU32,
    zeros_published: AtomicI64,
    /// The breaker of an isolated test never keeps its handles.
    is_isolated: bool,
}

impl Meter {
    pub(crate) fn new(name: Arc<str>, is_isolated: bool) -> Self {
        static METERS: AtomicUsize = AtomicUsize::new(0);
        Self {
            id: METERS.fetch_add(1, Relaxed),
            probe: Probe::new(&name),
            name,
            leased: RwLock::new(None),
            look_ups: AtomicU64::new(0),
            in_flight: OwnLine::default(),
            waiting: AtomicU32::new(0),
            zeros_published: AtomicI64::new(i64::MIN),
            is_isolated,
        }
    }

    #[inline]
    pub(crate) fn is_heard(&self) -> bool {
        self.probe.is_heard()
    }

    /// Counts an attempt in or out. The caller then publishes the count.
    #[inline]
    pub(crate) fn add_in_flight(&self, calls: i32) {
        self.in_flight.0.fetch_add(calls.cast_unsigned(), SeqCst);
    }

    #[inline]
    pub(crate) fn publish_in_flight(&self, to: &Instruments) {
        let read = || self.in_flight.0.load(SeqCst);
        super::publish_latest(PUBLISH_TRIES, read, |calls| to.set_in_flight(calls));
    }

    /// Likewise, for a call that waits to be admitted.
    pub(crate) fn add_waiting(&self, calls: i32) {
        self.waiting.fetch_add(calls.cast_unsigned(), SeqCst);
    }

    pub(crate) fn publish_waiting(&self, to: &Instruments) {
        let read = || self.waiting.load(SeqCst);
        super::publish_latest(PUBLISH_TRIES, read, |calls| to.set_waiting(calls));
    }

    /// Calls `write` with the handles in use if they are still good, and otherwise with new ones.
    #[inline]
    pub(crate) fn with_leased(
        &self,
        now: Moment,
        renew: impl FnOnce() -> Arc<Instruments>,
        mut write: impl FnMut(&Arc<Instruments>),
    ) {
        if !cache::with(self.id, now, |it| write(it)) {
            let instruments = self.kept().filter(|it| it.is_leased(now)).unwrap_or_else(renew);
            write(&instruments);
            cache::put(instruments);
        }
    }

    /// The handles that were kept last, however long ago.
    pub(crate) fn kept(&self) -> Option<Arc<Instruments>> {
        unpoisoned(self.leased.read()).clone()
    }

    /// Looks the handles up again. The caller then sets the gauges, which may be new.
    pub(crate) fn renew(&self, now: Moment, has_keys: bool) -> Arc<Instruments> {
        let look_ups = self.look_ups.fetch_add(1, Relaxed);
        let keep = look_ups >= LOOK_UPS_BEFORE_LEASING && !self.is_isolated;
        // It reaches back, for threads that read the clock just before this one did.
        let lease = now.minus(LEASE)..now.plus(LEASE);
        let instruments = Arc::new(Instruments::new(&self.name, lease, keep.then_some(self.id)));
        let published = Moment(self.zeros_published.load(Relaxed));
        let zeros_are_fresh = instruments.is_leased(published) && now.since(published) < LEASE;
        if keep || look_ups < LOOK_UPS_WITH_ZEROS || !zeros_are_fresh {
            self.zeros_published.store(now.0, Relaxed);
            instruments.publish_zeros(has_keys);
        }
        if keep {
            // Dropped after the lock, because dropping a handle runs the recorder's code.
            let _expired = unpoisoned(self.leased.write()).replace(Arc::clone(&instruments));
        }
        instruments
    }
}
