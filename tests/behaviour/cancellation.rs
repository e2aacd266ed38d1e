//! Calls that are dropped, and calls that panic.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, State, circuit_breaker};
use circuit_tests::*;
use tokio::time::{advance, sleep, timeout};

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Answer,
    Hang,
    Panic,
    UpsetThePredicate,
}

#[circuit_breaker(
    name = "cancellation",
    half_open_calls = 1,
    ignore = |_| panic_quietly(),
    fallback = |why| Err(why.into_error()),
)]
async fn call(act: Act) -> Answer {
    pending_once().await;
    match act {
        Act::Answer => Ok(()),
        Act::Hang => pending().await,
        Act::Panic => panic_quietly(),
        Act::UpsetThePredicate => Err(Fault::Down),
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_trial_gives_its_slot_back() {
    let (_guard, breaker) = (isolate(), named("cancellation"));
    half_open(&breaker).await;
    drop(start(call(Act::Hang)));
    assert_eq!(call(Act::Answer).await, Ok(()));
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_trial_or_its_predicate_is_a_failure_and_reaches_the_caller() {
    for act in [Act::Panic, Act::UpsetThePredicate] {
        let (_guard, breaker) = (isolate(), named("cancellation"));
        half_open(&breaker).await;
        assert!(tokio::spawn(call(act)).await.unwrap_err().is_panic());
        assert_eq!(breaker.state(), State::Open);
        advance(secs(60)).await;
        assert_eq!(call(Act::Answer).await, Ok(()));
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[test]
fn a_panic_is_a_failure_in_blocking_code_and_under_a_permit() {
    let breaker = build(Config::builder());
    let blocking = || breaker.call_blocking(|| -> Answer { panic_quietly() });
    assert!(catch_unwind(AssertUnwindSafe(blocking)).is_err());
    let holding = || {
        let _permit = breaker.try_acquire();
        panic_quietly()
    };
    assert!(catch_unwind(AssertUnwindSafe(holding)).is_err());
    assert_eq!(counts(&breaker), (2, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_panic_elsewhere_only_cancels_a_waiting_call() {
    let (_guard, breaker) = (isolate(), named("cancellation"));
    let bystander = || {
        let _waiting = start(call(Act::Hang));
        panic_quietly()
    };
    assert!(catch_unwind(bystander).is_err());
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hang_behind_the_callers_own_timeout_opens() {
    let (_guard, breaker) = (isolate(), named("cancellation"));
    for _ in 0..20 {
        assert!(timeout(secs(1), call(Act::Hang)).await.is_err());
    }
    assert!(finds_a_hang(&breaker).await);
}

#[tokio::test(start_paused = true)]
async fn the_quick_loser_of_a_select_never_opens() {
    let (_guard, breaker) = (isolate(), named("cancellation"));
    for _ in 0..500 {
        tokio::select! {
            _ = call(Act::Hang) => unreachable!(),
            () = sleep(ms(20)) => {}
        }
    }
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_drop_is_a_failure_from_the_shorter_of_abandoned_after_and_slow_call() {
    for (config, millis, expected) in [
        (classic(), 499, (0, 0, 0)),
        (classic(), 500, (1, 1, 0)),
        (Config::builder(), 500, (0, 0, 0)),
        (Config::builder().slow_call(ms(100)), 99, (0, 0, 0)),
        (Config::builder().slow_call(ms(100)), 101, (1, 1, 1)),
        (classic().slow_call(secs(9)), 500, (1, 1, 0)),
        (Config::builder().abandoned_after(None), 59_000, (0, 0, 0)),
        (classic().abandoned_after(None), 9_000_000, (0, 0, 0)),
    ] {
        let breaker = build(config);
        let call = start(breaker.call(pending::<Answer>()));
        advance(ms(millis)).await;
        drop(call);
        assert_eq!(counts(&breaker), expected, "after {millis} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_that_is_never_polled_takes_nothing() {
    let (_guard, breaker) = (isolate(), named("cancellation"));
    half_open(&breaker).await;
    let unpolled = (call(Act::Hang), breaker.call(pending::<Answer>()));
    advance(secs(5)).await;
    succeed(&breaker, 1);
    drop(unpolled);
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
}
