//! What ten times the waiters cost: `cargo bench -p circuit-benches --features paused-clock --bench waiters`.
//!
//! Each waiter is a task on one thread under a paused clock, so all the time that passes is work.

use std::time::{Duration, Instant};

use circuit_benches::{median, print_head, print_row};
use circuit_runtime::{Breaker, Config, ConfigBuilder, Policy, with_deadline};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const ROUNDS: usize = 5;
const CALL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Case {
    /// The same tasks and timers, behind tokio's semaphore.
    Semaphore,
    MixedDeadlines,
    DroppedAtRandom,
    Draining,
    Ready,
    Keys,
}

const CASES: [(&str, Case, u32); 6] = [
    ("tokio's semaphore, for comparison", Case::Semaphore, 10_000),
    ("mixed deadlines", Case::MixedDeadlines, 10_000),
    ("dropped at random", Case::DroppedAtRandom, 10_000),
    ("draining after an outage", Case::Draining, 10_000),
    ("tasks in `ready()`", Case::Ready, 1_000),
    ("keys that wait for `max_concurrent_total`", Case::Keys, 1_000),
];

fn main() {
    print_head(&["Case", "Waiters", "ms", "Ten times as many, ms", "Ratio"]);
    for (title, case, waiters) in CASES {
        let rounds = [(); ROUNDS].map(|()| [waiters, 10 * waiters].map(|it| millis(case, it)));
        let [few, many] = [0, 1].map(|size| median(rounds.iter().map(|it| it[size]).collect()));
        let figures = [format!("{few:.1}"), format!("{many:.1}"), format!("**{:.1}**", many / few)];
        print_row([title.to_owned(), waiters.to_string()].into_iter().chain(figures));
    }
}

fn millis(case: Case, waiters: u32) -> f64 {
    fastrand::seed(32);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
    let began = Instant::now();
    let served = runtime.block_on(run(case, waiters));
    let is_open = matches!(case, Case::MixedDeadlines | Case::DroppedAtRandom);
    assert_eq!(served, if is_open { 0 } else { waiters as usize });
    began.elapsed().as_secs_f64() * 1e3
}

/// Returns how many of the waiters were served.
async fn run(case: Case, waiters: u32) -> usize {
    let config: ConfigBuilder = match case {
        Case::Ready => Config::builder().max_concurrent(10),
        Case::Keys => Config::builder().max_concurrent_total(10),
        _ => Config::builder(),
    };
    let breaker = Breaker::new("waiters", config.build().expect("sound options"));
    let policy = Policy::builder().wait_while_open(Duration::from_secs(3_600));
    let policy = policy.build().expect("sound options");
    let semaphore = std::sync::Arc::new(tokio::sync::Semaphore::new(10));
    breaker.force_open();
    let mut tasks = JoinSet::new();
    for nth in 0..waiters {
        let breaker = if let Case::Keys = case { breaker.for_key(nth) } else { breaker.clone() };
        let (policy, semaphore) = (policy.clone(), semaphore.clone());
        let patience = Duration::from_millis(fastrand::u64(1_000..60_000));
        tasks.spawn(async move {
            let call = async { policy.call(&breaker, answer).await.is_ok() };
            match case {
                Case::Semaphore => {
                    let permit = timeout(Duration::from_secs(3_600), semaphore.acquire()).await;
                    permit.is_ok() && answer().await.is_ok()
                }
                Case::MixedDeadlines => with_deadline(patience, call).await,
                Case::DroppedAtRandom => timeout(patience, call).await.unwrap_or(false),
                Case::Draining | Case::Keys => call.await,
                Case::Ready => {
                    breaker.ready().await;
                    call.await
                }
            }
        });
    }
    sleep(Duration::from_millis(500)).await;
    if !matches!(case, Case::MixedDeadlines | Case::DroppedAtRandom) {
        breaker.reset();
    }
    tasks.join_all().await.into_iter().filter(|&is_served| is_served).count()
}

async fn answer() -> Result<(), ()> {
    sleep(CALL).await;
    Ok(())
}
