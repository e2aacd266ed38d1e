//! Writes to the recorders of `metrics` 0.25 and 0.24 at once.

use std::sync::Arc;

use metrics::{
    Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder,
    SharedString, Unit,
};
use metrics_0_24 as older;

use super::facade::older::METADATA;

pub(super) struct BothFacades;

/// A handle of each version.
struct Both<New, Old>(New, Old);

macro_rules! forward {
    ($($handle:ident: $describe:ident, $register:ident;)*) => {$(
        fn $describe(&self, name: KeyName, unit: Option<Unit>, text: SharedString) {
            let old_unit = unit.and_then(|unit| older::Unit::from_string(unit.as_str()));
            older::with_recorder(|to| to.$describe(name.as_str().to_owned().into(), old_unit, text.to_string().into()));
            metrics::with_recorder(|to| to.$describe(name, unit, text));
        }

        fn $register(&self, key: &Key, metadata: &Metadata<'_>) -> $handle {
            let new = metrics::with_recorder(|to| to.$register(key, metadata));
            let old = older::with_recorder(|to| to.$register(&older_key(key), &METADATA));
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
