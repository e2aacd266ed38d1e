//! Works out what share to ask for, from this replica's demand and the sums over the others.
//!
//! The division is max-min fair. A replica that wants less than an equal part is *modest*, and gets what it
//! wants. The *hungry* ones split the rest equally. That much is a replica's *claim*. It may also take more, up to
//! its *wish*, out of what nobody claims, and gives that back at its next turn if somebody does.
//!
//! Twenty replicas that share ten calls a minute each have a claim of half a call. Such a replica saves its claim
//! up as credit until that pays for a whole call, a *lump*. So they take turns.
//!
//! A replica that has a call only now and then must already hold a share when the call comes. So it *stands by*: it
//! holds a share that lies unused meanwhile. While other replicas are hungry, it stands by rarely enough that only
//! a small part of the rate is wasted.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::time::Moment;
use crate::policies::rate::share::Use;

/// The longest that a replica stands by at a time, and the share of the rate that all replicas together may waste
/// by standing by.
const STANDING_BY: Duration = Duration::from_secs(5);
const MAY_WASTE: f64 = 0.03;

/// The sums over the other replicas, in the order in which the script keeps them.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Others {
    /// The sum of what each replica holds, which is the greater of its lease and what it has spent.
    _held: f64,
    /// The sum of what each replica holds or claims, whichever is greater.
    spoken_for: f64,
    lumps: f64,
    /// The claims of the modest ones.
    modest: f64,
    /// How many are hungry, and how many have low-priority calls that lack a share.
    hungry: f64,
    hungry_low: f64,
    pub(super) replicas: f64,
}

/// The part of a request to the store that says what the replica wants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(super) struct Wants {
    pub(super) wish: u32,
    claim: u32,
    lump: u32,
    modest: u32,
    hungry: u8,
    hungry_low: u8,
}

#[derive(Debug)]
pub(super) struct Planner {
    /// The claim that has been saved up towards a whole call. It starts full, so that a first call need not wait.
    credit: f64,
    planned: Moment,
    total_spent: u64,
    /// While this replica stands by: until when, and the cost of the call that it keeps a share for.
    stands_by: Option<(Moment, f64)>,
    /// How much this replica has wasted by standing by, beyond its part of `MAY_WASTE`. It does not begin to stand
    /// by again until this is back at zero.
    debt: f64,
}

impl Planner {
    pub(super) fn new(now: Moment) -> Self {
        Self { credit: f64::INFINITY, planned: now, total_spent: 0, stands_by: None, debt: 0.0 }
    }

    pub(super) fn plan(
        &mut self,
        usage: Use,
        (calls, period): (u32, Duration),
        others: Others,
        now: Moment,
    ) -> Wants {
        let (rate, replicas) = (f64::from(calls), others.replicas + 1.0);
        let cost = (usage.largest_cost as f64).clamp(1.0, rate);
        let [demand, low_demand] =
            [0, 1].map(|it| usage.spent[it] as f64 + usage.lacked[it] as f64);
        let is_low_hungry = usage.lacked[1] > 0;
        let hungry_low = others.hungry_low + f64::from(is_low_hungry);
        // Low-priority calls take all of the rate that nobody claims. So while any of them lack a share, ordinary
        // calls claim a margin for the random swings in their demand.
        let demand = demand + if hungry_low > 0.0 { 2.0 * demand.sqrt() } else { 0.0 };

        let level = ((rate - others.modest) / (others.hungry + 1.0)).max(rate / replicas);
        let is_hungry = demand > level;
        let periods = now.since(std::mem::replace(&mut self.planned, now)).div_duration_f64(period);
        self.debt = (self.debt
            + periods * (self.stands_by.map_or(0.0, |it| it.1) - MAY_WASTE * rate / replicas))
            .max(0.0);
        let is_rare = !is_hungry
            && others.hungry > 0.0
            && usage.spent[0] == 0
            && usage.lacked[0] as f64 <= cost;
        self.stands_by.take_if(|it| !is_rare || now >= it.0);
        if is_rare && usage.lacked[0] > 0 && self.debt == 0.0 {
            self.stands_by.get_or_insert((now.plus(STANDING_BY), cost));
        }
        let demand = if is_rare { self.stands_by.map_or(0.0, |it| it.1) } else { demand };
        let is_lump = self.save_up(usage, (level * periods, cost)) && is_hungry && level < cost;
        let in_whole_calls = |amount: f64| (amount.max(0.0) / cost).floor() * cost;
        let claim = match (is_lump, is_hungry) {
            (true, _) => cost,
            (false, true) => in_whole_calls(level.min(rate - others.lumps)),
            (false, false) => demand.min(rate - others.lumps).max(0.0).floor(),
        };

        let spare = (rate - others.modest - claim).max(0.0);
        let wish = if is_hungry {
            claim + cost
        } else if others.hungry > 0.0 {
            claim
        } else if hungry_low > 0.0 {
            claim + if is_low_hungry { (spare / hungry_low).ceil().max(cost) } else { low_demand }
        } else {
            claim + low_demand + (spare / replicas).ceil()
        };
        // A part of a call is of no use here, and would keep another replica from a whole one.
        let unclaimed = wish.min(rate - others.spoken_for);
        let wish = claim.max(if is_hungry || unclaimed < cost {
            in_whole_calls(unclaimed)
        } else {
            unclaimed
        });
        Wants {
            wish: wish as u32,
            claim: claim as u32,
            lump: if is_lump { claim as u32 } else { 0 },
            modest: if is_hungry { 0 } else { claim as u32 },
            hungry: is_hungry.into(),
            hungry_low: is_low_hungry.into(),
        }
    }

    /// Adds `earned` to the credit, and takes off what was spent since the last plan. Returns whether the credit
    /// covers `cost`.
    fn save_up(&mut self, usage: Use, (earned, cost): (f64, f64)) -> bool {
        let spent =
            usage.total.saturating_sub(std::mem::replace(&mut self.total_spent, usage.total));
        self.credit = ((self.credit + earned).min(cost) - spent as f64).max(0.0);
        self.credit >= cost
    }
}
