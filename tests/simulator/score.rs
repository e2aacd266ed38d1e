//! Scores a protection in a world against no breaker in the same world.

use std::fmt;

use crate::dependency::Behaviour;
use crate::protection::Protection;
use crate::simulation::{Run, Second, run};
use crate::traffic::Arrivals;
use crate::worlds::{Family, World};
use crate::{parallel, report};

/// A few seconds hold so few calls of light traffic that chance decides. After a trouble, this many
/// lost calls are not held against a protection.
const CHANCE: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub is_met: bool,
    /// Each figure with its target.
    lost: (f64, f64),
    reached: (f64, f64),
    served: (f64, f64),
}

impl Score {
    fn of(world: &World, run: &Run, unprotected: &Run) -> Self {
        let (weather, rate) = (&world.weather, world.traffic.rate);
        let sum = |run: &Run, is_sick: bool, field: fn(&Second) -> u32| -> f64 {
            let seconds = (0_u32..).map(f64::from).zip(&run.seconds);
            let seconds = seconds.filter(|(at, _)| weather.is_sick(*at) == is_sick);
            seconds.map(|(_, second)| f64::from(field(second))).sum()
        };
        let served = |run, is_sick| sum(run, is_sick, |it| it.served);
        let lost = match weather.arrivals {
            // A worker that is refused loses its rest, and then makes other calls than it would have.
            Arrivals::Pool { workers, rest } => {
                sum(run, false, |it| it.refused) * rest / f64::from(workers)
            }
            // With no breaker, this server may never come back.
            _ if world.family == Family::Loaded => {
                (sum(run, false, |it| it.arrived) * (1.0 - weather.errors.0) - served(run, false))
                    / rate
            }
            _ => (served(unprotected, false) - served(run, false)) / rate,
        };
        let capacity = match weather.troubles[..] {
            [(ref time, Behaviour::Queues(share, _) | Behaviour::IsLoaded(share))] => {
                (time.end - time.start) * share * rate
            }
            _ => served(unprotected, true),
        };
        let chance = if world.is_healthy() { 0.0 } else { CHANCE / rate };
        let lost = (lost, world.may_lose + chance);
        let mut may_reach = world.may_reach.0 + world.may_reach.1 * sum(run, true, |it| it.arrived);
        let mut must_serve = world.must_serve;
        if run.protection != Protection::SpeltOut && world.most_fail {
            (may_reach, must_serve) = (f64::INFINITY, 0.95);
        } else if run.protection != Protection::SpeltOut {
            may_reach += world.may_reach_by_default;
        }
        let reached = (sum(run, true, |it| it.reached), may_reach * f64::from(1 + weather.retries));
        let served = (served(run, true) / capacity.max(1.0), must_serve);
        let is_met = lost.0 <= lost.1 && reached.0 <= reached.1 && served.0 >= served.1;
        Self { is_met, lost, reached, served }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { lost, reached, served, .. } = self;
        write!(f, "lost {:.1} s of {:.1}, ", lost.0, lost.1)?;
        write!(f, "{:.0} calls of {:.0} reached it, ", reached.0, reached.1)?;
        write!(f, "served {:.2} for {:.2}", served.0, served.1)
    }
}

/// The scores of each world, in the order of `protections`.
pub fn all(worlds: &[World], protections: &[Protection]) -> Vec<Vec<Score>> {
    parallel::map(worlds, |world| {
        let unprotected = run(&world.weather, Protection::Nothing, world.traffic);
        let score = |&protection| match protection {
            Protection::Nothing => Score::of(world, &unprotected, &unprotected),
            _ => Score::of(world, &run(&world.weather, protection, world.traffic), &unprotected),
        };
        protections.iter().map(score).collect()
    })
}

/// Prints how many worlds of each kind each protection meets, and those that the last one misses.
pub fn print(worlds: &[World], protections: &[Protection]) -> anyhow::Result<()> {
    let scored: Vec<(&World, Vec<Score>)> = worlds.iter().zip(all(worlds, protections)).collect();
    let print_row = |title: &str, rows: &[(&World, Vec<Score>)]| {
        let met = |column: usize| rows.iter().filter(|it| it.1[column].is_met).count().to_string();
        let cells: Vec<String> = (0..protections.len()).map(met).collect();
        println!("| {title} | {} | {} |", rows.len(), cells.join(" | "));
    };
    report::print_head(&["Trouble or traffic", "Worlds"], protections);
    for kind in scored.chunk_by(|a, b| a.0.kind == b.0.kind) {
        print_row(kind[0].0.kind, kind);
    }
    print_row("All", &scored);
    println!();
    let last = scored.iter().filter_map(|(world, scores)| Some((world, scores.last()?)));
    let missed: Vec<_> = last.filter(|(_, score)| !score.is_met).collect();
    missed.iter().for_each(|(world, score)| println!("{world}\n    {score}"));
    if worlds[0].family == Family::Loaded {
        let is_near_capacity =
            |it: &&(&World, Vec<Score>)| it.1.last().is_some_and(|it| it.served.0 >= 0.8);
        println!(
            "{} serve 80% of their capacity\n",
            scored.iter().filter(is_near_capacity).count()
        );
    }
    anyhow::ensure!(!missed.iter().any(|it| it.0.is_healthy()), "a healthy world was missed");
    anyhow::ensure!(missed.len() * 20 <= worlds.len(), "over 5% of the worlds were missed");
    Ok(())
}
