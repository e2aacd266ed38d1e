//! What a replica tells the store of a shared rate, and what it makes of the answer.
//!
//! A request says all that the replica has spent, still holds and waits for, and the store makes its record agree.
//! So one kind of request gives back unused draws and places, pays for credit and restores a lost record. It does no
//! harm if it is lost or repeated. `control/fleet/rates/draw.lua` is the store's side.

use std::time::Duration;

use super::{Draw, PATIENCE, Places, Share, Shortage};
use crate::base::time::Moment;
use crate::policies::queue::{Needs, Place};

/// A busy replica draws ahead what it uses in this time.
const AHEAD: Duration = Duration::from_millis(100);
/// The longest that a draw is kept if it was made only for waiting calls, which a busy runtime may be slow to poll. If
/// it went back sooner, another replica could spend it while they went on credit.
const KEPT_FOR_WAITERS: Duration = Duration::from_secs(5);
/// The replicas have this long to restore a record that the store has lost.
const RESTORING: Duration = Duration::from_secs(2);
/// An unchanged share is told to the store again after this long, or after a sixteenth of a longer period, in case
/// the store has evicted its record.
const REMINDER: Duration = Duration::from_secs(60);
/// Bounds the work of one request. Further waiters go into the next.
const MOST_WANTS: usize = 128;

/// Times are in milliseconds, and each pair of values is for calls of normal and of low priority.
#[derive(Debug)]
#[cfg_attr(feature = "fleet", derive(serde::Serialize))]
pub(crate) struct Request {
    /// The rate as this replica states it.
    calls: u32,
    millis: u64,
    /// All that has been spent, counted from the start of `life`, and the last period's part of it by age.
    total: u64,
    life: u32,
    spent: Vec<(u64, u64)>,
    /// What is kept of the last draw.
    held: u64,
    /// The store should have a record of this replica, so if it has none, it has lost one.
    is_known: bool,
    wants: Vec<Want>,
    ahead: [u64; 2],
    /// The cost of a typical call.
    cost: u64,
    /// What is new since the last request: the demand of normal calls, what was spent on credit, and how much of that
    /// was for low-priority calls.
    demand: u64,
    credit: u64,
    unpaced: u64,
    /// Normal calls can wait for their turn, so low-priority ones need leave them only a small margin.
    has_max_wait: bool,
    /// The store records the draw as spent after this long.
    leeway: u64,
    refused: u64,
    delayed: u64,
}

/// A waiter that needs a draw.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Applicant {
    /// Its place in this replica's line, unless it has been woken, and its number in the store's, or zero.
    pub(crate) place: Option<Place>,
    pub(crate) number: u64,
    pub(crate) needs: Needs,
    /// How much longer it may wait.
    pub(crate) patience: Duration,
}

/// So many waiters in a row, which would each accept a turn that is up to `patience` ahead.
#[derive(Debug)]
#[cfg_attr(feature = "fleet", derive(serde::Serialize))]
struct Want {
    cost: u64,
    calls: u64,
    number: u64,
    patience: u64,
    is_low: bool,
}

#[derive(Debug)]
#[cfg_attr(feature = "fleet", derive(serde::Deserialize))]
pub(crate) struct Answer {
    pub(crate) was_lost: bool,
    limit: u64,
    left: u64,
    /// A cost, and the wait for it.
    shortages: [(u64, u64); 2],
    /// The wait for any of the rate, if no call were in line.
    spent_for: u64,
    /// Those waits end early if another replica gives back its draw. The replica asks again after this long, before a
    /// permit could take their end for room.
    recheck: Option<u64>,
    gives_way: bool,
    /// What is added to the draw, and how much of that is for low-priority calls.
    granted: u64,
    for_low: u64,
    /// So many waiters from the front are granted or have a place. Those that had no number get this one.
    accepted: usize,
    number: u64,
    /// The cost of the waiters that have a place, and the wait of the first that was granted nothing.
    placed: u64,
    turn: u64,
    /// How soon the replica should ask again for those waiters. If it is much later, they lose their places.
    renewal: u64,
}

/// What a share remembers of its earlier requests.
#[derive(Debug)]
pub(super) struct History {
    /// Tells this share from an earlier one for the same key, which was evicted with its total.
    life: u32,
    requested: Moment,
    pub(super) answered: Moment,
    /// About what was spent in the last `AHEAD`.
    recent: [f64; 2],
    is_drawing_ahead: bool,
    leeway: Duration,
    /// The waiters of the latest request that had no number, each with how many were before it.
    unnumbered: Vec<(usize, Place)>,
    /// The cost of waiters that has been reported as demand, and must not be again when they spend it.
    announced: u64,
}

impl Default for History {
    fn default() -> Self {
        Self {
            life: fastrand::u32(..),
            requested: Moment::LONG_AGO,
            answered: Moment::LONG_AGO,
            recent: [0.0; 2],
            is_drawing_ahead: false,
            leeway: Duration::ZERO,
            unnumbered: Vec::new(),
            announced: 0,
        }
    }
}

/// The time that a waiting call is allowed for taking its draw. If it takes longer, the store is told.
fn leeway(period: Duration) -> Duration {
    (period / 128).min(Duration::from_millis(50))
}

/// How long a draw can be used.
fn lifetime(period: Duration, longest: Duration) -> Duration {
    (period / 4).clamp(Duration::from_millis(20), longest)
}

fn millis(time: Duration) -> u64 {
    time.as_nanos().div_ceil(1_000_000).min(1 << 48) as u64
}

impl Share {
    /// The request that is due, if any. `waiting` is the cost of the whole line.
    pub(crate) fn request(
        &mut self,
        waiters: impl Iterator<Item = Applicant>,
        waiting: u64,
        has_max_wait: bool,
        now: Moment,
    ) -> Option<Request> {
        // A second request would not count the grant of the first, and so would give it back.
        self.due.take_if(|due| *due <= now && !self.is_asking)?;
        if !std::mem::take(&mut self.has_to_tell) && self.held.amount == 0 {
            return None;
        }
        self.is_asking = true;
        self.held.amount = self.held(false, now);
        self.places.told = waiting;
        let is_drawing = now >= self.doubted_until;
        let wants = self.wants(waiters.filter(|it| is_drawing && it.needs.cost > 0), now);
        let wanted = wants.iter().filter(|it| !it.is_low).map(|it| it.cost * it.calls).sum();
        let (period, spent_unannounced) =
            (self.rate.1, self.taken[0].saturating_sub(self.history.announced));
        let announced = self.history.announced.saturating_sub(self.taken[0]);
        self.history.announced = announced.max(wanted);
        let is_busy = now < self.spending.falls_to(0, AHEAD);
        let ahead = self.ahead(now).map(|it| if is_drawing && is_busy { it } else { 0 });
        self.history.is_drawing_ahead = ahead != [0; 2];
        // A draw that may be spent at any time is recorded for the last moment, and put right by a further request.
        let may_have_spare = self.history.is_drawing_ahead || self.held.amount > 0;
        self.history.leeway =
            if may_have_spare { lifetime(period, PATIENCE) } else { leeway(period) };
        self.has_to_tell = may_have_spare;
        Some(Request {
            calls: self.rate.0,
            millis: millis(period),
            total: self.total,
            life: self.history.life,
            spent: self.spending.by_age(period, now),
            held: self.held.amount,
            is_known: now < self.history.answered.plus(period).plus(RESTORING),
            cost: wants.last().map_or(self.cost.max(1), |it| it.cost),
            wants,
            ahead,
            demand: spent_unannounced + self.history.announced - announced,
            credit: self.on_credit.iter().sum(),
            unpaced: std::mem::take(&mut self.on_credit)[1],
            has_max_wait,
            leeway: millis(self.history.leeway),
            refused: self.refused,
            delayed: self.delayed,
        })
    }

    /// Lists the waiters that what is held does not cover, and gives up a remainder that is of no use to them.
    fn wants(&mut self, waiters: impl Iterator<Item = Applicant>, now: Moment) -> Vec<Want> {
        self.held.for_low = self.held(true, now);
        let (mut spare, mut for_low) = (self.held.amount, self.held.for_low);
        let mut wants: Vec<Want> = Vec::new();
        let mut listed = 0;
        for Applicant { place, number, needs: Needs { cost, is_low, .. }, patience } in waiters {
            if wants.is_empty() && cost <= spare && (!is_low || cost <= for_low) {
                spare -= cost;
                for_low -= if is_low { cost } else { 0 };
                continue;
            }
            let patience = if number > 0 { 0 } else { millis(patience) };
            let is_alike = |it: &&mut Want| {
                (it.cost, it.number, it.is_low || is_low) == (cost, number, false)
                    && it.patience.abs_diff(patience) <= patience / 32
            };
            if let Some(want) = wants.last_mut().filter(is_alike) {
                want.calls += 1;
                want.patience = want.patience.max(patience);
            } else if wants.len() < MOST_WANTS {
                wants.push(Want { cost, calls: 1, number, patience, is_low });
            } else {
                break;
            }
            self.history.unnumbered.extend(place.filter(|_| number == 0).map(|it| (listed, it)));
            listed += 1;
        }
        // A remainder that is too small for the next waiter could keep the store from granting that waiter's cost.
        if wants.first().is_some_and(|it| !it.is_low) {
            self.held.amount -= spare;
        }
        wants
    }

    /// How much more to draw ahead, in whole calls.
    fn ahead(&mut self, now: Moment) -> [u64; 2] {
        let elapsed = now.since(std::mem::replace(&mut self.history.requested, now));
        let fading = AHEAD.div_duration_f64(AHEAD.saturating_add(elapsed));
        // What one replica holds is kept from the others. So as the rate runs short, a replica holds no more than it
        // uses in a hundredth of the period.
        let least = (self.rate.1 / 100).div_duration_f64(AHEAD);
        let scale = (4.0 * self.left as f64 / self.limit as f64).max(least).min(1.0);
        let (taken, cost) = (std::mem::take(&mut self.taken), self.cost.max(1));
        let for_low = self.held(true, now);
        let held = [self.held(false, now) - for_low, for_low];
        [0, 1].map(|it| {
            let recent = &mut self.history.recent[it];
            *recent = (*recent + taken[it] as f64) * fading;
            ((*recent * scale) as u64).saturating_sub(held[it]) / cost * cost
        })
    }

    /// Ends the request that is under way, with `None` if no answer is coming. Returns the waiters that get a number.
    pub(crate) fn take_answer(
        &mut self,
        answer: Option<&Answer>,
        now: Moment,
    ) -> Vec<(Place, u64)> {
        self.is_asking = false;
        let unnumbered = std::mem::take(&mut self.history.unnumbered);
        let Some(answer) = answer else {
            self.due = None;
            self.needed = None;
            self.has_to_tell = true;
            self.places.cost = 0;
            return Vec::new();
        };
        // A call that came while the request was under way has had no answer yet.
        self.needed.take_if(|it| *it <= self.history.requested || now >= it.plus(PATIENCE));
        self.learn(answer, now);
        let placed = unnumbered.into_iter().filter(|it| it.0 < answer.accepted);
        placed.map(|it| (it.1, answer.number)).collect()
    }

    fn learn(&mut self, answer: &Answer, now: Moment) {
        // A call on another thread may have read the clock before `now`, and must not take no wait for a short one.
        let after = |wait: u64| match wait {
            0 => Moment::LONG_AGO,
            _ => now.plus(Duration::from_millis(wait)),
        };
        let period = self.rate.1;
        self.is_news |= self.due.is_some_and(|due| due <= now);
        self.history.answered = now;
        if answer.was_lost {
            self.shortages = Default::default();
            self.doubted_until = now.plus(RESTORING.min(period));
        }
        if now >= self.doubted_until {
            self.limit = answer.limit.max(1);
            self.left = answer.left;
            self.spent_until = after(answer.spent_for);
            self.shortages = answer.shortages.map(|(cost, it)| Shortage { cost, until: after(it) });
        }
        self.gives_way = answer.gives_way;
        let held = self.held.amount + answer.granted;
        let is_for_waiters = answer.granted > 0 && !self.history.is_drawing_ahead;
        let longest = if is_for_waiters { KEPT_FOR_WAITERS } else { PATIENCE };
        self.held = Draw {
            amount: held,
            for_low: self.held.for_low + answer.for_low,
            until: now.plus(lifetime(period, longest)),
            recorded: now.plus(self.history.leeway),
            final_total: self.total + held,
        };
        self.places = Places {
            cost: answer.placed,
            turn: after(answer.turn),
            renewal: after(answer.renewal),
            told: self.places.told.saturating_sub(answer.granted),
        };
        let is_busy = self.history.is_drawing_ahead && held > 0;
        self.draws_again_at = if is_busy { self.held.final_total - held / 4 } else { u64::MAX };
        if held > 0 {
            self.look_by(self.held.until);
        }
        if let Some(wait) = answer.recheck {
            self.ask_by(after(wait));
        }
    }

    /// Whether the store should be told again what this replica has spent. A `routine` reminder is left out if the
    /// store has heard lately.
    pub(crate) fn should_remind(&self, routine: bool, now: Moment) -> bool {
        let is_fresh = now < self.history.answered.plus(REMINDER.max(self.rate.1 / 16));
        now < self.spending.falls_to(0, self.rate.1) && !(routine && is_fresh)
    }

    /// Has the store given back the draw at once.
    pub(crate) fn settle(&mut self, now: Moment) {
        self.held.amount = 0;
        self.taken = [0; 2];
        self.history.recent = [0.0; 2];
        self.ask_by(now);
    }
}
