//! Who is listening to the `metrics` facade, if anybody.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;

use metrics::Recorder;

use super::facade::{self, Identity};
use crate::base::sync::unpoisoned;

/// The look-ups that a program makes before it is worth finding out which recorder is global.
const BUSY: u64 = 256;

/// The recorders that this thread writes to. At least one of them is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    current: Option<Identity>,
    #[cfg(feature = "metrics-0-24")]
    older: Option<Identity>,
}

impl Listener {
    /// `None` when metrics go nowhere. A series of the breaker `name` may be touched to find out.
    #[inline]
    pub(super) fn current(name: &Arc<str>) -> Option<Self> {
        let listener = Self {
            current: facade::current::recorder(name),
            #[cfg(feature = "metrics-0-24")]
            older: facade::older::recorder(name),
        };
        #[cfg(feature = "metrics-0-24")]
        if listener.older.is_some() {
            return Some(listener);
        }
        listener.current.map(|_| listener)
    }

    /// Whether this is known to be the global recorder, whose handles may be kept between calls.
    ///
    /// A local recorder can be replaced by another at the same address at any time. The facade
    /// does not say which kind it hands out, but a new thread has no local one, so one is started
    /// to ask and is joined at once. With a global recorder that happens once in a busy program.
    pub(super) fn is_global(self, name: &Arc<str>) -> bool {
        static GLOBAL: Mutex<Option<Listener>> = Mutex::new(None);
        static LOOK_UPS: AtomicU64 = AtomicU64::new(0);

        if *unpoisoned(GLOBAL.lock()) == Some(self) {
            #[cfg(feature = "metrics-0-24")]
            if !self.older.is_none_or(Identity::is_unique) {
                return false;
            }
            return self.current.is_none_or(Identity::is_unique);
        }
        let look_ups = LOOK_UPS.fetch_add(1, Relaxed);
        if look_ups >= BUSY && look_ups.is_power_of_two() {
            let global = thread::scope(|scope| {
                thread::Builder::new()
                    .spawn_scoped(scope, || Self::current(name))
                    .ok()?
                    .join()
                    .ok()?
            });
            *unpoisoned(GLOBAL.lock()) = global;
        }
        false
    }

    pub(super) fn with_recorder<R>(self, action: impl FnOnce(&dyn Recorder) -> R) -> R {
        #[cfg(feature = "metrics-0-24")]
        if self.older.is_some() {
            return action(&super::bridge::BothFacades);
        }
        metrics::with_recorder(action)
    }
}
