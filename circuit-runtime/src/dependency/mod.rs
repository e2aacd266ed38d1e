//! What a named breaker and all its keys have in common.

mod announce;
pub(crate) mod circuit;
mod controls;
#[cfg(feature = "fleet")]
pub(crate) mod fleet;
mod handle;
#[cfg(feature = "inject")]
pub(crate) mod inject;
pub(crate) mod keys;
mod snapshot;
mod timekeeper;
#[cfg(feature = "admin")]
pub(crate) mod totals;
pub(crate) mod trouble;
mod watcher;

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, RwLock};

use once_cell::race::OnceBox;
#[cfg(feature = "tower")]
use {once_cell::sync::OnceCell, tokio::sync::Notify};

use crate::base::shared::Shared;
use crate::base::sync::{shielded, unpoisoned};
use crate::base::time::{Moment, Span};
use crate::dependency::circuit::Circuit;
use crate::dependency::keys::{Key, Keys};
use crate::options::{Scope, Sources};
use crate::policies::Policies;
use crate::policies::breaker::Learned;
use crate::telemetry::events::Subscribers;
use crate::telemetry::{Instruments, Meter, publish_latest};
pub use handle::Breaker;
pub use snapshot::Snapshot;
pub(crate) use watcher::Watcher;

const PUBLISH_TRIES: usize = 4;

pub(crate) struct Dependency {
    pub(crate) name: Shared<str>,
    /// For the calls without a key.
    pub(crate) circuit: Circuit,
    pub(crate) keys: Keys,
    pub(crate) meter: Meter,
    #[cfg(feature = "admin")]
    pub(crate) totals: totals::RunningTotals,
    troubles: OnceBox<trouble::Troubles>,
    #[cfg(feature = "inject")]
    injections: inject::Injections,
    pub(crate) subscribers: Arc<Subscribers>,
    /// Notified at each transition, so that a tower service stops waiting for its inner one when the
    /// breaker opens.
    #[cfg(feature = "tower")]
    pub(crate) changed: OnceCell<Arc<Notify>>,
    sources: RwLock<Arc<Sources>>,
    /// See [`Self::tuning`].
    tuning: AtomicU64,
    /// How many problems there are between the sources.
    conflicts: AtomicU32,
}

impl Dependency {
    pub(crate) fn new(
        name: Shared<str>,
        sources: Arc<Sources>,
        subscribers: Arc<Subscribers>,
        is_isolated: bool,
    ) -> Self {
        let label = match &name {
            Shared::Counted(name) => Arc::clone(name),
            Shared::Forever(name) => Arc::from(*name),
        };
        let dependency = Self {
            conflicts: AtomicU32::new(conflicts(&name, &sources)),
            name,
            circuit: Circuit::new(Arc::new(sources.config()), Arc::clone(&subscribers.fleet)),
            keys: Keys::new(),
            meter: Meter::new(label, is_isolated),
            #[cfg(feature = "admin")]
            totals: totals::RunningTotals::default(),
            troubles: OnceBox::new(),
            #[cfg(feature = "inject")]
            injections: inject::Injections::default(),
            subscribers,
            #[cfg(feature = "tower")]
            changed: OnceCell::new(),
            tuning: AtomicU64::new(new_tuning(&sources)),
            sources: RwLock::new(Arc::clone(&sources)),
        };
        if sources.keys().next().is_some() {
            dependency.keys.reconfigure(&sources, &dependency.circuit);
        }
        dependency
    }

    pub(crate) fn sources(&self) -> Arc<Sources> {
        unpoisoned(self.sources.read()).clone()
    }

    /// `Some` if settings name a timeout or retry option, so that calls have to look at the sources.
    /// No other sources ever have the same number. Read it before them.
    #[inline]
    pub(crate) fn tuning(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.tuning.load(Acquire))
    }

    /// Puts new options in force, and returns the keys that have transitions to announce.
    pub(crate) fn reconfigure(&self, sources: Arc<Sources>) -> Vec<Arc<Key>> {
        *unpoisoned(self.sources.write()) = Arc::clone(&sources);
        self.tuning.store(new_tuning(&sources), Release);
        self.conflicts.store(conflicts(&self.name, &sources), Relaxed);
        self.keys.reconfigure(&sources, &self.circuit)
    }

    /// Calls `write` with handles into the recorder, if there is one.
    #[inline]
    pub(crate) fn report(&self, write: impl FnMut(&Instruments)) {
        if self.meter.is_heard() {
            self.report_to_the_recorder(write);
        }
    }

    #[inline(never)]
    fn report_to_the_recorder(&self, mut write: impl FnMut(&Instruments)) {
        shielded(|| self.with_instruments(Moment::now(), |to| write(to)));
    }

    /// Calls `write` with handles that are good at `now`. This runs the recorder's code.
    #[inline]
    pub(crate) fn with_instruments(&self, now: Moment, write: impl FnMut(&Arc<Instruments>)) {
        self.meter.with_leased(now, || self.renew_instruments(now), write);
    }

    #[cold]
    fn renew_instruments(&self, now: Moment) -> Arc<Instruments> {
        let instruments = self.meter.renew(now, self.has_keys());
        self.publish_gauges(&instruments);
        instruments
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.keys.by_state().is_some()
    }

    /// Sets the gauges, again if they changed meanwhile: threads may write in any order, and the
    /// last to write must leave the truth.
    pub(crate) fn publish_gauges(&self, to: &Instruments) {
        let read = || self.circuit.peek(|machine| (machine.generation(), machine.state()));
        loop {
            let latest = read();
            to.set_state(latest.1);
            if read() == latest {
                break;
            }
        }
        self.publish_readings(to);
        self.meter.publish_in_flight(to);
        self.meter.publish_waiting(to);
        let pause =
            || self.circuit.peek(|machine| machine.pause().map(|it| it.end.since(it.start)));
        publish_latest(PUBLISH_TRIES, pause, |length| to.set_pause(length));
        #[cfg(feature = "inject")]
        publish_latest(PUBLISH_TRIES, || self.injections.in_force(), |it| to.set_injections(it));
        to.set_conflicts(self.conflicts.load(Relaxed));
        while let Some(keys) = self.keys.by_state() {
            to.set_keys(keys);
            if self.keys.by_state() == Some(keys) {
                break;
            }
        }
    }

    /// Sets the gauges that outcomes move.
    pub(crate) fn publish_readings(&self, to: &Instruments) {
        let of = |it: &Policies| {
            (it.breaker().ratios(), it.breaker().learned(), it.low_priority(Moment::now()).limit)
        };
        publish_latest(
            PUBLISH_TRIES,
            || self.circuit.read(of),
            |(ratios, learned, low_priority_limit)| {
                let Learned { usual_time, overdue_after, ramp_limit, .. } = learned;
                to.set_ratios(ratios);
                to.set_learned(
                    usual_time.map(Span::duration),
                    overdue_after.map(Span::duration),
                    (ramp_limit, low_priority_limit),
                );
            },
        );
    }
}

fn conflicts(name: &str, sources: &Sources) -> u32 {
    sources.problems(name).len().try_into().unwrap_or(u32::MAX)
}

fn new_tuning(sources: &Sources) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let tunes = sources.settings.iter().any(|setting| setting.option.scope() == Scope::Function);
    if tunes { NEXT.fetch_add(1, Relaxed) } else { 0 }
}
