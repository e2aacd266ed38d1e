//! A batch beside people: with `low_priority`, with no priority, and with the best fixed split.
//!
//! The people's target is that all are served, with a 95th percentile of at most five times the one that
//! they have alone. The batch's target is 70% of the work that it does under the best fixed split.

mod simulation;
mod spare;
mod world;

use std::ops::Range;

use crate::parallel;
use simulation::{Figures, Way, run};
use world::World;

const MAY_SLOW: f64 = 5.0;
const MUST_WORK: f64 = 0.7;

struct Score {
    world: World,
    alone: Figures,
    /// With no priority, with the best fixed split, and with `low_priority`.
    ways: [Figures; 3],
}

impl Score {
    fn of(seed: u64) -> Self {
        let world = World::new(seed);
        let alone = run(&world, Way::Fixed(0));
        // Hindsight finds the most workers that leave the people their target.
        let (mut fits, mut too_many, mut best) = (0, world.workers() + 1, alone);
        while too_many - fits > 1 {
            let workers = fits.midpoint(too_many);
            match run(&world, Way::Fixed(workers)) {
                found if found.p95 <= MAY_SLOW * alone.p95 => (fits, best) = (workers, found),
                _ => too_many = workers,
            }
        }
        Self {
            world,
            alone,
            ways: [run(&world, Way::Fixed(world.workers())), best, run(&world, Way::LowPriority)],
        }
    }

    fn slowing(&self, way: usize) -> f64 {
        self.ways[way].p95 / self.alone.p95
    }

    /// Whether the people's target is met, and the batch's.
    fn meets(&self, way: usize) -> [bool; 2] {
        let Figures { are_all_served, share, .. } = self.ways[way];
        [
            are_all_served && self.slowing(way) <= MAY_SLOW,
            share >= MUST_WORK * self.ways[1].share.min(1.0),
        ]
    }
}

pub fn print(seeds: Range<u64>) -> anyhow::Result<()> {
    let scores = parallel::map(&seeds.clone().collect::<Vec<u64>>(), |&seed| Score::of(seed));
    let count = |is_so: &dyn Fn(&Score) -> bool| scores.iter().filter(|it| is_so(it)).count();
    let median = |figure: &dyn Fn(&Score) -> f64| {
        let mut figures: Vec<f64> = scores.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    println!(
        "| Of {} worlds | People's target met | Both met | Median slowing | Median share of what is spare |",
        scores.len()
    );
    println!("|---|--:|--:|--:|--:|");
    for (way, name) in
        ["No priority", "The best fixed split", "`low_priority`"].into_iter().enumerate()
    {
        let (people, both) =
            (count(&|it| it.meets(way)[0]), count(&|it| it.meets(way) == [true; 2]));
        let (slowing, share) =
            (median(&|it| it.slowing(way)), median(&|it| 100.0 * it.ways[way].share));
        println!("| {name} | {people} | {both} | {slowing:.1} | {share:.0}% |");
    }
    for it in scores.iter().filter(|it| it.meets(2) != [true; 2]) {
        println!("{:.2?}\n    {:.1} times slower, {:.2?}", it.world, it.slowing(2), it.ways[2]);
    }
    print_spare(seeds);
    anyhow::ensure!(
        count(&|it| it.meets(2) != [true; 2]) * 10 <= scores.len(),
        "over 10% of the worlds were missed"
    );
    Ok(())
}

fn print_spare(seeds: Range<u64>) {
    let mut refused =
        parallel::map(&Vec::from_iter(seeds), |&seed| spare::World::new(seed).refused());
    refused.sort_by(f64::total_cmp);
    let percent = |tenths: usize| 100.0 * refused[(refused.len() - 1) * tenths / 10];
    println!(
        "With room for every call, the median world refuses {:.1}% of those of low priority. \
         Nine in ten refuse at most {:.1}%, and the worst {:.1}%.",
        percent(5),
        percent(9),
        percent(10)
    );
}
