//! What `retries` outlasts and what it does not. The simulator compares it with a plain retry loop at large.

use std::cell::Cell;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, CallError, Config, Policy, State, circuit_breaker};
use circuit_tests::*;
use fastrand::Rng;
use futures_util::future::{join_all, ready};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, advance, sleep};

const SPAN: Duration = ms(3_100);

#[tokio::test(start_paused = true)]
async fn a_long_outage_fails_fast_and_holds_no_call_longer_than_a_plain_loop() {
    #[circuit_breaker(name = "outlasting", retries = 5)]
    async fn call(attempts: &Cell<u32>) -> Answer {
        attempts.update(|it| it + 1);
        Err(Fault::Down)
    }

    fastrand::seed(1);
    let (_guard, attempts) = (isolate(), &Cell::new(0));
    accustom(&named("outlasting"), 20).await;
    let handle = async |nth: u64| {
        sleep(ms(5 * nth)).await;
        let (_, took) = timed(call(attempts)).await;
        assert!(
            took <= if ms(5 * nth) > SPAN + ms(100) { ms(0) } else { SPAN + ms(5) },
            "{nth}: {took:?}"
        );
    };
    join_all((0..12_000).map(handle)).await;
    assert!(attempts.get() < 1_000, "{attempts:?}");
}

#[tokio::test(start_paused = true)]
async fn a_few_bad_rows_cost_a_job_no_other_row_however_long_they_are_retried() {
    for (retries, bad) in [(4, 40..43), (6, 40..43), (3, 40..48), (5, 0..10)] {
        let breaker = Breaker::new("rows", Config::default());
        let policy = Policy::builder().retries(retries).build().unwrap();
        for row in 0..200 {
            let answer = if bad.contains(&row) { Err(Fault::Down) } else { Ok(()) };
            let send = || async {
                sleep(ms(50)).await;
                answer.clone()
            };
            assert_eq!(
                policy.call(&breaker, send).await.is_ok(),
                answer.is_ok(),
                "{retries}: {row}"
            );
        }
    }
}

/// Makes `calls` 10 ms apart on fresh breakers, the first after `delay`, and counts those that fail. Each is told
/// when the run began.
async fn lost_of(
    calls: u64,
    delay: Duration,
    seed: u64,
    call: impl AsyncFn(Instant) -> Answer,
) -> usize {
    fastrand::seed(seed);
    let (_guard, start) = (isolate(), Instant::now());
    let handle = async |nth: u64| {
        sleep(delay + ms(10 * nth)).await;
        call(start).await
    };
    join_all((0..calls).map(handle)).await.iter().filter(|it| it.is_err()).count()
}

#[tokio::test(start_paused = true)]
async fn a_deadline_leaves_a_call_the_last_chance_that_a_plain_loop_would_have() {
    #[circuit_breaker(name = "outlasting", retries = 5, deadline = "3s")]
    async fn call(start: Instant) -> Answer {
        let is_down = (ms(3_000)..ms(4_400)).contains(&start.elapsed());
        sleep(ms(20)).await;
        if is_down { Err(Fault::Down) } else { Ok(()) }
    }

    for seed in 0..3 {
        let lost = lost_of(800, ms(0), seed, call).await;
        assert_eq!(lost, 0, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_blip_is_not_taken_for_an_old_outage() {
    #[circuit_breaker(name = "outlasting", retries = 5)]
    async fn call(start: Instant) -> Answer {
        let is_down = (ms(3_000)..ms(5_900)).contains(&start.elapsed());
        sleep(ms(20)).await;
        if is_down { Err(Fault::Down) } else { Ok(()) }
    }

    for seed in 0..10 {
        let lost = lost_of(900, ms(seed), seed, call).await;
        assert_eq!(lost, 0, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_a_young_outage_unless_it_has_a_fallback_or_the_wait_is_stated() {
    #[circuit_breaker(name = "outlasting", retries = 5, fallback = |_| Ok(0))]
    async fn covered() -> Answer<u32> {
        Ok(1)
    }

    let (_guard, policy) = (isolate(), Policy::<(), Fault>::builder().retries(5).build().unwrap());
    let (breaker, stated) = (named("outlasting"), build(Config::builder().open_for(secs(60))));
    assert_eq!([&breaker, &stated].map(trip), [20; 2]);
    assert_eq!(timed(covered()).await, (Ok(0), ms(0)));
    let (answer, took) = timed(policy.call(&stated, async || Ok(()))).await;
    assert!(answer.is_err() && took.is_zero());
    let (answer, took) = timed(policy.call(&breaker, async || Ok(()))).await;
    assert!(answer.is_ok() && (ms(100)..=ms(300)).contains(&took), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_is_one_piece_of_evidence_however_often_it_fails() {
    let (breaker, attempts) = (used_to(20).await, Cell::new(0));
    let policy = Policy::builder().retries(3).wait_while_open(secs(300)).build().unwrap();
    advance(secs(1)).await;
    let body = async || {
        attempts.update(|it| it + 1);
        Answer::<()>::Err(Fault::Down)
    };
    assert_eq!(policy.call(&breaker, body).await, Err(CallError::Failed(Fault::Down)));
    assert!(attempts.get() > 30, "{attempts:?}");
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (100, 1, 0)));
}

/// Calls that can never succeed wait in line for every trial. Others call now and then, and do not wait.
#[tokio::test(start_paused = true)]
async fn no_waiting_call_can_keep_it_open_by_failing() {
    for seed in 0..40 {
        fastrand::seed(seed);
        let mut random = Rng::with_seed(seed).fork();
        let breaker = build(if random.bool() { Config::builder() } else { literal() });
        let policy = Policy::builder().retries(3).wait_while_open(secs(3_600)).build().unwrap();
        let (waiters, failing) = (random.u32(20..500), ms(random.choice([0, 20, 900]).unwrap()));
        let poison = async || {
            sleep(failing).await;
            Answer::<()>::Err(Fault::Down)
        };
        let adversary = join_all((0..waiters).map(|_| policy.call(&breaker, poison)));
        let others = async {
            sleep(secs(random.u64(5..120))).await;
            assert_ne!(breaker.state(), State::Closed, "seed {seed}");
            let (gap, mut refused) = (ms(random.u64(10..5_000)), 0);
            let began = Instant::now();
            while breaker.call(async { Answer::Ok(()) }).await.is_err() {
                refused += 1;
                assert!(refused <= 40 || began.elapsed() <= secs(20), "seed {seed}");
                sleep(gap).await;
            }
        };
        tokio::select! {
            biased;
            _ = adversary => panic!("the waiters have given up"),
            () = others => assert_eq!(breaker.state(), State::Closed, "seed {seed}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_failed_as_a_trial_leaves_the_next_to_any_other() {
    let breaker = build(Config::builder().open_for(secs(2)));
    let policy = Policy::builder().retries(3).wait_while_open(secs(3_600)).build().unwrap();
    trip(&breaker);
    let poison = policy.call(&breaker, async || Answer::<()>::Err(Fault::Down));
    let other = async {
        sleep(ms(4_200)).await;
        breaker.call(async { Answer::Ok(()) }).await
    };
    assert_eq!(tokio::select! { biased; it = poison => it, it = other => it }, Ok(()));
}

/// Sends `rows` through a pool of `workers` with the guide's options for a batch, and returns those that are lost.
/// `server` is given a row and the time so far, and says how long the attempt takes and how it ends.
async fn lost_by_a_waiting_batch(
    workers: usize,
    rows: u64,
    server: impl Fn(u64, Duration) -> (Duration, Answer),
) -> Vec<u64> {
    let (breaker, began) = (build(Config::builder()), Instant::now());
    let policy = Policy::builder().retries(3).wait_while_open(secs(3_600)).build().unwrap();
    let send = async |row| {
        let (time, answer) = server(row, began.elapsed());
        sleep(time).await;
        answer
    };
    let lost = async |row| policy.call(&breaker, || send(row)).await.is_err().then_some(row);
    stream::iter(0..rows).map(lost).buffer_unordered(workers).filter_map(ready).collect().await
}

#[tokio::test(start_paused = true)]
async fn a_waiting_batch_loses_no_row_to_a_dependency_that_keeps_coming_back_for_a_moment() {
    for (workers, down, up) in [(16, 2_000, 300), (64, 5_000, 500)] {
        fastrand::seed(1);
        let server = |_, now: Duration| match now.as_millis() % (down + up) < up {
            true => (ms(50), Ok(())),
            false => (ms(50), Err(Fault::Down)),
        };
        assert_eq!(lost_by_a_waiting_batch(workers, 800, server).await, [0; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_batch_loses_no_row_to_a_crash_that_cuts_its_calls_off() {
    for seed in 0..12 {
        fastrand::seed(seed);
        let (workers, crash) = ([2, 16, 64][seed as usize % 3], ms(3_000 + 777 * seed));
        let server =
            |_, now: Duration| match ms((200.0 * (4.0 * fastrand::f64() - 2.0).exp()) as u64) {
                _ if (crash..crash + secs(60)).contains(&now) => (ms(2), Err(Fault::Down)),
                time if (now..now + time).contains(&crash) => (crash - now, Err(Fault::Down)),
                time => (time, Ok(())),
            };
        assert_eq!(
            lost_by_a_waiting_batch(workers, 40 * workers as u64, server).await,
            [0; 0],
            "seed {seed}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_batch_goes_on_when_every_worker_has_picked_up_a_slow_poison_row() {
    for (workers, failing) in [(4, secs(1)), (4, secs(30)), (500, secs(2))] {
        fastrand::seed(1);
        let server =
            |row, _| if row % 20 == 7 { (failing, Err(Fault::Down)) } else { (ms(50), Ok(())) };
        let (lost, took) = timed(lost_by_a_waiting_batch(workers, 500, server)).await;
        assert!(lost.len() == 25 && took < 60 * failing, "{workers}: {lost:?} in {took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_only_observes_an_outage_still_keeps_its_retries_within_the_budget() {
    let (breaker, attempts) = (used_to(20).await, Cell::new(0));
    breaker.observe_only();
    let policy = Policy::builder().retries(5).build().unwrap();
    let handle = async |nth: u64| {
        sleep(ms(5 * nth)).await;
        let body = async || {
            attempts.update(|it| it + 1);
            Answer::<()>::Err(Fault::Down)
        };
        policy.call(&breaker, body).await.unwrap_err();
    };
    join_all((0..16_000).map(handle)).await;
    assert!(attempts.get() <= 16_000 * 4 / 3, "{attempts:?}");
}
