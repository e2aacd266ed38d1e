//! The attribute asks nothing of a function that the function did not already have.

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;

use circuit_runtime::CallError;
use circuit_runtime::circuit_breaker;
use circuit_runtime::testing::isolate;
use circuit_tests::{Answer, Fault, finish, pending_once};

use crate::assert_send;

#[tokio::test]
async fn a_body_may_hold_an_rc_and_borrow_its_arguments() {
    #[circuit_breaker(name = "bounds", timeout = "1s", retries = 1, fallback = |_| Ok(0))]
    async fn local(shared: Rc<u32>, borrowed: &Cell<u32>) -> Answer<u32> {
        let held = Rc::clone(&shared);
        pending_once().await;
        Ok(*held + borrowed.get())
    }

    let _guard = isolate();
    assert_eq!(local(Rc::new(1), &Cell::new(2)).await, Ok(3));
}

/// `Send` but not `Sync`.
#[derive(Clone)]
struct Unshared(Cell<u32>);

impl Unshared {
    #[circuit_breaker(name = "bounds", retries = 1)]
    async fn by_mut(&mut self, other: &mut Self, owned: Self) -> Answer<u32> {
        pending_once().await;
        Ok(self.0.get() + other.0.get() + owned.0.get())
    }

    #[circuit_breaker(name = "bounds", fallback = |_| Ok(kept.0.get()))]
    async fn by_value(self, other: &mut Self, kept: Self, (part,): (Self,)) -> Answer<u32> {
        pending_once().await;
        Ok(self.0.get() + other.0.get() + kept.0.get() + part.0.get())
    }
}

#[test]
fn arguments_that_are_not_sync_leave_the_future_send() {
    let _guard = isolate();
    let one = || Unshared(Cell::new(1));
    assert_eq!(finish(assert_send(one().by_mut(&mut one(), one()))), Ok(3));
    assert_eq!(finish(assert_send(one().by_value(&mut one(), one(), (one(),)))), Ok(4));
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_not_send_leaves_the_future_send() {
    #[circuit_breaker(name = "bounds", timeout = "1s", retries = 1, fallback = |_| Ok(Rc::new(1)))]
    async fn unsendable_result() -> Result<Rc<u32>, Box<dyn Error>> {
        pending_once().await;
        Err("down".into())
    }

    #[circuit_breaker(name = "bounds", fallback = later)]
    async fn unsendable_value() -> Answer<Rc<u32>> {
        pending_once().await;
        Err(Fault::Down)
    }

    async fn later(_why: CallError<Fault>) -> Answer<Rc<u32>> {
        pending_once().await;
        Ok(Rc::new(2))
    }

    let _guard = isolate();
    assert_eq!(*assert_send(unsendable_result()).await.unwrap(), 1);
    assert_eq!(*assert_send(unsendable_value()).await.unwrap(), 2);
}

#[test]
fn with_a_fallback_the_error_type_needs_nothing() {
    struct Bare;

    #[circuit_breaker(name = "bounds", fallback = |_| Ok(1))]
    fn bare() -> Result<u32, Bare> {
        Err(Bare)
    }

    let _guard = isolate();
    assert!(matches!(bare(), Ok(1)));
}

#[test]
fn the_future_grows_by_a_constant_under_600_bytes() {
    async fn plain<const N: usize>(host: &str) -> Answer<u8> {
        let buffer: [u8; N] = [1; N];
        pending_once().await;
        Ok(buffer[host.len()])
    }

    #[circuit_breaker(
        name = "size",
        failure_rate = 50,
        window = "10s",
        min_calls = 5,
        consecutive_failures = 5,
        slow_call = "1s",
        slow_call_rate = 50,
        abandoned_after = "1s",
        open_for = "1s",
        max_open_for = "1m",
        half_open_calls = 1,
        max_concurrent = 10,
        max_keys = 10,
        key = host,
        timeout = "1s",
        retries = 2,
        retry_if = |why| matches!(why, CallError::Failed(_)),
        backoff = "1ms",
        max_backoff = "1s",
        ignore = |error| *error == Fault::Declined,
        failure_if = Result::is_err,
        fallback = spare,
    )]
    async fn guarded<const N: usize>(host: &str) -> Answer<u8> {
        let buffer: [u8; N] = [1; N];
        pending_once().await;
        Ok(buffer[host.len()])
    }

    async fn spare(_host: &str, why: CallError<Fault>) -> Answer<u8> {
        pending_once().await;
        Err(why.into_error())
    }

    let growth: usize = size_of_val(&guarded::<8192>("")) - size_of_val(&plain::<8192>(""));
    assert!(growth < 600, "the future grew by {growth} bytes");
    assert_eq!(size_of_val(&guarded::<1024>("")) - size_of_val(&plain::<1024>("")), growth);
}
