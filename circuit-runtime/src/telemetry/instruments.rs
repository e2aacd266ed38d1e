//! One breaker's handles into one recorder.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram};
use once_cell::sync::OnceCell;

use super::names::{self, COUNTS, Count};
use super::series::{Series, with_recorder};
use crate::base::state::State;
use crate::base::time::{Moment, Span};

/// The transitions that a breaker makes by itself.
const AUTOMATIC: [(State, State); 4] = [
    (State::Closed, State::Open),
    (State::Open, State::HalfOpen),
    (State::HalfOpen, State::Open),
    (State::HalfOpen, State::Closed),
];

/// Counters and histograms are looked up when they are first written.
#[derive(Debug)]
pub(crate) struct Instruments {
    series: Series,
    /// When they may be used.
    lease: Range<Moment>,
    /// The id of the meter that keeps them for other calls, if it does.
    kept_by: Option<usize>,
    in_flight: Gauge,
    failure_ratio: Gauge,
    slow_call_ratio: Gauge,
    learned: [Gauge; 4],
    ratios_are_zero: AtomicBool,
    duration: OnceCell<Histogram>,
    wait: OnceCell<Histogram>,
    counters: [OnceCell<Counter>; COUNTS.len()],
}

impl Instruments {
    pub(super) fn new(name: &Arc<str>, lease: Range<Moment>, kept_by: Option<usize>) -> Self {
        let series = Series { name: Arc::clone(name) };
        Self {
            lease,
            kept_by,
            in_flight: series.gauge(names::IN_FLIGHT, &[]),
            failure_ratio: series.gauge(names::FAILURE_RATIO, &[]),
            slow_call_ratio: series.gauge(names::SLOW_CALL_RATIO, &[]),
            learned: [
                names::USUAL_TIME,
                names::OVERDUE_AFTER,
                names::RAMP_LIMIT,
                names::LOW_PRIORITY_LIMIT,
            ]
            .map(|metric| series.gauge(metric, &[])),
            ratios_are_zero: AtomicBool::new(false),
            duration: OnceCell::new(),
            wait: OnceCell::new(),
            counters: std::array::from_fn(|_| OnceCell::new()),
            series,
        }
    }

    #[inline]
    pub(crate) fn is_leased(&self, now: Moment) -> bool {
        self.lease.contains(&now)
    }

    #[inline]
    pub(crate) fn kept_by(&self) -> Option<usize> {
        self.kept_by
    }

    /// Describes and touches every series, so that queries see a counter's first rise and an
    /// exporter does not drop the quiet ones as idle.
    ///
    /// The caller sets the gauges afterwards. None is ever moved by an increment, since some
    /// exporters start each handle at zero.
    pub(crate) fn publish_zeros(&self, has_keys: bool) {
        with_recorder(names::describe);
        for &(metric, tags) in COUNTS {
            self.series.counter(metric, tags).increment(0);
        }
        for (from, to) in AUTOMATIC {
            self.transitions(from, to).increment(0);
        }
        if !has_keys {
            self.set_keys([0; State::ALL.len()]);
        }
        drop([names::DURATION, names::WAIT].map(|metric| self.series.histogram(metric)));
    }

    #[inline]
    pub(crate) fn count(&self, count: Count) {
        self.count_many(count, 1);
    }

    #[inline]
    pub(crate) fn count_many(&self, count: Count, times: u32) {
        let look_up = || {
            let (metric, tags) = COUNTS[count as usize];
            self.series.counter(metric, tags)
        };
        kept(&self.counters[count as usize], look_up).increment(times.into());
    }

    pub(crate) fn transitions(&self, from: State, to: State) -> Counter {
        self.series.counter(names::TRANSITIONS, &[("from", from.as_str()), ("to", to.as_str())])
    }

    #[inline]
    pub(super) fn set_in_flight(&self, calls: u32) {
        self.in_flight.set(calls);
    }

    pub(super) fn set_waiting(&self, calls: u32) {
        self.series.gauge(names::WAITING, &[]).set(calls);
    }

    pub(crate) fn set_pause(&self, length: Option<Duration>) {
        self.series.gauge(names::PAUSE, &[]).set(length.unwrap_or_default());
    }

    #[cfg(feature = "inject")]
    pub(crate) fn set_injections(&self, faults: u32) {
        self.series.gauge(names::INJECTING, &[]).set(faults);
    }

    pub(crate) fn set_conflicts(&self, conflicts: u32) {
        self.series.gauge(names::CONFLICTS, &[]).set(conflicts);
    }

    #[inline]
    pub(crate) fn record_duration(&self, time: Span) {
        kept(&self.duration, || self.series.histogram(names::DURATION)).record(time.seconds());
    }

    pub(crate) fn record_wait(&self, time: Span) {
        kept(&self.wait, || self.series.histogram(names::WAIT)).record(time.seconds());
    }

    pub(crate) fn set_ratios(&self, [failed, slow]: [f64; 2]) {
        self.failure_ratio.set(failed);
        self.slow_call_ratio.set(slow);
        self.ratios_are_zero.store(failed + slow == 0.0, Relaxed);
    }

    #[inline]
    pub(crate) fn ratios_are_zero(&self) -> bool {
        self.ratios_are_zero.load(Relaxed)
    }

    pub(crate) fn set_learned(
        &self,
        usual: Option<Duration>,
        overdue_after: Option<Duration>,
        (ramp_limit, low_priority_limit): (Option<u32>, Option<f32>),
    ) {
        let [usual_gauge, overdue_gauge, ramp_gauge, low_priority_gauge] = &self.learned;
        low_priority_gauge.set(low_priority_limit.unwrap_or_default());
        usual_gauge.set(usual.unwrap_or_default());
        overdue_gauge.set(overdue_after.unwrap_or_default());
        ramp_gauge.set(ramp_limit.unwrap_or_default());
    }

    pub(crate) fn set_state(&self, present: State) {
        self.set_by_state(names::STATE, State::ALL.map(|state| u32::from(state == present)));
    }

    pub(crate) fn set_keys(&self, keys: [u32; State::ALL.len()]) {
        self.set_by_state(names::KEYS, keys);
    }

    fn set_by_state(&self, metric: &'static str, values: [u32; State::ALL.len()]) {
        let gauges =
            State::ALL.map(|state| self.series.gauge(metric, &[("state", state.as_str())]));
        // Looked up beforehand, to leave a scrape as little time as can be between the writes.
        for (gauge, value) in gauges.iter().zip(values) {
            gauge.set(value);
        }
    }
}

/// Unlike `get_or_init`, this makes no thread wait while a recorder runs.
#[inline]
fn kept<H>(cell: &OnceCell<H>, look_up: impl FnOnce() -> H) -> &H {
    cell.get().unwrap_or_else(|| keep(cell, look_up))
}

#[cold]
fn keep<H>(cell: &OnceCell<H>, look_up: impl FnOnce() -> H) -> &H {
    cell.try_insert(look_up()).unwrap_or_else(|(winner, _)| winner)
}
