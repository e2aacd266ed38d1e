//! Each feature beside failsafe and the usual crate for it: `cargo bench -p circuit-benches --bench features`.
//!
//! A word after `--` runs only the cases whose title holds it.

mod calls;
mod streams;
#[path = "../peers/workload.rs"]
#[allow(dead_code)]
mod workload;

use std::time::Duration;

use circuit_benches::{Contender, print_head, print_row, race};
use failsafe::failure_policy::{SuccessRateOverTimeWindow, success_rate_over_time_window};
use failsafe::{StateMachine, backoff};
use tokio::runtime::Handle;

/// The time limit of every case that has one. No call comes near it.
const LIMIT: Duration = Duration::from_secs(30);

/// Ours, and then the same thing wired by hand.
type Pair = [Contender; 2];
type Entrants = fn() -> Pair;

const CASES: [(&str, &str, Entrants); 12] = [
    ("every tenth call fails", "", calls::tenth_fails),
    ("`timeout`", "tokio's timeout", calls::timeout),
    ("`retries`", "backon", calls::retries),
    ("`key`, of 100", "a map under a lock", calls::key),
    ("`rate_limit`", "governor", calls::rate),
    ("`max_concurrent`", "a semaphore", calls::concurrency),
    ("low priority under `max_concurrent`", "a semaphore", calls::low_priority),
    ("`choose` among ten, and the call", "a random pick of those that are ready", calls::choose),
    ("a stream's item that is ready", "tokio-stream's timeout", streams::ready_items),
    ("a stream's item that is waited for", "tokio-stream's timeout", streams::awaited_items),
    ("an event of 190 bytes", "eventsource-stream and a timeout", streams::events::<190>),
    ("an event of 8,000 bytes", "eventsource-stream and a timeout", streams::events::<8_000>),
];

fn main() {
    // Only its timers are used. Its thread is idle otherwise.
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).enable_time().build().expect("a runtime");
    let _inside = runtime.enter();
    // A service has nearer timers than a call's. Without one, each timeout would wake the runtime.
    runtime.spawn(async {
        loop {
            tokio::time::sleep(LIMIT / 4).await;
        }
    });
    let filter = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    print_head(&["Case", "Beside failsafe and", "ns", "Theirs", "Ratio", "On two threads"]);
    for (title, peer, entrants) in CASES.into_iter().filter(|it| it.0.contains(&filter)) {
        let pair = entrants().map(in_the_runtime);
        let [one, two] = [1, 2].map(|threads| race(&pair.each_ref(), threads, || ()));
        let times = one.iter().map(|time| format!("{time:.0}"));
        let ratios = [&one, &two].map(|it| format!("**{:.2}**", it[0] / it[1]));
        print_row([title, peer].map(str::to_owned).into_iter().chain(times).chain(ratios));
    }
}

fn in_the_runtime(contender: Contender) -> Contender {
    let runtime = Handle::current();
    Box::new(move |thread, calls| {
        let _timers = runtime.enter();
        contender(thread, calls);
    })
}

type Failsafe = StateMachine<SuccessRateOverTimeWindow<backoff::Constant>, ()>;

fn failsafe() -> Failsafe {
    let policy = success_rate_over_time_window(0.5, 20, LIMIT, backoff::constant(LIMIT));
    failsafe::Config::new().failure_policy(policy).build()
}
