//! The callers, and the record of what became of their calls.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::contenders::Guarded;
use crate::server::Request;
use crate::troubles::{END, Trouble};

pub const CALLS_A_SECOND: u32 = 20;
const BAD_CALLS_A_SECOND: u32 = 2 * CALLS_A_SECOND;
/// When the job's runs begin: before the outage, in it, and after it.
const JOB_RUNS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(60), Duration::from_secs(120)];
const JOB_ROWS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Served,
    TimedOut,
    /// The server failed it, or the breaker refused it.
    Failed,
}

pub struct Call {
    /// Counted from the start of the run.
    pub began: Duration,
    pub outcome: Outcome,
}

/// Makes a trouble's calls, and returns all but the bad client's. Runs with one seed make them at the same moments.
pub async fn run(
    trouble: Trouble,
    guarded: Guarded,
    server: SocketAddr,
    start: Instant,
    seed: u64,
) -> Vec<Call> {
    let good = Client { guarded, request: Request { server, is_bad: false }, start };
    if trouble == Trouble::Job {
        return good.run_job().await;
    }
    if trouble == Trouble::BadClient {
        let bad = Client { request: Request { server, is_bad: true }, ..good.clone() };
        tokio::spawn(bad.call_at_random(BAD_CALLS_A_SECOND, trouble.span(), !seed));
    }
    good.call_at_random(CALLS_A_SECOND, Duration::ZERO..END, seed).await
}

#[derive(Clone)]
struct Client {
    guarded: Guarded,
    request: Request,
    start: Instant,
}

impl Client {
    async fn call(self) -> Call {
        let began = self.start.elapsed();
        let outcome = match (self.guarded)(self.request).await {
            Ok(()) => Outcome::Served,
            Err(error) if error.kind() == ErrorKind::TimedOut => Outcome::TimedOut,
            Err(_) => Outcome::Failed,
        };
        Call { began, outcome }
    }

    /// Calls arrive independently of each other, whatever became of the earlier ones.
    async fn call_at_random(self, rate: u32, span: Range<Duration>, seed: u64) -> Vec<Call> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut calls: JoinSet<Call> = JoinSet::new();
        let mut next = span.start;
        while next < span.end {
            sleep_until(self.start + next).await;
            calls.spawn(self.clone().call());
            next += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / f64::from(rate));
        }
        calls.join_all().await
    }

    /// A run makes one call for each row in turn, and goes straight on after an error.
    async fn run_job(self) -> Vec<Call> {
        let mut calls: Vec<Call> = Vec::new();
        for run in JOB_RUNS {
            sleep_until(self.start + run).await;
            for _ in 0..JOB_ROWS {
                calls.push(self.clone().call().await);
            }
        }
        calls
    }
}
