//! The ways of calling the dependency.
//!
//! resilience4j and .NET are models, not the libraries themselves: their documented defaults on our
//! classic breaker.

use circuit_runtime::{CircuitError, CircuitErrorKind, circuit_breaker};

use crate::models::Models;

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

#[circuit_breaker(name = "spelt-out", key = replica, failure_rate = 50, fallback = |why| Err(why.into_error()))]
async fn spelt_out(replica: u32, call: impl Future<Output = Answer>) -> Answer {
    call.await
}

#[circuit_breaker(
    name = "resilience4j",
    key = replica,
    adaptive = false,
    min_calls = 100,
    open_for = "60s",
    half_open_calls = 10,
    slow_call = "60s",
    slow_call_rate = 100,
    abandoned_after = "off"
)]
async fn resilience4j(replica: u32, call: impl Future<Output = Answer>) -> Answer {
    call.await
}

#[circuit_breaker(
    name = "dotnet",
    key = replica,
    adaptive = false,
    failure_rate = 10,
    window = "30s",
    min_calls = 100,
    open_for = "5s",
    half_open_calls = 1,
    abandoned_after = "off",
    timeout = "10s"
)]
async fn dotnet(replica: u32, call: impl Future<Output = Answer>) -> Answer {
    call.await
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Nothing,
    Resilience4j,
    DotNet,
    Throttle,
    Gradient,
    /// `failure_rate = 50` and a fallback.
    SpeltOut,
    Ours,
}

impl Protection {
    pub const COMPARED: [Self; 6] = [
        Self::Nothing,
        Self::Resilience4j,
        Self::DotNet,
        Self::Throttle,
        Self::Gradient,
        Self::Ours,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Nothing => "no breaker",
            Self::Resilience4j => "resilience4j (model)",
            Self::DotNet => ".NET (model)",
            Self::Throttle => "SRE throttle (model)",
            Self::Gradient => "Gradient2 (model)",
            Self::SpeltOut => "circuit with `failure_rate = 50`",
            Self::Ours => "circuit",
        }
    }

    pub async fn guard(
        self,
        (replica, now): (Option<u32>, f64),
        models: &Models,
        call: impl Future<Output = Answer>,
    ) -> Answer {
        match (self, replica) {
            (Self::Nothing, _) => call.await,
            (Self::Resilience4j, _) => resilience4j(replica.unwrap_or_default(), call).await,
            (Self::DotNet, _) => dotnet(replica.unwrap_or_default(), call).await,
            (Self::Throttle, _) => models.throttle(now, call).await,
            (Self::Gradient, _) => models.gradient(call).await,
            (Self::SpeltOut, _) => spelt_out(replica.unwrap_or_default(), call).await,
            (Self::Ours, Some(replica)) => replicas(replica, call).await,
            (Self::Ours, None) => ours(call).await,
        }
    }
}
