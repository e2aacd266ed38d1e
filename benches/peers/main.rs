//! The cost of a call beside other breakers: `cargo bench -p circuit-benches --bench peers`.
//!
//! A word after `--` runs only the cases whose title holds it.

mod contenders;
mod real_call;
mod workload;

use circuit_benches::{Contender, print_head, print_row, race};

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
    // Only its timers are used. Its thread is idle otherwise.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .expect("a runtime");
    let _inside = runtime.enter();
    let filter: String =
        std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();

    if real_call::TITLE.contains(&filter) {
        real_call::compare();
    }
    let peers = PEERS.map(|(name, _)| name);
    print_head(&[&["Case", "Threads", "No breaker", "circuit"], &peers[..], &["Ratio"]].concat());
    for (title, case) in CASES.into_iter().filter(|(title, _)| title.contains(&filter)) {
        (1..=2).for_each(|threads| compare(title, case, threads));
    }
}

fn compare(title: &str, case: Case, threads: usize) {
    let peers = PEERS.map(|(_, entrant)| entrant(case));
    let (bare, circuit) = (contenders::bare(case), contenders::circuit(case));
    let field: Vec<&Contender> =
        [&bare, &circuit].into_iter().chain(peers.iter().flatten()).collect();
    let [bare, ours, ref theirs @ ..] = race(&field, threads, || ())[..] else { unreachable!() };

    let fastest = theirs.iter().copied().fold(f64::INFINITY, f64::min);
    let ratio = format!("**{:.2}**", ours / fastest);
    let mut theirs = theirs.iter();
    let peers = peers.iter().map(|peer| peer.as_ref().and_then(|_| theirs.next()));
    let times = [Some(&bare), Some(&ours)].into_iter().chain(peers);
    let times = times.map(|time| time.map_or("none".to_owned(), |time| format!("{time:.1}")));
    print_row([title.to_owned(), threads.to_string()].into_iter().chain(times).chain([ratio]));
}
