//! Open and half-open: trials, their slots, and outcomes that arrive late.

use std::sync::Barrier;
use std::time::Duration;

use circuit_runtime::{CircuitErrorKind, Config, Permit, State};
use circuit_tests::*;
use tokio::runtime::Handle;
use tokio::time::advance;

#[tokio::test(start_paused = true)]
async fn reading_the_state_tells_the_time_and_uses_no_slot() {
    let breaker = build(Config::builder().open_for(secs(60)).half_open_calls(1));
    trip(&breaker);
    advance(ms(59_999)).await;
    assert_eq!(breaker.state(), State::Open);
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(ms(1)));
    advance(ms(11)).await;
    assert_eq!([breaker.state(), breaker.state()], [State::HalfOpen; 2]);
    assert_eq!(breaker.snapshot().in_state_for, ms(10));
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn the_verdict_waits_for_every_trial_however_small_min_calls_is() {
    let breaker = build(Config::builder().min_calls(1).half_open_calls(3));
    half_open(&breaker).await;
    fail(&breaker, 1);
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::HalfOpen);
    succeed(&breaker, 1);
    assert_eq!(breaker.snapshot().reason(), "2 of 3 trial calls succeeded");
}

#[tokio::test(start_paused = true)]
async fn with_consecutive_failures_one_failed_trial_reopens() {
    let breaker = build(Config::builder().consecutive_failures(5).half_open_calls(3));
    half_open(&breaker).await;
    succeed(&breaker, 1);
    fail(&breaker, 1);
    assert_eq!(breaker.snapshot().reason(), "a trial call failed");
}

#[tokio::test(start_paused = true)]
async fn an_ignored_trial_passes_or_in_the_classic_breaker_gives_its_slot_back() {
    for (config, state) in [(Config::builder(), State::Closed), (classic(), State::HalfOpen)] {
        let breaker = build(config.half_open_calls(1));
        half_open(&breaker).await;
        breaker.try_acquire().unwrap().ignore();
        assert_eq!(breaker.state(), state);
        succeed(&breaker, 1);
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_doubles_to_a_cap_unless_it_is_stated() {
    let with = Config::builder;
    for (config, expected) in [
        (with(), [500, 1_000, 2_000, 2_000, 2_000]),
        (with().adaptive(false), [1_000, 2_000, 4_000, 6_000, 6_000]),
        (with().max_open_for(secs(60)), [500, 1_000, 2_000, 4_000, 8_000]),
        (with().max_open_for(None), [500; 5]),
        (with().open_for(secs(2)), [2_000; 5]),
    ] {
        let breaker = build(config);
        for full in expected.map(ms) {
            trip(&breaker);
            let wait = breaker.snapshot().retry_after.unwrap();
            assert!((full * 4 / 5..=full).contains(&wait), "{wait:?} for {full:?}");
            advance(wait).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn trials_keep_their_pace_while_earlier_ones_hang_and_any_of_them_can_close_it() {
    let breaker = build(Config::builder().open_for(secs(10)));
    half_open(&breaker).await;
    let mut trials = Vec::new();
    for _ in 0..5 {
        trials.extend(hold(&breaker, 1, 9_999).await);
        assert!(breaker.try_acquire().is_err());
        advance(ms(1)).await;
    }
    fail(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
    trials.remove(2).success();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn where_answers_are_slow_and_failures_quick_recovery_takes_a_failures_time() {
    let breaker = literal_used_to(30_000).await;
    half_open(&breaker).await;
    let _trial = hold(&breaker, 1, 99).await;
    assert_eq!(breaker.state(), State::HalfOpen);
    advance(ms(2)).await;
    assert_eq!(breaker.snapshot().reason(), "a trial call has outlived the failures");
}

#[tokio::test(start_paused = true)]
async fn quick_errors_among_hung_trials_do_not_make_those_a_sign_of_life() {
    let breaker = used_to(30_000).await;
    let mut hung = hold(&breaker, 20, 60_001).await;
    assert!(finds_a_hang(&breaker).await);
    for nth in 0..100 {
        advance(secs(5)).await;
        let Ok(trial) = breaker.try_acquire() else { continue };
        if nth % 30 == 0 {
            hung.push(trial)
        } else {
            trial.failure()
        }
        assert_ne!(breaker.state(), State::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn hung_trials_are_replaced_after_open_for() {
    let breaker = build(classic());
    half_open(&breaker).await;
    let mut hung = Vec::new();
    for _ in 0..3 {
        hung.extend((0..3).map(|_| start(breaker.call(std::future::pending::<Answer>()))));
        advance(ms(59_999)).await;
        assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Open);
        advance(ms(1)).await;
    }
    succeed(&breaker, 3);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_trial_still_counts_but_frees_no_slot() {
    let breaker = build(classic().half_open_calls(2));
    half_open(&breaker).await;
    let [slow, useless] = [(); 2].map(|()| breaker.try_acquire().unwrap());
    advance(secs(60)).await;
    let [first, _second] = [(); 2].map(|()| breaker.try_acquire().unwrap());
    useless.ignore();
    assert!(breaker.try_acquire().is_err());
    slow.success();
    first.success();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn of_200_callers_at_the_end_of_the_wait_exactly_3_run() {
    let breaker = build(Config::builder().half_open_calls(3));
    half_open(&breaker).await;
    let (runtime, barrier) = (Handle::current(), Barrier::new(8));
    let caller = || {
        let _clock = runtime.enter();
        barrier.wait();
        (0..25).filter_map(|_| breaker.try_acquire().ok()).collect::<Vec<Permit>>()
    };
    let admitted: Vec<Permit> = std::thread::scope(|scope| {
        let threads = [(); 8].map(|()| scope.spawn(caller));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(admitted.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_late_outcome_changes_nothing() {
    for end in [Permit::success, Permit::failure, Permit::ignore, drop] {
        let breaker = build(Config::builder().open_for(secs(60)).half_open_calls(1));
        let [first, second, third] = [(); 3].map(|()| breaker.try_acquire().unwrap());
        trip(&breaker);
        advance(secs(10)).await;
        end(first);
        assert_eq!(breaker.snapshot().retry_after, Some(secs(50)));

        advance(secs(50)).await;
        let trial = breaker.try_acquire().unwrap();
        end(second);
        assert_eq!((breaker.state(), counts(&breaker)), (State::HalfOpen, (0, 0, 0)));
        assert!(breaker.try_acquire().is_err(), "a slot was freed");

        trial.success();
        end(third);
        assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_doubles_up_to_its_cap_and_closing_resets_it() {
    let breaker = build(literal().min_calls(1).open_for(secs(10)).max_open_for(secs(100)));
    let mut waits: Vec<Duration> = Vec::new();
    for _ in 0..200 {
        fail(&breaker, 1);
        waits.extend(breaker.snapshot().retry_after);
        advance(waits[waits.len() - 1]).await;
    }
    assert_eq!(waits[0], secs(10));
    let full = [20, 40, 80].into_iter().chain(std::iter::repeat(100)).map(secs);
    for (wait, full) in waits[1..].iter().zip(full) {
        assert!((full * 4 / 5..=full).contains(wait), "{wait:?} for {full:?}");
    }
    assert!(waits[10..].iter().any(|wait| *wait < secs(90)), "no jitter");

    succeed(&breaker, 1);
    fail(&breaker, 1);
    assert_eq!(breaker.snapshot().retry_after, Some(secs(10)));
}

#[tokio::test(start_paused = true)]
async fn the_longest_durations_never_overflow() {
    let longest = Config::builder()
        .slow_call(Duration::MAX)
        .abandoned_after(Duration::MAX)
        .max_open_for(Duration::MAX)
        .min_calls(1);
    let breaker = build(longest.clone().open_for(Duration::MAX));
    drop(breaker.try_acquire());
    trip(&breaker);
    advance(secs(86_400 * 365)).await;
    assert!(breaker.try_acquire().unwrap_err().retry_after() > Some(secs(86_400 * 365 * 100)));

    let breaker = build(longest.open_for(ms(1)));
    for _ in 0..30 {
        half_open(&breaker).await;
    }
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_failure_from_before_the_outage_does_not_lengthen_its_trials() {
    let breaker = literal_used_to(10_000).await;
    let old = hold(&breaker, 1, 15_000).await;
    trip(&breaker);
    old.into_iter().for_each(Permit::failure);
    advance(ms(500)).await;
    let _trial = hold(&breaker, 1, 101).await;
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_trial_has_to_outlive_the_slowest_failure_of_the_outage() {
    let breaker = literal_used_to(30_000).await;
    half_open(&breaker).await;
    hold(&breaker, 1, 90).await.into_iter().for_each(|it| it.failure());
    advance(secs(5)).await;
    let _trial = hold(&breaker, 1, 269).await;
    assert_eq!(breaker.state(), State::HalfOpen);
    advance(ms(2)).await;
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_times_out_is_named_as_the_cause() {
    let breaker = literal_used_to(20).await;
    let policy = circuit_runtime::Policy::builder().timeout(ms(300)).build().unwrap();
    half_open(&breaker).await;
    policy.call(&breaker, std::future::pending::<Answer>).await.unwrap_err();
    assert_eq!(breaker.snapshot().reason(), "a trial call timed out");
}
