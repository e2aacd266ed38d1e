//! A call with one feature. Its body waits once.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::RwLock;

use backon::{ExponentialBuilder, Retryable};
use circuit_benches::Contender;
use circuit_runtime::circuit_breaker;
use failsafe::futures::CircuitBreaker;
use governor::{Quota, RateLimiter};
use tokio::sync::Semaphore;

use crate::workload::{Answer, Case, Fault, Request, dependency, run};
use crate::{Failsafe, LIMIT, Pair, failsafe};

/// More calls a second than any contender can make, and more at once than there are threads.
const RATE: NonZeroU32 = NonZeroU32::new(100_000_000).unwrap();
const SLOTS: u32 = 100;

fn waiting(call: impl AsyncFn(Request) -> Answer + Sync + 'static) -> Contender {
    Box::new(move |_, calls| run(Case::PendingOnce, calls, &call))
}

async fn through(breaker: &Failsafe, call: impl Future<Output = Answer>) -> Answer {
    breaker.call(call).await.map_err(|error| match error {
        failsafe::Error::Inner(fault) => fault,
        failsafe::Error::Rejected => Fault::Refused,
    })
}

fn hosts<const N: usize>() -> [String; N] {
    std::array::from_fn(|number| format!("host-{number:03}.example"))
}

/// Here the body is ready at once.
pub fn tenth_fails() -> Pair {
    #[circuit_breaker(name = "alone")]
    async fn ours(request: Request) -> Answer {
        dependency(request).await
    }

    let breaker = failsafe();
    let theirs = async move |request| through(&breaker, dependency(request)).await;
    [
        Box::new(|_, calls| run(Case::TenthFails, calls, ours)),
        Box::new(move |_, calls| run(Case::TenthFails, calls, &theirs)),
    ]
}

pub fn timeout() -> Pair {
    #[circuit_breaker(name = "timeout", timeout = LIMIT)]
    async fn ours(request: Request) -> Answer {
        dependency(request).await
    }

    let breaker = failsafe();
    let in_time = async |request| {
        tokio::time::timeout(LIMIT, dependency(request)).await.unwrap_or(Err(Fault::Down))
    };
    [waiting(ours), waiting(async move |request| through(&breaker, in_time(request)).await)]
}

pub fn retries() -> Pair {
    #[circuit_breaker(name = "retries", retries = 3)]
    async fn ours(request: Request) -> Answer {
        dependency(request).await
    }

    let breaker = failsafe();
    let theirs = async move |request| {
        (|| through(&breaker, dependency(request))).retry(ExponentialBuilder::new()).await
    };
    [waiting(ours), waiting(theirs)]
}

pub fn key() -> Pair {
    #[circuit_breaker(name = "key", key = host)]
    async fn ours(host: &str, request: Request) -> Answer {
        dependency(request).await
    }

    let [own, others] = [(); 2].map(|()| hosts::<100>());
    let breakers = RwLock::new(HashMap::from(others.clone().map(|host| (host, failsafe()))));
    let theirs = async move |request: Request| {
        let breaker = breakers.read().unwrap()[&others[request.id() as usize % 100]].clone();
        through(&breaker, dependency(request)).await
    };
    let ours = async move |request: Request| ours(&own[request.id() as usize % 100], request).await;
    [waiting(ours), waiting(theirs)]
}

pub fn rate() -> Pair {
    #[circuit_breaker(name = "rate", rate_limit = "100000000/s")]
    async fn ours(request: Request) -> Answer {
        dependency(request).await
    }

    let (breaker, limiter) = (failsafe(), RateLimiter::direct(Quota::per_second(RATE)));
    let theirs = async move |request| {
        limiter.check().map_err(|_| Fault::Refused)?;
        through(&breaker, dependency(request)).await
    };
    [waiting(ours), waiting(theirs)]
}

fn under_a_semaphore() -> Contender {
    let (breaker, slots) = (failsafe(), Semaphore::new(SLOTS as usize));
    waiting(async move |request| {
        let _slot = slots.try_acquire().map_err(|_| Fault::Refused)?;
        through(&breaker, dependency(request)).await
    })
}

pub fn concurrency() -> Pair {
    #[circuit_breaker(name = "concurrency", max_concurrent = SLOTS)]
    async fn ours(request: Request) -> Answer {
        dependency(request).await
    }

    [waiting(ours), under_a_semaphore()]
}

pub fn low_priority() -> Pair {
    #[circuit_breaker(name = "low", max_concurrent = SLOTS, low_priority = true)]
    async fn ours(request: Request) -> Answer {
        dependency(request).await
    }

    [waiting(ours), under_a_semaphore()]
}

pub fn choose() -> Pair {
    #[circuit_breaker(name = "choose", key = host)]
    async fn call(host: &str, request: Request) -> Answer {
        dependency(request).await
    }

    let (replicas, hosts) = (circuit_runtime::breaker("choose").expect("a breaker"), hosts::<10>());
    let ours =
        async move |request| call(replicas.choose(&hosts).ok_or(Fault::Refused)?, request).await;
    let breakers = [(); 10].map(|()| failsafe());
    let theirs = async move |request| {
        let ready: Vec<&Failsafe> = breakers.iter().filter(|it| it.is_call_permitted()).collect();
        through(fastrand::choice(ready).ok_or(Fault::Refused)?, dependency(request)).await
    };
    [waiting(ours), waiting(theirs)]
}
