//! Running totals of a name and all its keys, for the status page's chart and its outages.
//!
//! The first read gives the threads cache lines of their own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use once_cell::race::OnceBox;

use super::Breaker;
use crate::base::state::State;
use crate::base::sync::OwnLine;

const LANES: usize = 16;

/// Counts that only rise. The difference between two readings is exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    /// Attempts that were admitted and have ended.
    pub(crate) calls: u64,
    /// Those of them that counted as failures.
    pub(crate) failed: u64,
    /// Calls that were not admitted, by any policy.
    pub(crate) refused: u64,
}

#[derive(Default)]
struct Counters {
    calls: AtomicU64,
    failed: AtomicU64,
    refused_by_key: AtomicU64,
    refused_by_name: AtomicU64,
}

#[derive(Default)]
pub(crate) struct RunningTotals {
    before_first_read: Counters,
    lanes: OnceBox<[OwnLine<Counters>; LANES]>,
}

impl RunningTotals {
    pub(crate) fn count_attempt(&self, has_failed: bool) {
        let counters = self.counters();
        counters.calls.fetch_add(1, Relaxed);
        if has_failed {
            counters.failed.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn refused_by_name(&self) -> u64 {
        let lanes = self.lanes.get().into_iter().flatten().map(|lane| &lane.0);
        lanes.chain([&self.before_first_read]).map(|it| it.refused_by_name.load(Relaxed)).sum()
    }

    fn counters(&self) -> &Counters {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static LANE: usize = THREADS.fetch_add(1, Relaxed) % LANES;
        }
        let own = self.lanes.get().map(|lanes| &lanes[LANE.try_with(|it| *it).unwrap_or(0)].0);
        own.unwrap_or(&self.before_first_read)
    }

    fn read(&self) -> Totals {
        let lanes = self.lanes.get_or_init(Box::default).iter().map(|lane| &lane.0);
        lanes.chain([&self.before_first_read]).fold(Totals::default(), |sum, it| Totals {
            failed: sum.failed + it.failed.load(Relaxed),
            calls: sum.calls + it.calls.load(Relaxed),
            refused: sum.refused
                + it.refused_by_key.load(Relaxed)
                + it.refused_by_name.load(Relaxed),
        })
    }
}

impl Breaker {
    #[inline]
    pub(crate) fn count_refusal(&self) {
        let counters = self.dependency.totals.counters();
        if let Some((troubles, key)) = self.dependency.troubles.get().zip(self.key.as_ref()) {
            troubles.history.count_refusal(key);
        }
        let is_names = self.key.is_none() || self.is_forced_with_its_name();
        if is_names { &counters.refused_by_name } else { &counters.refused_by_key }
            .fetch_add(1, Relaxed);
    }

    /// Such a key's refusals are part of its name's outage.
    #[inline]
    pub(super) fn is_forced_with_its_name(&self) -> bool {
        let circuits = [self.circuit(), &self.dependency.circuit];
        self.key.is_some() && circuits.iter().all(|it| it.status().state() == State::ForcedOpen)
    }

    /// The totals of the name with all its keys, whether or not there is a recorder.
    pub(crate) fn totals(&self) -> Totals {
        self.dependency.totals.read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Config;

    #[tokio::test]
    async fn once_read_they_count_every_call_of_every_key() {
        let breaker = Breaker::new("totals", Config::default());
        assert_eq!(breaker.totals(), Totals::default());
        for _ in 0..500 {
            breaker.call(async { std::io::Result::Ok(()) }).await.unwrap();
        }
        let key = breaker.for_key("tenant");
        (0..25).filter_map(|_| key.try_acquire().ok()).for_each(|permit| permit.failure());
        assert_eq!(breaker.totals(), Totals { calls: 520, failed: 20, refused: 5 });
    }
}
