//! The same few troubles at very different rates and latencies, to find where we do worse.

use crate::dependency::Behaviour::{Answers, Flaky, Hangs, Queues, RefusesConnections};
use crate::dependency::Latency::Between;
use crate::protection::Protection;
use crate::report;
use crate::simulation::{Run, Second, Traffic};
use crate::weather::{Caller, Weather};

const RATES: [f64; 4] = [1.0 / 60.0, 1.0, 100.0, 10_000.0];
const LATENCIES: [f64; 4] = [0.001, 0.1, 5.0, 60.0];
/// More calls in flight than this take too much memory to simulate.
const MOST_IN_FLIGHT: f64 = 100_000.0;
const PROTECTIONS: [Protection; 3] = [Protection::Nothing, Protection::Classic, Protection::Ours];
/// A smaller difference in the percentage served is not reported as worse.
const TOLERANCE: f64 = 2.0;

/// Each part of a run is long enough for the rate and the latency.
fn troubles(rate: f64, latency: f64) -> [Weather; 5] {
    let part =
        (15.0 * latency).max(200.0 / rate).max(if rate > 1_000.0 { 30.0 } else { 120.0 }).ceil();
    let usual = Between(latency / 2.0, latency * 1.5);
    let patience = (latency * 5.0).max(1.0).max(10.0 / rate);
    let weather = |title, behaviour| Weather {
        troubles: vec![(part..2.0 * part, behaviour)],
        end: 3.0 * part,
        ..Weather::steady(title, Answers(usual))
    };
    [
        weather("callers leave", Answers(usual)).by(Caller::Leaves(0.5, Between(0.0, latency))),
        weather("35% fail", Flaky { share: 0.35, error_time: 0.001, latency: usual }),
        weather("outage", RefusesConnections),
        weather("hang", Hangs(patience * 10.0)),
        weather("brownout", Queues { capacity: (0.3, 0.3), latency })
            .by(Caller::HasClientTimeout(patience)),
    ]
}

/// The percentage of all calls that were served, and the mean seconds that a call took.
fn score(run: &Run) -> (f64, f64) {
    let mean = |value: fn(&Second) -> f64| {
        run.seconds.iter().map(value).sum::<f64>()
            / run.seconds.iter().map(|it| f64::from(it.arrived)).sum::<f64>()
    };
    (100.0 * mean(|it| it.served.into()), mean(|it| it.waited))
}

pub fn print() {
    println!("The percentage of all calls served, and the mean seconds that a call took.\n");
    report::print_head(
        &["Calls a second", "Replicas", "Latency, s", "Weather", "Serves less than"],
        &PROTECTIONS,
    );
    let alone = RATES.map(|rate| (rate, 1));
    for (rate, replicas) in alone.into_iter().chain([(200.0, 20), (4_000.0, 20)]) {
        for latency in LATENCIES.into_iter().filter(|latency| latency * rate <= MOST_IN_FLIGHT) {
            for weather in troubles(rate / f64::from(replicas), latency) {
                let traffic = Traffic { replicas, ..Traffic::new(rate, 1) };
                let scores: Vec<(f64, f64)> =
                    report::compare(&weather, &PROTECTIONS, traffic).iter().map(score).collect();
                let better = PROTECTIONS
                    .iter()
                    .zip(&scores)
                    .filter(|(_, it)| it.0 > scores[2].0 + TOLERANCE);
                let better: Vec<&str> = better.map(|(protection, _)| protection.title()).collect();
                let cells: Vec<String> = scores
                    .iter()
                    .map(|(served, took)| format!("{served:.0}%, {took:.3}"))
                    .collect();
                println!(
                    "| {rate:.3} | {replicas} | {latency} | {} | {} | {} |",
                    weather.title,
                    better.join(", "),
                    cells.join(" | ")
                );
            }
        }
    }
}
