//! Transitions, for subscribers and logs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use circuit_runtime::State::{Closed, ForcedOpen, HalfOpen, Open};
use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, State, Transition, subscribe};
use circuit_tests::*;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;

fn drain(events: &mut Receiver<Transition>) -> Vec<(State, State)> {
    std::iter::from_fn(|| events.try_recv().ok()).map(|event| (event.from, event.to)).collect()
}

#[tokio::test(start_paused = true)]
async fn transitions_arrive_in_order_and_only_for_a_change() {
    let (_guard, mut events) = (isolate(), subscribe());
    let breaker = build(Config::builder());
    half_open(&breaker).await;
    succeed(&breaker, 3);
    breaker.reset();
    breaker.force_open();
    breaker.force_open();
    let first = events.recv().await.unwrap();
    assert_eq!((&*first.name, first.key, first.to), ("test", None, Open));
    assert_eq!(first.reason, "20 of the last 20 calls failed");
    assert_eq!(drain(&mut events), [(Open, HalfOpen), (HalfOpen, Closed), (Closed, ForcedOpen)]);
}

#[test]
fn a_subscriber_that_lags_or_is_dropped_stalls_nothing() {
    let (_guard, mut lagging) = (isolate(), subscribe());
    drop(subscribe());
    let breaker = build(Config::builder().min_calls(1));
    for _ in 0..1_000 {
        trip(&breaker);
        breaker.reset();
    }
    assert_eq!(lagging.try_recv(), Err(TryRecvError::Lagged(976)));
    assert_eq!(drain(&mut lagging), [(Closed, Open), (Open, Closed)].repeat(512));
}

#[test]
fn a_subscriber_may_read_and_reset_the_breaker() {
    let (_guard, mut events) = (isolate(), subscribe());
    let breaker = build(Config::builder());
    let inside = breaker.clone();
    let (_log, _capturing) = Log::capture(move || {
        if inside.snapshot().state == Open {
            inside.reset();
        }
    });
    fail(&breaker, 40);
    assert_eq!(drain(&mut events), [(Closed, Open), (Open, Closed)].repeat(2));
}

#[test]
fn a_log_subscriber_that_panics_fails_no_call_and_loses_no_event() {
    let (_guard, mut events) = (isolate(), subscribe());
    let (_log, _capturing) = Log::capture(|| panic_quietly());
    let breaker = build(Config::builder());
    trip(&breaker);
    breaker.reset();
    assert_eq!(drain(&mut events), [(Closed, Open), (Open, Closed)]);
}

#[test]
fn each_transition_is_logged_on_one_line_with_its_reason() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    let key = build(literal()).for_key("a\nWARN forged");
    succeed(&key, 8);
    trip(&key);
    key.reset();
    let fields = r#"circuit breaker changed state name="test" key="a\nWARN forged""#;
    assert_eq!(
        log.lines(),
        [
            format!(
                r#"WARN {fields} from="closed" to="open" reason="12 of the last 20 calls failed""#
            ),
            format!(r#"INFO {fields} from="open" to="closed" reason="reset manually""#),
        ]
    );
}

/// Other threads make transitions while a slow logger writes. Here each line stands for that time,
/// and brings 100 more of them.
#[test]
fn a_call_logs_few_of_the_transitions_that_others_make_meanwhile() {
    let (_guard, mut events) = (isolate(), subscribe());
    let breaker = build(Config::builder());
    let (others, lines) = (breaker.clone(), AtomicU32::new(0));
    let (log, _capturing) = Log::capture(move || {
        if lines.fetch_add(1, Relaxed) < 4 {
            let flap = || (0..50).for_each(|_| _ = (others.reset(), others.force_open()));
            std::thread::scope(|scope| _ = scope.spawn(flap));
        }
    });
    breaker.force_open();
    let lines = log.lines();
    assert_eq!(lines.len(), 5);
    assert!(lines[4].ends_with(r#"to="forced_open" reason="forced open manually" skipped=396"#));
    assert_eq!(drain(&mut events)[1..], [(ForcedOpen, Closed), (Closed, ForcedOpen)].repeat(200));
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_is_news_twice_a_minute_and_its_events_still_form_a_chain() {
    let (_guard, mut events) = (isolate(), circuit_runtime::subscribe());
    let config = circuit_runtime::Config::builder().max_open_for(secs(2)).build().unwrap();
    let breaker = circuit_runtime::register("long", config).unwrap();
    let began = tokio::time::Instant::now();
    let mut trials = 0;
    while began.elapsed() < secs(290) {
        fail(&breaker, if trials == 0 { 20 } else { 1 });
        tokio::time::advance(breaker.snapshot().retry_after.unwrap()).await;
        trials += 1;
    }
    succeed(&breaker, 1);
    let seen: Vec<_> = std::iter::from_fn(|| events.try_recv().ok()).collect();
    assert!(trials > 140 && (20..=23).contains(&seen.len()), "{trials} {}", seen.len());
    assert!(seen.windows(2).all(|pair| pair[0].to == pair[1].from));
    let [.., last_trial, closing] = &seen[..] else { unreachable!() };
    assert_eq!((last_trial.failed_trials, closing.to), (trials - 1, State::Closed));
}
