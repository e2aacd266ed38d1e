//! Finds out, in a few nanoseconds, whether a version of the facade has a recorder.

use std::hash::Hasher;
use std::num::NonZeroU64;

/// Tells recorders apart by their address and their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity(NonZeroU64);

/// Folds a pointer's address and table of methods, which only a hasher is shown, into one word.
struct Fold(u64);

impl Hasher for Fold {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.0 = self.0.rotate_left(32) ^ word as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// The two versions have the same API under different types.
macro_rules! facade {
    ($module:ident, $metrics:ident) => {
        pub(super) mod $module {
            use std::cell::Cell;
            use std::hash::Hasher;
            use std::num::NonZeroU64;
            use std::sync::Arc;
            use std::sync::atomic::AtomicU64;
            use std::sync::atomic::Ordering::Relaxed;

            use $metrics::{IntoF64, Key, Label, Level, Metadata, Recorder, with_recorder};

            use super::{Fold, Identity};
            use crate::telemetry::{series, shielded};

            pub(in crate::telemetry) static METADATA: Metadata<'static> =
                Metadata::new("circuit_runtime", Level::INFO, Some("circuit_runtime"));

            /// The facade's stand-in for no recorder, once it has been met.
            static NOBODY: AtomicU64 = AtomicU64::new(0);

            #[inline]
            pub(in crate::telemetry) fn recorder(name: &Arc<str>) -> Option<Identity> {
                let identity: u64 = with_recorder(|recorder| {
                    let mut fold = Fold(0);
                    std::ptr::hash(recorder, &mut fold);
                    fold.finish()
                });
                if identity == NOBODY.load(Relaxed) { None } else { examine(identity, name) }
            }

            /// The stand-in has no size, and its handles do not read the values they are given.
            #[cold]
            fn examine(identity: u64, name: &Arc<str>) -> Option<Identity> {
                let listens = |recorder: &dyn Recorder| {
                    let heard = Cell::new(size_of_val(recorder) > 0);
                    if !heard.get() {
                        let labels = vec![Label::new("name", Arc::clone(name))];
                        let key = Key::from_parts(series::IN_FLIGHT, labels);
                        recorder.register_gauge(&key, &METADATA).increment(Probe(&heard));
                    }
                    // An installed recorder of no size is at a dangling address, unlike the
                    // stand-in. It may only be switched off for now, so it is asked every time.
                    if !heard.get() && std::ptr::from_ref(recorder).addr() != align_of_val(recorder)
                    {
                        NOBODY.store(identity, Relaxed);
                    }
                    heard.get()
                };
                let listens: bool = shielded(|| with_recorder(listens))?;
                NonZeroU64::new(identity).filter(|_| listens).map(Identity)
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
