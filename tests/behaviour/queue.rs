//! `max_wait`.

use std::cell::RefCell;

use circuit_runtime::CircuitErrorKind::{self, DeadlineExceeded, Full, Open, RateLimited};
use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, CallError, Config, configure, register, with_deadline};
use circuit_tests::*;
use futures_util::future::{join, join_all};
use tokio::time::{Instant, advance, sleep, timeout};

/// Makes a call that takes `millis`. Returns how many milliseconds it waited, and any refusal.
async fn wait(breaker: &Breaker, millis: u64) -> (u128, Option<CircuitErrorKind>) {
    let began = Instant::now();
    let body = async {
        let waited = began.elapsed();
        sleep(ms(millis)).await;
        Answer::Ok(waited)
    };
    let answer = breaker.call(body).await.map_err(CallError::into_error);
    (answer.clone().unwrap_or(began.elapsed()).as_millis(), kind(&answer))
}

#[tokio::test(start_paused = true)]
async fn waiters_get_slots_in_order_until_their_time_is_up() {
    let breaker = build(Config::builder().max_concurrent(2).max_wait(ms(250)));
    let waits = join_all((0..7).map(|_| wait(&breaker, 100))).await;
    let admitted = [0, 0, 100, 100, 200, 200].map(|millis| (millis, None));
    assert_eq!(waits, [&admitted[..], &[(250, Some(Full))]].concat());
    assert_eq!(counts(&breaker), (6, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn waiters_get_the_rate_in_order_and_one_that_cannot_is_refused_at_once() {
    let breaker = build(Config::builder().rate_limit(2, ms(100)).max_wait(ms(200)));
    let waits = join_all((0..7).map(|_| wait(&breaker, 1))).await;
    let admitted = [0, 0, 100, 100, 200, 200].map(|millis| (millis, None));
    assert_eq!(waits, [&admitted[..], &[(0, Some(RateLimited))]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_cannot_jump_the_queue_and_a_stalled_waiter_blocks_only_its_own_slot() {
    let breaker = build(Config::builder().max_concurrent(2).max_wait(secs(9)));
    let [first, second] = [(); 2].map(|()| breaker.try_acquire().unwrap());
    let _stalled = start(wait(&breaker, 1));
    first.success();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), Full);
    assert_eq!(join(wait(&breaker, 1), async { second.success() }).await.0, (0, None));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_leaves_its_turn_to_the_next() {
    let with = || Config::builder().max_wait(secs(9));
    for breaker in [with().max_concurrent(1), with().rate_limit(1, ms(100))].map(build) {
        let impatient = timeout(ms(50), wait(&breaker, 100));
        let (_, (dropped, last)) =
            join(wait(&breaker, 100), join(impatient, wait(&breaker, 100))).await;
        assert_eq!((dropped.is_err(), last), (true, (100, None)));
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_are_refused_the_moment_the_breaker_opens_or_their_deadline_comes() {
    let breaker = build(Config::builder().max_concurrent(1).max_wait(secs(9)));
    let _running = breaker.try_acquire().unwrap();
    assert_eq!(with_deadline(ms(30), wait(&breaker, 1)).await, (30, Some(DeadlineExceeded)));
    let open = async {
        sleep(ms(10)).await;
        breaker.force_open();
    };
    assert_eq!(
        join(join_all((0..50).map(|_| wait(&breaker, 1))), open).await.0,
        [(10, Some(Open)); 50]
    );
    assert_eq!(wait(&breaker, 1).await, (0, Some(Open)));
}

#[tokio::test(start_paused = true)]
async fn the_queue_is_bounded_and_a_raised_limit_empties_it() {
    let _guard = isolate();
    let breaker =
        register("queue", Config::builder().max_concurrent(1).max_wait(secs(9)).build().unwrap())
            .unwrap();
    let _running = breaker.try_acquire().unwrap();
    let waiting: Vec<_> = (0..4_096).map(|_| start(wait(&breaker, 1))).collect();
    assert_eq!(wait(&breaker, 1).await, (0, Some(Full)));
    advance(ms(5)).await;
    configure(settings(
        serde_json::json!({ "breakers": { "queue": { "max_concurrent": "off" } } }),
    ))
    .unwrap();
    assert!(join_all(waiting).await.iter().all(|wait| *wait == (5, None)));
}

#[tokio::test(start_paused = true)]
async fn nested_calls_take_turns_on_the_slot_of_the_outer_one() {
    let (breaker, waits) =
        (build(Config::builder().max_concurrent(1).max_wait(secs(9))), RefCell::default());
    let body =
        async { Answer::Ok(waits.replace(join_all((0..40).map(|_| wait(&breaker, 10))).await)) };
    breaker.call(body).await.unwrap();
    assert_eq!(waits.take(), (0..40).map(|turn| (turn * 10, None)).collect::<Vec<_>>());
}

#[test]
fn blocking_calls_queue_too() {
    let breaker = build(Config::builder().max_concurrent(1).max_wait(secs(60)));
    let only_one = std::sync::Mutex::new(());
    let body = || only_one.try_lock().map(|_alone| std::thread::yield_now()).or(Err(Fault::Down));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200).for_each(|_| breaker.call_blocking(body).unwrap()));
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_blocking_wait_ends_under_a_paused_clock() {
    let breaker = build(Config::builder().rate_limit(1, ms(1)).max_wait(ms(1)));
    succeed(&breaker, 1);
    let answer = breaker.call_blocking(|| Answer::Ok(())).map_err(CallError::into_error);
    assert_eq!(kind(&answer), Some(RateLimited));
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_does_not_wait_behind_those_who_wait_for_its_lender() {
    let breaker =
        build(Config::builder().max_concurrent(1).rate_limit(5, secs(1)).max_wait(secs(10)));
    let outer = breaker.call(async {
        sleep(secs(1)).await;
        Answer::Ok(wait(&breaker, 1).await)
    });
    let (nested, others) = join(outer, join_all((0..5).map(|_| wait(&breaker, 1)))).await;
    assert_eq!((nested, others.iter().filter(|it| it.1.is_none()).count()), (Ok((0, None)), 5));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_with_a_new_waker_at_each_poll_is_not_woken_for_it() {
    struct Unwanted;
    impl std::task::Wake for Unwanted {
        fn wake(self: std::sync::Arc<Self>) {
            WAKES.set(WAKES.get() + 1);
        }
    }
    thread_local!(static WAKES: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });

    let breaker = build(Config::builder().max_concurrent(1).max_wait(secs(9)));
    let (_running, mut waiter) = (breaker.try_acquire().unwrap(), Box::pin(wait(&breaker, 1)));
    for _ in 0..5 {
        let waker = std::sync::Arc::new(Unwanted).into();
        assert!(waiter.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
    }
    assert_eq!(WAKES.get(), 0);
}
