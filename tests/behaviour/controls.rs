//! The three states that only a person enters or leaves.

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, CircuitErrorKind, Config, State, circuit_breaker};
use circuit_tests::*;
use tokio::time::advance;

#[tokio::test(start_paused = true)]
async fn forced_open_still_refuses_a_day_later() {
    let breaker = build(Config::builder());
    breaker.force_open();
    advance(secs(86_400)).await;
    breaker.force_open();
    let refusal = breaker.try_acquire().unwrap_err();
    assert_eq!((refusal.kind(), refusal.retry_after()), (CircuitErrorKind::Open, None));
    assert_eq!(breaker.snapshot().in_state_for, secs(86_400));
    breaker.reset();
    assert_eq!(trip(&breaker), 20);
}

#[test]
fn bypassed_records_nothing_and_observe_only_never_opens() {
    let breaker = build(Config::builder().consecutive_failures(1));
    breaker.bypass();
    fail(&breaker, 50);
    succeed(&breaker, 5);
    assert_eq!((breaker.state(), counts(&breaker)), (State::Bypassed, (0, 0, 0)));
    breaker.observe_only();
    fail(&breaker, 50);
    succeed(&breaker, 5);
    breaker.observe_only();
    assert_eq!((breaker.state(), counts(&breaker)), (State::ObserveOnly, (1, 1, 0)));
}

#[test]
fn resetting_a_closed_breaker_empties_its_window() {
    let breaker = build(Config::builder());
    let earlier = breaker.try_acquire().unwrap();
    fail(&breaker, 5);
    breaker.reset();
    earlier.failure();
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_other_policies_apply_while_bypassed_or_observing() {
    #[circuit_breaker(name = "controls", max_concurrent = 1, timeout = "1s", retries = 1, retry_if = |_| true, fallback = |why| Ok(why.to_string()))]
    async fn hang(attempts: &mut u32) -> Answer<String> {
        *attempts += 1;
        std::future::pending().await
    }

    for control in [Breaker::bypass, Breaker::observe_only] {
        let _guard = isolate();
        control(&named("controls"));
        let mut attempts: u32 = 0;
        let first = start(hang(&mut attempts));
        assert!(hang(&mut 0).await.unwrap().contains("too many calls"));
        assert!(first.await.unwrap().contains("timed out"));
        assert_eq!(attempts, 2);
    }
}
