//! `timeout`.

use std::sync::Arc;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, Policy, circuit_breaker};
use circuit_tests::*;
use tokio::time::{Instant, sleep};

#[circuit_breaker(name = "timeouts", timeout = "100ms", slow_call = "50ms")]
async fn take(time: Duration, _held: Arc<()>) -> Answer {
    sleep(time).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_drops_the_body_and_is_a_failure() {
    let (_guard, held, began) = (isolate(), Arc::new(()), Instant::now());
    assert_eq!(kind(&take(secs(10), held.clone()).await), Some(CircuitErrorKind::TimedOut));
    assert_eq!((began.elapsed(), Arc::strong_count(&held)), (ms(100), 1));
    assert_eq!(take(ms(99), held).await, Ok(()));
    assert_eq!(counts(&named("timeouts")), (2, 1, 2));
}

/// Calls share a timer only if they begin on a clock that moves.
#[tokio::test]
async fn calls_that_share_a_timer_each_time_out_at_their_own_limit() {
    let breaker = build(classic());
    let (began, mut calls) = (Instant::now(), Vec::new());
    for minutes in [30, 40, 30, 10, 20, 50] {
        let policy = Policy::<(), Fault>::builder().timeout(secs(minutes * 60)).build().unwrap();
        let breaker = breaker.clone();
        calls.push(tokio::spawn(async move {
            assert!(policy.call(&breaker, std::future::pending).await.is_err());
            assert_eq!(began.elapsed().as_secs() / 60, minutes);
        }));
        tokio::task::yield_now().await;
    }
    tokio::time::pause();
    for call in calls {
        call.await.unwrap();
    }
    assert_eq!(counts(&breaker), (6, 6, 0));
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_timeout() {
    #[circuit_breaker(name = "timeouts", timeout = "1s", retries = 2, retry_if = |_| true, backoff = "0s")]
    async fn quicker_each_time(millis: &mut u64) -> Answer {
        *millis -= 300;
        sleep(ms(*millis)).await;
        Ok(())
    }

    let (_guard, began) = (isolate(), Instant::now());
    assert_eq!(quicker_each_time(&mut 1_800).await, Ok(()));
    assert_eq!(began.elapsed(), ms(2_900));
}

#[tokio::test(start_paused = true)]
async fn the_longest_timeout_never_overflows() {
    #[circuit_breaker(name = "timeouts", timeout = Duration::MAX)]
    async fn patient() -> Answer {
        sleep(secs(86_400)).await;
        Ok(())
    }

    let _guard = isolate();
    assert_eq!(patient().await, Ok(()));
}

#[test]
fn a_timeout_that_is_off_needs_no_runtime() {
    #[circuit_breaker(name = "timeouts", timeout = "off", retries = 0)]
    async fn untimed() -> Answer {
        pending_once().await;
        Err(Fault::Down)
    }

    let _guard = isolate();
    assert_eq!(finish(untimed()), Err(Fault::Down));
}

/// A task that a worker wakes runs next on that worker, and no other can steal it. Its timeout would
/// have to wait for as long as the waking task keeps the worker busy.
#[tokio::test]
async fn a_call_with_a_nearer_limit_wakes_no_other_call() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::task::{Context, Wake, Waker};

    #[derive(Default)]
    struct Woken(AtomicBool);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    let (breaker, woken) = (build(classic()), Arc::new(Woken::default()));
    let [far, near] = [7_200, 3_600]
        .map(|limit| Policy::<(), Fault>::builder().timeout(secs(limit)).build().unwrap());
    let mut waiting = Box::pin(far.call(&breaker, std::future::pending));
    let waker = Waker::from(Arc::clone(&woken));
    assert!(waiting.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    let _nearer = start(near.call(&breaker, std::future::pending));
    assert!(!woken.0.load(Relaxed));
}
