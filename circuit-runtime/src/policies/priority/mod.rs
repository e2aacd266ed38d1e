//! Low-priority calls use what the other calls leave spare, in the manner of LEDBAT (RFC 6817).
//!
//! A breaker has this state only from its first low-priority call on. Each rule names the code that holds it, the
//! situation that needs it, and a test that fails without it.
//!
//! 1. **With no other call for a minute, or only rare ones, there is no limit** (`Others`). A batch runs at night,
//!    beside a health check. Test: `a_health_check_does_not_slow_a_batch`.
//! 2. **Otherwise they pass a limit on calls in flight, which slow or failed other calls cut** (`Limit`). A batch
//!    fills a pool that people use. Test: `people_keep_their_times_and_the_batch_uses_what_is_spare`.
//! 3. **The limit grows quickly to the level that last proved too high, and gently beyond it** (`Limit`). Each
//!    step too far delays people. Test: `it_grows_quickly_to_the_last_level_and_then_gently`.
//! 4. **It also grows while no other call comes** (`Priority::advance`). People come in bursts, and nothing steers
//!    between them. Test: `the_limit_grows_in_the_gaps_between_the_other_calls`.
//! 5. **What is slow is learned only where the batch cannot be the cause** (`Baseline`, `Load`). Otherwise its queue
//!    would pass for the normal state. Test: `times_at_the_limit_do_not_raise_it_until_the_batch_has_withdrawn`.
//! 6. **A batch that was there first keeps what it has, unless it may have built a queue** (`Priority::impose_a_limit`).
//!    Free traffic on a healthy server must not be refused, but a pool of workers has to step aside.
//!    Tests: `a_healthy_server_refuses_no_free_traffic`, `a_pool_that_began_with_the_other_calls_starts_again_at_one`.
//! 7. **Cuts that an outage has caused are taken back** (`Limit::take_back_the_cuts`, `Limit::start_again`). The batch
//!    was not at fault. Test: `the_limit_grows_back_quickly_after_an_outage_too_short_to_open_the_breaker`.
//! 8. **Under a stated limit they leave a [`reserve`], and under a rate they are spread over the period.** A batch
//!    would spend a minute's quota in a second. Test: `a_batch_leaves_room_under_a_rate_and_under_slots_that_keys_share`.
//! 9. **While the breaker recovers, they get only the room that no other call claims** (`Priority::stands_aside`).
//!    Test: `they_are_trials_only_once_the_others_have_gone`.
//! 10. **If they all fail, they slow themselves to two a second** (`Low::stalled_until`). The breaker never sees their
//!     outcomes. Test: `their_own_failures_and_hangs_open_nothing_but_slow_them_down`.

mod baseline;
mod limit;
mod reserve;
#[cfg(test)]
mod tests;
mod traffic;

use std::time::Duration;

use super::breaker::Machine;
use super::grade::Grade;
use super::measure::Successes;
use super::queue::{Needs, WaitsFor};
use super::rate::RateLimiter;
use crate::base::time::{Moment, Span};
use baseline::{Baseline, Load};
use limit::{Limit, Times};
use traffic::{Low, Others};

/// When no call of normal priority has been seen for this long, low-priority calls stop giving way.
pub(super) const ABSENCE: Duration = Duration::from_secs(60);
/// If giving way has not helped for this long, the other calls are slow for some other reason.
const GIVING_WAY: Duration = Duration::from_secs(20);
/// While the breaker recovers, low-priority calls get only the room that no other call claims in this time.
const UNCLAIMED: Duration = Duration::from_secs(3);
/// This many errors in a row are an outage, even if it is too short to open the breaker.
const AN_OUTAGE: u32 = 8;
/// The other calls have left a gap when none has come for this many usual gaps, and for `SHORTEST_GAP`.
const GAPS: f32 = 8.0;
const SHORTEST_GAP: Duration = Duration::from_secs(1);
/// A wait for low-priority calls to end lasts at least this many times as long as they usually take.
const TO_END: f32 = 4.0;
/// A waiter asks again after this long, as time alone can raise the limit.
pub(super) const ASK_AGAIN: Duration = Duration::from_millis(50);
/// Under a rate, low-priority calls may run ahead of their pace by the period divided by this.
const BURST: u32 = 10;

/// What an attempt is to this policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rank {
    /// Nothing: no call had been of low priority when it began, or it is nested in one that counts for it.
    #[default]
    Untracked,
    Normal,
    Low,
}

/// What the status page and the metrics show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub(crate) limit: Option<f32>,
    pub(crate) refused: u64,
    pub(crate) delayed: u64,
}

#[derive(Debug)]
pub(crate) struct Priority {
    others: Others,
    low: Low,
    baseline: Baseline,
    /// The baseline was learned while low-priority calls ran with no limit, so it may include a delay that they
    /// caused.
    is_baseline_in_doubt: bool,
    /// `None` while low-priority calls have no limit.
    limit: Option<Limit>,
    /// They have reached the limit during the baseline's present block.
    has_been_reached: bool,
    /// The baseline hears only of calls that began after this, when the batch was down to its limit.
    learns_from: Moment,
    /// No low-priority call begins before this, while the limit is below one.
    rests_until: Moment,
    /// When the next one is due under a rate limit.
    paced_until: Moment,
    /// The other calls that have failed with an error since one last succeeded.
    errors_in_a_row: u32,
    /// Since when the other calls have ended in nothing but rejections, which cannot steer the limit.
    only_rejected_since: Option<Moment>,
    refused: u64,
    delayed: u64,
}

/// Events.
impl Priority {
    /// Starts from what the breaker has learned of the calls so far.
    pub(crate) fn new(breaker: &Machine, now: Moment) -> Self {
        let baseline = Baseline::from_history(breaker.recent_times(), breaker.ratios()[0] as f32);
        let mut priority = Self {
            others: Others::so_far(breaker, now),
            low: Low::default(),
            baseline,
            is_baseline_in_doubt: false,
            limit: None,
            has_been_reached: false,
            learns_from: Moment::LONG_AGO,
            rests_until: now,
            paced_until: now,
            errors_in_a_row: 0,
            only_rejected_since: None,
            refused: 0,
            delayed: 0,
        };
        priority.limit = (priority.are_others_here(now) && priority.baseline.is_known())
            .then(|| Limit::new(now));
        priority
    }

    /// Applies the passing of time, before a low-priority call is considered.
    pub(crate) fn advance(&mut self, now: Moment) {
        if !self.are_others_here(now) || self.others.are_rare() {
            self.limit = None;
        }
        let Some(limit) = &mut self.limit else { return };
        limit.start_beside(self.others.running, self.low.running);
        let gap =
            (GAPS * self.others.gap.get().unwrap_or_default()).max(SHORTEST_GAP.as_secs_f32());
        let opposed = self.only_rejected_since.unwrap_or(self.others.seen).max(limit.round());
        if self.others.running == 0 && now.span_since(opposed).roughly() >= gap {
            limit.grow_unopposed(self.low.wanted(), now);
        }
    }

    /// One of the other calls asks for admission, whether or not it will get it.
    pub(crate) fn note_other(&mut self, needs: Needs, breaker: &Machine, now: Moment) {
        self.others.latest_gap = now.span_since(self.others.came).roughly();
        if self.are_others_here(now) {
            self.others.gap.add(self.others.latest_gap);
        }
        self.others.cost.add(needs.cost as f32);
        self.others.can_wait =
            needs.waits_for == WaitsFor::Outage || breaker.config().max_wait().is_some();
        self.others.came = now;
        self.others.seen = now;
        // A ramp follows overload, which low-priority calls may have caused, so their limit starts afresh. Any
        // other outage is not their fault, so the cuts that it caused are taken back.
        if breaker.is_ramping() && breaker.holds_calls_back() {
            self.limit = Some(Limit::new(now));
        } else if let Some(limit) = self.limit.as_mut().filter(|_| breaker.holds_calls_back()) {
            limit.take_back_the_cuts(now);
        }
        self.impose_a_limit(false, now);
    }

    /// A low-priority call asks for admission. `patience` is how long it would wait.
    pub(crate) fn note_low(&mut self, patience: Option<Span>, now: Moment) {
        self.low.waits = patience >= Some(Span::new(ABSENCE));
        self.advance(now);
        if self.are_others_here(now) {
            self.impose_a_limit(false, now);
        }
    }

    /// Gives low-priority calls a limit when other calls appear beside them (rule 6). `is_crowded`
    /// says that one of the other calls has gone unanswered.
    fn impose_a_limit(&mut self, is_crowded: bool, now: Moment) {
        let is_misled = self.is_baseline_in_doubt && self.low.are_a_pool();
        if self.limit.is_some() && !is_misled || self.others.are_rare() {
            return;
        }
        let has_a_queue = self.low.running > 0 && (is_crowded || self.low.are_a_pool());
        if is_misled || has_a_queue && !self.baseline.is_known() {
            self.baseline = Baseline::default();
            self.is_baseline_in_doubt = false;
            self.limit = Some(Limit::of(limit::FIRST, now));
        } else if has_a_queue || self.low.waits {
            self.limit = Some(Limit::new(now));
        } else if self.baseline.is_known() {
            self.limit = Some(Limit::of(self.low.wanted(), now));
        } else {
            self.is_baseline_in_doubt |= self.low.running > 0;
        }
    }

    pub(crate) fn begin(
        &mut self,
        rank: Rank,
        cost: u64,
        rate: Option<(u32, Duration)>,
        now: Moment,
    ) {
        match rank {
            Rank::Untracked => {}
            Rank::Normal => self.others.running += 1,
            Rank::Low => {
                self.low.begin(now);
                let is_reached =
                    self.limit.as_ref().is_some_and(|it| it.is_reached_by(self.low.running));
                self.has_been_reached |= is_reached;
                // Once the limit is reached, any low-priority calls look like a pool of workers. That is then no
                // reason to doubt the baseline.
                self.is_baseline_in_doubt &= !is_reached;
                if let Some((calls, period)) = rate.filter(|_| self.are_others_here(now)) {
                    let spare = (calls as f32 - self.others_cost(period, now)).max(1.0);
                    let step = period.mul_f32((cost as f32 / spare).min(1.0));
                    self.paced_until = self.paced_until.max(now).plus(step);
                }
            }
        }
    }

    /// For a stream, `took` is the time that it took to open.
    #[inline(never)]
    pub(crate) fn end(&mut self, rank: Rank, stamp: Moment, grade: Grade, took: Span, now: Moment) {
        if rank == Rank::Low {
            self.end_low(stamp, grade, took, now);
        } else {
            self.others.running -= 1;
            self.others.seen = now;
            self.others.time.add(now.span_since(stamp).roughly());
            self.end_other(stamp, grade, took, now);
        }
    }

    fn end_low(&mut self, stamp: Moment, grade: Grade, took: Span, now: Moment) {
        if self.limit.as_ref().is_some_and(|it| it.is_reached_by(self.low.running - 1)) {
            self.learns_from = now;
        }
        self.low.running -= 1;
        if grade.is_an_answer() {
            self.low.note_answer(stamp, (grade == Grade::Success).then_some(took), now);
        } else if grade.is_a_failure() {
            self.low.note_failure(stamp, now);
        }
        if let Some(share) =
            self.limit.as_ref().map(Limit::calls).filter(|it| *it < 1.0 && self.low.running == 0)
        {
            self.rests_until = now.plus(now.since(stamp).min(ABSENCE).mul_f32(1.0 / share - 1.0));
        }
    }

    fn end_other(&mut self, stamp: Moment, grade: Grade, took: Span, now: Moment) {
        // A rejection is often instant, however crowded the dependency is.
        self.only_rejected_since =
            self.only_rejected_since.or(Some(now)).filter(|_| grade == Grade::Rejection);
        if grade != Grade::Success && !grade.is_a_failure() {
            return;
        }
        let took = grade.is_an_answer().then_some(took);
        let errors = std::mem::take(&mut self.errors_in_a_row);
        if grade == Grade::Error {
            self.errors_in_a_row = errors.saturating_add(1);
        } else if took.is_some() && errors >= AN_OUTAGE {
            if let Some(limit) = &mut self.limit {
                limit.start_again();
            }
            self.rests_until = now;
        }
        self.impose_a_limit(matches!(grade, Grade::TimedOut | Grade::GaveUp), now);
        // While more low-priority calls are running than the limit allows, the baseline learns nothing. But they
        // may be streams that never end, so it waits for them for only so long.
        let is_over = self.limit.as_ref().is_some_and(|it| {
            it.is_reached_by(self.low.running.saturating_sub(1))
                && !self.has_waited_for_low_calls(it.round(), ABSENCE, now)
        });
        if stamp >= self.learns_from && !is_over && self.baseline.learn(took, self.load(now), now) {
            self.has_been_reached = self
                .limit
                .as_ref()
                .is_some_and(|it| it.calls() < 1.0 || it.is_reached_by(self.low.running));
        }
        let Some(limit) =
            self.limit.as_mut().filter(|it| stamp >= it.round() && self.baseline.is_known())
        else {
            return;
        };
        limit.weigh(self.baseline.evidence(took), self.low.running, now);
        let times = Times { others: self.baseline.slow_after(), low: self.low.time() };
        if limit.is_round_calm(times, now) {
            limit.grow(times, self.low.wanted(), now);
        }
    }

    /// The server has throttled a low-priority call that began at `stamp`. The other calls share that quota, so the
    /// limit is cut before they meet it too.
    pub(crate) fn note_throttling(&mut self, stamp: Moment, now: Moment) {
        if let Some(limit) = self.limit.as_mut().filter(|it| stamp >= it.round()) {
            limit.weigh(f32::INFINITY, self.low.running, now);
        }
    }

    /// A low-priority call has joined the queue, or has been refused to make way for the others.
    pub(crate) fn note_held_back(&mut self, has_to_wait: bool) {
        *if has_to_wait { &mut self.delayed } else { &mut self.refused } += 1;
    }
}

/// Questions.
impl Priority {
    pub(crate) fn are_others_here(&self, now: Moment) -> bool {
        now < self.others.seen.plus(ABSENCE)
    }

    /// Whether low-priority calls should leave a recovering breaker's room to the other calls. They do until
    /// `UNCLAIMED` has passed with no other call, counted from `since` at the earliest, which is when the breaker
    /// entered its state.
    pub(crate) fn stands_aside(&self, since: Moment, now: Moment) -> bool {
        self.are_others_here(now) && now < self.others.came.max(since).plus(UNCLAIMED)
    }

    pub(crate) fn is_stalled(&self, now: Moment) -> bool {
        self.low.stalled_until(now).is_some()
    }

    /// The successes of low-priority calls.
    pub(crate) fn successes(&self) -> &Successes {
        &self.low.successes
    }

    pub(crate) fn report(&self, now: Moment) -> Report {
        let limit = self.limit.as_ref().filter(|_| self.are_others_here(now)).map(Limit::calls);
        Report { limit, refused: self.refused, delayed: self.delayed }
    }

    /// How long a low-priority call should wait before it asks again, if its own limit holds it back. `ahead` is
    /// how many low-priority waiters go first.
    pub(crate) fn wait_at_the_limit(&self, ahead: u32, now: Moment) -> Option<Span> {
        let running = self.low.running + ahead;
        let limit = self.limit.as_ref();
        let is_full =
            limit.is_some_and(|it| it.is_reached_by(running)) || ahead > 0 && self.is_stalled(now);
        let rests = limit.is_some_and(|it| it.calls() < 1.0) && now < self.rests_until;
        let stalled = self.low.stalled_until(now).and_then(|until| now.until(until));
        stalled.or((is_full || rests).then_some(Span::new(ASK_AGAIN)))
    }

    /// How many of `limit` slots low-priority calls have to leave free. While the other calls need under half of
    /// the slots on average, at least one slot stays open to low-priority calls.
    pub(crate) fn slots_to_leave(&self, limit: u32, now: Moment) -> u32 {
        let rate = self.others.rate(now);
        let demand = rate * self.others.time.get().unwrap_or_default();
        let low_rate = Some(self.low.time())
            .filter(|it| *it > 0.0)
            .map_or(0.0, |it| self.low.running as f32 / it);
        let places = reserve::places(
            demand,
            self.others.running as f32,
            rate / (rate + low_rate),
            self.others.can_wait,
        );
        let most = if demand < limit as f32 / 2.0 { limit - 1 } else { limit };
        most.min(places as u32)
    }

    /// When to ask again, if a call of this cost is not due under the rate, or would eat into the reserve.
    pub(crate) fn wait_at_the_rate(
        &self,
        rate: &RateLimiter,
        ahead: u64,
        cost: u64,
        now: Moment,
    ) -> Option<Span> {
        let (calls, period) = rate.allowance(now);
        let (needed, each) =
            (self.others_cost(period, now), self.others.cost.get().unwrap_or(1.0).max(1.0));
        let places = reserve::places(
            needed / each,
            needed / each,
            needed / calls.max(1) as f32,
            self.others.can_wait,
        );
        let reserve = ((places * each) as u64).min(u64::from(calls).saturating_sub(cost));
        let early = now.until(self.paced_until.minus(period / BURST));
        early.or_else(|| rate.check(ahead.saturating_add(reserve), cost, now).err().flatten())
    }

    /// What the other calls take from a rate in one `period`.
    fn others_cost(&self, period: Duration, now: Moment) -> f32 {
        self.others.rate(now) * period.as_secs_f32() * self.others.cost.get().unwrap_or(1.0)
    }

    fn load(&self, now: Moment) -> Load {
        match self.limit.as_ref().and_then(Limit::is_at_the_bottom_since) {
            Some(since) if self.has_waited_for_low_calls(since, GIVING_WAY, now) => Load::Withdrawn,
            _ if self.has_been_reached => Load::AtTheLimit,
            _ => Load::Light,
        }
    }

    /// Whether the low-priority calls that were running `since` then have had time to end, and `least` has passed.
    fn has_waited_for_low_calls(&self, since: Moment, least: Duration, now: Moment) -> bool {
        now.span_since(since).roughly() >= least.as_secs_f32().max(TO_END * self.low.time())
    }
}
