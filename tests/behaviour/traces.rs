//! What happens to a call, as events in its caller's span.

use std::future::pending;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, circuit_breaker, configure};
use circuit_tests::*;
use tracing::{Instrument, Level, info_span};

#[circuit_breaker(name = "traces", timeout = "1s", retries = 1, retry_if = |_| true, fallback = |_| Ok(()))]
async fn hang() -> Answer {
    pending().await
}

#[tokio::test(start_paused = true)]
async fn each_timeout_retry_refusal_and_fallback_is_an_event_in_the_callers_span() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture_at(Level::TRACE, || ()));
    hang().instrument(info_span!("first")).await.unwrap();
    named("traces").force_open();
    hang().instrument(info_span!("second")).await.unwrap();
    let lines: Vec<String> = log.lines().into_iter().filter(|it| !it.starts_with("WARN")).collect();
    assert_eq!(
        lines,
        [
            r#"DEBUG first: circuit breaker call timed out name="traces""#,
            r#"DEBUG first: circuit breaker retried a call name="traces" retry=1"#,
            r#"DEBUG first: circuit breaker call timed out name="traces""#,
            r#"DEBUG first: circuit breaker ran a fallback name="traces" result="ok""#,
            r#"DEBUG second: circuit breaker refused a call name="traces" reason="open""#,
            r#"DEBUG second: circuit breaker ran a fallback name="traces" result="ok""#,
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_logs_only_its_transitions_and_summaries_at_info_and_a_reload_logs_once() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    let breakers = serde_json::json!({ "traces": { "open_for": "1h" } });
    configure(settings(serde_json::json!({ "breakers": breakers }))).unwrap();
    for _ in 0..200 {
        hang().await.unwrap();
    }
    let [reload, summary, opening] = &log.lines()[..] else { panic!("{:?}", log.lines()) };
    assert!(reload.starts_with("INFO circuit breaker settings were applied"), "{reload}");
    assert!(summary.contains("1 of the last 1 calls timed out"), "{summary}");
    assert!(opening.starts_with("WARN circuit breaker changed state"), "{opening}");
}

#[test]
fn a_key_stays_text_and_a_healthy_call_says_nothing() {
    let key = build(Config::builder().max_concurrent(1)).for_key("a\nWARN forged");
    let (log, _capturing) = Log::capture_at(Level::TRACE, || ());
    succeed(&key, 10);
    let _running = key.try_acquire().unwrap();
    key.try_acquire().unwrap_err();
    assert_eq!(
        log.lines()[..1],
        [r#"DEBUG circuit breaker refused a call name="test" key="a\nWARN forged" reason="full""#]
    );
}

#[test]
fn a_subscriber_that_panics_fails_no_call_and_hears_the_next() {
    let breaker = build(Config::builder());
    breaker.force_open();
    let (log, _capturing) = Log::capture_at(Level::DEBUG, || panic_quietly());
    assert!(breaker.try_acquire().is_err() && breaker.try_acquire().is_err());
    assert!(log.lines().len() >= 2);
}
