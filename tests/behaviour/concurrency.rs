//! `max_concurrent`.

use circuit_runtime::{CircuitErrorKind, Config, Permit, State};
use circuit_tests::*;
use tokio::time::advance;

#[test]
fn calls_beyond_the_limit_are_refused_at_once_and_are_not_failures() {
    let breaker = build(Config::builder().max_concurrent(2));
    let _held = [(); 2].map(|()| breaker.try_acquire().unwrap());
    for _ in 0..100 {
        assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    }
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
}

#[test]
fn every_ending_frees_the_slot_even_after_a_transition() {
    let breaker = build(Config::builder().max_concurrent(1));
    for end in [Permit::success, Permit::failure, Permit::ignore, drop] {
        end(breaker.try_acquire().unwrap());
        let late = breaker.try_acquire().unwrap();
        breaker.reset();
        assert!(breaker.try_acquire().is_err());
        end(late);
    }
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn a_full_refusal_uses_no_trial_slot() {
    let breaker = build(Config::builder().max_concurrent(1).half_open_calls(2));
    half_open(&breaker).await;
    let first = breaker.try_acquire().unwrap();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    first.success();
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_hung_trial_keeps_its_concurrency_slot_until_it_is_dropped() {
    let breaker = build(classic().max_concurrent(1).half_open_calls(1));
    half_open(&breaker).await;
    let hung = breaker.try_acquire().unwrap();
    advance(secs(60)).await;
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    hung.ignore();
    fail(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn an_open_breaker_answers_before_the_limit() {
    let breaker = build(Config::builder().max_concurrent(2));
    let _held = breaker.try_acquire().unwrap();
    trip(&breaker);
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Open);
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_queue_for_a_limit_only_to_be_refused_as_open() {
    let breaker = build(Config::builder().max_concurrent(1).max_wait(secs(5)));
    let _running = breaker.try_acquire().unwrap();
    breaker.force_open();
    let (answer, took) = timed(breaker.call(async { Answer::Ok(()) })).await;
    assert_eq!(
        (kind(&answer.map_err(|it| it.into_error())), took),
        (Some(CircuitErrorKind::Open), secs(0))
    );
}
