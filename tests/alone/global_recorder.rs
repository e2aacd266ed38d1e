//! Global recorders, whose handles a busy breaker keeps between calls. One test, in stages,
//! because a process can install each of them only once.

use std::time::Instant;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config};
use circuit_tests::{Exporter, Page, build, fail, ms, secs, succeed, trip};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use metrics_util::MetricKindMask;
use tokio::time::advance;

/// More calls than it takes for a breaker to start keeping its handles.
const BUSY: u32 = 11_000;

#[tokio::test(start_paused = true)]
async fn global_recorders_stay_true() {
    let breaker = build(Config::builder().failure_rate(50.0));
    succeed(&breaker, 10);
    let older = prometheus_0_24::PrometheusBuilder::new().install_recorder().unwrap();
    an_exporter_on_0_24_hears_everything(&breaker, &older);

    let builder = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(ms(20)));
    let current = builder.install_recorder().unwrap();
    advance(secs(1)).await;
    succeed(&breaker, 5_000);
    assert_eq!(Page::parse(&current.render(), "test").non_zero("calls_total"), ["success=5000"]);
    assert_eq!(Page::parse(&older.render(), "test").non_zero("calls_total")[2], "success=16000");

    dropped_series_return_with_their_zeros(&breaker, &current).await;
    an_isolated_test_hears_its_own_calls_however_busy();
}

fn an_exporter_on_0_24_hears_everything(
    breaker: &Breaker,
    exporter: &prometheus_0_24::PrometheusHandle,
) {
    succeed(breaker, BUSY);
    fail(breaker, 10);
    assert_eq!(Page::parse(&exporter.render(), "test").value("failure_ratio"), 0.1);
    trip(breaker);
    let text = exporter.render();
    let page = Page::parse(&text, "test");
    assert_eq!(page.non_zero("calls_total"), ["failure=50", "rejected_open=1", "success=11000"]);
    assert_eq!(page.non_zero("state"), ["open=1"]);
    assert_eq!(page.non_zero("transitions_total"), ["closed>open=1"]);
    assert_eq!(page.value("call_duration_seconds_count"), 11_050.0);
    assert_eq!((page.value("in_flight_calls"), text.matches("# HELP").count()), (0.0, 28));
    breaker.reset();
}

/// The exporter measures idleness on a clock of its own, so this scrapes until the series are gone.
async fn dropped_series_return_with_their_zeros(breaker: &Breaker, exporter: &PrometheusHandle) {
    let began = Instant::now();
    while exporter.render().contains("circuit_breaker") {
        assert!(began.elapsed() < secs(30), "the series were never dropped");
    }
    advance(secs(1)).await;
    succeed(breaker, 1);
    let page = Page::parse(&exporter.render(), "test");
    assert_eq!(page.non_zero("calls_total"), ["success=1"]);
    assert_eq!(page.non_zero("state"), ["closed=1"]);
    assert_eq!(page.value("call_duration_seconds_count"), 1.0);
    assert_eq!(page.get("transitions_total", &[("from", "closed"), ("to", "open")]), Some(0.0));
}

fn an_isolated_test_hears_its_own_calls_however_busy() {
    let (_guard, local) = (isolate(), Exporter::default());
    let breaker = build(Config::builder());
    succeed(&breaker, BUSY);
    metrics::with_local_recorder(&local.0, || succeed(&breaker, 2));
    succeed(&breaker, 1);
    assert_eq!(local.page("test").non_zero("calls_total"), ["success=2"]);
}
