//! The arguments of a call whose body never runs.

use std::cell::RefCell;

use circuit_runtime::testing::isolate;
use circuit_runtime::{CircuitErrorKind, circuit_breaker};
use circuit_tests::*;

/// Writes its drop in a log.
struct Noisy<'a>(&'static str, &'a RefCell<Vec<&'static str>>);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

#[circuit_breaker(name = "arguments", max_concurrent = 1, max_wait = "1s")]
async fn call(a: Noisy<'_>, _b: Noisy<'_>, c: Noisy<'_>, d: Noisy<'_>) -> Answer {
    assert_eq!([a.0, c.0, d.0], ["a", "c", "d"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_drops_its_arguments_in_the_usual_order() {
    let (_guard, log) = (isolate(), RefCell::default());
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| Noisy(name, &log));
    trip(&named("arguments"));
    assert_eq!(kind(&call(a, b, c, d).await), Some(CircuitErrorKind::Open));
    assert_eq!(log.take(), ["d", "c", "b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_leaves_the_queue_drops_its_arguments_in_the_usual_order() {
    let (_guard, log) = (isolate(), RefCell::default());
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| Noisy(name, &log));
    let _only_slot = named("arguments").try_acquire().unwrap();
    drop(start(call(a, b, c, d)));
    assert_eq!(log.take(), ["d", "c", "b", "a"]);
}
