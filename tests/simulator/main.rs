//! A breaker with only a name beside other protections: in written scenarios, on virtual time and
//! over sockets, or in worlds that are drawn at random.
//!
//!     cargo run --release -p circuit-simulator [-- --plot FILE.svg]
//!     cargo run --release -p circuit-simulator -- --choosing 0..500
//!     cargo run --release -p circuit-simulator -- --combinations 0..2000
//!     cargo run --release -p circuit-simulator -- --priority 0..100
//!     cargo run --release -p circuit-simulator -- --programs 0..100
//!     cargo run --release -p circuit-simulator -- --worlds 2000..2020 [FAMILY] [--compare | --stated] [--replay FILE.csv]
//!
//! `FAMILY` is `whole`, `partial` or `loaded`. `--stated` runs `failure_rate = 50` in place of a name alone.

mod chain;
mod chance;
mod choosing;
mod combinations;
mod dependency;
mod models;
mod parallel;
mod plot;
mod priority;
mod programs;
mod protection;
mod report;
mod scenarios;
mod score;
mod server;
mod simulation;
mod sockets;
mod streams;
#[cfg(test)]
mod targets;
mod traffic;
mod weather;
mod worlds;

use std::ops::Range;

use anyhow::{Context, bail, ensure};

use dependency::Behaviour;
use protection::Protection;
use scenarios::{Scenario, Target};
use simulation::Traffic;
use worlds::Family;

const USAGE: &str = "usage: simulator [--plot FILE.svg | --choosing FROM..TO | --combinations FROM..TO | --priority FROM..TO | --programs FROM..TO | --worlds FROM..TO [whole | partial | loaded] [--compare | --stated] [--replay FILE.csv]]";
const RATE: f64 = 200.0;
/// Low enough that the hung calls fit in the usual limit on open files.
const RATE_OVER_SOCKETS: f64 = 50.0;
const MOST_CALLS_IN_A_WORLD: f64 = 400_000.0;
const MOST_SEEDS: u64 = 10_000;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<&str>>()[..] {
        [] => {}
        ["--worlds", seeds, ref options @ ..] => return in_worlds(seeds, options),
        ["--combinations", seeds] => return combinations::print(read_seeds(seeds)?),
        ["--choosing", seeds] => return choosing::print(read_seeds(seeds)?),
        ["--priority", seeds] => return priority::print(read_seeds(seeds)?),
        ["--programs", seeds] => return programs::print(read_seeds(seeds)?),
        ["--plot", file] => {
            let brownout = scenarios::brownout(180.0).weather;
            let runs = report::compare(&brownout, &Protection::COMPARED, Traffic::new(RATE, 1));
            std::fs::write(file, plot::draw(&runs, &brownout, RATE)?)
                .with_context(|| format!("cannot write {file}"))?;
        }
        _ => bail!(USAGE),
    }
    println!(
        "Virtual time, {RATE} calls a second. Each cell ends with the seconds' worth of calls that"
    );
    println!(
        "were refused while the dependency was well. Four columns are models of other libraries.\n"
    );
    report::print_head(&["Weather"], &Protection::COMPARED);
    let mut are_met = true;
    for scenario in scenarios::all() {
        let runs = report::compare(&scenario.weather, &Protection::COMPARED, Traffic::new(RATE, 1));
        let figures = report::print_row(&scenario, &runs, RATE);
        are_met &= figures.last().is_some_and(|ours| ours.meet(&scenario));
    }
    ensure!(are_met, "a target was missed");
    chain::print(RATE);
    over_sockets()
}

fn read_seeds(seeds: &str) -> anyhow::Result<Range<u64>> {
    let ends = seeds.split_once("..").and_then(|it| it.0.parse().ok().zip(it.1.parse().ok()));
    let (from, to): (u64, u64) = ends.context("write the seeds as FROM..TO, such as 0..20")?;
    ensure!(from < to && to - from <= MOST_SEEDS, "give from 1 to {MOST_SEEDS} seeds");
    Ok(from..to)
}

fn in_worlds(seeds: &str, options: &[&str]) -> anyhow::Result<()> {
    let seeds = read_seeds(seeds)?;
    let (families, options): (&[Family], _) = match options {
        ["whole", rest @ ..] => (&[Family::Whole], rest),
        ["partial", rest @ ..] => (&[Family::Partial], rest),
        ["loaded", rest @ ..] => (&[Family::Loaded], rest),
        _ => (&Family::ALL, options),
    };
    let (mut protections, options) = match options {
        ["--compare", rest @ ..] => (Protection::COMPARED.to_vec(), rest),
        ["--stated", rest @ ..] => (vec![Protection::Nothing, Protection::SpeltOut], rest),
        _ => (vec![Protection::Nothing, Protection::Ours], options),
    };
    if protections.len() > 2 {
        protections.insert(protections.len() - 1, Protection::SpeltOut);
    }
    let trace = match options {
        [] => None,
        ["--replay", file] => Some(traffic::read(file.as_ref())?),
        _ => bail!(USAGE),
    };
    let print = |&family| {
        let worlds = worlds::draw(family, seeds.clone(), MOST_CALLS_IN_A_WORLD, trace.as_ref());
        score::print(&worlds, &protections)
    };
    // Every table is printed before the first miss is reported.
    families.iter().map(print).collect::<Vec<_>>().into_iter().collect()
}

fn over_sockets() -> anyhow::Result<()> {
    println!("\nLoopback sockets, {RATE_OVER_SOCKETS} calls a second. This takes 45 s.\n");
    let hang = Scenario {
        title: "Every call hangs 4 s and fails, for 30 s",
        weather: scenarios::trouble(Behaviour::Fails(1.0, 4.0), 30.0),
        target: Target::LessWaiting(1.0),
        may_refuse: 10.0,
    };
    let scenarios = [hang, scenarios::blip(), scenarios::brownout(30.0)].map(|mut scenario| {
        let trouble = &mut scenario.weather.troubles[0].0;
        *trouble = 4.0..4.0 + trouble.end - trouble.start;
        scenario.weather.end = 44.0;
        scenario
    });
    let protections = [Protection::Nothing, Protection::Ours];
    let traffic = Traffic { over_sockets: true, ..Traffic::new(RATE_OVER_SOCKETS, 1) };
    report::print_head(&["Weather"], &protections);
    std::thread::scope(|scope| {
        let threads = scenarios
            .each_ref()
            .map(|it| scope.spawn(|| report::compare(&it.weather, &protections, traffic)));
        for (scenario, thread) in scenarios.iter().zip(threads) {
            let figures = report::print_row(
                scenario,
                &thread.join().expect("the run panicked"),
                traffic.rate,
            );
            // Only the shape is checked: real time is too noisy for more.
            ensure!(
                figures[1].during_trouble >= 2.0 * figures[0].during_trouble
                    && figures[1].refused < 10.0
            );
        }
        Ok(())
    })
}
