//! Calls made inside an attempt of the same breaker.

use std::future::pending;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, CircuitErrorKind, Config, Permit, State, circuit_breaker};
use circuit_tests::*;
use tokio::time::advance;

#[circuit_breaker(name = "nesting", half_open_calls = 1, max_concurrent = 2)]
async fn outer(body: impl Future<Output = Answer>) -> Answer {
    body.await
}

#[circuit_breaker(name = "nesting")]
async fn inner(answer: Answer) -> Answer {
    pending_once().await;
    answer
}

#[circuit_breaker(name = "nesting", fallback = |_| Ok(()))]
async fn hiding() -> Answer {
    Err(Fault::Down)
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_shares_the_only_trial_place() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    half_open(&breaker).await;
    assert_eq!(outer(inner(Ok(()))).await, Ok(()));
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn an_inner_fallback_does_not_hide_failures_from_the_breaker() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    for _ in 0..20 {
        assert_eq!(breaker.state(), State::Closed);
        assert_eq!(outer(hiding()).await, Ok(()));
    }
    for _ in 0..5 {
        assert_eq!(breaker.state(), State::Open);
        advance(secs(60)).await;
        assert_eq!(outer(hiding()).await, Ok(()));
    }
}

#[tokio::test]
async fn a_nested_call_shares_the_concurrency_place() {
    let _guard = isolate();
    let [first, second] = [(); 2].map(|()| start(outer(inner(Ok(())))));
    assert_eq!(kind(&inner(Ok(())).await), Some(CircuitErrorKind::Full));
    assert_eq!((first.await, second.await), (Ok(()), Ok(())));
}

#[tokio::test]
async fn the_outer_attempt_is_recorded_only_for_a_failure_of_its_own() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let _ = outer(outer(inner(Ok(())))).await;
    assert_eq!(counts(&breaker), (1, 0, 0));
    let _ = outer(outer(inner(Err(Fault::Down)))).await;
    assert_eq!(counts(&breaker), (2, 1, 0));
    let _ = outer(async { inner(Ok(())).await.and(Err(Fault::Down)) }).await;
    assert_eq!(counts(&breaker), (4, 2, 0));
    let _ = outer(async { Ok(breaker.try_acquire().map(Permit::ignore)?) }).await;
    assert_eq!(counts(&breaker), (5, 2, 0));
}

#[tokio::test]
async fn a_nested_call_is_refused_while_the_breaker_is_open() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let call = start(outer(async {
        pending_once().await;
        inner(Ok(())).await
    }));
    trip(&breaker);
    assert_eq!(kind(&call.await), Some(CircuitErrorKind::Open));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_from_before_the_outage_has_no_trial_place_to_share() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let call = start(outer(async {
        pending_once().await;
        inner(Ok(())).await
    }));
    half_open(&breaker).await;
    let _trial = breaker.try_acquire().unwrap();
    assert_eq!(kind(&call.await), Some(CircuitErrorKind::Open));
}

#[tokio::test(start_paused = true)]
async fn abandoning_or_panicking_through_both_is_one_failure() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let call = start(outer(outer(pending())));
    advance(secs(1)).await;
    drop(call);
    assert_eq!(counts(&breaker), (1, 1, 0));
    assert!(tokio::spawn(outer(outer(async { panic_quietly() }))).await.is_err());
    assert_eq!(counts(&breaker), (2, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn nesting_reaches_through_other_breakers_but_not_across_keys() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let (other, key) = (build(Config::builder()), breaker.for_key("key"));
    let _ = outer(async { key.call(async { Ok(()) }).await.map_err(CallError::into_error) }).await;
    assert_eq!([counts(&breaker), counts(&key)], [(1, 0, 0); 2]);

    half_open(&breaker).await;
    let through = async { other.call(inner(Ok(()))).await.map_err(CallError::into_error) };
    assert_eq!(outer(through).await, Ok(()));
    assert_eq!((breaker.state(), counts(&other)), (State::Closed, (1, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_is_not_nested() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    half_open(&breaker).await;
    let answer = outer(async { tokio::spawn(inner(Ok(()))).await.unwrap() }).await;
    assert_eq!(kind(&answer), Some(CircuitErrorKind::Open));
}

#[test]
fn a_task_of_a_runtime_that_the_body_drives_is_not_nested() {
    let (_guard, breaker) = (isolate(), named("nesting"));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _other_place = breaker.try_acquire().unwrap();
    let answer = breaker.call_blocking(|| {
        runtime.block_on(inner(Ok(()))).expect("polled by the body itself, so nested");
        runtime.block_on(runtime.spawn(inner(Ok(())))).unwrap()
    });
    assert_eq!(kind(&answer.map_err(CallError::into_error)), Some(CircuitErrorKind::Full));
}

#[test]
fn a_permit_that_outlives_its_outer_attempt_keeps_a_place() {
    let breaker = build(Config::builder().max_concurrent(1));
    let escaped = breaker.call_blocking(|| breaker.try_acquire()).unwrap();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    escaped.success();
    succeed(&breaker, 1);
}
