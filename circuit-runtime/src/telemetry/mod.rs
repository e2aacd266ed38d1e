//! Metrics, logs and events.

#[cfg(feature = "metrics-0-24")]
mod bridge;
mod cache;
pub(crate) mod events;
mod facade;
mod instruments;
mod meter;
mod names;
mod series;
#[cfg(feature = "settings")]
mod sources;
pub(crate) mod summary;
mod trace;

pub(crate) use instruments::Instruments;
pub(crate) use meter::Meter;
pub(crate) use names::Count;
#[cfg(feature = "settings")]
pub(crate) use sources::count_reload;
#[cfg(feature = "fleet")]
pub(crate) use sources::{report_fleet, report_rates};
pub(crate) use trace::trace;

pub(crate) fn warn_unheard() {
    crate::base::sync::shielded(|| {
        tracing::warn!(
            "no metrics recorder hears the circuit breakers: install one before init(), and if your \
         exporter is built on metrics 0.24, turn on circuit-runtime's feature `metrics-0-24`"
        )
    });
}

/// Sets gauges to what `read` gives. Another thread's newer value may land before this one, so it is
/// checked afterwards. One that changes `tries` times is left to the calls that are changing it.
#[inline]
pub(crate) fn publish_latest<T: Copy + PartialEq>(
    tries: usize,
    read: impl Fn() -> T,
    set: impl Fn(T),
) {
    let mut value = read();
    for _ in 0..tries {
        set(value);
        if std::mem::replace(&mut value, read()) == value {
            return;
        }
    }
}
