//! How many low-priority calls may be in flight. It is steered as TCP's congestion window is.
//!
//! Each of the other calls adds evidence that the dependency is crowded, or takes some away. Enough
//! evidence cuts the limit by a quarter. A calm round with none raises it: quickly up to the level that
//! last proved too high, and from there on gently.

use std::time::Duration;

use crate::base::time::Moment;

/// The limit starts at one call. Each replica has a limit of its own, and their first limits together must not fill
/// a small dependency.
pub(super) const FIRST: f32 = 1.0;
/// The first limit is also at least this share of the other calls in flight. Where calls take 20 s, so does
/// each round, and growing from one to hundreds would take minutes.
const FIRST_SHARE: f32 = 0.25;
/// A limit below one is the share of the time for which one call may run. Replicas that each ran one
/// call all the time could still fill a small dependency between them.
const LOWEST: f32 = 1.0 / 8.0;
/// The evidence at which the limit is cut. That takes 16 slow calls in a row, which is unlikely to happen by chance.
const ENOUGH_EVIDENCE: f32 = 48.0;
const CUT: f32 = 0.75;
/// After a cut, quick growth stops at this fraction of the limit that proved too high. Each further cut in a row
/// lowers that level a little.
const SAFE_SHARE: f32 = 0.88;
const QUICK_GROWTH: f32 = 1.4;
const BOLD_GROWTH: f32 = 2.0;
/// The gentle growth is this much in the first round, twice this in the second, and so on.
const GENTLE_GROWTH: f32 = 0.009;
/// Where low-priority calls are the slower ones, a round lasts this many times as long as a slow other call.
const LONG_ROUND: f32 = 2.5;
/// A round has this many outcomes. Where calls are few, two outcomes and a second will do.
const ROUND: u32 = 12;
const SLOW_ROUND: Duration = Duration::from_secs(1);

/// How long calls take, in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Times {
    /// After this, one of the other calls is slow.
    pub(super) others: f32,
    pub(super) low: f32,
}

impl Times {
    /// Whether low-priority calls take no longer than the other calls. If so, the limit can grow more boldly, since
    /// any calls too many will soon have ended.
    fn are_alike(self) -> bool {
        self.low > 0.0 && self.low <= self.others
    }

    fn growth(self) -> f32 {
        if self.are_alike() { BOLD_GROWTH } else { QUICK_GROWTH }
    }

    /// The least time in which a queue would show.
    fn of_a_round(self) -> f32 {
        self.others * if self.are_alike() { 1.0 } else { LONG_ROUND }
    }
}

#[derive(Debug)]
pub(super) struct Limit {
    calls: f32,
    /// Where the quick growth ends. It is infinite until the first cut.
    safe: f32,
    /// No round has ended yet.
    is_first: bool,
    evidence: f32,
    /// When this round began, and the outcomes of calls that began since then.
    round: Moment,
    outcomes: u32,
    gentle_rounds: f32,
    cuts: Option<Cuts>,
}

/// Cuts that no growth has followed yet: when they began, and what the limit was before.
#[derive(Clone, Copy, Debug)]
struct Cuts {
    since: Moment,
    calls: f32,
    safe: f32,
}

impl Limit {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            calls: FIRST,
            safe: f32::INFINITY,
            is_first: true,
            evidence: 0.0,
            round: now,
            outcomes: 0,
            gentle_rounds: 0.0,
            cuts: None,
        }
    }

    /// A limit that starts at just these `calls`, however many other calls are in flight.
    pub(super) fn of(calls: f32, now: Moment) -> Self {
        Self { calls, is_first: false, ..Self::new(now) }
    }

    pub(super) fn calls(&self) -> f32 {
        self.calls
    }

    pub(super) fn is_reached_by(&self, running: u32) -> bool {
        running >= (self.calls as u32).max(1)
    }

    pub(super) fn round(&self) -> Moment {
        self.round
    }

    /// Raises the first limit for the `others` that are in flight, unless something hints at a queue.
    pub(super) fn start_beside(&mut self, others: u32, running: u32) {
        if self.is_first && self.evidence == 0.0 && running as f32 <= self.calls {
            self.calls = self.calls.max(others as f32 * FIRST_SHARE);
        }
    }

    /// Since when cuts have brought no relief, if they have come down to one call.
    pub(super) fn is_at_the_bottom_since(&self) -> Option<Moment> {
        self.cuts.map(|it| it.since).filter(|_| self.calls <= 1.0)
    }

    /// Takes the `evidence` of a call that began in this round, and cuts the limit if there is enough.
    pub(super) fn weigh(&mut self, evidence: f32, running: u32, now: Moment) {
        self.evidence = (self.evidence + evidence).max(0.0);
        self.outcomes = self.outcomes.saturating_add(1);
        if self.evidence < ENOUGH_EVIDENCE {
            return;
        }
        let is_first_cut = self.cuts.is_none();
        self.is_first = false;
        self.cuts.get_or_insert(Cuts { since: now, calls: self.calls, safe: self.safe });
        // The last cut takes effect only as calls end, and is not repeated before then.
        if running as f32 <= self.calls.max(1.0) {
            let level = self.calls.min(running.max(1) as f32);
            self.safe =
                if is_first_cut { level * SAFE_SHARE } else { self.safe * SAFE_SHARE.sqrt() };
            self.calls = (level * CUT).max(LOWEST);
        }
        self.gentle_rounds = 0.0;
        self.begin_round(now);
    }

    /// Whether this round has lasted long enough with no sign of crowding, so that the limit may grow. At or above
    /// the safe level, the round also lasts about as long as it takes for some low-priority call to end, since one
    /// call too many would delay the other calls for that long.
    pub(super) fn is_round_calm(&self, times: Times, now: Moment) -> bool {
        let for_an_end = if self.calls < self.safe { 0.0 } else { times.low / self.calls.max(1.0) };
        let lasted = now.since(self.round);
        (self.outcomes >= ROUND || self.outcomes >= 2 && lasted >= SLOW_ROUND)
            && self.evidence == 0.0
            && lasted.as_secs_f32() >= for_an_end.max(times.of_a_round())
    }

    /// Ends a calm round, and raises the limit. The limit is capped at `wanted`, even if that lowers it, so that it
    /// does not run far ahead of what low-priority calls use.
    pub(super) fn grow(&mut self, times: Times, wanted: f32, now: Moment) {
        let grown = if self.calls < self.safe {
            (self.calls * times.growth()).min(self.safe)
        } else {
            self.gentle_rounds += 1.0;
            self.calls * QUICK_GROWTH.min(1.0 + GENTLE_GROWTH * self.gentle_rounds)
        };
        self.end_round(grown, wanted, now);
    }

    fn end_round(&mut self, grown: f32, wanted: f32, now: Moment) {
        self.calls = grown.min(wanted).max(LOWEST);
        self.is_first = false;
        self.cuts = None;
        self.begin_round(now);
    }

    fn begin_round(&mut self, now: Moment) {
        self.round = now;
        self.evidence = 0.0;
        self.outcomes = 0;
    }

    /// Follows a time in which none of the other calls came, so the old safe level no longer holds.
    pub(super) fn grow_unopposed(&mut self, wanted: f32, now: Moment) {
        self.safe = f32::INFINITY;
        self.end_round(self.calls.max(1.0) * BOLD_GROWTH, wanted, now);
    }

    /// Every call has been failing, and now one has succeeded. The cuts of that time found no safe level, so
    /// the limit grows quickly again, to a little under what it was.
    pub(super) fn start_again(&mut self) {
        if let Some(Cuts { calls, .. }) = self.cuts {
            self.calls = self.calls.max(FIRST.min(calls));
            self.safe = calls * SAFE_SHARE;
        }
        self.evidence = 0.0;
    }

    /// The trouble behind the latest cuts has proved to be an outage.
    pub(super) fn take_back_the_cuts(&mut self, now: Moment) {
        if let Some(Cuts { calls, safe, .. }) = self.cuts.take() {
            self.calls = calls;
            self.safe = safe;
        }
        self.begin_round(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    const SLOWER: Times = Times { others: 0.1, low: 1.0 };

    fn cut(limit: &mut Limit) {
        limit.weigh(ENOUGH_EVIDENCE, limit.calls as u32, at(0));
    }

    #[test]
    fn it_grows_quickly_to_the_last_level_and_then_gently() {
        let mut limit = Limit::of(100.0, at(0));
        cut(&mut limit);
        assert_eq!(limit.calls(), 75.0);
        let grown = [(); 4].map(|()| {
            limit.grow(SLOWER, f32::INFINITY, at(0));
            limit.calls().round()
        });
        assert_eq!(grown, [88.0, 89.0, 90.0, 93.0]);
    }

    #[test]
    fn a_cut_is_not_repeated_before_it_has_taken_effect() {
        let mut limit = Limit::of(100.0, at(0));
        for _ in 0..3 {
            limit.weigh(ENOUGH_EVIDENCE, 100, at(0));
        }
        assert_eq!(limit.calls(), 75.0);
    }

    #[test]
    fn cuts_stop_at_an_eighth_and_can_be_taken_back() {
        let mut limit = Limit::of(10.0, at(0));
        (0..50).for_each(|_| cut(&mut limit));
        assert_eq!((limit.calls(), limit.is_at_the_bottom_since()), (LOWEST, Some(at(0))));
        limit.take_back_the_cuts(at(1));
        assert_eq!((limit.calls(), limit.is_at_the_bottom_since()), (10.0, None));
    }
}
