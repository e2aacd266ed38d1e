//! The figures of a run.

use std::time::Duration;

use crate::scenario::{NORMAL, Request, Run, Scenario};

pub struct Figures {
    /// From arrival to answer, summed over the outage's requests to the dependent endpoint.
    pub waiting: Duration,
    /// Over the outage's requests to the other endpoint.
    pub healthy_p99: Duration,
    /// From the end of the outage to the last arrival that failed or took five times too long.
    pub recovery: Duration,
    pub failed_beforehand: usize,
}

impl Figures {
    pub fn of(run: &Run, Scenario { outage, .. }: &Scenario) -> Self {
        let times = |dependent: bool| {
            let during = run.requests.iter().filter(|it| outage.contains(&it.arrived));
            during.filter(move |it| it.dependent == dependent).map(|it| it.took)
        };
        let mut healthy: Vec<Duration> = times(false).collect();
        healthy.sort();
        let is_abnormal = |it: &&Request| !it.succeeded || it.took > NORMAL * 5;
        let last_abnormal = run.requests.iter().filter(is_abnormal).map(|it| it.arrived).max();
        let is_early = |it: &&Request| it.arrived + NORMAL < outage.start;
        Self {
            waiting: times(true).sum(),
            healthy_p99: healthy[healthy.len() * 99 / 100],
            recovery: last_abnormal.unwrap_or_default().saturating_sub(outage.end),
            failed_beforehand: run
                .requests
                .iter()
                .filter(is_early)
                .filter(|it| !it.succeeded)
                .count(),
        }
    }
}

pub fn print(runs: &[Run], scenario: &Scenario) {
    println!(
        "| Protection    | Request-seconds waiting | Peak in flight | Reached the sick dependency | Healthy p99, ms | Back to normal, s |"
    );
    println!(
        "|---------------|------------------------:|---------------:|----------------------------:|----------------:|------------------:|"
    );
    for run in runs {
        let Figures { waiting, healthy_p99, recovery, .. } = Figures::of(run, scenario);
        println!(
            "| {:<13} | {:>23.1} | {:>14} | {:>27} | {:>15} | {:>17.1} |",
            run.strategy.title(),
            waiting.as_secs_f64(),
            run.peak_in_flight,
            run.reached_while_sick,
            healthy_p99.as_millis(),
            recovery.as_secs_f64(),
        );
    }
}
