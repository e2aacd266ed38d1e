//! Metrics, read from the page of the real Prometheus exporter under a local recorder.

use std::future::pending;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, circuit_breaker};
use circuit_tests::*;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_util::MetricKindMask;
use tokio::time::{advance, sleep};

#[circuit_breaker(
    name = "metrics",
    slow_call = "700ms",
    max_concurrent = 1,
    timeout = "2s",
    retries = 1,
    retry_if = |_| true,
    ignore = |error| *error == Fault::Declined,
    fallback = |why| if millis == 0 { Ok(()) } else { Err(why.into_error()) },
)]
async fn call(millis: u64, answer: Answer) -> Answer {
    sleep(ms(millis)).await;
    answer
}

#[tokio::test(start_paused = true)]
async fn every_attempt_is_counted_once_under_its_outcome() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    let _listening = exporter.listen();
    let _ = call(50, Ok(())).await;
    let _ = call(0, Err(Fault::Down)).await;
    let _ = call(0, Err(Fault::Declined)).await;
    let _ = call(9_000, Ok(())).await;
    drop(start(call(9_000, Ok(()))));
    let waiting = start(call(9_000, Ok(())));
    let _ = call(0, Ok(())).await;
    assert_eq!(exporter.page("metrics").value("in_flight_calls"), 1.0);
    advance(ms(600)).await;
    drop(waiting);

    let page = exporter.page("metrics");
    assert_eq!(
        (page.value("failure_ratio"), page.value("slow_call_ratio")),
        (2.0 / 3.0, 1.0 / 3.0)
    );
    named("metrics").force_open();
    let _ = call(0, Ok(())).await;

    let page = exporter.page("metrics");
    assert_eq!(
        page.non_zero("calls_total").join(" "),
        "abandoned=1 cancelled=1 failure=2 ignored=1 rejected_full=1 rejected_open=1 success=1 timeout=2"
    );
    assert_eq!(page.non_zero("fallbacks_total"), ["error=1", "ok=3"]);
    assert_eq!((page.value("retries_total"), page.value("slow_calls_total")), (2.0, 2.0));
    assert_eq!(page.non_zero("call_duration_seconds_bucket"), ["+Inf=8", "0.1=5", "1=6"]);
    assert!((page.value("call_duration_seconds_sum") - 4.65).abs() < 1e-9);
    assert_eq!(page.value("in_flight_calls"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_state_gauge_and_transitions_follow_a_recovery() {
    let (breaker, exporter) = (build(Config::builder()), Exporter::default());
    let _listening = exporter.listen();
    let late = breaker.try_acquire().unwrap();
    trip(&breaker);
    late.success();
    let page = exporter.page("test");
    assert_eq!((page.non_zero("state"), page.series("state")), (vec!["open=1".to_owned()], 6));
    assert_eq!(page.non_zero("calls_total"), ["failure=20", "rejected_open=1", "success=1"]);
    advance(secs(60)).await;
    succeed(&breaker, 3);
    let page = exporter.page("test");
    assert_eq!(page.non_zero("state"), ["closed=1"]);
    assert_eq!(
        page.non_zero("transitions_total"),
        ["closed>open=1", "half_open>closed=1", "open>half_open=1"]
    );
}

#[test]
fn the_failure_ratio_falls_back_to_zero() {
    let (breaker, exporter) = (build(Config::builder()), Exporter::default());
    let _listening = exporter.listen();
    fail(&breaker, 1);
    succeed(&breaker, 99);
    assert_eq!(exporter.page("test").value("failure_ratio"), 0.01);
    succeed(&breaker, 1);
    assert_eq!(exporter.page("test").value("failure_ratio"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_gauges_of_a_busy_breaker_follow_every_call() {
    let (breaker, exporter) = (build(Config::builder()), Exporter::default());
    let (_listening, mut random) = (exporter.listen(), fastrand::Rng::with_seed(3));
    succeed(&breaker, 10_100);
    for _ in 0..400 {
        let permit = breaker.try_acquire().unwrap();
        advance(Duration::from_micros(random.u64(..2_000))).await;
        if random.u8(..100) < 2 {
            permit.failure()
        } else {
            permit.success()
        }
        let (page, snapshot) = (exporter.page("test"), breaker.snapshot());
        assert_eq!(page.value("failure_ratio"), snapshot.failed as f64 / 100.0);
        assert_eq!(page.value("usual_time_seconds"), snapshot.usual_time.unwrap().as_secs_f64());
    }
}

#[test]
fn a_recorder_installed_later_sees_later_calls_and_the_state() {
    let (breaker, exporter) = (build(Config::builder()), Exporter::default());
    succeed(&breaker, 200);
    let under_way = start(breaker.call(async {
        pending_once().await;
        Answer::Ok(())
    }));
    let _listening = exporter.listen();
    finish(under_way).unwrap();
    succeed(&breaker, 1);
    let page = exporter.page("test");
    assert_eq!(
        (page.non_zero("calls_total"), page.non_zero("state")),
        (vec!["success=2".to_owned()], vec!["closed=1".to_owned()])
    );
    assert_eq!(page.value("in_flight_calls"), 0.0);
}

#[test]
fn each_local_recorder_sees_its_own_calls() {
    let breaker = build(Config::builder());
    // In a loop, each recorder takes the address of the one before.
    let test = |calls: u32| {
        let exporter = Exporter::default();
        let _listening = exporter.listen();
        succeed(&breaker, calls);
        let page = exporter.page("test");
        assert_eq!(page.non_zero("calls_total"), [format!("success={calls}")]);
        assert_eq!(page.non_zero("state").len(), 1);
        assert!(
            page.value("in_flight_calls") <= 1.0,
            "only the other thread's call can be running"
        );
    };
    std::thread::scope(|scope| {
        scope.spawn(|| [600, 1, 2].into_iter().for_each(test));
        [3, 600, 4].into_iter().for_each(test);
    });
}

#[test]
fn a_call_that_ends_under_another_recorder_leaves_no_gauge_stuck() {
    let (breaker, exporter) = (build(Config::builder()), Exporter::default());
    let call =
        metrics::with_local_recorder(&exporter.0, || start(breaker.call(pending::<Answer>())));
    drop(call);
    assert_eq!(exporter.page("test").value("in_flight_calls"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_busy_breakers_call_that_ends_where_no_recorder_listens_is_still_counted() {
    let (breaker, exporter) = (build(Config::builder()), Exporter::default());
    let call = metrics::with_local_recorder(&exporter.0, || {
        succeed(&breaker, 10_100);
        start(breaker.call(pending::<Answer>()))
    });
    assert_eq!(exporter.page("test").value("in_flight_calls"), 1.0);
    drop(call);
    let page = exporter.page("test");
    assert_eq!(page.value("in_flight_calls"), 0.0);
    assert_eq!(page.value("call_duration_seconds_count"), 10_101.0);
}

#[test]
fn series_that_the_exporter_dropped_as_idle_return() {
    let idle = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(Duration::ZERO));
    let (breaker, exporter) = (build(Config::builder()), Exporter(idle.build_recorder()));
    let _listening = exporter.listen();
    succeed(&breaker, 5);
    assert!((0..1_000).any(|_| exporter.page("test").series("state")
        + exporter.page("test").series("calls_total")
        == 0));
    succeed(&breaker, 1);
    let page = exporter.page("test");
    assert_eq!((page.non_zero("calls_total").len(), page.non_zero("state").len()), (1, 1));
}

#[test]
fn odd_names_leave_the_page_parsable() {
    let exporter = Exporter::default();
    let _listening = exporter.listen();
    for name in ["say \"hi\"", "two\nlines", "платежи 決済", "back\\slash"] {
        succeed(&Breaker::new(name, Config::default()), 1);
        assert_eq!(exporter.page(name).non_zero("calls_total"), ["success=1"]);
    }
}

#[test]
fn counters_sum_the_keys_and_gauges_describe_the_name() {
    let (breaker, exporter) = (build(Config::builder().max_keys(2)), Exporter::default());
    let _listening = exporter.listen();
    trip(&breaker.for_key("secret-1"));
    succeed(&breaker.for_key("secret-2"), 1);
    fail(&breaker.for_key("secret-3"), 1);
    let page = exporter.page("test");
    assert_eq!(page.non_zero("calls_total"), ["failure=21", "rejected_open=1", "success=1"]);
    assert_eq!(page.non_zero("keys"), ["closed=1", "open=1"]);
    assert_eq!(
        (page.non_zero("state"), page.value("failure_ratio")),
        (vec!["closed=1".to_owned()], 0.0)
    );
    assert!(!exporter.0.handle().render().contains("secret"));
}

#[test]
fn init_publishes_and_describes_every_series_or_warns_that_nobody_hears() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    circuit_runtime::init().unwrap();
    let exporter = Exporter::default();
    let _listening = exporter.listen();
    circuit_runtime::init().unwrap();
    assert!(matches!(&log.lines()[..], [line] if line.starts_with("WARN no metrics recorder")));

    let (page, text) = (exporter.page("metrics"), exporter.0.handle().render());
    for (metric, series) in [
        ("calls_total", 13),
        ("low_priority_limit", 1),
        ("low_priority_delays_total", 1),
        ("retries_skipped_total", 12),
        ("overdue_calls_total", 1),
        ("would_open_total", 1),
        ("would_refuse_total", 1),
        ("option_conflicts", 1),
        ("usual_time_seconds", 1),
        ("overdue_after_seconds", 1),
        ("ramp_limit", 1),
        ("slow_calls_total", 1),
        ("retries_total", 1),
        ("fallbacks_total", 2),
        ("transitions_total", 4),
        ("state", 6),
        ("keys", 6),
        ("failure_ratio", 1),
        ("slow_call_ratio", 1),
        ("in_flight_calls", 1),
        ("wait_duration_seconds_count", 1),
    ] {
        assert_eq!(page.series(metric), series, "{metric}");
    }
    assert_eq!(page.value("call_duration_seconds_count"), 0.0);
    assert_eq!(text.matches("# HELP circuit_breaker_").count(), 28);
}

#[test]
fn a_recorder_that_panics_fails_no_call_and_leaks_no_slot() {
    struct Broken;
    #[rustfmt::skip]
    impl Recorder for Broken {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter { panic_quietly() }
        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge { panic_quietly() }
        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram { panic_quietly() }
    }

    let breaker = build(Config::builder().max_concurrent(1));
    assert_eq!(metrics::with_local_recorder(&Broken, || trip(&breaker)), 20);
}

#[tokio::test(start_paused = true)]
async fn init_publishes_the_ratio_of_a_time_window_as_it_is_now() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    let config = Config::builder().window(circuit_runtime::Window::Time(secs(1))).build().unwrap();
    fail(&circuit_runtime::register("aged", config).unwrap(), 1);
    advance(secs(1)).await;
    metrics::with_local_recorder(&exporter.0, circuit_runtime::init).unwrap();
    assert_eq!(exporter.page("aged").value("failure_ratio"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_ratios_that_opened_a_breaker_stay_until_it_closes() {
    let (breaker, exporter) = (build(literal()), Exporter::default());
    let _listening = exporter.listen();
    let ratio = || exporter.page("test").value("failure_ratio");
    succeed(&breaker, 8);
    trip(&breaker);
    assert_eq!(ratio(), 0.6);
    advance(secs(60)).await;
    fail(&breaker, 1);
    assert_eq!((exporter.page("test").non_zero("state"), ratio()), (vec!["open=1".into()], 0.6));
    advance(secs(60)).await;
    assert_eq!((breaker.state(), ratio()), (circuit_runtime::State::HalfOpen, 0.6));
    succeed(&breaker, 1);
    assert_eq!(ratio(), 0.0);
}

/// The exporter drops every series that has not been written between two scrapes.
#[tokio::test(start_paused = true)]
async fn the_zeros_that_alerts_need_outlast_an_idle_timeout() {
    let idle = PrometheusBuilder::new().idle_timeout(MetricKindMask::ALL, Some(Duration::ZERO));
    let exporter = Exporter(idle.build_recorder());
    let _listening = exporter.listen();
    let (plain, keyed) = (build(Config::builder()), Breaker::new("keyed", Config::default()));
    for _ in 0..5 {
        advance(secs(1)).await;
        succeed(&plain, 150);
        succeed(&keyed.for_key("tenant"), 150);
        let text = exporter.0.handle().render();
        for page in ["test", "keyed"].map(|name| Page::parse(&text, name)) {
            let openings = page.get("transitions_total", &[("from", "closed"), ("to", "open")]);
            assert_eq!((openings, page.get("keys", &[("state", "open")])), (Some(0.0), Some(0.0)));
        }
    }
}

#[test]
fn refused_settings_show_until_good_ones_follow() {
    let (_guard, exporter) = (isolate(), Exporter::default());
    let _listening = exporter.listen();
    for (name, refused) in [("no such breaker", 1.0), ("metrics", 0.0)] {
        let breakers = serde_json::json!({ "breakers": { name: { "failure_rate": 40 } } });
        let _ = circuit_runtime::configure(settings(breakers));
        assert_eq!(exporter.page("local settings").value("settings_refused"), refused);
    }
    let reloads = exporter.page("local settings").non_zero("settings_reloads_total");
    assert_eq!(reloads, ["applied=1", "refused=1"]);
}
