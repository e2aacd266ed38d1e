//! The guarded body, and the check of every call's outcome.

use std::hint::black_box;
use std::task::Poll;
use std::{fmt, future};

use circuit_benches::drive;
use circuit_runtime::CircuitError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Healthy,
    TenthFails,
    Open,
    PendingOnce,
    TimeWindow,
}

#[derive(Clone, Copy)]
pub struct Request(u64);

// A request is one word, so that passing it costs every contender next to nothing.
const FAILS: u64 = 1 << 63;
const WAITS: u64 = 1 << 62;

impl Request {
    fn new(id: u64, fails: bool, waits: bool) -> Self {
        Self(id | if fails { FAILS } else { 0 } | if waits { WAITS } else { 0 })
    }

    pub fn id(self) -> u64 {
        self.0 & !(FAILS | WAITS)
    }
}

/// Every contender's error is turned into this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Down,
    Refused,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Fault {}

impl From<CircuitError> for Fault {
    fn from(_: CircuitError) -> Self {
        Self::Refused
    }
}

pub type Answer = Result<u64, Fault>;

pub async fn dependency(request: Request) -> Answer {
    let mut waits = request.0 & WAITS != 0;
    future::poll_fn(|_| if std::mem::take(&mut waits) { Poll::Pending } else { Poll::Ready(()) })
        .await;
    if request.0 & FAILS != 0 { Err(Fault::Down) } else { Ok(request.0 & !WAITS) }
}

/// Brings a new breaker to the state that the case is about.
pub fn prepare(case: Case, mut call: impl AsyncFnMut(Request) -> Answer) {
    let request = Request::new(0, case == Case::Open, false);
    let last = (0..1_000).map(|_| drive(call(request))).last();
    assert_eq!(last, Some(if case == Case::Open { Err(Fault::Refused) } else { Ok(0) }));
}

#[inline(always)]
pub fn run(case: Case, calls: u64, mut call: impl AsyncFnMut(Request) -> Answer) {
    drive(async {
        for id in 0..calls {
            let fails = case == Case::TenthFails && id % 10 == 9;
            let expected: Answer = match case {
                Case::Open => Err(Fault::Refused),
                _ if fails => Err(Fault::Down),
                _ => Ok(id),
            };
            let request = Request::new(id, fails, case == Case::PendingOnce);
            assert!(call(black_box(request)).await == expected);
        }
    });
}
