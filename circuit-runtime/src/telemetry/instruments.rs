//! One breaker's handles into one recorder.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Key, Label};
use once_cell::sync::OnceCell;

use super::listener::{Listener, METADATA, with_recorder};
use super::series::{self, TICKS, Tag, Tick};
use crate::state::State;
use crate::window::Counts;

/// The transitions that a breaker makes by itself.
const AUTOMATIC: [(State, State); 4] = [
    (State::Closed, State::Open),
    (State::Open, State::HalfOpen),
    (State::HalfOpen, State::Open),
    (State::HalfOpen, State::Closed),
];

/// Counters and the histogram are looked up when first written, so each handle belongs to a
/// series that was in use a moment ago and cannot have been dropped as idle.
#[derive(Debug)]
pub(crate) struct Instruments {
    pub(super) listener: Listener,
    name: Arc<str>,
    in_flight: Gauge,
    failure_ratio: Gauge,
    slow_call_ratio: Gauge,
    ratios_are_zero: AtomicBool,
    duration: OnceCell<Histogram>,
    ticks: [OnceCell<Counter>; TICKS.len()],
}

impl Instruments {
    pub(super) fn new(name: &Arc<str>, listener: Listener) -> Self {
        let in_flight: Gauge = gauge(series::IN_FLIGHT, name, &[]);
        in_flight.increment(0.0);
        Self {
            listener,
            name: Arc::clone(name),
            in_flight,
            failure_ratio: gauge(series::FAILURE_RATIO, name, &[]),
            slow_call_ratio: gauge(series::SLOW_CALL_RATIO, name, &[]),
            ratios_are_zero: AtomicBool::new(false),
            duration: OnceCell::new(),
            ticks: Default::default(),
        }
    }

    /// Creates the series that nothing has been written to, so that queries see their first rise.
    pub(crate) fn publish_zeros(&self) {
        for (metric, tags) in TICKS {
            self.counter(metric, tags).increment(0);
        }
        for (from, to) in AUTOMATIC {
            self.transitions(from, to).increment(0);
        }
        for state in State::ALL {
            gauge(series::KEYS, &self.name, &[("state", state.as_str())]).increment(0.0);
        }
        drop(self.histogram());
    }

    pub(crate) fn tick(&self, tick: Tick) {
        let (metric, tags) = TICKS[tick as usize];
        kept(&self.ticks[tick as usize], || self.counter(metric, tags)).increment(1);
    }

    pub(crate) fn transitions(&self, from: State, to: State) -> Counter {
        self.counter(series::TRANSITIONS, &[("from", from.as_str()), ("to", to.as_str())])
    }

    pub(crate) fn add_in_flight(&self, calls: f64) {
        self.in_flight.increment(calls);
    }

    pub(crate) fn record_duration(&self, time: Duration) {
        kept(&self.duration, || self.histogram()).record(time);
    }

    pub(crate) fn set_ratios(&self, counts: Counts) {
        self.failure_ratio.set(counts.ratio(counts.failed));
        self.slow_call_ratio.set(counts.ratio(counts.slow));
        self.ratios_are_zero.store(counts.all_good(), Relaxed);
    }

    pub(crate) fn ratios_are_zero(&self) -> bool {
        self.ratios_are_zero.load(Relaxed)
    }

    pub(crate) fn set_state(&self, present: State) {
        self.set_by_state(series::STATE, State::ALL.map(|state| u32::from(state == present)));
    }

    pub(crate) fn set_keys(&self, keys: [u32; State::ALL.len()]) {
        self.set_by_state(series::KEYS, keys);
    }

    fn set_by_state(&self, metric: &'static str, values: [u32; State::ALL.len()]) {
        let gauges =
            State::ALL.map(|state| gauge(metric, &self.name, &[("state", state.as_str())]));
        // Looked up beforehand, to leave a scrape as little time as can be between the writes.
        for (gauge, value) in gauges.iter().zip(values) {
            gauge.set(value);
        }
    }

    fn counter(&self, metric: &'static str, tags: &[Tag]) -> Counter {
        with_recorder(|to| to.register_counter(&key(metric, &self.name, tags), &METADATA))
    }

    fn histogram(&self) -> Histogram {
        with_recorder(|to| {
            to.register_histogram(&key(series::DURATION, &self.name, &[]), &METADATA)
        })
    }
}

/// Unlike `get_or_init`, this makes no thread wait while a recorder runs.
fn kept<H>(cell: &OnceCell<H>, look_up: impl FnOnce() -> H) -> &H {
    cell.get().unwrap_or_else(|| {
        let handle: H = look_up();
        cell.try_insert(handle).unwrap_or_else(|(winner, _)| winner)
    })
}

fn gauge(metric: &'static str, name: &Arc<str>, tags: &[Tag]) -> Gauge {
    with_recorder(|to| to.register_gauge(&key(metric, name, tags), &METADATA))
}

pub(super) fn key(metric: &'static str, name: &Arc<str>, tags: &[Tag]) -> Key {
    let name = Label::new("name", Arc::clone(name));
    let tags = tags.iter().map(|&(tag, value)| Label::from_static_parts(tag, value));
    Key::from_parts(metric, std::iter::once(name).chain(tags).collect::<Vec<Label>>())
}
