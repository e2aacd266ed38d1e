//! The ways of calling the dependency.
//!
//! Three are models of other libraries, not the libraries themselves: resilience4j and .NET as their
//! documented defaults on our classic breaker, and the throttle as the SRE book describes it.

use std::collections::VecDeque;
use std::sync::Mutex;

use circuit_runtime::{CircuitError, CircuitErrorKind, circuit_breaker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Failed,
    Refused,
}

impl From<CircuitError> for Error {
    fn from(error: CircuitError) -> Self {
        if error.kind() == CircuitErrorKind::TimedOut { Self::Failed } else { Self::Refused }
    }
}

pub type Answer = Result<(), Error>;

#[circuit_breaker(name = "ours")]
async fn ours(call: impl Future<Output = Answer>) -> Answer {
    call.await
}

/// Each key stands for a replica with a breaker of its own.
#[circuit_breaker(name = "replicas", key = replica)]
async fn replicas(replica: u32, call: impl Future<Output = Answer>) -> Answer {
    call.await
}

#[circuit_breaker(name = "classic", key = replica, adaptive = false)]
async fn classic(replica: u32, call: impl Future<Output = Answer>) -> Answer {
    call.await
}

#[circuit_breaker(
    name = "resilience4j",
    adaptive = false,
    min_calls = 100,
    open_for = "60s",
    half_open_calls = 10,
    slow_call = "60s",
    slow_call_rate = 100,
    abandoned_after = "off"
)]
async fn resilience4j(call: impl Future<Output = Answer>) -> Answer {
    call.await
}

#[circuit_breaker(
    name = "dotnet",
    adaptive = false,
    failure_rate = 10,
    window = "30s",
    min_calls = 100,
    open_for = "5s",
    half_open_calls = 1,
    abandoned_after = "off",
    timeout = "10s"
)]
async fn dotnet(call: impl Future<Output = Answer>) -> Answer {
    call.await
}

/// Client-side throttling with K = 2, over two minutes. A request is counted when it ends.
#[derive(Default)]
pub struct Throttle {
    /// The requests and the accepted ones of each second, newest last.
    seconds: VecDeque<(f64, f64)>,
    ticks: u64,
}

impl Throttle {
    fn admits(&mut self, now: f64) -> bool {
        while self.ticks <= now as u64 {
            self.ticks += 1;
            self.seconds.push_back((0.0, 0.0));
            self.seconds.drain(..self.seconds.len().saturating_sub(120));
        }
        let (requests, accepts) =
            self.seconds.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        fastrand::f64() >= (requests - 2.0 * accepts) / (requests + 1.0)
    }

    fn count(&mut self, is_accepted: bool) {
        if let Some(second) = self.seconds.back_mut() {
            *second = (second.0 + 1.0, second.1 + f64::from(is_accepted));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Nothing,
    Resilience4j,
    DotNet,
    Throttle,
    /// `adaptive = false`.
    Classic,
    Ours,
}

impl Protection {
    pub const COMPARED: [Self; 5] =
        [Self::Nothing, Self::Resilience4j, Self::DotNet, Self::Throttle, Self::Ours];

    pub fn title(self) -> &'static str {
        match self {
            Self::Nothing => "no breaker",
            Self::Resilience4j => "resilience4j (model)",
            Self::DotNet => ".NET (model)",
            Self::Throttle => "SRE throttle (model)",
            Self::Classic => "classic",
            Self::Ours => "circuit",
        }
    }

    pub async fn guard(
        self,
        (replica, now): (Option<u32>, f64),
        throttle: &Mutex<Throttle>,
        call: impl Future<Output = Answer>,
    ) -> Answer {
        match (self, replica) {
            (Self::Nothing, _) => call.await,
            (Self::Resilience4j, _) => resilience4j(call).await,
            (Self::DotNet, _) => dotnet(call).await,
            (Self::Throttle, _) => {
                let is_admitted = throttle.lock().unwrap().admits(now);
                let answer = if is_admitted { call.await } else { Err(Error::Refused) };
                throttle.lock().unwrap().count(answer.is_ok());
                answer
            }
            (Self::Classic, _) => classic(replica.unwrap_or_default(), call).await,
            (Self::Ours, Some(replica)) => replicas(replica, call).await,
            (Self::Ours, None) => ours(call).await,
        }
    }
}
