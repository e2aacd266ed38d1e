//! Who is listening to the `metrics` facade, if anybody.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use metrics::{IntoF64, Key, Level, Metadata, Recorder};
use once_cell::sync::OnceCell;

pub(super) static METADATA: Metadata<'static> =
    Metadata::new("circuit_runtime", Level::INFO, Some(module_path!()));

/// The look-ups that a program makes before it is worth finding out which recorder is global.
const BUSY: u64 = 256;

/// The recorder that this thread writes to, by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    address: usize,
    /// Recorders of no size can share an address.
    distinct: bool,
}

impl Listener {
    /// `None` when metrics go nowhere. `gauge` is a series that may be touched to find out.
    #[inline]
    pub(super) fn current(gauge: &Key) -> Option<Self> {
        metrics::with_recorder(|recorder| {
            // The facade's stand-in for no recorder has no size, and its handles ignore values.
            let distinct: bool = size_of_val(recorder) > 0;
            let heard = Cell::new(distinct);
            if !distinct {
                recorder.register_gauge(gauge, &METADATA).increment(Probe(&heard));
            }
            heard.get().then(|| Self { address: std::ptr::from_ref(recorder).addr(), distinct })
        })
    }

    /// Whether this is known to be the global recorder, whose handles may be kept between calls.
    ///
    /// A local recorder can be replaced by another at the same address at any time. The facade
    /// does not say which kind it hands out, but a new thread has no local one, so one is started
    /// to ask and is joined at once. With a global recorder that happens once in a busy program.
    pub(super) fn is_global(self, gauge: &Key) -> bool {
        static GLOBAL: OnceCell<Listener> = OnceCell::new();
        static LOOK_UPS: AtomicU64 = AtomicU64::new(0);

        if GLOBAL.get() != Some(&self) {
            let look_ups: u64 = LOOK_UPS.fetch_add(1, Relaxed);
            if GLOBAL.get().is_none() && look_ups >= BUSY && look_ups.is_power_of_two() {
                let global: Option<Self> = thread::scope(|scope| {
                    let asker = thread::Builder::new().spawn_scoped(scope, || Self::current(gauge));
                    asker.ok()?.join().ok()?
                });
                if let Some(global) = global {
                    GLOBAL.get_or_init(|| global);
                }
            }
        }
        self.distinct && GLOBAL.get() == Some(&self)
    }
}

/// Zero, which notices being read.
struct Probe<'a>(&'a Cell<bool>);

impl IntoF64 for Probe<'_> {
    fn into_f64(self) -> f64 {
        self.0.set(true);
        0.0
    }
}

pub(super) fn with_recorder<R>(action: impl FnOnce(&dyn Recorder) -> R) -> R {
    metrics::with_recorder(action)
}
