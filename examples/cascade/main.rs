//! An outage under five kinds of protection: in virtual time, then scaled down over sockets.
//!
//!     cargo run --release --example cascade [-- --plot FILE.svg]

mod plot;
mod protection;
mod report;
mod scenario;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::runtime::{Builder, Runtime};

use protection::Strategy;
use report::Figures;
use scenario::{NORMAL, Run, Scenario};

const SECOND: Duration = Duration::from_secs(1);

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let plot = match &arguments[..] {
        [] => None,
        [flag, file] if flag == "--plot" => Some(file),
        _ => bail!("usage: cascade [--plot FILE.svg]"),
    };

    let full = Scenario {
        second: SECOND,
        outage: SECOND * 30..SECOND * 330,
        end: SECOND * 390,
        over_sockets: false,
    };
    println!(
        "Virtual time: a 300 s outage, calls that hang for 10 s, {} workers\n",
        full.workers()
    );
    let runs: Vec<Run> =
        Strategy::ALL.into_iter().map(|it| in_virtual_time(&full, it)).collect::<Result<_, _>>()?;
    let (ratio, all) = compare(&runs, &full);
    ensure!(ratio >= 1_000.0 && all.healthy_p99 == NORMAL && all.failed_beforehand == 0);
    if let Some(file) = plot {
        std::fs::write(file, plot::draw(&runs, &full)?)
            .with_context(|| format!("cannot write {file}"))?;
    } else {
        println!("Add `-- --plot FILE.svg` to draw it.");
    }

    let small = Scenario {
        second: SECOND / 10,
        outage: SECOND..SECOND * 9,
        end: SECOND * 12,
        over_sockets: true,
    };
    println!(
        "\nLoopback sockets: an 8 s outage, calls that hang for 1 s, {} workers\n",
        small.workers()
    );
    let runs = Runtime::new()?.block_on(over_sockets(&small))?;
    // Only the shape is checked: real time is too noisy for more.
    ensure!(runs[4].reached_while_sick * 4 < runs[0].reached_while_sick);
    compare(&runs, &small);
    Ok(())
}

/// Seeded and on one thread, so every run gives the same figures.
fn in_virtual_time(scenario: &Scenario, strategy: Strategy) -> anyhow::Result<Run> {
    fastrand::seed(1);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(scenario::run(scenario.clone(), strategy))
}

/// All five at once, each with its own service and dependency.
async fn over_sockets(scenario: &Scenario) -> anyhow::Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for task in
        Strategy::ALL.map(|strategy| tokio::spawn(scenario::run(scenario.clone(), strategy)))
    {
        runs.push(task.await??);
    }
    Ok(runs)
}

/// Prints the table. Returns how many times less "all together" waits, and its figures.
fn compare(runs: &[Run], scenario: &Scenario) -> (f64, Figures) {
    report::print(runs, scenario);
    let [nothing, all] = [&runs[0], &runs[4]].map(|run| Figures::of(run, scenario));
    let ratio = nothing.waiting.div_duration_f64(all.waiting);
    println!(
        "\nAll together waits {ratio:.0} times less than no protection, and refused or failed {} calls before the outage.",
        all.failed_beforehand
    );
    (ratio, all)
}
