//! Waits that the server asks for.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, CallError, Config, Policy, State, circuit_breaker, with_deadline};
use circuit_tests::*;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, advance, sleep};

/// The error is the wait that the server names, if it does.
type Reply = Result<(), Option<Duration>>;

fn asked(reply: &Reply) -> Option<Duration> {
    reply.err().flatten()
}

fn policy(retries: u32) -> Policy<(), Option<Duration>> {
    Policy::builder().retry_after(asked).retries(retries).build().unwrap()
}

async fn send(breaker: &Breaker, reply: Reply) -> Result<(), CallError<Option<Duration>>> {
    let body = || async {
        sleep(ms(5)).await;
        reply
    };
    policy(0).call(breaker, body).await
}

async fn throttle(breaker: &Breaker, times: u32, wait: Duration) {
    for _ in 0..times {
        assert_eq!(send(breaker, Err(Some(wait))).await, Err(CallError::Failed(Some(wait))));
    }
}

/// Three usual ways to count 50 calls a second.
enum Quota {
    Fixed { since: Instant, second: u64, used: u32 },
    Sliding(VecDeque<Instant>),
    Bucket { tokens: f64, at: Instant },
}

impl Quota {
    fn allows(&mut self) -> bool {
        match self {
            Self::Fixed { since, second, used } => {
                let is_new = std::mem::replace(second, since.elapsed().as_secs()) != *second;
                *used = if is_new { 1 } else { *used + 1 };
                *used <= 50
            }
            Self::Sliding(times) => {
                times.retain(|it| it.elapsed() < secs(1));
                (times.len() < 50).then(|| times.push_back(Instant::now())).is_some()
            }
            Self::Bucket { tokens, at } => {
                let earned = std::mem::replace(at, Instant::now()).elapsed().as_secs_f64() * 50.0;
                *tokens = (*tokens + earned).min(50.0);
                (*tokens >= 1.0).then(|| *tokens -= 1.0).is_some()
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_batch_loses_nothing_with_retries_alone() {
    #[circuit_breaker(name = "uploads", retries = 5, retry_after = |_| Some(secs(1)))]
    async fn upload(quota: &RefCell<Quota>, millis: u64) -> Answer {
        let is_allowed = quota.borrow_mut().allows();
        sleep(ms(if is_allowed { fastrand::u64(millis / 2..millis * 3 / 2) } else { 2 })).await;
        if is_allowed { Ok(()) } else { Err(Fault::Down) }
    }

    for (seed, millis) in [4, 20, 100, 250].into_iter().enumerate() {
        for counting in 0..3 {
            fastrand::seed(seed as u64);
            let (_guard, began) = (isolate(), Instant::now());
            let quota = RefCell::new(match counting {
                0 => Quota::Fixed { since: began, second: 0, used: 0 },
                1 => Quota::Sliding(VecDeque::new()),
                _ => Quota::Bucket { tokens: 50.0, at: began },
            });
            let uploads = stream::iter(0..1_000).map(|_| upload(&quota, millis));
            let lost = uploads.buffer_unordered(16).filter(|it| std::future::ready(it.is_err()));
            let (lost, took) = (lost.count().await, began.elapsed());
            println!("{counting} {millis} ms: {lost} lost in {took:?}");
            assert!(
                lost == 0 && took < secs(35),
                "{counting} {millis} ms: {lost} lost in {took:?}"
            );
        }
    }
}

/// How many of 1,000 items are lost, with `retries = 5` or with a plain loop. `chances` are in
/// thousandths: of an error that names no wait, and of a 429 because others share the quota.
async fn lost(breaker: Option<Breaker>, workers: usize, millis: u64, chances: [u32; 2]) -> usize {
    let quota = RefCell::new(Quota::Fixed { since: Instant::now(), second: 0, used: 0 });
    let send = || async {
        let [is_error, is_shared] = chances.map(|chance| fastrand::u32(..1_000) < chance);
        let is_throttled = !quota.borrow_mut().allows() || is_shared;
        sleep(ms(if is_throttled { 2 } else { fastrand::u64(millis / 2..millis * 3 / 2) })).await;
        if is_throttled || is_error { Err(is_throttled.then_some(secs(1))) } else { Ok(()) }
    };
    let is_lost = async |_| {
        if let Some(breaker) = &breaker {
            return policy(5).call(breaker, send).await.is_err();
        }
        for _ in 0..6 {
            let Err(wait) = send().await else { return false };
            sleep(wait.unwrap_or(ms(100))).await;
        }
        true
    };
    let items = stream::iter(0..1_000).map(is_lost).buffer_unordered(workers);
    items.filter(|it| std::future::ready(*it)).count().await
}

#[tokio::test(start_paused = true)]
async fn a_batch_loses_about_what_a_plain_loop_does_with_slow_calls_other_errors_or_a_shared_quota()
{
    for case @ (workers, millis, chances) in
        [(100, 8_000, [0, 0]), (100, 2_000, [0, 0]), (64, 20, [10, 0]), (16, 20, [0, 500])]
    {
        fastrand::seed(24);
        let plain = lost(None, workers, millis, chances).await;
        let ours = lost(Some(build(Config::builder())), workers, millis, chances).await;
        println!("{case:?}: {ours} lost, and {plain} by a plain loop");
        assert!(ours <= plain * 2 + 10, "{case:?}: {ours} against {plain}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_tenant_that_is_the_trial_of_an_outage_pauses_nobody() {
    let breaker = build(Config::builder());
    half_open(&breaker).await;
    throttle(&breaker, 1, secs(60)).await;
    assert_eq!((breaker.state(), breaker.snapshot().paused_for), (State::Open, None));
}

#[tokio::test(start_paused = true)]
async fn no_call_waits_for_a_turn_much_longer_than_max_pause() {
    let breaker = build(Config::builder());
    throttle(&breaker, 10, secs(60)).await;
    let (began, policy) = (Instant::now(), policy(9));
    let refused = || async { Err(Some(secs(60))) };
    let _trial = tokio::spawn({
        let (breaker, policy) = (breaker.clone(), policy.clone());
        async move { policy.call(&breaker, refused).await }
    });
    tokio::task::yield_now().await;
    let reply = policy.call(&breaker, refused).await;
    assert!(matches!(reply, Err(CallError::Circuit(_))) && began.elapsed() <= secs(62));
}

#[tokio::test(start_paused = true)]
async fn ten_answers_that_ask_for_a_wait_pause_it_and_the_refusal_says_how_long() {
    let (breaker, exporter) = (used_to(5).await, Exporter::default());
    let _listening = exporter.listen();
    for pauses in [1.0, 2.0] {
        throttle(&breaker, if pauses == 1.0 { 10 } else { 1 }, secs(60)).await;
        advance(secs(15)).await;
        let snapshot = breaker.snapshot();
        assert_eq!(snapshot.reason(), "the server asked for a pause of 60 s");
        assert_eq!((snapshot.state, snapshot.paused_for), (State::Open, Some(secs(45))));
        assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(secs(45)));
        let page = exporter.page("test");
        assert_eq!(
            ["server_pause_seconds", "server_pauses_total"].map(|it| page.value(it)),
            [60.0, pauses]
        );
        advance(secs(45)).await;
    }
    send(&breaker, Ok(())).await.unwrap();
    assert_eq!((breaker.state(), breaker.snapshot().paused_for), (State::Closed, None));
    assert_eq!(exporter.page("test").value("server_pause_seconds"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_capped_and_can_be_off() {
    let with = Config::builder;
    for (config, wait, pause) in [
        (with(), Duration::MAX, Some(secs(60))),
        (with(), Duration::ZERO, Some(ms(500))),
        (with().open_for(secs(30)), secs(2), Some(secs(2))),
        (with().max_pause(secs(5)), secs(60), Some(secs(5))),
        (with().max_pause(None), secs(60), None),
        (classic(), secs(60), None),
        (classic().max_pause(secs(9)), secs(60), Some(secs(9))),
    ] {
        let breaker = build(config);
        throttle(&breaker, 10, wait).await;
        assert_eq!(breaker.snapshot().retry_after, pause, "{wait:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn opening_on_throttled_calls_is_a_pause_and_opening_on_others_is_not() {
    for (asks, pause) in [(10, Some(secs(30))), (1, None)] {
        let breaker = build(literal());
        for nth in 0..10 {
            send(&breaker, Ok(())).await.unwrap();
            let _ = send(&breaker, Err((nth >= 10 - asks).then_some(secs(30)))).await;
        }
        assert_eq!((breaker.state(), breaker.snapshot().paused_for), (State::Open, pause));
    }
}

#[tokio::test(start_paused = true)]
async fn one_throttled_tenant_among_healthy_calls_pauses_nobody() {
    fastrand::seed(24);
    let breaker = used_to(5).await;
    for _ in 0..30_000 {
        let _ = send(&breaker, if fastrand::u8(..100) < 25 { Err(Some(secs(60))) } else { Ok(()) })
            .await;
        assert_eq!(breaker.state(), State::Closed);
    }
    let breaker = used_to(5).await;
    join_all((0..30).map(|_| send(&breaker, Err(Some(secs(60)))))).await;
    assert_eq!(breaker.state(), State::Closed, "one burst paused it");
}

#[tokio::test(start_paused = true)]
async fn invited_retries_spend_no_budget() {
    let (breaker, attempts) =
        (build(Config::builder().min_calls(100).max_pause(None)), Cell::new(0));
    let body = || async { Err(Some(secs(1))).inspect_err(|_| attempts.set(attempts.get() + 1)) };
    let policy = policy(2);
    join_all((0..90).map(|_| policy.call(&breaker, body))).await;
    assert_eq!(attempts.get(), 270);
}

#[tokio::test(start_paused = true)]
async fn a_call_with_retries_sits_out_a_pause_if_its_limits_allow() {
    let capped = Policy::builder().retries(1).max_backoff(secs(5)).build().unwrap();
    for (policy, deadline, waited) in [
        (policy(1), 99, Some(33)),
        (policy(1), 30, None),
        (policy(0), 99, None),
        (capped, 99, None),
    ] {
        let breaker = build(Config::builder());
        throttle(&breaker, 10, secs(33)).await;
        let began = Instant::now();
        let reply = with_deadline(secs(deadline), policy.call(&breaker, || async { Ok(()) })).await;
        assert_eq!((reply.is_ok(), began.elapsed()), (waited.is_some(), secs(waited.unwrap_or(0))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_that_names_a_wait_still_fails_fast() {
    let breaker = build(Config::builder());
    throttle(&breaker, 10, secs(1)).await;
    for _ in 0..10 {
        breaker.ready().await;
        throttle(&breaker, 1, secs(1)).await;
    }
    let began = Instant::now();
    let reply = policy(2).call(&breaker, || async { Ok(()) }).await;
    assert!(matches!(reply, Err(CallError::Circuit(_))) && began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_one_keys_and_a_control_ends_it() {
    let breaker = build(Config::builder());
    throttle(&breaker.for_key("greedy"), 10, secs(60)).await;
    assert_eq!(["greedy", "modest"].map(|it| breaker.for_key(it).is_ready()), [false, true]);
    breaker.reset();
    assert!(breaker.for_key("greedy").is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_over_when_the_breaker_opens_is_no_pause() {
    let breaker = build(Config::builder().failure_rate(50.0).min_calls(10));
    let policy = Policy::builder().retry_after(|_: &Answer| Some(secs(30))).build().unwrap();
    for _ in 0..8 {
        policy.call(&breaker, async || Err(Fault::Down)).await.unwrap_err();
    }
    tokio::time::sleep(secs(31)).await;
    succeed(&breaker, 2);
    assert_eq!((breaker.state(), breaker.snapshot().paused_for), (State::Open, None));
}
