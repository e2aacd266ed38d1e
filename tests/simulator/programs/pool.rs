//! A few workers that serve requests, of which some use the dependency. Its hang must not take the others down.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::stage::{Row, Setting, Stage, rest};
use super::{Caller, Program, Tally};
use crate::chance::{between, gap, spread};

/// A request that finds no worker within this time is lost.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a request takes that does not use the dependency.
const OTHER_WORK: f64 = 0.01;
/// An outage is old after this long.
const OLD: f64 = 240.0;

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub workers: usize,
    /// The requests in a second, and the share of them that use the dependency.
    pub rate: f64,
    pub share: f64,
    pub begins: f64,
    pub length: f64,
}

pub fn draw(random: &mut Rng) -> Program {
    let setting = Setting::draw(0.0, random).hanging(spread(random, 2.0..30.0));
    let (workers, share) = (spread(random, 4.0..32.0) as usize, between(random, 0.1..0.5));
    // At most a third of the workers are busy while the dependency is well.
    let most = workers as f64 / 3.0 / (share * setting.answer + OTHER_WORK);
    let rate = spread(random, 10.0..60.0).min(most);
    let (begins, length) = ([0.0, 60.0][random.usize(..2)], between(random, 400.0..700.0));
    Program { setting, caller: Box::new(Pool { workers, rate, share, begins, length }) }
}

impl Caller for Pool {
    /// The harm is the share of the other requests that are lost, once the outage is old.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let ends = self.begins + self.length;
            stage.plan_an_outage(1, self.begins, ends);
            let recovered = ends + stage.setting.time_to_recover(self.length, self.rate);
            let recovered = recovered + stage.setting.timeout.unwrap_or_default();
            let workers = Rc::new(Semaphore::new(self.workers));
            let [served, others, lost] = [(); 3].map(|()| Rc::new(Cell::new(0.0)));
            let mut random = Rng::with_seed(stage.seed);
            while stage.now() < recovered + 60.0 {
                rest(gap(self.rate, &mut random)).await;
                let (uses_it, now) = (random.f64() < self.share, stage.now());
                let is_at_risk = !uses_it && (self.begins + OLD..ends).contains(&now);
                others.set(others.get() + f64::from(is_at_risk));
                let (stage, workers) = (Rc::clone(&stage), Rc::clone(&workers));
                let (served, lost) = (Rc::clone(&served), Rc::clone(&lost));
                spawn_local(async move {
                    let Ok(_worker) = timeout(PATIENCE, workers.acquire()).await else {
                        return lost.set(lost.get() + f64::from(is_at_risk));
                    };
                    if !uses_it {
                        rest(OTHER_WORK).await;
                    } else if stage.call(Row::default()).await.is_ok() && now >= recovered {
                        served.set(served.get() + 1.0);
                    }
                });
            }
            Tally {
                served: served.get(),
                harm: Some((lost.get() / others.get(), 0.1)),
                effort: None,
            }
        })
    }
}
