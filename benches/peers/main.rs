//! The cost of a call beside other breakers: `cargo bench -p circuit-benches --bench peers`.
//!
//! A word after `--` runs only the cases whose title holds it.

mod contenders;
mod workload;

use std::hint::black_box;
use std::time::Instant;

use circuit_benches::{Contender, print_head, print_row, race};
use metrics_exporter_prometheus::PrometheusBuilder;

use contenders::PEERS;
use workload::Case;

const CASES: [(&str, Case); 5] = [
    ("healthy", Case::Healthy),
    ("every tenth call fails", Case::TenthFails),
    ("open", Case::Open),
    ("pending once", Case::PendingOnce),
    ("time window", Case::TimeWindow),
];

fn main() {
    // Two of the peers need a runtime's timers. Its thread is idle otherwise.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .expect("a runtime");
    let _inside = runtime.enter();
    let filter: String =
        std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();

    let peers = PEERS.map(|(name, _)| name);
    print_head(&[&["Case", "Threads", "No breaker", "circuit"], &peers[..], &["Ratio"]].concat());
    for (title, case) in CASES.into_iter().filter(|(title, _)| title.contains(&filter)) {
        (1..=2).for_each(|threads| compare(title, case, threads));
    }
    // Last, because a global recorder cannot be removed.
    if "metrics".contains(&filter) {
        compare_with_metrics();
    }
}

fn compare(title: &str, case: Case, threads: usize) {
    let peers = PEERS.map(|(_, entrant)| entrant(case));
    let clock: Contender =
        Box::new(|_, reads| (0..reads).for_each(|_| _ = black_box(Instant::now())));
    let (bare, circuit) = (contenders::bare(case), contenders::circuit(case));
    let field: Vec<&Contender> =
        [&clock, &bare, &circuit].into_iter().chain(peers.iter().flatten()).collect();
    let [clock, bare, ours, ref theirs @ ..] = race(&field, threads, || ())[..] else {
        unreachable!()
    };

    let fastest = theirs.iter().copied().fold(f64::INFINITY, f64::min);
    let mut ratio = format!("**{:.2}**", ours / fastest);
    if case == Case::PendingOnce {
        ratio += &format!(" ({:.2} less a clock read of {clock:.0} ns)", (ours - clock) / fastest);
    }
    let mut theirs = theirs.iter();
    let peers = peers.iter().map(|peer| peer.as_ref().and_then(|_| theirs.next()));
    let times = [Some(&bare), Some(&ours)].into_iter().chain(peers);
    let times = times.map(|time| time.map_or("none".to_owned(), |time| format!("{time:.1}")));
    print_row([title.to_owned(), threads.to_string()].into_iter().chain(times).chain([ratio]));
}

fn compare_with_metrics() {
    let builder = PrometheusBuilder::new().set_buckets(&[0.01, 0.1, 1.0]).expect("some buckets");
    let exporter = builder.install_recorder().expect("the only recorder");
    let ours: Contender = contenders::circuit(Case::Healthy);
    let theirs: Contender =
        contenders::tower_resilience(Case::Healthy).expect("it has a count window");

    print_head(&["Threads", "circuit, every metric on", "tower-resilience, no metrics", "Ratio"]);
    for threads in 1..=2 {
        let times = race(&[&ours, &theirs], threads, || exporter.run_upkeep());
        let ratio = format!("**{:.2}**", times[0] / times[1]);
        print_row([
            threads.to_string(),
            format!("{:.1}", times[0]),
            format!("{:.1}", times[1]),
            ratio,
        ]);
    }
    assert!(exporter.render().contains("circuit_breaker_call_duration_seconds_bucket"));
}
