//! Request handlers, beside a client whose requests all fail, or with a timeout around `ready()` and the call.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::stage::{Row, Setting, Stage, Trouble, rest};
use super::{Caller, Program, Tally};
use crate::chance::{between, gap, spread};

/// How long the good requests are judged for.
const JUDGED: f64 = 60.0;

#[derive(Clone, Debug)]
pub struct Handlers {
    /// The good requests in a second, and the bad ones.
    pub good: f64,
    pub bad: f64,
    /// There are only good requests for this long, and then none for `idle`.
    pub warm_up: f64,
    pub idle: f64,
    /// Counted from when the bad requests begin.
    pub outage: Range<f64>,
    /// Each handler awaits `ready()` and then the call, and leaves after this long.
    pub patience: Option<f64>,
}

pub fn draw_beside_a_bad_client(random: &mut Rng) -> Program {
    let good = spread(random, 2.0..30.0);
    let bad = (good * spread(random, 1.0..40.0)).min(250.0);
    let warm_up = [0.0, 30.0][random.usize(..2)];
    let idle = [0.0, 1.0][random.usize(..2)] * spread(random, 20.0..86_400.0);
    let outage = if random.bool() { 0.0..0.0 } else { 20.0..20.0 + spread(random, 5.0..90.0) };
    let handlers = Handlers { good, bad, warm_up, idle, outage, patience: None };
    Program { setting: Setting::draw(1.0, random), caller: Box::new(handlers) }
}

pub fn draw_impatient(random: &mut Rng) -> Program {
    let answer = spread(random, 0.05..3.0);
    let setting = Setting { answer, trouble: Trouble::Hangs, ..Setting::draw(0.0, random) };
    let handlers = Handlers {
        good: spread(random, 3.0..50.0),
        bad: 0.0,
        warm_up: [0.0, 30.0][random.usize(..2)],
        idle: 0.0,
        outage: 0.0..spread(random, 10.0..120.0),
        patience: Some((answer * between(random, 2.5..6.0)).max(1.0)),
    };
    Program { setting: Setting { timeout: None, ..setting }, caller: Box::new(handlers) }
}

async fn handle(stage: &Stage, row: Row, patience: Option<f64>) -> bool {
    let Some(patience) = patience else { return stage.call(row).await.is_ok() };
    let request = async {
        stage.ready().await;
        stage.call(row).await
    };
    timeout(Duration::from_secs_f64(patience), request).await.is_ok_and(|it| it.is_ok())
}

impl Caller for Handlers {
    /// Counts the good requests that are served in the first minute, or in the minute after the recovery is due.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let (begins, Range { start, end }) = (self.warm_up + self.idle, self.outage.clone());
            stage.plan_an_outage(1, begins + start, begins + end);
            let recovery = stage.setting.time_to_recover(end - start, self.good + self.bad);
            let judged_from = begins + end + recovery + 2.0 * self.patience.unwrap_or_default();
            let (served, mut random) = (Rc::new(Cell::new(0.0)), Rng::with_seed(stage.seed));
            let mut at = 0.0;
            while at < judged_from + JUDGED {
                let rate = if at < self.warm_up { self.good } else { self.good + self.bad };
                at += gap(rate, &mut random);
                if (self.warm_up..begins).contains(&at) {
                    at = begins;
                }
                stage.until(at).await;
                let row = Row::new(random.f64() * rate >= self.good);
                let (stage, served, patience) =
                    (Rc::clone(&stage), Rc::clone(&served), self.patience);
                spawn_local(async move {
                    if handle(&stage, row, patience).await && at >= judged_from {
                        served.set(served.get() + 1.0);
                    }
                });
            }
            rest(JUDGED).await;
            Tally { served: served.get(), ..Tally::default() }
        })
    }
}
