//! Further trials, drawn at random from the calls that would be refused.
//!
//! A poller offers the same bad row first in every round, and a flood of bad requests is nearly always first by
//! chance. If only the first call after each wait were a trial, those would keep the breaker open for good. So each
//! other call has a chance too. That chance depends on nothing but how many calls there have been lately, so no order
//! and no timing of the calls can keep the good ones out.

use std::time::Duration;

use crate::base::time::Moment;

/// A call's chance is a *weight* divided by the number of recent calls, which makes about 0.7 times the weight in
/// trials in each wait.
const WEIGHT: f32 = 0.5;
/// If a trial was due for this long before any call came, the calls come in runs, as a poller's do. The first of a run
/// may always be the same bad row, so the others get the weight `AFTER_A_LULL` while failures are quick.
const LULL: Duration = Duration::from_millis(250);
const AFTER_A_LULL: f32 = 2.0;
/// The weight where most calls failed even before the outage, so that most trials will fail after it too.
const AMONG_ERRORS: f32 = 64.0;
/// The most that [`Draws::doubt`] adds to the weight.
const MOST_DOUBT: f32 = 100.0;
const BEST_CHANCE: f32 = 0.5;
/// A loop that stops at its first refusal offers few calls, and never one that comes after a bad row that is refused.
/// So where there are under `FEW` recent calls, one that comes `AT_ONCE` after a quick failure has a far better chance.
const FEW: f32 = 32.0;
const AT_ONCE: Duration = Duration::from_millis(20);
const CHANCE_IN_A_LOOP: f32 = 0.85;
/// Up to this many recent calls are counted one by one. Of more, a sample is enough.
const COUNTED: f32 = 256.0;

#[derive(Debug, Default)]
pub(crate) struct Draws {
    /// The calls that it has turned away lately, as of `counted`. Each wait halves the number.
    calls: f32,
    counted: Moment,
    /// Calls were turned away before the latest trial that was due. Until then it may have had every call there is.
    has_choice: bool,
    /// The latest trial that was due had to wait for a call.
    follows_a_lull: bool,
    expects_errors: bool,
    /// When a trial last ended, unless a call has been counted since, and whether the latest came right after one.
    ended: Moment,
    follows_a_trial: bool,
    /// Extra weight for a breaker that opened on ordinary errors without knowing how often calls succeed. It grows
    /// with the calls before the first trial, and fades as they do.
    doubt: Option<f32>,
}

impl Draws {
    pub(crate) fn expect_errors(&mut self) {
        self.expects_errors = true;
    }

    pub(crate) fn doubt_the_opening(&mut self) {
        self.doubt = Some(0.0);
    }

    /// How many calls each call that is counted stands for. The others may be refused unseen.
    pub(crate) fn sample_size(&self) -> u32 {
        (self.calls / COUNTED).max(1.0) as u32
    }

    /// A trial that had been `due_for` this long has been admitted, after a wait in which this many calls were
    /// `turned_away`. A flood before that wait must not lower the chances of the few calls that follow it.
    pub(super) fn note_trial(&mut self, due_for: Duration, turned_away: u32) {
        self.follows_a_lull = due_for >= LULL;
        self.has_choice |= turned_away > 0;
        self.calls = self.calls.min(2.0 * turned_away as f32);
    }

    /// How many recent calls there were when the latest was counted.
    pub(super) fn calls(&self) -> u32 {
        self.calls as u32
    }

    pub(super) fn note_outcome(&mut self, now: Moment) {
        self.ended = now;
    }

    /// Counts calls that would be refused, during a `wait` of this length.
    pub(super) fn count(&mut self, calls: u32, wait: Duration, now: Moment) {
        let left = (-now.since(self.counted).div_duration_f32(wait)).exp2();
        self.counted = self.counted.max(now);
        self.follows_a_trial = now < std::mem::take(&mut self.ended).plus(AT_ONCE);
        self.calls = self.calls * left + calls as f32;
        if let Some(doubt) = &mut self.doubt {
            *doubt = if self.has_choice { *doubt * left } else { self.calls.min(MOST_DOUBT) };
        }
    }

    /// The chance that one of the `calls` that have just been counted is a trial.
    pub(super) fn chance(&self, calls: u32, are_failures_quick: bool) -> f32 {
        let usual = if self.follows_a_lull { AFTER_A_LULL } else { WEIGHT };
        let weight = match (are_failures_quick, self.expects_errors) {
            _ if !self.has_choice => 0.0,
            (false, _) => WEIGHT,
            (true, _) if self.follows_a_trial && self.calls < FEW => return CHANCE_IN_A_LOOP,
            (true, false) => usual + self.doubt.unwrap_or_default(),
            (true, true) => AMONG_ERRORS,
        };
        (weight / self.calls).min(BEST_CHANCE) * calls as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::at;

    const WAIT: Duration = Duration::from_secs(2);

    /// The trials that can be expected in the twentieth wait, if each has this many calls.
    fn drawn_in_a_wait(mut draws: Draws, calls: i64, are_failures_quick: bool) -> f32 {
        let mut wait = |nth: i64| {
            draws.note_trial(Duration::ZERO, if nth > 0 { calls as u32 } else { 0 });
            let chance = |call: i64| {
                draws.count(1, WAIT, Moment(at(2_000).0 * (nth * calls + call) / calls));
                draws.chance(1, are_failures_quick)
            };
            (0..calls).map(chance).sum()
        };
        assert_eq!(wait(0), 0.0, "it draws before any call has missed a trial");
        (1..=20).map(wait).last().unwrap()
    }

    #[test]
    fn it_draws_about_as_many_in_each_wait_however_many_calls_there_are() {
        for calls in [200, 20_000] {
            let among_errors = Draws { expects_errors: true, ..Draws::default() };
            let doubting = Draws { doubt: Some(0.0), ..Draws::default() };
            for (draws, is_quick, expected) in [
                (Draws::default(), false, 0.35),
                (Draws::default(), true, 0.35),
                (doubting, true, 0.35),
                (among_errors, true, 44.4),
            ] {
                let drawn = drawn_in_a_wait(draws, calls, is_quick);
                assert!((drawn / expected - 1.0).abs() < 0.03, "{drawn} for {expected}");
            }
        }
    }
}
