//! Three services in a chain, each with retries of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use circuit_runtime::testing::isolate;
use circuit_runtime::{State, circuit_breaker};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::protection::{Answer, Error};

/// How the leaf fails. Each has the share that does.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Requests that fail however often they are tried.
    ForGood(f64),
    Attempts(f64),
    /// Attempts that outlast the timeout.
    Hangs(f64),
}

struct Request {
    fault: Fault,
    luck: f64,
    leaf_calls: Arc<AtomicU32>,
}

#[circuit_breaker(name = "top", retries = 3)]
async fn top(request: &Request) -> Answer {
    middle(request).await
}

#[circuit_breaker(name = "middle", retries = 3)]
async fn middle(request: &Request) -> Answer {
    leaf(request).await
}

#[circuit_breaker(name = "leaf", timeout = "200ms", retries = 3, retry_if = |_| true)]
async fn leaf(request: &Request) -> Answer {
    request.leaf_calls.fetch_add(1, Relaxed);
    sleep(Duration::from_millis(20)).await;
    match request.fault {
        Fault::ForGood(share) if request.luck < share => Err(Error::Failed),
        Fault::Attempts(share) if fastrand::f64() < share => Err(Error::Failed),
        Fault::Hangs(share) if fastrand::f64() < share => std::future::pending().await,
        _ => Ok(()),
    }
}

#[derive(Debug)]
pub struct Figures {
    /// The percentage of requests that succeeded.
    pub succeeded: f64,
    /// The leaf's calls for each request.
    pub load: f64,
    pub has_opened: bool,
}

pub fn run(fault: Fault, rate: f64, requests: u32) -> Figures {
    let _fresh_breakers = isolate();
    fastrand::seed(1);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().expect("a runtime").block_on(async {
        let (mut events, leaf_calls) = (circuit_runtime::subscribe(), Arc::new(AtomicU32::new(0)));
        let mut tasks = JoinSet::new();
        let mut lucks: Vec<f64> =
            (0..requests).map(|it| f64::from(it) / f64::from(requests)).collect();
        fastrand::shuffle(&mut lucks);
        for luck in lucks {
            sleep(Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate)).await;
            let request = Request { fault, luck, leaf_calls: Arc::clone(&leaf_calls) };
            tasks.spawn(async move { top(&request).await });
        }
        let succeeded = tasks.join_all().await.iter().flatten().count();
        Figures {
            succeeded: 100.0 * succeeded as f64 / f64::from(requests),
            load: f64::from(leaf_calls.load(Relaxed)) / f64::from(requests),
            has_opened: std::iter::from_fn(|| events.try_recv().ok())
                .any(|it| it.to == State::Open),
        }
    })
}

pub fn print(rate: f64) {
    println!("\nThree levels with three retries each, {rate} requests a second.\n");
    println!(
        "| At the leaf | Requests that succeed | Leaf calls for each | A breaker opened |\n|---|---|---|---|"
    );
    for (title, fault) in [
        ("20% of requests fail for good", Fault::ForGood(0.2)),
        ("5% of attempts fail", Fault::Attempts(0.05)),
        ("35% of attempts fail", Fault::Attempts(0.35)),
        ("35% of attempts time out", Fault::Hangs(0.35)),
    ] {
        let Figures { succeeded, load, has_opened } = run(fault, rate, 20_000);
        println!(
            "| {title} | {succeeded:.1}% | {load:.2} | {} |",
            if has_opened { "yes" } else { "no" }
        );
    }
}
