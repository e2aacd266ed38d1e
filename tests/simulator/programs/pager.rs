//! A loop that fetches a few pages at once. If one fails it drops the rest, pauses, and repeats that step.

use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::future::{LocalBoxFuture, try_join_all};

use super::stage::{Options, Row, Setting, Stage, rest};
use super::{Caller, Program, Tally};
use crate::chance::spread;

#[derive(Clone, Debug)]
pub struct Pager {
    pub at_once: usize,
    /// Each page is a guarded call that makes two more.
    pub is_nested: bool,
    pub pause: f64,
    pub outage: Range<f64>,
}

pub fn draw(random: &mut Rng) -> Program {
    let begins = [0.0, 20.0][random.usize(..2)];
    let pager = Pager {
        at_once: spread(random, 1.0..20.0) as usize,
        is_nested: random.bool(),
        pause: spread(random, 0.1..30.0),
        outage: begins..begins + spread(random, 10.0..600.0),
    };
    let setting = Setting::draw(0.0, random);
    let setting = Setting { answer: setting.answer.max(0.05), ..setting };
    let setting = if random.u8(..3) == 0 { setting.with(Options::Classic) } else { setting };
    Program { setting, caller: Box::new(pager) }
}

impl Caller for Pager {
    /// A step that is larger than the trials fails, and doubles them. So the recovery may take a few more pauses.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let Range { start, end } = self.outage;
            stage.plan_an_outage(1, start, end);
            let doublings = (2.0 * self.at_once as f64).log2().ceil();
            let recovered = end + stage.setting.time_to_recover(end - start, 0.0);
            let recovered = recovered + stage.setting.timeout.unwrap_or_default();
            let recovered = recovered + (4.0 + doublings) * (self.pause + stage.setting.answer);
            let fetch = async |_| match self.is_nested {
                true => stage.call_nested(Row::default()).await,
                false => stage.call(Row::default()).await,
            };
            let mut served = 0;
            while stage.now() < recovered + 30.0 {
                match try_join_all((0..self.at_once).map(fetch)).await {
                    Ok(_) => served += u32::from(stage.now() >= recovered),
                    Err(_) => rest(self.pause).await,
                }
            }
            Tally { served: served.into(), ..Tally::default() }
        })
    }
}
