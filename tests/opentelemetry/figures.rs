//! What the real SDK exports under the documented set-up.

mod setup;

use std::collections::BTreeSet;

use circuit_runtime::{Breaker, Config, Permit};
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};

struct Export(ResourceMetrics);

impl Export {
    fn take(provider: &SdkMeterProvider, exporter: &InMemoryMetricExporter) -> Self {
        provider.force_flush().unwrap();
        let export = Self(exporter.get_finished_metrics().unwrap().pop().unwrap());
        let mut names: BTreeSet<&str> = BTreeSet::new();
        for metric in export.metrics() {
            assert!(names.insert(metric.name()), "{} is split in two", metric.name());
        }
        export
    }

    fn metrics(&self) -> impl Iterator<Item = &Metric> {
        self.0.scope_metrics().flat_map(|scope| scope.metrics())
    }

    fn metric(&self, name: &str) -> &Metric {
        self.metrics().find(|it| it.name() == format!("circuit_breaker_{name}")).expect(name)
    }

    /// The series of a gauge or counter that has `label` as the value of an attribute.
    fn value(&self, name: &str, label: &str) -> f64 {
        macro_rules! find {
            ($data:ident) => {
                $data.data_points().find(|it| it.attributes().any(|it| it.value.as_str() == label))
            };
        }
        match self.metric(name).data() {
            AggregatedMetrics::F64(MetricData::Gauge(gauge)) => find!(gauge).unwrap().value(),
            AggregatedMetrics::U64(MetricData::Sum(sum)) => find!(sum).unwrap().value() as f64,
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn the_page_shows_the_set_up_that_is_tested() {
    assert!(include_str!("../../docs/opentelemetry.md").contains(include_str!("setup.rs")));
}

#[test]
fn the_figures_are_true_and_no_metric_is_split() {
    let exporter = InMemoryMetricExporter::default();
    let provider = setup::install(exporter.clone()).unwrap();
    let breaker = Breaker::new("pay", Config::default());
    breaker.for_key("tenant").force_open();
    let start = || -> Vec<Permit> { (0..50).map(|_| breaker.try_acquire().unwrap()).collect() };

    let running = start();
    let export = Export::take(&provider, &exporter);
    assert_eq!(export.value("in_flight_calls", "pay"), 50.0);
    assert_eq!(export.value("keys", "forced_open"), 1.0);
    running.into_iter().for_each(Permit::success);

    // Threads look their handles up side by side, until the breaker is busy enough to keep them.
    let calls = || (0..3_000).for_each(|_| breaker.try_acquire().unwrap().success());
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(calls)));
    let _running = start();
    let export = Export::take(&provider, &exporter);
    assert_eq!(export.value("in_flight_calls", "pay"), 50.0);
    assert_eq!(export.value("calls_total", "success"), 12_050.0);
    assert_eq!((export.value("state", "closed"), export.value("keys", "forced_open")), (1.0, 1.0));

    let durations = export.metric("call_duration_seconds");
    let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = durations.data() else {
        panic!("{durations:?}")
    };
    let point = histogram.data_points().next().unwrap();
    assert_eq!(
        (durations.unit(), point.count(), point.bounds().next()),
        ("s", 12_050, Some(0.005))
    );
}
