//! `choose` beside a random pick and the better of two by calls in flight, in random worlds of replicas.

mod simulation;
mod world;

use std::ops::Range;

use crate::parallel;
use simulation::{Call, Way, run};
use world::World;

const WAYS: [Way; 3] = [Way::Random, Way::BetterOfTwo, Way::Choose];
const SICKNESSES: [&str; 5] = ["None", "Slow", "Fails", "Rejects", "Hangs"];

/// Times are those of the served calls, in seconds.
#[derive(Clone, Copy, Debug)]
struct Figures {
    /// The share of the calls that were not served.
    failed: f64,
    median: f64,
    mean: f64,
    p99: f64,
}

impl Figures {
    fn of(calls: &[Call]) -> Self {
        let mut times: Vec<f64> = calls.iter().filter_map(|it| it.took).collect();
        times.sort_by(f64::total_cmp);
        Self {
            failed: 1.0 - times.len() as f64 / calls.len() as f64,
            median: times[times.len() / 2],
            mean: times.iter().sum::<f64>() / times.len() as f64,
            p99: times[times.len() * 99 / 100],
        }
    }

    /// It fails two calls in a hundred more, or takes half as long again although it fails about as
    /// many. A way that fails more calls leaves less work for the healthy replicas, so its times flatter it.
    fn is_clearly_worse_than(self, other: Self) -> bool {
        let times = [(self.median, other.median), (self.mean, other.mean), (self.p99, other.p99)];
        let is_slower = times.into_iter().any(|(own, other)| own > 1.5 * other + 0.002);
        self.failed > other.failed + 0.02 || is_slower && self.failed > other.failed - 0.02
    }
}

fn compare(seeds: Range<u64>) -> Vec<(World, [Figures; 3])> {
    let worlds: Vec<World> = seeds.map(World::draw).collect();
    parallel::map(&worlds, |world| (world.clone(), WAYS.map(|way| Figures::of(&run(world, way)))))
}

fn is_lost((_, [random, of_two, ours]): &&(World, [Figures; 3])) -> bool {
    ours.is_clearly_worse_than(*random) || ours.is_clearly_worse_than(*of_two)
}

pub fn print(seeds: Range<u64>) -> anyhow::Result<()> {
    let all = compare(seeds);
    println!("| Sickness | Worlds | Random | Better of two | `choose` | Clearly worse in |");
    println!("|{}", "---|".repeat(6));
    for (nth, sickness) in (0..).zip(SICKNESSES) {
        let worlds: Vec<_> = all.iter().filter(|it| it.0.seed % 5 == nth).collect();
        let mean = |of: &dyn Fn(&World, &[Figures; 3]) -> f64| {
            worlds.iter().map(|(world, figures)| of(world, figures)).sum::<f64>()
                / worlds.len() as f64
        };
        let cells = [0, 1, 2].map(|way| {
            let failed = 100.0 * mean(&|world, it| (it[way].failed - world.errors).max(0.0));
            format!("{failed:.1}%, {:.2}", mean(&|world, it| it[way].mean / world.mean))
        });
        let lost = worlds.iter().copied().filter(is_lost).count();
        println!("| {sickness} | {} | {} | {lost} |", worlds.len(), cells.join(" | "));
    }
    let lost: Vec<_> = all.iter().filter(is_lost).collect();
    lost.iter().for_each(|(world, figures)| println!("\n{world:.3?}\n    {figures:.3?}"));
    anyhow::ensure!(lost.is_empty(), "`choose` was clearly worse in some worlds");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::world::Sickness;
    use super::*;
    use crate::dependency::Latency;

    fn beside_a_random_pick(world: World) -> [Figures; 2] {
        [Way::Choose, Way::Random].map(|way| Figures::of(&run(&world, way)))
    }

    #[test]
    fn in_a_sample_of_random_worlds_it_is_never_clearly_worse() {
        assert_eq!(compare(0..10).iter().filter(is_lost).count(), 0);
    }

    #[test]
    fn a_replica_that_hangs_is_avoided_although_the_others_give_errors() {
        assert_eq!(compare(2_439..2_440).iter().filter(is_lost).count(), 0);
    }

    #[test]
    fn a_replica_that_rejects_calls_quickly_attracts_none() {
        let (latency, sickness) = (Latency::Fixed(3.0), Sickness::Rejects);
        let world = World { latency, mean: 3.0, sickness, calls: 2_000, ..World::plain(1) };
        let [ours, _] = beside_a_random_pick(world);
        assert!(ours.failed < 0.1, "{ours:?}");
    }

    #[test]
    fn slow_calls_and_errors_that_all_replicas_have_make_no_queues() {
        let latency = Latency::Mixed(0.1, 0.02, 1.0);
        let slow_calls = World { latency, mean: 0.118, load: 0.8, ..World::plain(2) };
        for world in [slow_calls, World { errors: 0.3, ..World::plain(3) }] {
            let [ours, random] = beside_a_random_pick(world);
            assert!(ours.median <= random.median && ours.p99 <= random.p99, "{ours:?} {random:?}");
        }
    }

    #[test]
    fn a_route_that_is_broken_on_every_replica_leaves_the_others_served() {
        let [ours, random] = beside_a_random_pick(World { errors: 0.6, ..World::plain(4) });
        assert_eq!(ours.failed, random.failed);
    }

    #[test]
    fn a_replica_that_hangs_from_start_up_is_avoided_although_callers_leave_early() {
        let world =
            World { sickness: Sickness::Hangs, patience: 0.2, load: 0.25, ..World::plain(5) };
        let [ours, _] = beside_a_random_pick(world);
        assert!(ours.failed <= 0.003, "{ours:?}");
    }

    #[test]
    fn a_sick_replica_gets_little_and_has_its_share_back_soon_after_it_heals() {
        for sickness in [Sickness::IsSlow(40.0), Sickness::Fails(0.4), Sickness::Hangs] {
            let world = World { sickness, heals: 60.0, load: 0.25, ..World::plain(6) };
            let calls = run(&world, Way::Choose);
            let share = |during: Range<f64>| {
                let calls: Vec<_> = calls.iter().filter(|it| during.contains(&it.began)).collect();
                calls.iter().filter(|it| it.replica == Some(0)).count() as f64 / calls.len() as f64
            };
            let (sick, healed) = (share(0.0..60.0), share(72.0..77.0));
            assert!(sick < 0.01 && healed > 0.25, "{sickness:?}: {sick} and {healed}");
        }
    }
}
