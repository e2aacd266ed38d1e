//! Real annotated calls that do what the test tells them.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use circuit_runtime::{CircuitErrorKind, circuit_breaker};
use circuit_tests::{Answer, Fault, kind, panic_quietly, pending_once, poll_once};

pub enum Order {
    Nest,
    Return(Answer),
    Panic,
}

#[derive(Default)]
struct Strings {
    /// For the innermost call.
    order: Cell<Option<Order>>,
    refusal: Cell<Option<CircuitErrorKind>>,
}

#[circuit_breaker(name = "model", ignore = |error| *error == Fault::Declined)]
async fn call(strings: &Strings) -> Answer {
    loop {
        match strings.order.take() {
            None => pending_once().await,
            Some(Order::Nest) => strings.refusal.set(kind(&Box::pin(call(strings)).await)),
            Some(Order::Return(answer)) => return answer,
            Some(Order::Panic) => panic_quietly(),
        }
    }
}

/// A call, with any calls nested in it.
pub struct Puppet {
    strings: Rc<Strings>,
    future: Pin<Box<dyn Future<Output = Answer>>>,
}

impl Puppet {
    pub fn start() -> Result<Self, CircuitErrorKind> {
        let strings: Rc<Strings> = Rc::default();
        let held = Rc::clone(&strings);
        let mut future = Box::pin(tokio::task::unconstrained(async move { call(&held).await }));
        match poll_once(future.as_mut()) {
            Poll::Ready(refused) => Err(kind(&refused).unwrap()),
            Poll::Pending => Ok(Self { strings, future }),
        }
    }

    /// Returns why a nested call was refused, if it was.
    pub fn obey(&mut self, order: Order) -> Option<CircuitErrorKind> {
        let panics = matches!(order, Order::Panic);
        self.strings.order.set(Some(order));
        let polled = catch_unwind(AssertUnwindSafe(|| poll_once(self.future.as_mut())));
        assert_eq!(polled.is_err(), panics);
        self.strings.refusal.take()
    }
}
