//! A job that goes through its rows, rests, and runs again.

use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::future::{LocalBoxFuture, ready};
use futures_util::{StreamExt, stream};

use super::stage::{Row, Setting, Stage, rest};
use super::{Caller, Program, Tally};
use crate::chance::{between, spread};

#[derive(Clone, Debug)]
pub enum BadRows {
    /// The same rows in every run.
    At(Range<usize>),
    /// This share of the rows.
    Scattered(f64),
}

#[derive(Clone, Debug)]
pub struct Job {
    /// From the end of one run to the start of the next.
    pub period: f64,
    pub rows: usize,
    pub at_once: usize,
    pub is_in_order: bool,
    pub bad_rows: BadRows,
    pub runs: u32,
    /// The runs in which the dependency is down.
    pub down: Range<u32>,
    /// It is well in this one of those, so that the breaker sees a relapse.
    pub respite: Option<u32>,
}

pub fn draw(random: &mut Rng) -> Program {
    let rows = spread(random, 40.0..3_000.0) as usize;
    let stuck = random.usize(1..=16);
    let (bad_rows, bad_share) = match random.u8(..4) {
        0 => (BadRows::At(0..0), 0.0),
        1 => (BadRows::At(0..stuck), stuck as f64 / 20.0),
        2 => {
            let (first, length) = (random.usize(20..rows), random.usize(1..40).min(rows / 2));
            (BadRows::At(first..first + length), length as f64 / 20.0)
        }
        _ => {
            let share = between(random, 0.0..0.7);
            (BadRows::Scattered(share), share)
        }
    };
    let first_down = [0, 1, 3][random.usize(..3)];
    let down = first_down..first_down + [0, 1, 1, 2, 8][random.usize(..5)];
    let periods = if random.u8(..4) == 0 { 1.0..20.0 } else { 20.0..86_400.0 };
    let period = spread(random, periods);
    let job = Job {
        period,
        rows,
        at_once: spread(random, 1.0..1_000.0) as usize,
        is_in_order: random.bool(),
        bad_rows,
        runs: down.end + 4 + (60.0 / period) as u32,
        respite: (down.len() > 2 && random.bool()).then(|| down.end - 2),
        down,
    };
    Program { setting: Setting::draw(bad_share, random), caller: Box::new(job) }
}

impl Job {
    /// Returns how many rows were served.
    async fn run_once(&self, stage: &Stage, random: &mut Rng) -> usize {
        let calls = stream::iter(0..self.rows).map(|nth| {
            stage.call(Row::new(match &self.bad_rows {
                BadRows::At(rows) => rows.contains(&nth),
                BadRows::Scattered(share) => random.f64() < *share,
            }))
        });
        let answers = match self.is_in_order {
            true => calls.buffered(self.at_once).left_stream(),
            false => calls.buffer_unordered(self.at_once).right_stream(),
        };
        answers.filter(|it| ready(it.is_ok())).count().await
    }
}

impl Caller for Job {
    /// A run is judged unless it begins so soon after the outage that the breaker need not have tried yet.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let (mut served, mut random) = (0, Rng::with_seed(stage.seed));
            let outage = self.down.len() as f64 * self.period;
            let excused = stage.setting.time_to_recover(outage, self.rows as f64 / self.period);
            // A breaker that has been idle for under ten seconds refuses the other rows of the run that has its trial.
            let with_the_trial = u32::from(excused > 0.0 && self.period < 10.0 + excused);
            let excused =
                self.down.start..self.down.end + (excused / self.period) as u32 + with_the_trial;
            for run in 0..self.runs {
                stage
                    .set_hosts_down((self.down.contains(&run) && self.respite != Some(run)).into());
                let rows = self.run_once(&stage, &mut random).await;
                served += if excused.contains(&run) { 0 } else { rows };
                rest(self.period).await;
            }
            Tally { served: served as f64, ..Tally::default() }
        })
    }
}
