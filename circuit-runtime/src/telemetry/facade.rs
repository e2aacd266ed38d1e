//! Finds out whether a recorder listens, on each version of the `metrics` facade that is built in.

use std::sync::Arc;

/// Finds out, in a few nanoseconds, whether any recorder listens on this thread.
#[derive(Debug)]
pub(super) struct Probe {
    current: current::Probe,
    #[cfg(feature = "metrics-0-24")]
    older: older::Probe,
}

impl Probe {
    pub(super) fn new(name: &Arc<str>) -> Self {
        Self {
            current: current::Probe::new(name),
            #[cfg(feature = "metrics-0-24")]
            older: older::Probe::new(name),
        }
    }

    #[inline]
    pub(super) fn is_heard(&self) -> bool {
        #[cfg(feature = "metrics-0-24")]
        if self.older.is_heard() {
            return true;
        }
        self.current.is_heard()
    }
}

/// The two versions have the same API under different types.
macro_rules! facade {
    ($module:ident, $metrics:ident) => {
        pub(super) mod $module {
            use std::cell::Cell;
            use std::ptr;
            use std::sync::Arc;

            use $metrics::{
                IntoF64, Key, Label, Level, Metadata, NoopRecorder, Recorder, with_recorder,
            };

            use crate::base::sync::shielded;
            use crate::telemetry::names::IN_FLIGHT;

            pub(in crate::telemetry) static METADATA: Metadata<'static> =
                Metadata::new("circuit_runtime", Level::INFO, Some("circuit_runtime"));

            /// The key of a gauge that the breaker has anyway.
            #[derive(Debug)]
            pub(super) struct Probe(Key);

            impl Probe {
                pub(super) fn new(name: &Arc<str>) -> Self {
                    Self(Key::from_parts(IN_FLIGHT, vec![Label::new("name", Arc::clone(name))]))
                }

                /// The facade's stand-in for no recorder has no size, and its handles do not read
                /// the values that they are given.
                #[inline]
                pub(super) fn is_heard(&self) -> bool {
                    with_recorder(|recorder| {
                        size_of_val(recorder) > 0 || !is_noop(recorder) && self.is_read_by(recorder)
                    })
                }

                fn is_read_by(&self, recorder: &dyn Recorder) -> bool {
                    let is_read = Cell::new(false);
                    let gauge = || recorder.register_gauge(&self.0, &METADATA);
                    shielded(|| gauge().increment(Zero(&is_read)));
                    is_read.get()
                }
            }

            /// Spares most calls the probe. Equal vtables behave alike, but a type may have several, so
            /// only `true` is certain.
            #[inline]
            fn is_noop(recorder: &dyn Recorder) -> bool {
                let [ours, noop] =
                    [recorder, &NoopRecorder].map(|it| ptr::from_ref(it).with_addr(0));
                ptr::eq(ours, noop)
            }

            /// A zero that notices being read.
            struct Zero<'a>(&'a Cell<bool>);

            impl IntoF64 for Zero<'_> {
                fn into_f64(self) -> f64 {
                    self.0.set(true);
                    0.0
                }
            }
        }
    };
}

facade!(current, metrics);
#[cfg(feature = "metrics-0-24")]
facade!(older, metrics_0_24);
