//! Global recorders, whose handles a busy breaker keeps between calls. One test, in stages,
//! because a process can install each of them only once.

use std::time::Instant;

use circuit_runtime::{Breaker, Config};
use circuit_tests::{Exporter, Page, build, fail, ms, secs, succeed, trip};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use metrics_util::MetricKindMask;

#[test]
fn global_recorders_stay_true() {
    let breaker = build(Config::builder());
    succeed(&breaker, 10);
    let older = prometheus_0_24::PrometheusBuilder::new().install_recorder().unwrap();
    an_exporter_on_0_24_hears_everything(&breaker, &older);

    let builder = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(ms(20)));
    let current = builder.install_recorder().unwrap();
    succeed(&breaker, 5_000);
    assert_eq!(Page::parse(&current.render(), "test").non_zero("calls_total"), ["success=5000"]);
    assert_eq!(Page::parse(&older.render(), "test").non_zero("calls_total")[2], "success=6000");

    a_local_recorder_is_not_mistaken_for_the_global_one(&breaker);
    dropped_series_return(&breaker, &current);
}

fn an_exporter_on_0_24_hears_everything(
    breaker: &Breaker,
    exporter: &prometheus_0_24::PrometheusHandle,
) {
    succeed(breaker, 1_000);
    fail(breaker, 10);
    assert_eq!(Page::parse(&exporter.render(), "test").value("failure_ratio"), 0.1);
    trip(breaker);
    let text = exporter.render();
    let page = Page::parse(&text, "test");
    assert_eq!(page.non_zero("calls_total"), ["failure=50", "rejected_open=1", "success=1000"]);
    assert_eq!(page.non_zero("state"), ["open=1"]);
    assert_eq!(page.non_zero("transitions_total"), ["closed>open=1"]);
    assert_eq!(page.value("call_duration_seconds_count"), 1_050.0);
    assert_eq!((page.value("in_flight_calls"), text.matches("# HELP").count()), (0.0, 11));
    breaker.reset();
}

fn a_local_recorder_is_not_mistaken_for_the_global_one(breaker: &Breaker) {
    for _ in 0..3 {
        let local = Exporter::default();
        succeed(breaker, 1);
        metrics::with_local_recorder(&local.0, || succeed(breaker, 2));
        assert_eq!(local.page("test").non_zero("calls_total"), ["success=2"]);
    }
}

/// The exporter measures idleness on a clock of its own, so this scrapes until the series are gone.
fn dropped_series_return(breaker: &Breaker, exporter: &PrometheusHandle) {
    succeed(breaker, 100);
    let began = Instant::now();
    while exporter.render().contains("circuit_breaker") {
        assert!(began.elapsed() < secs(30), "the series were never dropped");
    }
    succeed(breaker, 1);
    let page = Page::parse(&exporter.render(), "test");
    assert_eq!(page.non_zero("calls_total"), ["success=1"]);
    assert_eq!(page.non_zero("state"), ["closed=1"]);
    assert_eq!(page.value("call_duration_seconds_count"), 1.0);
}
