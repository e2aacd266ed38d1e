//! A poller that sends the unsent rows of a table in order. Its first rows can never be sent.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::future::{LocalBoxFuture, ready};
use futures_util::{StreamExt, stream};

use super::stage::{Row, Setting, Stage, rest};
use super::{Caller, Program, Tally};
use crate::chance::spread;
use crate::protection::Error;

/// A row is on time if it is sent within this many polls of its first chance.
const POLLS: f64 = 5.0;

#[derive(Clone, Debug)]
pub struct Poller {
    pub period: f64,
    /// How many good rows are added in a period.
    pub new_rows: f64,
    pub at_once: usize,
    /// It ends a poll at the first refusal.
    pub stops: bool,
    /// How many rows always fail, and when they are added.
    pub stuck: usize,
    pub stuck_from: f64,
    pub outage: Range<f64>,
}

pub fn draw(random: &mut Rng) -> Program {
    let (period, new_rows) = (spread(random, 1.0..60.0), spread(random, 0.5..20.0));
    let (stuck, begins) =
        ([0, 1, 2, 8][random.usize(..4)], [0.0, 30.0 * period][random.usize(..2)]);
    let length = [0.0, 1.0, 1.0, 1.0][random.usize(..4)] * period * spread(random, 3.0..60.0);
    let at_once = [1, 1, 4, 16][random.usize(..4)];
    let mut setting = Setting::draw(stuck as f64 / (stuck as f64 + new_rows), random);
    // It keeps up with its table while the dependency is well.
    let time = setting.answer * (new_rows + stuck as f64) / at_once as f64;
    let quicker = (4.0 * time / period).max(1.0);
    setting.answer /= quicker;
    setting.error /= quicker;
    let stuck_from = [0.0, begins][random.usize(..2)];
    let poller = Poller {
        period,
        new_rows,
        at_once,
        stops: false,
        stuck,
        stuck_from,
        outage: begins..begins + length,
    };
    Program { setting, caller: Box::new(poller) }
}

impl Caller for Poller {
    /// Counts the rows that are sent on time. A row's first chance comes when the breaker must have tried again.
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let Range { start, end } = self.outage;
            stage.plan_an_outage(1, start, end);
            // A poll that is under way ends its calls first, and then has to work off the backlog.
            let backlog = (end - start) / 4.0 + stage.setting.timeout.unwrap_or_default();
            let recovered = end + stage.setting.time_to_recover(end - start, 0.0) + backlog;
            let (mut unsent, mut added, mut served) = (Vec::new(), 0.0, 0);
            let last = recovered + 30.0 * self.period;
            while stage.now() < last + POLLS * self.period {
                while added < stage.now().min(last) {
                    unsent.push(added);
                    added += self.period / self.new_rows;
                }
                let stuck = if stage.now() >= self.stuck_from { self.stuck } else { 0 };
                let rows = std::iter::repeat_n(None, stuck).chain(unsent.drain(..).map(Some));
                let has_stopped = Cell::new(false);
                let send = async |row: Option<f64>| {
                    let answer = match has_stopped.get() {
                        true => Err(Error::Refused),
                        false => stage.call(Row::new(row.is_none())).await,
                    };
                    has_stopped.set(self.stops && answer == Err(Error::Refused));
                    (row, answer)
                };
                let failed = stream::iter(rows).map(send).buffered(self.at_once);
                let failed = failed.filter_map(|(row, answer)| {
                    let chance = row.map(|it| if it < start { it } else { it.max(recovered) });
                    let due = chance.map(|it| it + POLLS * self.period);
                    served += u32::from(answer.is_ok() && Some(stage.now()) <= due);
                    ready(row.filter(|_| answer.is_err()))
                });
                unsent = failed.collect().await;
                rest(self.period).await;
            }
            Tally { served: served.into(), ..Tally::default() }
        })
    }
}
