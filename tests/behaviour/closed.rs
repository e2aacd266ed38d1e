//! When a closed breaker opens.

use circuit_runtime::{Config, State, Window};
use circuit_tests::{build, counts, fail, literal, ms, secs, succeed, trip};
use tokio::time::advance;

#[test]
fn old_successes_do_not_delay_opening() {
    let breaker = build(literal().window(Window::Calls(20)));
    succeed(&breaker, 1_000);
    assert_eq!(trip(&breaker), 10);
    assert_eq!(breaker.snapshot().reason(), "10 of the last 20 calls failed");
}

#[test]
fn ignored_errors_count_neither_way() {
    let breaker = build(Config::builder());
    (0..30).for_each(|_| breaker.try_acquire().unwrap().ignore());
    assert_eq!(counts(&breaker), (0, 0, 0));
    assert_eq!(trip(&breaker), 20);
}

#[test]
fn the_success_that_reaches_min_calls_can_open() {
    let breaker = build(literal());
    fail(&breaker, 10);
    succeed(&breaker, 9);
    assert_eq!(breaker.state(), State::Closed);
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn a_decimal_rate_is_reached_exactly() {
    let breaker = build(Config::builder().window(Window::Calls(1_000)).failure_rate(99.9));
    succeed(&breaker, 1_000);
    assert_eq!(trip(&breaker), 999);
}

#[test]
fn the_largest_window_slides_one_call_at_a_time() {
    let breaker = build(Config::builder().window(Window::Calls(100_000)));
    succeed(&breaker, 70);
    fail(&breaker, 3);
    succeed(&breaker, 99_997);
    assert_eq!(counts(&breaker), (100_000, 3, 0));
    succeed(&breaker, 2);
    assert_eq!(counts(&breaker), (100_000, 1, 0));
    succeed(&breaker, 200_000);
    assert_eq!(counts(&breaker), (100_000, 0, 0));
}

#[test]
fn failures_in_a_row_open_before_min_calls() {
    let breaker = build(Config::builder().consecutive_failures(3));
    fail(&breaker, 2);
    succeed(&breaker, 1);
    fail(&breaker, 2);
    breaker.try_acquire().unwrap().ignore();
    assert_eq!(trip(&breaker), 1);
    assert_eq!(breaker.snapshot().reason(), "3 calls in a row failed");
}

#[tokio::test(start_paused = true)]
async fn a_call_is_slow_only_when_it_takes_longer() {
    let breaker = build(Config::builder().slow_call(secs(1)).min_calls(4));
    for (millis, state) in
        [(1_000, State::Closed), (1_001, State::Closed), (0, State::Closed), (1_001, State::Open)]
    {
        let permit = breaker.try_acquire().unwrap();
        advance(ms(millis)).await;
        permit.success();
        assert_eq!(breaker.state(), state);
    }
    assert_eq!(breaker.snapshot().reason(), "2 of the last 4 calls were slow");
}

#[tokio::test(start_paused = true)]
async fn an_outcome_belongs_to_the_second_in_which_it_ends() {
    let breaker = build(Config::builder().window(Window::Time(secs(2))));
    succeed(&breaker, 3);
    let permit = breaker.try_acquire().unwrap();
    advance(ms(1_000)).await;
    permit.failure();
    advance(ms(999)).await;
    assert_eq!(counts(&breaker), (4, 1, 0));
    assert_eq!(breaker.snapshot().failure_rate(), 25.0);
    advance(ms(1)).await;
    assert_eq!(counts(&breaker), (1, 1, 0));
    advance(secs(1)).await;
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_success_opens_when_older_successes_have_expired() {
    let breaker = build(literal().window(Window::Time(secs(2))).min_calls(2));
    succeed(&breaker, 10);
    advance(secs(1)).await;
    fail(&breaker, 2);
    advance(secs(1)).await;
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn a_breaker_works_under_a_clock_that_is_behind_the_one_that_made_it() {
    let paused = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
    };
    let breaker = paused().block_on(async {
        advance(secs(86_400)).await;
        build(Config::builder().open_for(secs(60)))
    });
    paused().block_on(async {
        trip(&breaker);
        advance(secs(59)).await;
        assert_eq!(breaker.state(), State::Open);
        advance(secs(1)).await;
        assert_eq!(breaker.state(), State::HalfOpen);
    });
}
