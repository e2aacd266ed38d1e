//! Workers that deliver to many hosts, each with a breaker of its own. A tenth of the hosts are dead.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};

use super::stage::{Row, Setting, Stage};
use super::{Caller, Program, Tally};
use crate::chance::{between, spread};

/// An outage is old when each host has been due this many deliveries.
const OLD: u32 = 100;

#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub hosts: u32,
    pub workers: usize,
    /// Each host gets a delivery this often.
    pub period: f64,
    /// The outage begins after this many deliveries to each host, and lasts for this many.
    pub begins: u32,
    pub length: u32,
}

pub fn draw(random: &mut Rng) -> Program {
    let (hosts, period) = (spread(random, 20.0..150.0) as u32, spread(random, 2.0..30.0));
    let setting = Setting::draw(0.0, random);
    let setting = Setting { timeout: setting.timeout.map(|it| it.min(2.0 * period)), ..setting };
    // There are enough workers for the healthy hosts, and too few to wait for all the dead ones.
    let busy = |time: f64| f64::from(hosts) * time / period;
    let for_the_dead = busy(setting.timeout.unwrap_or_default()) / 10.0 * between(random, 0.6..1.0);
    let workers = (2.0 * busy(setting.answer) + for_the_dead).ceil() as usize + 2;
    let (begins, length) = ([0, 30, 120][random.usize(..3)], random.u32(200..300));
    Program { setting, caller: Box::new(Sender { hosts, workers, period, begins, length }) }
}

impl Caller for Sender {
    /// The harm is the share of an old outage's deliveries that are tried, or of the healthy ones that are late
    /// by a period meanwhile, whichever is greater.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let (dead, ends) = (self.hosts / 10, self.begins + self.length);
            let at = |round: u32| f64::from(round) * self.period;
            stage.plan_an_outage(dead, at(self.begins), at(ends));
            let recovered = at(ends) + stage.setting.time_to_recover(at(self.length), 0.0);
            let old = at(self.begins + OLD)..at(ends);
            let [served, tried, late] = [(); 3].map(|()| Cell::new(0.0));
            let add = |count: &Cell<f64>, is_so: bool| count.set(count.get() + f64::from(is_so));
            let deliver = async |nth: u32| {
                let (due, host) = (at(nth) / f64::from(self.hosts), nth * 7_919 % self.hosts);
                stage.until(due).await;
                let began = stage.now();
                let answer = stage.call(Row { host, is_bad: false }).await;
                add(&served, host < dead && answer.is_ok() && due >= recovered + self.period);
                if old.contains(&due) {
                    add(&tried, host < dead && stage.now() > began);
                    add(&late, host >= dead && (answer.is_err() || began > due + self.period));
                }
            };
            let rounds = (recovered / self.period) as u32 + 30;
            stream::iter(0..rounds * self.hosts).for_each_concurrent(self.workers, deliver).await;
            let share = |count: f64, hosts: u32| count / f64::from(hosts * (self.length - OLD));
            let harm = share(tried.get(), dead).max(share(late.get(), self.hosts - dead));
            Tally { served: served.get(), harm: Some((harm, 0.3)), effort: None }
        })
    }
}
