//! Low-priority calls that cannot wait, beside other calls, on a dependency that has room for them all.
//!
//! Plain code would serve every one, so each refusal is a loss.

use std::time::Duration;

use circuit_runtime::{Breaker, CallError, Config, low_priority};
use fastrand::Rng;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep, sleep_until};

use crate::chance::{between, gap, spread};
use crate::dependency::Latency;

const CALLS: u32 = 8_000;

#[derive(Clone, Copy, Debug)]
pub struct World {
    seed: u64,
    latency: Latency,
    /// Calls in a second, which come so many `at_once`.
    rate: f64,
    at_once: u32,
    low_share: f64,
    errors: f64,
    /// The first calls are all of this priority, if there is one. `true` is low.
    first: Option<bool>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        let median = spread(random, 0.001..20.0);
        let latency = match random.u8(..3) {
            0 => Latency::Mixed(between(random, 0.02..0.3), median, 10.0 * median),
            shape => {
                Latency::LogNormal { median, sigma: 0.25 * f64::from(shape * shape), outliers: 0.0 }
            }
        };
        Self {
            seed,
            latency,
            rate: spread(random, 1.0..300.0) / median,
            at_once: if random.u8(..3) == 0 { random.u32(10..300) } else { 1 },
            low_share: between(random, 0.1..0.9),
            errors: [0.0, 0.02][random.usize(..2)],
            first: [None, Some(false), Some(true)][random.usize(..3)],
        }
    }

    /// The share of the low-priority calls that are refused.
    pub fn refused(&self) -> f64 {
        fastrand::seed(self.seed);
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
        let refusals: Vec<bool> = LocalSet::new().block_on(&runtime, self.make_calls());
        refusals.iter().filter(|it| **it).count() as f64 / refusals.len() as f64
    }

    /// Says of each low-priority call whether it was refused.
    async fn make_calls(&self) -> Vec<bool> {
        let (breaker, began) = (Breaker::new("spare", Config::default()), Instant::now());
        let (mut random, mut calls, mut at) = (Rng::with_seed(self.seed), JoinSet::new(), 0.0);
        for nth in 0..CALLS {
            if nth % self.at_once == 0 {
                at += gap(self.rate / f64::from(self.at_once), &mut random);
                sleep_until(began + Duration::from_secs_f64(at)).await;
            }
            let is_low =
                self.first.filter(|_| nth < CALLS / 8).unwrap_or(random.f64() < self.low_share);
            let time = Duration::from_secs_f64(self.latency.draw(&mut random));
            let answer = if random.f64() < self.errors { Err(()) } else { Ok(()) };
            let breaker = breaker.clone();
            calls.spawn_local(async move {
                let call = breaker.call(async move {
                    sleep(time).await;
                    answer
                });
                let result = if is_low { low_priority(call).await } else { call.await };
                is_low.then_some(matches!(result, Err(CallError::Circuit(_))))
            });
        }
        calls.join_all().await.into_iter().flatten().collect()
    }
}
