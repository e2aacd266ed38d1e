//! How the calls that have waited through an outage are let in.

use std::cell::Cell;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, Policy, circuit_breaker};
use circuit_tests::*;
use futures_util::future::{join, join_all, try_join};
use futures_util::stream::{self, BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

async fn takes(time: Duration) -> Answer {
    sleep(time).map(Ok).await
}

/// Runs `work` on a breaker that is open for its first `seconds`. Gives the time that it took after that.
async fn after_an_opening(breaker: &Breaker, seconds: u64, work: impl Future) -> Duration {
    let began = Instant::now();
    breaker.force_open();
    let lift = async { (sleep(secs(seconds)).await, breaker.reset()) };
    timeout(secs(9_999), join(work, lift)).await.expect("it is stuck");
    began.elapsed() - secs(seconds)
}

#[tokio::test(start_paused = true)]
async fn ready_passes_calls_that_nobody_is_polling() {
    for width in [12, 100, 5_000] {
        let breaker = used_to(10).await;
        let took = after_an_opening(&breaker, 5, async {
            let mut calls: FuturesUnordered<_> = FuturesUnordered::new();
            let call = || patiently(&breaker, || takes(ms(10)));
            calls.extend((0..width).map(|_| call()));
            assert!(timeout(secs(1), calls.next()).await.is_err());
            for _ in 0..100 {
                breaker.ready().await;
                calls.push(call());
                calls.next().await.unwrap().unwrap();
            }
            calls.for_each(async |it| it.unwrap()).await;
        });
        let took = took.await;
        assert!(took < secs(10), "{width}: {took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_in_a_loops_body_passes_the_buffered_ones() {
    let breaker = used_to(10).await;
    let call = || patiently(&breaker, || takes(ms(10)));
    let work = stream::iter(0..1_000).map(|_| call()).buffer_unordered(100);
    let work = work.for_each(async |first| first.and(call().await).unwrap());
    // The calls in the body take ten seconds, one after another.
    let took = after_an_opening(&breaker, 1, work).await;
    assert!(took < secs(12), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn endless_streams_all_come_back() {
    #[circuit_breaker(name = "feeds", stream = true, retries = 1, wait_while_open = "1h")]
    async fn subscribe(is_back: Instant) -> Answer<BoxStream<'static, Answer>> {
        sleep(ms(10)).await;
        if Instant::now() < is_back { Err(Fault::Down) } else { Ok(stream::pending().boxed()) }
    }

    let (_guard, is_back) = (isolate(), Instant::now() + secs(10));
    let streams = join_all((0..200).map(|_| subscribe(is_back))).await;
    assert!(streams.iter().all(Result::is_ok));
    assert!(is_back.elapsed() < secs(15), "{:?}", is_back.elapsed());
}

#[tokio::test(start_paused = true)]
async fn long_calls_queue_for_seconds() {
    let (breaker, longest) = (used_to(30_000).await, Cell::new(Duration::ZERO));
    let call = async |nth: u64| {
        sleep(ms(nth * 100)).await;
        let began = Instant::now();
        let body = || (longest.update(|it| it.max(began.elapsed())), takes(secs(30))).1;
        patiently(&breaker, body).await.unwrap();
    };
    after_an_opening(&breaker, 3, join_all((0..1_000).map(call))).await;
    assert!(longest.get() < secs(7), "{longest:?}");
}

#[tokio::test(start_paused = true)]
async fn inner_calls_do_not_queue_behind_the_outer_ones() {
    for (config, seconds) in [(Config::builder(), 1), (Config::builder().max_concurrent(100), 2)] {
        let breaker = build(config);
        let inner = || patiently(&breaker, || takes(ms(20)));
        let order = |_| patiently(&breaker, || try_join(inner(), inner()).map(|it| it.map(drop)));
        let orders =
            join_all((0..1_000).map(order)).map(|all| assert_eq!(all, vec![Ok(()); 1_000]));
        let took = after_an_opening(&breaker, 1, orders).await;
        assert!(took < secs(seconds), "{took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_calls_wait_for_the_limits_whether_or_not_it_was_open() {
    let with = Config::builder;
    for config in [with().max_concurrent(10), with().max_concurrent_total(10)] {
        for was_open in [false, true] {
            let breaker = build(config.clone());
            was_open.then(|| trip(&breaker));
            let calls = (0..1_000).map(|_| patiently(&breaker, || takes(ms(10))));
            assert_eq!(join_all(calls).await, vec![Ok(()); 1_000]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn keys_take_turns_at_the_slots_that_they_share() {
    let (breaker, began) = (build(Config::builder().max_concurrent_total(2)), Instant::now());
    let worker = async |key| {
        let (key, mut calls) = (breaker.for_key(key), 0_u32);
        while began.elapsed() < secs(10) {
            patiently(&key, || takes(ms(10))).await.unwrap();
            calls += 1;
        }
        calls
    };
    let calls = join_all((0..20).map(worker)).await;
    assert!(calls.iter().all(|it| (100..=102).contains(it)), "{calls:?}");
}

/// The server works on 50 calls at a time. It queues the rest, or rejects them.
#[tokio::test(start_paused = true)]
async fn ten_thousand_waiters_neither_rush_a_small_server_nor_leave_it_idle() {
    for rejects in [false, true] {
        let (breaker, server) = (used_to(100).await, Semaphore::new(50));
        let (slowest, rejected) = (Cell::new(Duration::ZERO), Cell::new(0));
        let body = async || {
            let began = Instant::now();
            if rejects && server.available_permits() == 0 {
                rejected.update(|it| it + 1);
                return takes(ms(1)).await.and(Err(Fault::Down));
            }
            let _working = server.acquire().await;
            sleep(ms(100)).await;
            slowest.update(|it| it.max(began.elapsed()));
            Ok(())
        };
        let policy = Policy::builder().wait_while_open(secs(3_600)).retries(9).build().unwrap();
        let calls = join_all((0..10_000).map(|_| policy.call(&breaker, body).map(Result::unwrap)));
        let took = after_an_opening(&breaker, 1, calls).await;
        println!("{took:?} {slowest:?} {rejected:?}");
        assert!(took < secs(25) && slowest.get() <= ms(500) && rejected.get() < 6_000);
    }
}

#[tokio::test(start_paused = true)]
async fn failures_that_load_does_not_cause_do_not_hold_a_backlog_for_ever() {
    fastrand::seed(32);
    let breaker = build(Config::builder().failure_rate(90.0));
    let body = || {
        takes(ms(200)).map(|ok| ok.and(if fastrand::bool() { Ok(()) } else { Err(Fault::Down) }))
    };
    let calls = join_all((0..2_000).map(|_| patiently(&breaker, body)));
    let took = after_an_opening(&breaker, 1, calls).await;
    assert!(took < secs(15), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn ready_returns_at_once_for_a_cost_that_no_wait_would_help() {
    let breaker = build(Config::builder().rate_limit(10, secs(1))).with_cost(11);
    assert!(breaker.ready().now_or_never().is_some() && !breaker.is_ready());
}

/// The first waiter's runtime stands still once that waiter has left.
#[test]
fn waiters_on_several_runtimes_need_none_of_the_others_to_run() {
    let breaker = build(Config::builder().open_for(ms(200)));
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let [first, second] = [runtime(), runtime()];
    trip(&breaker);
    let leaves = first.block_on(async { Some(start(breaker.ready())) });
    let mut stays = second.block_on(async { Some(start(breaker.ready())) });
    drop(leaves);
    second.block_on(async { timeout(secs(60), stays.take().unwrap()).await }).unwrap();
}

#[tokio::test(start_paused = true)]
async fn ready_holds_back_a_task_that_does_poll_its_waiting_calls() {
    let breaker = build(Config::builder().rate_limit(2, secs(1)));
    let call = || patiently(&breaker, || takes(ms(10)));
    let mut calls: FuturesUnordered<_> = (0..10).map(|_| call()).collect();
    for _ in 0..200 {
        tokio::select! {
            biased;
            Some(answer) = calls.next() => answer.unwrap(),
            () = breaker.ready() => calls.push(call()),
        }
        assert!(calls.len() <= 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_falls_with_an_impatient_call_beside_it_is_no_failure() {
    let breaker = build(Config::builder());
    trip(&breaker);
    let policy = Policy::builder().wait_while_open(secs(2)).build().unwrap();
    let call = || policy.call(&breaker, || takes(secs(7)));
    let until_both_succeed = async { while try_join(call(), call()).await.is_err() {} };
    timeout(secs(20), until_both_succeed).await.expect("no trial is ever answered");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_leaves_when_the_usual_time_of_an_answer_is_all_that_it_has_left() {
    let breaker = used_to(2_000).await;
    breaker.force_open();
    let call = circuit_runtime::with_deadline(secs(10), patiently(&breaker, || takes(ms(10))));
    let (answer, took) = timed(call).await;
    let too_late = Some(circuit_runtime::CircuitErrorKind::DeadlineExceeded);
    assert_eq!((kind(&answer), took), (too_late, secs(8)));
}
