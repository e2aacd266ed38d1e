//! What a breaker learns from answers, errors and drops.

use std::future::pending;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CallError, Config, Permit, Policy, State, circuit_breaker, configure};
use circuit_tests::*;
use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use tokio::time::{advance, sleep, timeout};

#[tokio::test(start_paused = true)]
async fn slow_successes_are_forgotten_but_answers_from_a_cache_displace_nothing() {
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
        assert_eq!((snapshot.usual_time, snapshot.overdue_after), (Some(secs(2)), Some(secs(4))));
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
async fn ten_quiet_minutes_empty_the_window_and_half_finished_trials() {
    let breaker = build(Config::builder());
    fail(&breaker, 19);
    advance(secs(599)).await;
    assert_eq!(counts(&breaker), (19, 19, 0));
    advance(secs(30 * 86_400)).await;
    breaker.call(async { Answer::Ok(()) }).await.unwrap();
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (1, 0, 0)));

    let breaker = build(Config::builder().half_open_calls(3));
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
    let breaker = used_to(700).await;
    let _hung = hold(&breaker, 30, 1_500).await;
    assert!(finds_a_hang(&breaker).await);
    let page = exporter.page("test");
    let metrics =
        ["usual_time_seconds", "overdue_after_seconds", "overdue_calls_total", "failure_ratio"];
    assert_eq!(metrics.map(|it| page.value(it)), [0.7, 1.4, 30.0, 1.0]);
}

#[tokio::test(start_paused = true)]
async fn the_timeouts_at_the_end_of_a_batch_count_for_their_share_of_it() {
    for (hangs_in_ten, state) in [(2, State::Closed), (7, State::Open)] {
        let (breaker, policy) =
            (used_to(20).await, Policy::builder().timeout(secs(5)).build().unwrap());
        let call = |index: u64| {
            policy.call(&breaker, move || async move {
                sleep(if index % 10 < hangs_in_ten { secs(99) } else { ms(20) }).await;
                Answer::Ok(())
            })
        };
        join_all((0..1_000).map(call)).await;
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn slow_failures_open_it_however_much_their_times_vary() {
    fastrand::seed(21);
    let breaker = used_to(20).await;
    let call = async |index: u64| {
        sleep(ms(10 * index)).await;
        let fails = !index.is_multiple_of(5);
        let body = async {
            sleep(ms(if fails { fastrand::u64(1_000..10_000) } else { 20 })).await;
            if fails { Err(Fault::Down) } else { Ok(()) }
        };
        matches!(breaker.call(body).await, Err(CallError::Circuit(_)))
    };
    let first_refused = join_all((0..3_000).map(call)).await.iter().position(|it| *it);
    assert!(first_refused.is_some_and(|it| it < 1_000), "{first_refused:?}");
}

#[tokio::test(start_paused = true)]
async fn an_old_call_among_slow_failures_does_not_put_off_the_opening() {
    let breaker = used_to(20).await;
    let mut old = hold(&breaker, 1, 0).await;
    succeed(&breaker, 6_000);
    let began = tokio::time::Instant::now();
    for nth in 0.. {
        let Ok(permit) = breaker.try_acquire() else { break };
        tokio::spawn(async move {
            sleep(ms(if nth % 10 < 7 { 2_000 } else { 20 })).await;
            if nth % 10 < 7 { permit.failure() } else { permit.success() }
        });
        if nth == 100 {
            old.remove(0).failure();
        }
        sleep(ms(20)).await;
        assert!(began.elapsed() < secs(6));
    }
}

#[tokio::test(start_paused = true)]
async fn failures_that_are_excused_still_count_as_slow_calls() {
    let breaker = build(Config::builder().slow_call(secs(1)).slow_call_rate(50.0));
    accustom(&breaker, 20).await;
    let (late, quick): (Vec<_>, _) =
        (0..).zip(hold(&breaker, 500, 20).await).partition(|it| it.0 % 5 == 0);
    quick.into_iter().for_each(|it| it.1.success());
    advance(secs(3)).await;
    late.into_iter().for_each(|it| it.1.failure());
    assert_eq!(breaker.snapshot().reason(), "50 of the last 100 calls were slow");
}
