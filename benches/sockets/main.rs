//! Real breakers at their defaults, through five troubles over loopback sockets:
//! `cargo bench -p circuit-benches --bench sockets`.
//!
//! Each pair of a breaker and a trouble has its own server, and all run at once, for under three minutes.

mod contenders;
mod server;
mod traffic;
mod troubles;

use std::io;
use std::time::Duration;

use circuit_benches::{print_head, print_row};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::contenders::CONTENDERS;
use crate::traffic::Call;
use crate::troubles::{Figure, Trouble};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let (start, seed) = (Instant::now(), fastrand::u64(..));
    let mut runs: Vec<(Trouble, Vec<JoinHandle<Vec<Call>>>)> = Vec::new();
    for trouble in Trouble::ALL {
        let mut row = Vec::new();
        for (_, build) in CONTENDERS {
            let server = server::start(trouble, start).await?;
            row.push(tokio::spawn(traffic::run(trouble, build(trouble), server, start, seed)));
        }
        runs.push((trouble, row));
    }
    let longest_stall = longest_stall(start + troubles::END).await;

    let names = CONTENDERS.map(|(name, _)| name);
    print_head(&[&["Trouble", "Figure"], &names[..]].concat());
    for (trouble, row) in runs {
        let mut logs: Vec<Vec<Call>> = Vec::new();
        for run in row {
            logs.push(run.await?);
        }
        for calls in &logs {
            let healthy = Figure::BEFORE_THE_TROUBLE.percent(calls);
            assert_eq!(healthy, 100.0, "calls failed before the trouble, so this run is void");
        }
        for figure in trouble.figures() {
            let cells = logs.iter().map(|calls| format!("{:.1}%", figure.percent(calls)));
            print_row([trouble.title(), figure.title].map(str::to_owned).into_iter().chain(cells));
        }
    }
    println!("\nThe machine held this run up for at most {} ms.", longest_stall.as_millis());
    Ok(())
}

/// How late a timer has been at worst, which tells whether a busy machine disturbed the run.
async fn longest_stall(end: Instant) -> Duration {
    const TICK: Duration = Duration::from_millis(10);
    let mut longest = Duration::ZERO;
    while Instant::now() < end {
        let began = Instant::now();
        sleep(TICK).await;
        longest = longest.max(began.elapsed().saturating_sub(TICK));
    }
    longest
}
