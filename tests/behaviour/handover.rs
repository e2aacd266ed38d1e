//! Whatever comes free reaches a waiter that can use it, among nested calls, keys and runtimes.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};

use circuit_runtime::{Breaker, CallError, Config, with_deadline};
use circuit_tests::*;
use futures_util::future::{join, join_all, join3};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, advance, sleep, timeout};

async fn takes(millis: u64) -> Answer {
    sleep(ms(millis)).await;
    Ok(())
}

async fn call(breaker: &Breaker, body: impl Future<Output = Answer>) -> Answer {
    breaker.call(body).await.map_err(CallError::into_error)
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_borrower_does_not_wait_behind_a_call_that_waits_for_its_lender() {
    let breaker =
        &build(Config::builder().max_concurrent(1).rate_limit(2, ms(100)).max_wait(secs(60)));
    let first = call(breaker, async {
        takes(10).await?;
        call(breaker, takes(10)).await
    });
    let outer = call(breaker, async {
        let (first, second) = join(first, call(breaker, takes(10))).await;
        first.and(second)
    });
    let (answer, took) = timed(outer).await;
    assert!(answer.is_ok() && took < secs(1), "{answer:?} after {took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_woken_borrower_that_is_dropped_passes_the_loan_on() {
    let breaker = &build(Config::builder().max_concurrent(1).max_wait(secs(60)));
    let outer = call(breaker, async {
        // Two ways to the same answer, of which the first wins, beside a third call.
        let either = async {
            tokio::select! {
                biased;
                it = call(breaker, takes(10)) => it,
                it = call(breaker, takes(10)) => it,
            }
        };
        let (either, third) = join(either, call(breaker, takes(10))).await;
        either.and(third)
    });
    let (answer, took) = timed(outer).await;
    assert!(answer.is_ok() && took < secs(1), "{answer:?} after {took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_woken_borrower_that_is_refused_passes_the_loan_on() {
    let breaker = &build(Config::builder().max_concurrent(1).max_wait(secs(60)));
    let outer = call(breaker, async {
        let hurried = with_deadline(ms(10), call(breaker, takes(10)));
        join3(call(breaker, takes(10)), hurried, call(breaker, takes(10))).await.2
    });
    let (answer, took) = timed(outer).await;
    assert!(answer.is_ok() && took < secs(1), "{answer:?} after {took:?}");
}

#[tokio::test(start_paused = true)]
async fn one_cancelled_batch_does_not_turn_the_line_round_for_ever() {
    // The calls that are refused in the second minute. In order, each waits for 0.4 s.
    let refused_after = async |cancelled: u32| {
        let breaker = &build(Config::builder().max_concurrent(3).max_wait(secs(1)));
        let (began, refused) = (Instant::now(), Cell::new(0));
        let worker = async |_| {
            while began.elapsed() < secs(120) {
                let is_refused = call(breaker, takes(100)).await.is_err();
                refused.update(|it| it + u32::from(is_refused && began.elapsed() > secs(60)));
            }
        };
        let batch = async {
            sleep(ms(1_010)).await;
            let calls = join_all((0..cancelled).map(|_| call(breaker, takes(5_000))));
            _ = timeout(ms(600), calls).await;
        };
        join(join_all((0..15).map(worker)), batch).await;
        refused.get()
    };
    assert_eq!([refused_after(2).await, refused_after(3).await], [0, 0]);
}

/// Key `a` waits in `ready()` for the one shared slot, and then has no call to make.
fn after_ready(runtime: &Runtime) -> Breaker {
    let breaker = build(Config::builder().max_concurrent_total(1).max_wait(secs(1)));
    let (running, key) = (breaker.for_key("c").try_acquire().unwrap(), breaker.for_key("a"));
    runtime.block_on(join(key.ready(), async { running.success() }));
    breaker
}

#[test]
fn a_shared_slot_is_not_kept_by_a_runtime_that_stands_still() {
    let runtime = runtime();
    let answer = after_ready(&runtime).for_key("b").call_blocking(|| Answer::Ok(()));
    assert!(answer.is_ok(), "{answer:?}");
}

#[test]
fn a_shared_slot_is_not_lost_with_a_runtime() {
    let breaker = after_ready(&runtime());
    let answer = runtime().block_on(call(&breaker.for_key("b"), takes(1)));
    assert_eq!(answer, Ok(()));
}

/// Opens a breaker whose keys all wait for the shared slot, just when an offer is due to lapse.
/// Returns how many bytes of stack it took to wake them.
fn stack_to_open(keys: u32) -> usize {
    struct Depth(AtomicUsize);
    impl Wake for Depth {
        fn wake(self: Arc<Self>) {
            self.0.fetch_min(std::ptr::from_ref(&self).addr(), Relaxed);
        }
    }

    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(
        async {
            let breaker = build(Config::builder().max_concurrent_total(1).max_wait(secs(60)));
            let running = breaker.try_acquire().unwrap();
            let keys: Vec<_> = (0..keys).map(|key| breaker.for_key(key)).collect();
            let depth = Arc::new(Depth(AtomicUsize::new(usize::MAX)));
            let waker = Waker::from(depth.clone());
            let mut calls: Vec<_> = keys.iter().map(|it| Box::pin(call(it, takes(1)))).collect();
            for call in &mut calls {
                assert!(call.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            }
            running.success();
            // Time passes while the runtime is too busy to run its timers.
            let _ = poll_once(std::pin::pin!(advance(ms(60))));
            breaker.force_open();
            std::ptr::from_ref(&waker).addr().saturating_sub(depth.0.load(Relaxed))
        },
    )
}

#[test]
fn keys_are_woken_without_recursion() {
    let stack = [10, 100, 300].map(stack_to_open);
    assert!(stack[2] < 2 * stack[0], "{stack:?}");
}

#[tokio::test(start_paused = true)]
async fn an_offer_that_lapsed_long_ago_refuses_nobody() {
    let breaker = build(Config::builder().max_concurrent(1).max_wait(secs(9)));
    let running = breaker.try_acquire().unwrap();
    let _stalled = start(call(&breaker, takes(1)));
    running.success();
    advance(secs(3_600)).await;
    assert_eq!([(); 2].map(|()| breaker.try_acquire().is_ok()), [true; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_call_under_max_wait_is_not_held_back_by_the_drain() {
    let breaker = &build(Config::builder().max_concurrent(20).max_wait(secs(3)));
    breaker.force_open();
    let other = async {
        breaker.reset();
        sleep(ms(10)).await;
        // A burst takes the slots that the backlog leaves, for 10 ms.
        join_all((0..19).map(|_| timed(call(breaker, takes(10))))).await.pop().unwrap()
    };
    let (_, (answer, took)) =
        join(join_all((0..500).map(|_| patiently(breaker, || takes(500)))), other).await;
    assert!(answer.is_ok() && took < ms(100), "{answer:?} after {took:?}");
}
