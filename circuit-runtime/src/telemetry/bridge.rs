//! Writes to the recorders of `metrics` 0.25 and 0.24 at once.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use metrics::{
    Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder,
    SharedString, Unit,
};
use metrics_0_24 as older;

use super::facade::older::METADATA;
use super::names;
use crate::base::sync::unpoisoned;

pub(super) struct BothFacades;

/// A handle of each version.
struct Both<New, Old>(New, Old);

macro_rules! forward {
    ($($handle:ident: $describe:ident, $register:ident;)*) => {$(
        fn $describe(&self, name: KeyName, unit: Option<Unit>, text: SharedString) {
            metrics::with_recorder(|to| to.$describe(name, unit, text));
        }

        fn $register(&self, key: &Key, metadata: &Metadata<'_>) -> $handle {
            let new = metrics::with_recorder(|to| to.$register(key, metadata));
            let (description, key) = (names::description(key.name()), older_key(key));
            let old = in_turn(|to| {
                if let Some((name, unit, text)) = description {
                    to.$describe(name.into(), older::Unit::from_string(unit.as_str()), text.into());
                }
                to.$register(&key, &METADATA)
            });
            $handle::from_arc(Arc::new(Both(new, old)))
        }
    )*};
}

impl Recorder for BothFacades {
    forward! {
        Counter: describe_counter, register_counter;
        Gauge: describe_gauge, register_gauge;
        Histogram: describe_histogram, register_histogram;
    }
}

/// Lets one thread at a time describe a metric and look it up.
///
/// `metrics-exporter-opentelemetry` spends a description on the next look-up. One that finds none
/// makes a second instrument of the same name, and the figures are split between the two.
fn in_turn<R>(look_up: impl FnOnce(&dyn older::Recorder) -> R) -> R {
    static TURN: Mutex<()> = Mutex::new(());
    thread_local! {
        /// A recorder may itself call through a breaker.
        static HAS_TURN: Cell<bool> = const { Cell::new(false) };
    }
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            HAS_TURN.set(self.0);
        }
    }

    let before = Restore(HAS_TURN.replace(true));
    let _turn = (!before.0).then(|| unpoisoned(TURN.lock()));
    older::with_recorder(look_up)
}

fn older_key(key: &Key) -> older::Key {
    let labels =
        key.labels().map(|it| older::Label::new(it.key().to_owned(), it.value().to_owned()));
    older::Key::from_parts(key.name().to_owned(), labels.collect::<Vec<older::Label>>())
}

macro_rules! write_to_both {
    ($($handle:ident: $trait:ident, $value:ty, $($method:ident)+;)*) => {$(
        impl $trait for Both<$handle, older::$handle> {$(
            fn $method(&self, value: $value) {
                self.0.$method(value);
                self.1.$method(value);
            }
        )+}
    )*};
}

write_to_both! {
    Counter: CounterFn, u64, increment absolute;
    Gauge: GaugeFn, f64, increment decrement set;
    Histogram: HistogramFn, f64, record;
}
