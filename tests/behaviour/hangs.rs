//! Hangs, and the healthy traffic that looks like one.

use std::future::pending;
use std::sync::Barrier;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, BreakerLayer, Config, Permit, Policy, State, circuit_breaker};
use circuit_tests::*;
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::runtime::Handle;
use tokio::time::{advance, sleep};
use tower::{Layer, ServiceExt, service_fn};

#[circuit_breaker(name = "hangs")]
async fn takes(millis: u64) -> Answer {
    sleep(ms(millis)).await;
    Ok(())
}

#[circuit_breaker(name = "hangs", timeout = "1s")]
async fn hurried(millis: u64) -> Answer {
    sleep(ms(millis)).await;
    Ok(())
}

#[circuit_breaker(name = "hangs", key = "tenant", timeout = "30s")]
async fn keyed(millis: u64) -> Answer {
    sleep(ms(millis)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn twenty_overdue_calls_open_it_and_an_answer_to_any_closes_it() {
    for (usual, limit) in [(20, 1_000), (2_000, 4_000)] {
        let breaker = used_to(usual).await;
        let mut hung = hold(&breaker, 20, limit - 201).await;
        assert!(!finds_a_hang(&breaker).await);
        advance(ms(2)).await;
        assert!(finds_a_hang(&breaker).await);
        assert_eq!(breaker.snapshot().reason(), "20 calls in a row got no answer in time");
        hung.remove(7).success();
        assert_eq!(breaker.state(), State::Closed);

        let _as_slow = hold(&breaker, 50, limit + 200).await;
        assert!(!finds_a_hang(&breaker).await, "it makes the mistake once");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_found_whichever_way_the_calls_came_in() {
    let policy = Policy::builder().timeout(secs(30)).build().unwrap();
    for way in ["attribute", "key", "policy", "tower"] {
        let _guard = isolate();
        let breaker = if way == "key" { named("hangs").for_key("tenant") } else { named("hangs") };
        accustom(&breaker, 20).await;
        let service =
            BreakerLayer::new(breaker.clone()).layer(service_fn(|()| pending::<Answer>()));
        let call = || -> LocalBoxFuture<'_, ()> {
            match way {
                "attribute" => takes(99_000).map(drop).boxed_local(),
                "key" => keyed(99_000).map(drop).boxed_local(),
                "policy" => policy.call(&breaker, pending::<Answer>).map(drop).boxed_local(),
                _ => service.clone().oneshot(()).map(drop).boxed_local(),
            }
        };
        let _hung = [(); 20].map(|()| start(call()));
        advance(ms(1_001)).await;
        assert!(finds_a_hang(&breaker).await, "{way}");
    }
}

#[tokio::test(start_paused = true)]
async fn blocking_calls_hang_too() {
    let (breaker, runtime, barrier) = (used_to(20).await, Handle::current(), Barrier::new(21));
    let call = || {
        let _clock = runtime.enter();
        breaker.call_blocking(|| Answer::Ok([barrier.wait(), barrier.wait()]))
    };
    let was_found = std::thread::scope(|scope| {
        (0..20).for_each(|_| _ = scope.spawn(call));
        barrier.wait();
        finish(advance(ms(1_001)));
        let was_found = finish(finds_a_hang(&breaker));
        barrier.wait();
        was_found
    });
    assert_eq!((was_found, breaker.state()), (true, State::Closed));
}

#[tokio::test(start_paused = true)]
async fn until_enough_is_known_a_call_has_a_minute_or_its_timeout() {
    for (timeout, limit) in [(None, 60), (Some(secs(300)), 300)] {
        let (breaker, policy) =
            (build(Config::builder()), Policy::builder().timeout(timeout).build().unwrap());
        let _hung = [(); 20].map(|()| start(policy.call(&breaker, pending::<Answer>)));
        advance(secs(limit - 1)).await;
        assert!(!finds_a_hang(&breaker).await);
        advance(secs(1)).await;
        assert!(finds_a_hang(&breaker).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_found_at_one_call_a_minute() {
    let (breaker, mut hung) = (used_to(20).await, Vec::new());
    succeed(&breaker, 1);
    while let Ok(permit) = breaker.try_acquire() {
        hung.push(permit);
        advance(secs(60)).await;
        assert!(hung.len() < 25);
    }
}

#[tokio::test(start_paused = true)]
async fn callers_who_give_up_after_the_usual_time_count_in_any_order() {
    for (usual, patience, is_hang) in
        [(1, 49, false), (1, 50, true), (400, 399, false), (400, 400, true)]
    {
        for is_reversed in [false, true] {
            let breaker = used_to(usual).await;
            let mut calls = hold(&breaker, 20, patience).await;
            if is_reversed {
                calls.reverse();
            }
            drop(calls);
            assert_eq!(finds_a_hang(&breaker).await, is_hang, "{usual} {patience}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_error_ends_the_silence() {
    let breaker = used_to(20).await;
    let _hung = hold(&breaker, 30, 5_000).await;
    breaker.try_acquire().unwrap().ignore();
    assert!(!finds_a_hang(&breaker).await);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_pauses_is_refused_nothing() {
    for has_timeout in [false, true] {
        let _guard = isolate();
        let call = async |_| if has_timeout { hurried(20).await } else { takes(20).await };
        let mut answers = stream::iter(0..10_000).map(call).buffer_unordered(64).enumerate();
        while let Some((index, answer)) = answers.next().await {
            assert_eq!(answer, Ok(()), "{index}");
            if index % 1_000 > 990 {
                sleep(ms(1_500)).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_that_stood_still_refuses_nothing() {
    for stood in [3_000, 300_000] {
        let breaker = used_to(20).await;
        let out = hold(&breaker, 60, stood).await;
        let next = hold(&breaker, 200, 5).await;
        out.into_iter().chain(next).for_each(Permit::success);
        assert!(!finds_a_hang(&breaker).await);
    }
}

#[tokio::test(start_paused = true)]
async fn slow_queries_beside_quick_ones_are_no_hang() {
    let _guard = isolate();
    accustom(&named("hangs").for_key("tenant"), 20).await;
    let quick = async {
        for _ in 0..1_000 {
            assert_eq!(keyed(20).await, Ok(()));
        }
    };
    let (slow, ()) = tokio::join!(join_all([15_000; 64].map(keyed)), quick);
    assert!(slow.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn long_calls_whose_nested_calls_are_answered_are_not_stuck() {
    let breaker: &Breaker = &used_to(200).await;
    let job = async || {
        for _ in 0..600 {
            breaker.call(sleep(ms(200)).map(Answer::Ok)).await.unwrap();
        }
        Answer::Ok(())
    };
    assert!(join_all((0..50).map(|_| breaker.call(job()))).await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_first_answer_does_not_take_the_timeout_from_long_polls() {
    let (breaker, policy) =
        (build(Config::builder()), Policy::builder().timeout(secs(600)).build().unwrap());
    let first = hold(&breaker, 1, 0).await;
    let _polls = [(); 30].map(|()| start(policy.call(&breaker, pending::<Answer>)));
    advance(secs(5)).await;
    first.into_iter().for_each(Permit::success);
    advance(secs(500)).await;
    assert!(!finds_a_hang(&breaker).await);
}

#[tokio::test(start_paused = true)]
async fn the_limit_falls_again_if_the_late_answer_was_only_the_first_out_of_a_queue() {
    let breaker = used_to(20).await;
    let mut hung = hold(&breaker, 20, 1_800).await;
    assert!(finds_a_hang(&breaker).await);
    hung.pop().unwrap().success();
    assert_eq!(breaker.snapshot().overdue_after, Some(secs(4)));
    advance(secs(1)).await;
    hung.pop().unwrap().failure();
    assert_eq!(breaker.snapshot().overdue_after, Some(secs(1)));
}

#[tokio::test(start_paused = true)]
async fn calls_that_never_end_open_it_after_a_minute_although_others_are_answered() {
    let (breaker, mut stuck, mut calls) = (used_to(20).await, Vec::new(), 0);
    let (_, took) = timed(async {
        while let Ok(permit) = breaker.try_acquire() {
            assert!(stuck.len() < 5_000);
            calls += 1;
            if calls % 5 == 0 {
                permit.success()
            } else {
                stuck.push(permit)
            }
            advance(ms(50)).await;
        }
    })
    .await;
    assert!((secs(79)..secs(82)).contains(&took), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn signs_of_a_hang_are_forgotten_with_time() {
    let breaker = used_to(20).await;
    drop(hold(&breaker, 20, 100).await);
    let _ancient = hold(&breaker, 5, 0).await;
    advance(secs(601)).await;
    assert!(!finds_a_hang(&breaker).await);

    let (breaker, exporter) = (used_to(20).await, Exporter::default());
    let _listening = exporter.listen();
    let _never_ending = hold(&breaker, 3, 10).await;
    for (seconds, forgotten) in [(170, 0.0), (20, 3.0)] {
        succeed(&breaker, 1);
        advance(secs(seconds)).await;
        succeed(&breaker, 1);
        assert_eq!(exporter.page("test").value("overdue_calls_total"), forgotten);
    }
}

#[tokio::test(start_paused = true)]
async fn stragglers_from_before_an_outage_teach_nothing() {
    let breaker = literal_used_to(20).await;
    let stragglers = hold(&breaker, 64, 1).await;
    succeed(&breaker, 1);
    trip(&breaker);
    advance(ms(400)).await;
    stragglers.into_iter().for_each(Permit::success);
    assert_eq!(breaker.snapshot().usual_time, Some(ms(20)));
}
