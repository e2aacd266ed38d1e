//! The metrics of where options come from: settings and the fleet's store.

use super::names;
use super::series::{Series, with_recorder};
use crate::base::sync::shielded;

/// Counts settings that were applied or refused. `source` stands where a breaker's name would.
pub(crate) fn count_reload(source: &'static str, was_applied: bool) {
    let series = Series { name: format!("{source} settings").into() };
    shielded(|| {
        with_recorder(names::describe);
        for (result, count) in [("applied", was_applied), ("refused", !was_applied)] {
            series.counter(names::RELOADS, &[("result", result)]).increment(count.into());
        }
        series.gauge(names::SETTINGS_REFUSED, &[]).set(u8::from(!was_applied));
    });
}

/// Sets the gauges of a fleet. `service` stands where a breaker's name would.
#[cfg(feature = "fleet")]
pub(crate) fn report_fleet(
    service: &str,
    is_connected: bool,
    replicas: usize,
    skipped_records: usize,
) {
    let series = Series { name: service.into() };
    shielded(|| {
        with_recorder(names::describe);
        series.gauge(names::FLEET_CONNECTED, &[]).set(u8::from(is_connected));
        series.gauge(names::FLEET_REPLICAS, &[]).set(replicas as f64);
        series.gauge(names::FLEET_SKIPPED_RECORDS, &[]).set(skipped_records as f64);
    });
}

/// Sets the gauge that says whether the store has lately failed to share rates.
#[cfg(feature = "fleet")]
pub(crate) fn report_rates(service: &str, are_divided: bool) {
    let series = Series { name: service.into() };
    shielded(|| {
        with_recorder(names::describe);
        series.gauge(names::FLEET_RATES_DIVIDED, &[]).set(u8::from(are_divided));
    });
}
