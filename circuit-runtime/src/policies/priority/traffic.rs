//! What is known of the calls of each priority.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::breaker::Machine;
use crate::policies::measure::Successes;

/// The other calls are rare if they are this many seconds apart, and this many times as long as they take.
const RARE: f32 = 4.0;
/// Tells a pool of workers from calls that come at random. Random calls soon exceed their highest number in flight,
/// whereas a pool returns to exactly that number again and again. It takes this many returns to show a pool.
const RETURNS_OF_A_POOL: u32 = 16;
/// After `STALLING_FAILURES` failures in a row that began at least `STALLED_PACE` ago, and once successes have stopped,
/// only one low-priority call is admitted in each `STALLED_PACE`.
const STALLING_FAILURES: u32 = 20;
const STALLED_PACE: Duration = Duration::from_millis(500);

/// The means are over about 32 calls.
pub(super) type Mean = crate::policies::measure::Mean<32>;

/// The calls that are not of low priority.
#[derive(Debug)]
pub(super) struct Others {
    pub(super) running: u32,
    /// When one last came, and when one last came or ended.
    pub(super) came: Moment,
    pub(super) seen: Moment,
    /// In seconds: from one to the next, and from the start of one to its end.
    pub(super) gap: Mean,
    pub(super) time: Mean,
    pub(super) latest_gap: f32,
    pub(super) cost: Mean,
    /// The latest one would have waited for a limit.
    pub(super) can_wait: bool,
}

impl Others {
    /// What the breaker has learned of the calls so far.
    pub(super) fn so_far(breaker: &Machine, now: Moment) -> Self {
        let (came, usual_gap) = (breaker.latest_call(), breaker.successes().usual_gap());
        Self {
            running: 0,
            came,
            seen: came,
            gap: usual_gap.into_iter().collect(),
            time: breaker.recent_times().map(Span::roughly).collect(),
            latest_gap: now.span_since(came).roughly().max(usual_gap.unwrap_or_default()),
            cost: Mean::default(),
            can_wait: false,
        }
    }

    /// Whether they come too seldom, and end too soon, to steer a limit by. A health check is like that.
    pub(super) fn are_rare(&self) -> bool {
        let gap = self.gap.get().unwrap_or_default().min(self.latest_gap);
        gap > RARE && gap > RARE * self.time.get().unwrap_or_default()
    }

    /// How many come in a second. It falls once they have stopped coming.
    pub(super) fn rate(&self, now: Moment) -> f32 {
        let silence = now.span_since(self.came).roughly();
        1.0 / self.gap.get().unwrap_or(1.0).max(silence / super::GAPS).max(1e-6)
    }
}

/// The low-priority calls.
#[derive(Debug, Default)]
pub(super) struct Low {
    pub(super) running: u32,
    pub(super) successes: Successes,
    /// The latest one would have waited for a minute or more, so holding it back loses nothing.
    pub(super) waits: bool,
    admitted: Moment,
    /// The most that have ever run together.
    peak: u32,
    /// The most that have run together since none did, and how often they have come back to that many.
    highest: u32,
    returns: u32,
    /// In seconds.
    time: Mean,
    /// The failures in a row, and when the first of them came.
    streak: u32,
    streak_since: Moment,
}

impl Low {
    pub(super) fn begin(&mut self, now: Moment) {
        self.running += 1;
        self.admitted = now;
        self.peak = self.peak.max(self.running);
        if self.running > self.highest || self.running == 1 {
            self.highest = self.running;
            self.returns = 0;
        } else if self.running == self.highest {
            self.returns = self.returns.saturating_add(1);
        }
    }

    /// `took` is `None` for a rejection, whose time says nothing of the dependency.
    pub(super) fn note_answer(&mut self, stamp: Moment, took: Option<Span>, now: Moment) {
        self.successes.note_success(stamp, now);
        self.streak = 0;
        if let Some(took) = took {
            self.time.add(took.roughly());
        }
    }

    pub(super) fn note_failure(&mut self, stamp: Moment, now: Moment) {
        self.successes.note_failure(stamp, now);
        if self.streak == 0 {
            self.streak_since = now;
        }
        self.streak = self.streak.saturating_add(1);
    }

    /// In seconds, or zero if none has succeeded.
    pub(super) fn time(&self) -> f32 {
        self.time.get().unwrap_or_default()
    }

    /// A limit that leaves room for twice the most that have run together, and for a few more.
    pub(super) fn wanted(&self) -> f32 {
        2.0 * self.peak as f32 + 4.0
    }

    /// Whether they come from a pool of workers. A pool replaces each call as it ends, and so may have
    /// filled the dependency from the start, which their times would not show.
    pub(super) fn are_a_pool(&self) -> bool {
        self.returns >= RETURNS_OF_A_POOL
    }

    /// When the next low-priority call may go, if they are all failing. Their failures do not open the breaker, so
    /// this slows them down instead.
    pub(super) fn stalled_until(&self, now: Moment) -> Option<Moment> {
        (self.streak >= STALLING_FAILURES
            && now >= self.streak_since.plus(STALLED_PACE)
            && self.successes.stopped(now).is_some())
        .then(|| self.admitted.plus(STALLED_PACE))
    }
}
