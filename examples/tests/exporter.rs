//! The exporter set-up that the docs recommend, with nobody scraping it.

use std::alloc::System;
use std::time::Duration;

use circuit_runtime::{Breaker, Config};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::test(start_paused = true)]
async fn a_million_unscraped_calls_leave_memory_flat_and_give_buckets() {
    let exporter = circuit_examples::install_exporter().unwrap();
    let breaker = Breaker::new("unscraped", Config::default());
    // On a thread of their own, the calls see a running clock, as they would in a service.
    let calls = || (0..50_000).for_each(|_| breaker.try_acquire().unwrap().success());
    let five_seconds_of_traffic = async || {
        std::thread::scope(|scope| scope.spawn(calls).join()).unwrap();
        tokio::time::sleep(Duration::from_millis(5_001)).await;
    };

    five_seconds_of_traffic().await;
    let region = Region::new(ALLOCATOR);
    for _ in 1..20 {
        five_seconds_of_traffic().await;
    }
    let change = region.change();
    // Kept, the durations alone would take 7.6 MB.
    assert!(change.bytes_allocated < change.bytes_deallocated + 500_000, "{change:?}");
    let bucket =
        r#"circuit_breaker_call_duration_seconds_bucket{name="unscraped",le="+Inf"} 1000000"#;
    assert!(exporter.render().contains(bucket));

    metrics::histogram!("upload_bytes").record(4_096.0);
    assert!(exporter.render().contains("# TYPE upload_bytes summary"), "the buckets are ours only");
}
