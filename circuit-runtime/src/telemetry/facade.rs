//! Finds out, in a few nanoseconds, whether a version of the facade has a recorder.

/// Tells recorders apart. Its table of methods cannot help: each piece of code may have its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    address: usize,
    size: usize,
}

impl Identity {
    /// Recorders of no size can share an address, so one of them may pass for another.
    pub(super) fn is_unique(self) -> bool {
        self.size > 0
    }
}

/// The two versions have the same API under different types.
macro_rules! facade {
    ($module:ident, $metrics:ident) => {
        pub(super) mod $module {
            use std::cell::Cell;
            use std::sync::Arc;
            use std::sync::atomic::AtomicUsize;
            use std::sync::atomic::Ordering::Relaxed;

            use $metrics::{IntoF64, Key, Label, Level, Metadata, with_recorder};

            use super::Identity;
            use crate::telemetry::{series, shielded};

            pub(in crate::telemetry) static METADATA: Metadata<'static> =
                Metadata::new("circuit_runtime", Level::INFO, Some("circuit_runtime"));

            /// The address of the facade's stand-in for no recorder, once it has been met.
            static NOBODY: AtomicUsize = AtomicUsize::new(0);

            #[inline]
            pub(in crate::telemetry) fn recorder(name: &Arc<str>) -> Option<Identity> {
                let (address, size) =
                    with_recorder(|it| (std::ptr::from_ref(it).addr(), size_of_val(it)));
                let listens = size > 0 || (address != NOBODY.load(Relaxed) && hears(name));
                listens.then_some(Identity { address, size })
            }

            /// The stand-in has no size, and its handles do not read the values they are given.
            #[cold]
            fn hears(name: &Arc<str>) -> bool {
                let (heard, label) = (Cell::new(false), Label::new("name", Arc::clone(name)));
                let key = Key::from_parts(series::IN_FLIGHT, vec![label]);
                with_recorder(|recorder| {
                    shielded(|| recorder.register_gauge(&key, &METADATA).increment(Probe(&heard)));
                    // An installed recorder of no size is at a dangling address, unlike the
                    // stand-in. It may only be switched off for now, so it is asked every time.
                    let address = std::ptr::from_ref(recorder).addr();
                    if !heard.get() && address != align_of_val(recorder) {
                        NOBODY.store(address, Relaxed);
                    }
                });
                heard.get()
            }

            /// Zero, which notices being read.
            struct Probe<'a>(&'a Cell<bool>);

            impl IntoF64 for Probe<'_> {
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
