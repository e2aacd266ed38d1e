//! What a breaker with only a name must achieve. Virtual time is exact, so these are tests.

use fastrand::Rng;

use crate::chain::{self, Fault};
use crate::dependency::Behaviour::*;
use crate::dependency::Latency::{Between, Fixed};
use crate::protection::Protection;
use crate::report::Figures;
use crate::simulation::{Traffic, run};
use crate::weather::{Caller, Weather};
use crate::worlds::Family;
use crate::{scenarios, score, worlds};

/// `SEEDS=20 cargo test --release -p circuit-simulator` tries more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(1, |seeds| seeds.parse().unwrap())
}

fn meets_every_target(rate: f64) {
    let mut missed = Vec::new();
    for scenario in scenarios::all() {
        for seed in seeds() {
            let figures = Figures::of(
                &run(&scenario.weather, Protection::Ours, Traffic::new(rate, seed)),
                &scenario,
                rate,
            );
            if !figures.meet(&scenario) {
                missed.push(format!(
                    "{}, seed {seed}: {}",
                    scenario.title,
                    figures.describe(scenario.target)
                ));
            }
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn a_name_meets_every_target_at_100_calls_a_second() {
    meets_every_target(100.0);
}

#[test]
fn a_name_meets_every_target_at_300_calls_a_second() {
    meets_every_target(300.0);
}

/// The program runs many more, and longer ones.
#[test]
fn a_sample_of_random_worlds_meets_its_targets() {
    let worlds = Family::ALL.map(|it| worlds::draw(it, 500..502, 30_000.0, None)).concat();
    let mut missed = Vec::new();
    for (world, scores) in worlds.iter().zip(score::all(&worlds, &[Protection::Ours])) {
        assert!(scores[0].is_met || !world.is_healthy(), "{world}: {}", scores[0]);
        missed.extend((!scores[0].is_met).then(|| format!("{world}: {}", scores[0])));
    }
    assert!(missed.len() * 20 <= worlds.len(), "{}", missed.join("\n"));
}

/// The history's successes take at most 5 s, so no call stays unjudged for more than the first
/// minute. The wait and the ramp have the other half minute.
#[test]
fn whatever_came_before_a_healthy_dependency_gets_all_its_traffic_back() {
    for seed in 0..seeds().end * 40 {
        let random = &mut Rng::with_seed(seed);
        let latency = [0.002, 0.02, 0.3][random.usize(..3)];
        let (mut troubles, mut healed) = (Vec::new(), f64::from(random.u8(..2)) * 10.0);
        for _ in 0..random.u8(1..8) {
            let capacity = 0.05 + random.f64() * 0.6;
            let behaviours = [
                Slows(Between(0.0, 5.0 * random.f64())),
                Fails(random.f64(), random.f64()),
                RefusesConnections,
                Fails(1.0, 30.0 * random.f64()),
                NeverAnswers(1.0),
                Quota(capacity),
                Queues(capacity, capacity),
            ];
            let start = healed;
            healed += f64::from(random.u8(1..20));
            troubles.push((start..healed, random.choice(behaviours).unwrap()));
        }
        let queues = troubles.iter().any(|(_, it)| matches!(it, Queues(..)));
        let callers =
            [Caller::HasClientTimeout(1.0), Caller::Leaves(1.0, Fixed(2.0)), Caller::Waits];
        let caller = callers[random.usize(..if queues { 2 } else { 3 })];
        let limit = healed + if troubles[0].0.start > 0.0 { 30.0 } else { 90.0 };
        let healthy = Weather::healthy(Between(latency / 2.0, latency));
        let weather = Weather { troubles, end: limit + 15.0, caller, ..healthy };
        let seconds =
            run(&weather, Protection::Ours, Traffic::new(random.u8(20..100).into(), seed)).seconds;
        let last = seconds.iter().rposition(|second| second.refused > 0).unwrap_or_default();
        assert!((last as f64) < limit, "seed {seed}: refused at {last} s in {weather:?}");
    }
}

#[test]
fn requests_that_fail_for_good_take_no_others_with_them() {
    for rate in [0.1, 5.0, 200.0] {
        let figures = chain::run(Fault::ForGood(0.2), rate, 10_000);
        assert!(figures.succeeded >= 79.0 && !figures.has_opened, "{rate}: {figures:?}");
    }
}

#[test]
fn requests_that_fail_for_good_add_at_most_a_third() {
    for share in [0.1, 0.2, 0.4, 0.6, 1.0] {
        let figures = chain::run(Fault::ForGood(share), 200.0, 4_000);
        assert!(figures.load <= 4.0 / 3.0, "{share}: {figures:?}");
    }
}

/// Retries that succeed are free, and each pays for one that fails.
#[test]
fn retries_that_mostly_fail_add_little_to_heavy_traffic() {
    for fault in [Fault::Attempts(0.9), Fault::Hangs(0.9), Fault::Attempts(1.0), Fault::Hangs(1.0)]
    {
        let figures = chain::run(fault, 200.0, 4_000);
        assert!(figures.load <= 1.45, "{fault:?}: {figures:?}");
    }
}

/// A false recovery would be followed by a relapse, and so by a ramp that nothing needs.
#[test]
fn no_trial_passes_by_outliving_only_the_quickest_of_slow_failures() {
    let mut worlds = worlds::draw(Family::Whole, 24..25, 30_000.0, None);
    worlds.retain(|world| world.kind == "Streams break off half way");
    let score = score::all(&worlds, &[Protection::Ours])[0][0];
    assert!(score.is_met, "{score}");
}

/// Its first late answer closes the breaker. A few more seconds of full traffic would choke it for minutes.
#[test]
fn a_server_that_is_choked_with_calls_recovers() {
    let mut worlds =
        [3, 12].map(|seed| worlds::draw(Family::Loaded, seed..seed + 1, 400_000.0, None)).concat();
    worlds.retain(|world| world.kind.contains("contention"));
    for scores in score::all(&worlds, &[Protection::Ours]) {
        assert!(scores[0].is_met, "{}", scores[0]);
    }
}
