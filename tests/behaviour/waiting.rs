//! `wait_while_open`, `is_ready` and `ready`.

use std::cell::{Cell, RefCell};

use circuit_runtime::CircuitErrorKind::{DeadlineExceeded, Open};
use circuit_runtime::testing::isolate;
use circuit_runtime::{
    Breaker, BreakerLayer, Config, Policy, State, circuit_breaker, configure, with_deadline,
};
use circuit_tests::*;
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::time::{Instant, advance, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

async fn ok() -> Answer {
    sleep(ms(10)).await;
    Ok(())
}

fn open_for(seconds: u64) -> Breaker {
    let breaker = build(Config::builder().open_for(secs(seconds)));
    trip(&breaker);
    breaker
}

#[tokio::test(start_paused = true)]
async fn workers_outlast_an_outage_and_spare_the_dependency() {
    #[circuit_breaker(name = "jobs", failure_rate = 50, retries = 100, wait_while_open = "5m")]
    async fn job(began: Instant, reached: &Cell<u32>) -> Answer {
        sleep(ms(20)).await;
        let is_down = (secs(1)..secs(61)).contains(&began.elapsed());
        reached.set(reached.get() + u32::from(is_down));
        if is_down { Err(Fault::Down) } else { Ok(()) }
    }

    for workers in [1, 32] {
        let (_guard, began, reached) = (isolate(), Instant::now(), Cell::new(0));
        let worker = async |_| {
            for _ in 0..100 {
                job(began, &reached).await.unwrap();
            }
        };
        join_all((0..workers).map(worker)).await;
        // Their backoffs alone would let over 400 attempts through.
        assert!(
            reached.get() < 300 && began.elapsed() < secs(73),
            "{reached:?} {:?}",
            began.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_few_retries_outlast_an_outage_up_to_the_calls_patience() {
    #[circuit_breaker(name = "mailer", retries = 1, wait_while_open = "10m")]
    async fn deliver(is_back: Instant) -> Answer {
        ok().await.and(if Instant::now() < is_back { Err(Fault::Down) } else { Ok(()) })
    }

    for (workers, outage, is_delivered) in [(1, 580, true), (4, 580, true), (4, 900, false)] {
        let _guard = isolate();
        accustom(&named("mailer"), 10).await;
        let is_back = Instant::now() + secs(outage);
        let (answers, took) = timed(join_all((0..workers).map(|_| deliver(is_back)))).await;
        assert!(
            answers.iter().all(|it| it.is_ok() == is_delivered) && took <= secs(601),
            "{answers:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_waiters_go_in_order_and_rush_nothing() {
    let lift = [|_: &Breaker| {}, Breaker::reset];
    for (config, lift) in [Config::builder().open_for(secs(9)), classic()].into_iter().zip(lift) {
        let breaker = build(config);
        trip(&breaker);
        let (starts, polls) =
            (std::rc::Rc::new(RefCell::new(Vec::new())), std::rc::Rc::new(Cell::new(0)));
        let tasks = tokio::task::LocalSet::new();
        for nth in 0..10_000 {
            let (breaker, starts, polls) = (breaker.clone(), starts.clone(), polls.clone());
            tasks.spawn_local(async move {
                let body = || (starts.borrow_mut().push((nth, Instant::now())), ok()).1;
                let mut call = std::pin::pin!(patiently(&breaker, body));
                let counted = std::future::poll_fn(|cx| {
                    (polls.set(polls.get() + 1), call.as_mut().poll(cx)).1
                });
                counted.await.unwrap();
            });
        }
        tasks.run_until(sleep(secs(5))).await;
        assert_eq!(breaker.snapshot().waiting, 10_000);
        lift(&breaker);
        assert!(timed(tasks).await.1 < secs(5));
        let starts = starts.take();
        assert!(starts.iter().map(|it| it.0).eq(0..10_000));
        // No round has more calls than the successes before it have paid for.
        let mut ended = 0;
        for round in starts.chunk_by(|a, b| a.1 == b.1) {
            assert!(round.len() <= ended + 2, "{} after {ended}", round.len());
            ended += round.len();
        }
        assert!(polls.get() < 60_000, "{polls:?} polls");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_keeps_to_its_patience_its_deadline_and_the_controls() {
    let breaker = open_for(9);
    breaker.force_open();
    let (answer, took) = timed(patiently(&breaker, ok)).await;
    assert_eq!((kind(&answer), took), (Some(Open), secs(300)));
    let (answer, took) = timed(with_deadline(secs(2), patiently(&breaker, ok))).await;
    assert_eq!((kind(&answer), took), (Some(DeadlineExceeded), secs(2)));
    for lift in [Breaker::bypass, Breaker::observe_only, Breaker::reset] {
        breaker.force_open();
        let lifted = async { (sleep(secs(20)).await, lift(&breaker)) };
        assert_eq!(join(timed(patiently(&breaker, ok)), lifted).await.0, (Ok(()), ms(20_010)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_or_never_polled_does_not_keep_the_trial() {
    let breaker = open_for(9);
    let (dropped, next) =
        join(timeout(secs(5), patiently(&breaker, ok)), timed(patiently(&breaker, ok))).await;
    assert_eq!((dropped.is_err(), next), (true, (Ok(()), ms(9_010))));

    let breaker = open_for(9);
    let stalled = start(patiently(&breaker, ok));
    assert_eq!(timed(patiently(&breaker, ok)).await, (Ok(()), ms(9_060)));
    drop(stalled);
    assert_eq!(breaker.snapshot().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_is_not_lost_to_the_limits_and_does_not_keep_others_out() {
    let with = || Config::builder().open_for(secs(9));
    for (config, seconds) in [
        (with().rate_limit(50, secs(1)), 12),
        (with().max_concurrent(1), 11),
        (with().max_concurrent_total(10), 9),
    ] {
        let breaker = build(config);
        trip(&breaker);
        let (answers, took) = timed(join_all((0..200).map(|_| patiently(&breaker, ok)))).await;
        assert_eq!((answers, took.as_secs()), (vec![Ok(()); 200], seconds));
    }
    let breaker = open_for(9);
    let _backlog = start(patiently(&breaker, ok));
    advance(secs(9)).await;
    assert!(breaker.try_acquire().is_ok());
}

#[tokio::test(start_paused = true)]
async fn later_calls_do_not_starve_the_backlog_at_the_limits() {
    let with = || Config::builder().open_for(secs(2)).max_wait(secs(5));
    for config in [with().max_concurrent(1), with().rate_limit(20, secs(1))] {
        let (breaker, began) = (build(config), Instant::now());
        breaker.force_open();
        let worker = async |_| {
            while began.elapsed() < secs(30) {
                let (answer, took) = timed(patiently(&breaker, ok)).await;
                assert!(answer.is_ok() && took < secs(6), "{answer:?} after {took:?}");
            }
        };
        join(join_all((0..32).map(worker)), async { breaker.reset() }).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_slow_calls_drains_in_a_few_rounds_and_no_other_call_is_refused_for_it() {
    for breaker in [Config::builder(), classic()].map(build) {
        breaker.force_open();
        let slow = || async {
            sleep(secs(2)).await;
            Ok(())
        };
        let others = async {
            breaker.reset();
            for _ in 0..20 {
                breaker.call(ok()).await.unwrap();
            }
        };
        let ((answers, took), ()) =
            join(timed(join_all((0..500).map(|_| patiently(&breaker, slow)))), others).await;
        assert!(answers == vec![Ok(()); 500] && took < secs(20), "{took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn nested_calls_that_waited_take_turns_on_the_outer_slot() {
    let breaker = build(Config::builder().max_concurrent(1));
    let outer = breaker.call(async {
        breaker.force_open();
        let lifted = async { (sleep(secs(2)).await, breaker.reset()) };
        Answer::Ok(join(join_all((0..4).map(|_| patiently(&breaker, ok))), lifted).await.0)
    });
    assert_eq!(timed(outer).await, (Ok(vec![Ok(()); 4]), ms(2_040)));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_in_the_layer_holds_none_of_the_inner_services_capacity() {
    let breaker = build(Config::builder().open_for(secs(30)));
    trip(&breaker.for_key("sick"));
    let layer = BreakerLayer::new(breaker).key(|it: &&'static str| *it).wait_while_open(secs(300));
    let service = layer.layer(tower::limit::ConcurrencyLimit::new(service_fn(|_| ok()), 1));
    let calls = join_all(["sick", "well"].map(|key| timed(service.clone().oneshot(key))));
    assert_eq!(calls.await, [(Ok(()), ms(30_010)), (Ok(()), ms(10))]);
}

#[tokio::test(start_paused = true)]
async fn the_line_is_bounded_and_shows_in_the_metrics() {
    let (breaker, exporter) = (open_for(9), Exporter::default());
    let policy = Policy::builder().wait_while_open(secs(300)).build().unwrap();
    let mut waiting: Vec<_> = (0..99_999).map(|_| start(policy.call(&breaker, ok))).collect();
    let listening = exporter.listen();
    waiting.push(start(policy.call(&breaker, ok)));
    assert_eq!(kind(&patiently(&breaker, ok).await), Some(Open));
    assert_eq!(exporter.page("test").value("waiting_calls"), 100_000.0);
    drop(listening);
    waiting.drain(1..);
    let _listening = exporter.listen();
    drop(waiting);
    assert_eq!(exporter.page("test").value("waiting_calls"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn keys_the_layer_and_settings_wait_too() {
    #[circuit_breaker(name = "tenants", open_for = "9s", key = tenant, wait_while_open = "1s")]
    async fn notify(tenant: &str) -> Answer {
        Ok(())
    }

    let _guard = isolate();
    trip(&named("tenants").for_key("sick"));
    assert_eq!(timed(notify("well")).await, (Ok(()), secs(0)));
    assert_eq!(kind(&notify("sick").await), Some(Open));
    configure(settings(
        serde_json::json!({ "breakers": { "tenants": { "wait_while_open": "1m" } } }),
    ))
    .unwrap();
    assert_eq!(timed(notify("sick")).await, (Ok(()), secs(8)));

    let layer = BreakerLayer::new(open_for(9)).wait_while_open(secs(60));
    assert_eq!(timed(layer.layer(service_fn(|()| ok())).oneshot(())).await, (Ok(()), ms(9_010)));
}

#[test]
fn a_blocking_function_waits_for_a_control_to_be_lifted() {
    #[circuit_breaker(name = "blocking waiter", wait_while_open = "1m")]
    fn export() -> Answer {
        Ok(())
    }

    let breaker = named("blocking waiter");
    breaker.force_open();
    let waiter = std::thread::spawn(export);
    while breaker.snapshot().waiting == 0 {
        std::thread::yield_now();
    }
    breaker.reset();
    assert_eq!(waiter.join().unwrap(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn ready_wakes_a_consumer_that_makes_no_calls_and_reserves_nothing() {
    let (breaker, exporter) = (open_for(9), Exporter::default());
    let _listening = exporter.listen();
    assert!(!breaker.is_ready());
    assert_eq!(timed(join(breaker.ready(), breaker.ready())).await.1, ms(9_050));
    assert!(breaker.is_ready() && exporter.page("test").non_zero("calls_total").is_empty());
    let trial = breaker.try_acquire().unwrap();
    let passes = async { (sleep(secs(2)).await, trial.success()) };
    assert_eq!(join(timed(breaker.ready()), passes).await.0.1, secs(2));

    breaker.force_open();
    let lifted = async { (sleep(secs(3_600)).await, breaker.reset()) };
    assert_eq!(join(timed(breaker.ready()), lifted).await.0.1, secs(3_600));
}

#[tokio::test(start_paused = true)]
async fn ready_waits_for_the_limits() {
    let breaker = build(Config::builder().max_concurrent(1).rate_limit(10, secs(5)));
    let running = breaker.with_cost(6).try_acquire().unwrap();
    let (large, ends) = (breaker.with_cost(5), async { (sleep(secs(2)).await, running.success()) });
    let (waits, _) = join(join(timed(breaker.ready()), timed(large.ready())), ends).await;
    assert_eq!((waits.0.1, waits.1.1), (secs(2), secs(5)));
}

#[tokio::test(start_paused = true)]
async fn readiness_and_estimates_are_true_through_any_weather() {
    let mut refusals = [0; 3];
    for seed in 0..20 {
        fastrand::seed(seed);
        let (breaker, mut running) = (build(Config::builder()), Vec::new());
        for step in 0..2_000 {
            let (is_ready, state) = (breaker.is_ready(), breaker.state());
            match breaker.try_acquire() {
                Ok(permit) => {
                    // Only a call can be drawn as a further trial.
                    assert!(is_ready || state != State::Closed, "seed {seed}, step {step}");
                    running.push(permit);
                }
                Err(error) => {
                    // Only a call can confirm a hang.
                    assert!(!is_ready || state != breaker.state(), "seed {seed}, step {step}");
                    assert!(error.retry_after().is_some_and(|it| !it.is_zero() && it <= secs(60)));
                    refusals[[State::Closed, State::Open, State::HalfOpen]
                        .iter()
                        .position(|it| *it == state)
                        .unwrap()] += 1;
                }
            }
            advance(ms(fastrand::u64(..40))).await;
            for permit in running.extract_if(.., |_| fastrand::u8(..8) == 0) {
                if step / 200 % 2 == 0 { permit.success() } else { permit.failure() }
            }
        }
    }
    assert!(refusals.iter().all(|it| *it > 50), "{refusals:?}");
}

#[tokio::test(start_paused = true)]
async fn a_few_calls_that_hang_do_not_stall_a_backlog() {
    let breaker = &used_to(20).await;
    breaker.force_open();
    let call = async |nth: u64| {
        let millis = [(10, 20), (13, 999_000), (30, 20), (2_000, 100)]
            .into_iter()
            .find(|it| nth < it.0)
            .unwrap()
            .1;
        let (answer, took) = timed(patiently(breaker, || sleep(ms(millis)).map(Ok))).await;
        assert!(answer.is_ok() && took < ms(millis) + secs(9), "{nth}: {answer:?} after {took:?}");
    };
    join(join_all((0..2_000).map(call)), async { (sleep(secs(1)).await, breaker.reset()) }).await;
}
