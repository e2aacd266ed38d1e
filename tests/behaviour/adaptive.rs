//! What a breaker learns: when calls are overdue, which drops count, and how long to wait.

use std::future::pending;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, Permit, Policy, State, circuit_breaker, configure};
use circuit_tests::*;
use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use tokio::time::{advance, sleep, timeout};

async fn hold(breaker: &Breaker, calls: u32, millis: u64) -> Vec<Permit> {
    let permits = (0..calls).map(|_| breaker.try_acquire().unwrap()).collect();
    advance(ms(millis)).await;
    permits
}

/// A default breaker that has seen 100 successes of this length.
async fn used_to(millis: u64) -> Breaker {
    let breaker = build(Config::builder());
    hold(&breaker, 100, millis).await.into_iter().for_each(Permit::success);
    breaker
}

#[tokio::test(start_paused = true)]
async fn a_call_is_overdue_after_three_times_the_usual_and_counts_once() {
    for (usual, limit) in [(20, 1_000), (2_000, 6_000)] {
        let breaker = used_to(usual).await;
        let snapshot = breaker.snapshot();
        assert_eq!(
            (snapshot.usual_time, snapshot.overdue_after),
            (Some(ms(usual)), Some(ms(limit)))
        );
        let hung = hold(&breaker, 2, limit - 1).await;
        assert_eq!(counts(&breaker), (100, 0, 0));
        advance(ms(1)).await;
        assert_eq!(counts(&breaker), (100, 2, 0));
        hung.into_iter().for_each(Permit::failure);
        assert_eq!(counts(&breaker), (100, 2, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_opens_with_no_timeout_and_a_late_success_teaches_the_new_time() {
    let breaker = used_to(400).await;
    let hung = hold(&breaker, 50, 1_200).await;
    assert!(breaker.try_acquire().is_err(), "the next call notices");
    assert_eq!(breaker.snapshot().reason(), "50 of the last 100 calls were overdue after 1.2 s");
    advance(ms(800)).await;
    hung.into_iter().for_each(Permit::success);
    assert_eq!(breaker.snapshot().overdue_after, Some(secs(6)));
}

#[tokio::test(start_paused = true)]
async fn a_blocking_call_is_overdue_while_it_blocks() {
    let breaker = used_to(20).await;
    let body = || {
        let _ = poll_once(std::pin::pin!(advance(secs(1))));
        Answer::Ok(counts(&breaker))
    };
    assert_eq!(breaker.call_blocking(body), Ok((100, 1, 0)));
}

#[tokio::test(start_paused = true)]
async fn until_enough_is_known_a_call_has_a_minute_or_its_timeout() {
    let breaker = build(Config::builder());
    let long_poll = hold(&breaker, 1, 1).await;
    hold(&breaker, 100, 20).await.into_iter().for_each(Permit::success);
    assert_eq!(breaker.snapshot().overdue_after, Some(secs(60)), "an older call is undecided");
    long_poll.into_iter().for_each(Permit::ignore);
    assert_eq!(breaker.snapshot().overdue_after, Some(secs(1)));

    let (breaker, patient) = (build(Config::builder()), Policy::builder().timeout(secs(300)));
    let policy = patient.build().unwrap();
    let _running = start(policy.call(&breaker, pending::<Answer>));
    advance(secs(299)).await;
    assert_eq!(counts(&breaker), (0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn one_slow_success_is_forgotten_but_answers_from_a_cache_displace_nothing() {
    let breaker = used_to(10_000).await;
    for _ in 0..1_000 {
        breaker.call(async { Answer::Ok(()) }).await.unwrap();
        advance(ms(20)).await;
    }
    assert_eq!(breaker.snapshot().usual_time, Some(secs(10)));
    for _ in 0..201 {
        hold(&breaker, 1, 20).await.into_iter().for_each(Permit::success);
    }
    assert_eq!(breaker.snapshot().usual_time, Some(ms(20)));
}

#[tokio::test(start_paused = true)]
async fn answers_from_a_cache_displace_nothing_under_a_limit_or_slow_call_either() {
    let configs = [
        Config::builder().max_concurrent(200),
        Config::builder().rate_limit(1_000, secs(1)),
        Config::builder().slow_call(secs(30)),
    ];
    for breaker in configs.map(build) {
        hold(&breaker, 100, 2_000).await.into_iter().for_each(Permit::success);
        for _ in 0..1_000 {
            advance(ms(10)).await;
            breaker.call(async { Answer::Ok(()) }).await.unwrap();
        }
        let snapshot = breaker.snapshot();
        assert_eq!((snapshot.usual_time, snapshot.overdue_after), (Some(secs(2)), Some(secs(6))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_drop_counts_after_twice_the_usual_time_unless_an_older_call_runs() {
    for (usual, out_for, older_runs, failed) in [
        (1, 49, false, 0),
        (1, 50, false, 1),
        (400, 799, false, 0),
        (400, 800, false, 1),
        (400, 800, true, 0),
    ] {
        let breaker = used_to(usual).await;
        let _older = hold(&breaker, older_runs.into(), 10).await;
        drop(hold(&breaker, 1, out_for).await);
        assert_eq!(counts(&breaker).1, failed, "{usual} {out_for} {older_runs}");
    }
}

#[tokio::test(start_paused = true)]
async fn callers_who_give_up_together_all_count_in_any_order() {
    for is_reversed in [false, true] {
        let breaker = used_to(20).await;
        let mut calls = hold(&breaker, 50, 300).await;
        if is_reversed {
            calls.reverse();
        }
        drop(calls);
        assert_eq!(breaker.snapshot().reason(), "callers gave up on 50 of the last 100 calls");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stated_abandoned_after_replaces_what_was_learned() {
    let breaker = build(Config::builder().abandoned_after(ms(100)));
    hold(&breaker, 20, 400).await.into_iter().for_each(Permit::success);
    let _older = hold(&breaker, 1, 10).await;
    drop(hold(&breaker, 1, 100).await);
    assert_eq!(counts(&breaker), (21, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn one_failure_in_a_try_join_all_is_one_failure() {
    let breaker = build(Config::builder());
    let call = |index| {
        breaker.call(async move {
            sleep(ms(if index == 7 { 600 } else { 1_000 })).await;
            if index == 7 { Err(Fault::Down) } else { Ok(()) }
        })
    };
    assert!(try_join_all((0..20).map(call)).await.is_err());
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (1, 1, 0)));
}

#[tokio::test(start_paused = true)]
async fn quick_errors_do_not_open_it_while_the_calls_beside_them_run_on() {
    for (config, one_in, state) in [
        (Config::builder(), 4, State::Closed),
        (Config::builder(), 1, State::Open),
        (classic(), 4, State::Open),
    ] {
        let breaker = build(config.open_for(secs(60)));
        let call = |index: u32| {
            breaker.call(async move {
                sleep(ms(if index.is_multiple_of(one_in) { 20 } else { 10_000 })).await;
                if index.is_multiple_of(one_in) { Err(Fault::Down) } else { Ok(()) }
            })
        };
        join_all((0..200).map(call)).await;
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_are_named_in_the_reason() {
    let (breaker, policy) =
        (build(Config::builder()), Policy::builder().timeout(ms(10)).build().unwrap());
    for _ in 0..19 {
        assert!(policy.call(&breaker, pending::<Answer>).await.is_err());
    }
    fail(&breaker, 1);
    assert_eq!(breaker.snapshot().reason(), "20 of the last 20 calls failed or timed out");
}

#[tokio::test(start_paused = true)]
async fn the_wait_starts_at_a_second_and_doubles_to_six_unless_it_is_stated() {
    let with = Config::builder;
    for (config, expected) in [
        (with(), [1, 2, 4, 6, 6]),
        (with().adaptive(false), [1, 2, 4, 6, 6]),
        (with().max_open_for(secs(60)), [1, 2, 4, 8, 16]),
        (with().max_open_for(None), [1; 5]),
        (with().open_for(secs(2)), [2; 5]),
    ] {
        let breaker = build(config);
        for full in expected.map(secs) {
            trip(&breaker);
            let wait = breaker.snapshot().retry_after.unwrap();
            assert!((full * 4 / 5..=full).contains(&wait), "{wait:?} for {full:?}");
            advance(wait).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn slow_trials_are_waited_for_and_hung_ones_reopen() {
    let breaker = used_to(10_000).await;
    half_open(&breaker).await;
    let _hung = hold(&breaker, 3, 29_999).await;
    assert!(breaker.try_acquire().is_err());
    advance(ms(1)).await;
    assert_eq!(breaker.snapshot().reason(), "3 of the last 3 calls were overdue after 30 s");

    advance(secs(2)).await;
    let only = breaker.try_acquire().unwrap();
    assert!(breaker.try_acquire().is_err(), "after a hang, one trial goes alone");
    only.success();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn ten_quiet_minutes_empty_the_window_and_half_finished_trials() {
    let breaker = build(Config::builder());
    fail(&breaker, 19);
    advance(secs(599)).await;
    assert_eq!(counts(&breaker), (19, 19, 0));
    advance(secs(30 * 86_400)).await;
    breaker.call(async { Answer::Ok(()) }).await.unwrap();
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (1, 0, 0)));

    half_open(&breaker).await;
    fail(&breaker, 2);
    advance(secs(600)).await;
    succeed(&breaker, 3);
    assert_eq!(breaker.snapshot().reason(), "3 of 3 trial calls succeeded");
}

#[tokio::test(start_paused = true)]
async fn the_classic_breaker_learns_nothing_and_settings_can_choose_it() {
    #[circuit_breaker(name = "classic", adaptive = false)]
    async fn hang() -> Answer {
        pending().await
    }

    let (_guard, breaker) = (isolate(), named("classic"));
    succeed(&breaker, 20);
    assert!(timeout(ms(499), hang()).await.is_err());
    let _hung = start(hang());
    advance(secs(86_400)).await;
    assert_eq!((counts(&breaker), breaker.snapshot().overdue_after), ((20, 0, 0), None));
    for (written, is_on) in
        [(json!(true), true), (json!("off"), false), (json!("On"), true), (json!("false"), false)]
    {
        configure(settings(json!({ "breakers": { "classic": { "adaptive": written } } }))).unwrap();
        assert_eq!(breaker.config().adaptive(), is_on);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_learned_is_in_the_metrics() {
    let exporter = Exporter::default();
    let _listening = exporter.listen();
    let breaker = used_to(500).await;
    let _hung = hold(&breaker, 2, 1_500).await;
    assert_eq!(breaker.state(), State::Closed);
    let page = exporter.page("test");
    let metrics =
        ["usual_time_seconds", "overdue_after_seconds", "overdue_calls_total", "failure_ratio"];
    assert_eq!(metrics.map(|it| page.value(it)), [0.5, 1.5, 2.0, 0.02]);
}
