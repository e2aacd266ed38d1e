//! A limit on calls in flight that finds what a dependency can take, after full load was too much.
//!
//! Outcomes are judged in rounds. A round ends as soon as it looks good, but has to go on looking
//! bad for a while, so that chance alone seldom cuts the limit.

use std::time::Duration;

use super::trip;
use super::window::{Counts, Sample};
use crate::base::time::{Moment, Span};
use crate::options::Config;

const FIRST_LIMIT: u32 = 3;
const SMALLEST_ROUND: u32 = 3;
const SHORTEST_BAD_ROUND: Duration = Duration::from_secs(1);
const BAD_ROUNDS_TO_OPEN: u8 = 3;
/// After a bad round the limit grows by a tenth this many times, and then doubles again.
const CAREFUL_ROUNDS: u8 = 4;
const LEAST_GROWTH: f64 = 0.1;
const CALM: Duration = Duration::from_secs(10);

#[derive(Debug)]
struct Round {
    began: Moment,
    counts: Counts,
    peak_in_flight: u32,
    has_refused: bool,
    fastest: Option<Span>,
    total_time: Duration,
}

impl Round {
    fn new(began: Moment) -> Self {
        let (counts, total_time) = (Counts::default(), Duration::ZERO);
        Self { began, counts, peak_in_flight: 0, has_refused: false, fastest: None, total_time }
    }
}

#[derive(Debug)]
pub(super) struct Ramp {
    /// `None` once it is lifted. Rounds go on for as long as many calls fail.
    pub(super) limit: Option<u32>,
    pub(super) refusals: u64,
    round: Round,
    bad_rounds: u8,
    careful_rounds: u8,
    /// The lowest mean latency of a round.
    best: Option<Span>,
    /// Calls from before this say nothing about the lower limit.
    last_cut: Moment,
    last_refusal: Moment,
    last_unwell: Moment,
}

impl Ramp {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            limit: Some(FIRST_LIMIT),
            refusals: 0,
            round: Round::new(now),
            bad_rounds: 0,
            careful_rounds: 0,
            best: None,
            last_cut: now,
            last_refusal: now,
            last_unwell: now,
        }
    }

    /// Lifts the limit if it has not been needed. Returns when the ramp ended, if it has.
    pub(super) fn advance(&mut self, now: Moment) -> Option<Moment> {
        if now >= self.last_refusal.max(self.last_cut).plus(CALM) {
            self.limit = None;
        }
        let end = self.last_refusal.max(self.last_cut).max(self.last_unwell).plus(CALM);
        (now >= end).then_some(end)
    }

    pub(super) fn has_room(&mut self, in_flight: u32, now: Moment) -> bool {
        let has_room = self.limit.is_none_or(|limit| in_flight < limit);
        self.round.peak_in_flight = self.round.peak_in_flight.max(in_flight + u32::from(has_room));
        if !has_room {
            self.refusals += 1;
            (self.round.has_refused, self.last_refusal) = (true, now);
        }
        has_room
    }

    /// Takes an outcome. Returns the counts of the last round if the breaker has to open.
    pub(super) fn record(
        &mut self,
        config: &Config,
        window: Counts,
        sample: Sample,
        (began, now): (Moment, Moment),
    ) -> Option<Counts> {
        if began < self.last_cut {
            return None;
        }
        let round = &mut self.round;
        round.counts.add(sample, 1);
        if !sample.failed {
            let time = now.since(began);
            round.total_time = round.total_time.saturating_add(time);
            round.fastest =
                Some(round.fastest.map_or(Span::new(time), |it| it.min(Span::new(time))));
        }
        let counts @ Counts { calls, failed, .. } = round.counts;
        let has_enough = calls >= config.min_calls().into();
        if has_enough && trip::is_halfway(config, window) {
            self.last_unwell = now;
        }
        if calls < self.limit.unwrap_or(round.peak_in_flight).max(SMALLEST_ROUND).into() {
            return None;
        }
        if !trip::reaches_a_rate(config, counts) {
            if has_enough || !trip::is_halfway(config, counts) {
                self.end_good_round(now);
            }
        } else if (has_enough || failed == calls) && now >= round.began.plus(SHORTEST_BAD_ROUND) {
            let half = round.peak_in_flight.min(self.limit.unwrap_or(u32::MAX)) / 2;
            self.bad_rounds = self.bad_rounds.saturating_add(1);
            self.careful_rounds = CAREFUL_ROUNDS;
            self.cut(half.max(1), now);
            let is_hopeless = half == 0 || self.bad_rounds >= BAD_ROUNDS_TO_OPEN;
            return (is_hopeless && trip::is_halfway(config, window)).then_some(counts);
        }
        None
    }

    fn end_good_round(&mut self, now: Moment) {
        let Round { counts, has_refused, fastest, total_time, .. } =
            std::mem::replace(&mut self.round, Round::new(now));
        self.bad_rounds = 0;
        let mean = Span::new(total_time.div_f64((counts.calls - counts.failed).max(1) as f64));
        let best = *self.best.insert(self.best.map_or(mean, |best| best.min(mean)));
        let Some(limit) = self.limit.filter(|_| has_refused) else { return };

        // If even the fastest call took twice the best time, calls are queueing. If they still do at
        // the lowest limit, that is how long they take now.
        let fastest = fastest.map_or(Duration::ZERO, Span::duration);
        if fastest > best.duration() * 2 {
            if limit > FIRST_LIMIT {
                return self.cut((limit / 2).max(FIRST_LIMIT), now);
            }
            self.best = Some(mean);
        }
        let headroom =
            2.0 * best.duration().div_duration_f64(fastest.max(Duration::from_nanos(1))) - 1.0;
        let share =
            if self.careful_rounds > 0 { LEAST_GROWTH } else { headroom.clamp(LEAST_GROWTH, 1.0) };
        let growth = (f64::from(limit) * share).ceil() as u32;
        self.careful_rounds = self.careful_rounds.saturating_sub(1);
        self.limit = Some(limit.saturating_add(growth));
    }

    fn cut(&mut self, limit: u32, now: Moment) {
        (self.limit, self.last_cut) = (Some(limit), now);
        self.round = Round::new(now);
    }
}
