//! Metrics that stay true whenever the recorder comes, goes or forgets a series.

#[cfg(feature = "metrics-0-24")]
mod bridge;
pub(crate) mod events;
mod facade;
mod instruments;
mod listener;
mod series;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use tokio::time::Instant;

use crate::base::sync::unpoisoned;
pub(crate) use instruments::Instruments;
pub(crate) use listener::Listener;
pub(crate) use series::Count;

/// How long handles are kept. An exporter may drop a series that is idle for longer, and writes
/// to its old handle would be lost.
const LEASE: Duration = Duration::from_millis(10);

#[derive(Debug)]
struct Lease {
    instruments: Arc<Instruments>,
    /// Empty if the handles must not be used for another call.
    term: Range<Instant>,
}

/// A breaker's way to the recorder.
#[derive(Debug)]
pub(crate) struct Meter {
    name: Arc<str>,
    lease: RwLock<Option<Lease>>,
}

impl Meter {
    pub(crate) fn new(name: Arc<str>) -> Self {
        Self { name, lease: RwLock::new(None) }
    }

    #[inline]
    pub(crate) fn listener(&self) -> Option<Listener> {
        Listener::current(&self.name)
    }

    /// The handles in use, if they are still good.
    pub(crate) fn leased(&self, listener: Listener, now: Instant) -> Option<Arc<Instruments>> {
        let lease = unpoisoned(self.lease.read());
        let Lease { instruments, term } = lease.as_ref()?;
        (instruments.series.listener == listener && term.contains(&now))
            .then(|| Arc::clone(instruments))
    }

    /// Looks the handles up again. The caller then sets the gauges, which may be new.
    pub(crate) fn renew(&self, listener: Listener) -> Arc<Instruments> {
        let began = Instant::now();
        let instruments = Arc::new(Instruments::new(&self.name, listener));
        // The exporter goes by real time, of which a paused clock says nothing.
        let keep = Instant::now() > began && listener.is_global(&self.name);
        let term = began..if keep { began + LEASE } else { began };
        let lease = Lease { instruments: Arc::clone(&instruments), term };
        let old = unpoisoned(self.lease.write()).replace(lease);
        let is_new = old.is_none_or(|old| old.instruments.series.listener != listener);
        if is_new || !keep {
            listener.with_recorder(series::describe);
        }
        if is_new {
            instruments.publish_zeros();
        }
        instruments
    }

    /// Whether handles that a call got `age` ago will do for its end.
    pub(crate) fn still_good(held: &Instruments, listener: Listener, age: Duration) -> bool {
        held.series.listener == listener && age < LEASE
    }
}

/// Runs code that calls a recorder or a log subscriber. A panic of theirs has been printed by the
/// panic hook, and must not fail the call or abort a thread that is already unwinding.
#[inline]
pub(crate) fn shielded<R>(report: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(report)).ok()
}

pub(crate) fn warn_unheard() {
    tracing::warn!(
        "no metrics recorder hears the circuit breakers: install one before init(), and if your \
         exporter is built on metrics 0.24, turn on circuit-runtime's feature `metrics-0-24`"
    );
}
