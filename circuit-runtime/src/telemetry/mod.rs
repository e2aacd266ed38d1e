//! Metrics, logs and events.

#[cfg(feature = "metrics-0-24")]
mod bridge;
pub(crate) mod events;
mod facade;
mod instruments;
mod meter;
mod names;
mod series;

pub(crate) use instruments::Instruments;
pub(crate) use meter::Meter;
pub(crate) use names::Count;

pub(crate) fn warn_unheard() {
    tracing::warn!(
        "no metrics recorder hears the circuit breakers: install one before init(), and if your \
         exporter is built on metrics 0.24, turn on circuit-runtime's feature `metrics-0-24`"
    );
}

/// Counts settings that were applied or refused. `source` stands where a breaker's name would.
#[cfg(feature = "settings")]
pub(crate) fn count_reload(source: &'static str, was_applied: bool) {
    const RELOADS: &str = "circuit_breaker_settings_reloads_total";

    let series = series::Series { name: format!("{source} settings").into() };
    crate::base::sync::shielded(|| {
        let text = "Settings that were applied or refused.";
        series::with_recorder(|to| to.describe_counter(RELOADS.into(), None, text.into()));
        for (result, count) in [("applied", was_applied), ("refused", !was_applied)] {
            series.counter(RELOADS, &[("result", result)]).increment(count.into());
        }
    });
}
