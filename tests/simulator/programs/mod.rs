//! Whole programs, whose next call depends on their last. Each runs beside the same program in plain code.
//!
//! A job or a poller that is refused goes straight on to its next row, so a refusal changes what it offers.
//! Times are in seconds.

#[cfg(test)]
mod blocking;
#[cfg(test)]
mod cases;
mod handlers;
mod job;
mod pager;
mod poller;
mod pool;
mod retrying;
mod sender;
mod stage;
mod subscribers;

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;

use crate::parallel;
use stage::{Setting, Stage};

/// The share of plain code's work that a program has to get done.
const OWED: f64 = 0.95;
/// A program that retries may lose this share of its calls beyond what a plain retry loop loses. It may take
/// `SLOWEST` times as long, and `SPARE` more seconds count as plain code's.
const MAY_LOSE: f64 = 0.01;
const SLOWEST: f64 = 2.0;
const SPARE: f64 = 5.0;

/// The code that makes the calls.
trait Caller: fmt::Debug + Sync {
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally>;
}

/// What one run of a program has achieved.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    /// The useful work that it got done while the dependency was well.
    served: f64,
    /// The share of an old outage's harm that it has suffered, and the most that is allowed with a breaker.
    harm: Option<(f64, f64)>,
    /// Only a program that retries has this, and is judged by it.
    effort: Option<Effort>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Effort {
    calls: f64,
    attempts: f64,
    took: f64,
}

#[derive(Debug)]
struct Program {
    setting: Setting,
    caller: Box<dyn Caller>,
}

type Kind = (&'static str, fn(&mut Rng) -> Program);

const KINDS: [Kind; 12] = [
    ("A periodic job", job::draw),
    ("An ordered poller", poller::draw),
    ("A pool of workers that also does other work", pool::draw),
    ("A sender to many hosts", sender::draw),
    ("Subscribers that reconnect", subscribers::draw),
    ("Handlers beside a bad client", handlers::draw_beside_a_bad_client),
    ("Handlers that await `ready()` under a timeout", handlers::draw_impatient),
    ("A pager that repeats a failed step", pager::draw),
    ("`retries`, through blips", retrying::draw_blips),
    ("`retries`, with errors at random", retrying::draw_errors),
    ("`retries`, under a quota that the server does not name", retrying::draw_quota),
    ("A waiting batch with poison rows, beside people", retrying::draw_poison),
];

#[derive(Clone, Copy, Debug)]
struct Score {
    /// The work done, as a share of plain code's.
    served: f64,
    /// The least share that meets the target.
    owed: f64,
    /// Its attempts and its time, as multiples of plain code's.
    effort: Option<(f64, f64)>,
    harm: Option<(f64, f64)>,
}

impl Score {
    fn is_met(self) -> bool {
        self.served >= self.owed
            && self.effort.is_none_or(|(_, time)| time <= SLOWEST)
            && self.harm.is_none_or(|(harm, most)| harm <= most)
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "served {:.3} of plain code's", self.served)?;
        if let Some((attempts, time)) = self.effort {
            write!(f, ", with {attempts:.2} of its attempts in {time:.2} of its time")?;
        }
        match self.harm {
            Some((harm, most)) => write!(f, ", harm {harm:.3} of {most:.2}"),
            None => Ok(()),
        }
    }
}

impl Program {
    fn score(&self, seed: u64) -> Score {
        let [plain, ours] = [false, true].map(|is_guarded| {
            Stage::play(&self.setting, is_guarded, seed, |stage| self.caller.run(stage))
        });
        assert!(plain.served > 0.0, "plain code serves nothing in {self:.3?}");
        let efforts = ours.effort.zip(plain.effort);
        Score {
            served: ours.served / plain.served,
            owed: efforts.map_or(OWED, |it| 1.0 - MAY_LOSE * it.0.calls / plain.served),
            effort: efforts.map(|(ours, plain)| {
                (ours.attempts / plain.attempts, ours.took / (plain.took + SPARE))
            }),
            harm: ours.harm,
        }
    }
}

/// A program of each kind for each seed, in the order of the kinds.
fn score_all(seeds: Range<u64>) -> Vec<Vec<(u64, Program, Score)>> {
    let of_a_kind = |(index, (_, draw)): (u64, Kind)| {
        let draw = |seed: u64| draw(&mut Rng::with_seed(seed << 8 | index).fork());
        let programs: Vec<(u64, Program)> = seeds.clone().map(|it| (it, draw(it))).collect();
        let scores = parallel::map(&programs, |(seed, program)| program.score(*seed));
        programs.into_iter().zip(scores).map(|((seed, it), score)| (seed, it, score)).collect()
    };
    (0..).zip(KINDS).map(of_a_kind).collect()
}

/// Prints how many programs of each kind meet their targets, the worst of each kind, and every miss.
pub fn print(seeds: Range<u64>) -> anyhow::Result<()> {
    let kinds = score_all(seeds);
    println!("| Program | Drawn | Met | The worst serves, of plain code's work | The worst harm |");
    println!("|---|--:|--:|--:|--:|");
    for ((title, _), scored) in KINDS.iter().zip(&kinds) {
        let scores = || scored.iter().map(|it| it.2);
        let met = scores().filter(|it| it.is_met()).count();
        let least = 100.0 * scores().map(|it| it.served).fold(f64::MAX, f64::min);
        let harm = scores().filter_map(|it| Some(it.harm?.0)).reduce(f64::max);
        let harm = harm.map(|it| format!("{:.0}%", 100.0 * it)).unwrap_or_default();
        println!("| {title} | {} | {met} | {least:.0}% | {harm} |", scored.len());
    }
    let all: Vec<&(u64, Program, Score)> = kinds.iter().flatten().collect();
    let missed: Vec<_> = all.iter().filter(|it| !it.2.is_met()).collect();
    println!("| All | {} | {} | | |\n", all.len(), all.len() - missed.len());
    for (seed, program, score) in &missed {
        println!("seed {seed}: {score}\n    {program:.3?}");
    }
    anyhow::ensure!(missed.iter().all(|it| it.2.served >= 0.5), "a program lost half of its work");
    anyhow::ensure!(missed.len() * 50 <= all.len(), "over 2% of the programs missed their targets");
    Ok(())
}

/// The example runs many more.
#[test]
fn a_sample_of_random_programs_meets_its_targets() {
    print(0..8).unwrap();
}
