use metrics_exporter_opentelemetry::Recorder;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{Aggregation, Instrument, SdkMeterProvider, Stream};

/// Keep the provider, and call its `shutdown()` before the program ends.
pub fn install(exporter: impl PushMetricExporter) -> anyhow::Result<SdkMeterProvider> {
    let (provider, _recorder) = Recorder::builder("shop")
        .with_meter_provider(|it| it.with_periodic_exporter(exporter).with_view(seconds))
        .install()?;
    circuit_runtime::init()?;
    Ok(provider)
}

/// The default buckets suit milliseconds: every call under 5 s would fall in the same one.
fn seconds(instrument: &Instrument) -> Option<Stream> {
    let name = instrument.name();
    if !(name.starts_with("circuit_breaker_") && name.ends_with("_duration_seconds")) {
        return None;
    }
    let boundaries = vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];
    let buckets = Aggregation::ExplicitBucketHistogram { boundaries, record_min_max: true };
    Stream::builder().with_aggregation(buckets).build().ok()
}
