//! The five ways of calling the dependency.
//!
//! They are built with `Config` and `Policy`, which run the same code as the attribute, so that
//! the run over sockets can shrink every duration.

use std::time::Duration;

use circuit_runtime::{Breaker, CallError, CircuitErrorKind, Config, ConfigError, Policy, Window};

use crate::scenario::{Dependency, Unavailable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Nothing,
    Timeout,
    Retries,
    Breaker,
    All,
}

impl Strategy {
    pub const ALL: [Self; 5] =
        [Self::Nothing, Self::Timeout, Self::Retries, Self::Breaker, Self::All];

    pub fn title(self) -> &'static str {
        match self {
            Self::Nothing => "no protection",
            Self::Timeout => "timeout only",
            Self::Retries => "retries only",
            Self::Breaker => "breaker only",
            Self::All => "all together",
        }
    }
}

pub struct Protection {
    breaker: Breaker,
    policy: Policy<(), Unavailable, true>,
}

impl Protection {
    /// `second` is how long a second of the full-size run lasts.
    pub fn new(strategy: Strategy, second: Duration) -> Result<Self, ConfigError> {
        let has = |part: Strategy| strategy == part || strategy == Strategy::All;
        let config = Config::builder()
            .window(Window::Calls(20))
            .open_for(second * 5)
            .max_open_for(second * 15)
            .max_concurrent((strategy == Strategy::All).then_some(20));
        let breaker = Breaker::new(strategy.title(), config.build()?);
        if !has(Strategy::Breaker) {
            breaker.bypass();
        }
        let policy = Policy::builder()
            .timeout(has(Strategy::Timeout).then_some(second))
            .retries(if has(Strategy::Retries) { 2 } else { 0 })
            .retry_if(|why| match why {
                CallError::Failed(Unavailable) => true,
                CallError::Circuit(error) => error.kind() == CircuitErrorKind::TimedOut,
            })
            .backoff(second / 10);
        Ok(Self { breaker, policy: policy.build()? })
    }

    pub async fn call(&self, dependency: &Dependency) -> bool {
        self.policy.call(&self.breaker, || dependency.call()).await.is_ok()
    }
}
