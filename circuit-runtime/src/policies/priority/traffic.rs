//! What is known of the calls of each priority.

use std::time::Duration;

use crate::base::time::{Moment, Span};
use crate::policies::measure::Successes;

/// The other calls are rare if they are this many seconds apart, and this many times as long as they take.
const RARE: f32 = 4.0;
/// The remembered peak of low-priority calls in flight halves in this time, so that an old batch is forgotten.
const PEAK_HALVES_IN: Duration = Duration::from_secs(300);
/// The first `FIRST_CALLS` low-priority calls meet no queue of their own making. If later calls take `QUEUED` times
/// as long, the batch has built a queue.
const FIRST_CALLS: u8 = 8;
const QUEUED: f32 = 3.0;
/// Tells a pool of workers from calls that come at random. Random calls soon exceed their highest number in flight,
/// whereas a pool returns to exactly that number again and again. It takes this many returns to show a pool.
const RETURNS_OF_A_POOL: u32 = 16;
const SMALLEST_POOL: u32 = 4;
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
    /// Whether they come too seldom, and end too soon, to steer a limit by. A health check is like that.
    pub(super) fn are_rare(&self) -> bool {
        let gap = self.gap.get().unwrap_or_default().min(self.latest_gap);
        gap > RARE && gap > RARE * self.time.get().unwrap_or_default()
    }

    /// How many come in a second. It falls once they have stopped coming.
    pub(super) fn rate(&self, now: Moment) -> f32 {
        let silence = now.span_since(self.came).roughly();
        1.0 / self.gap.get().unwrap_or(1.0).max(silence / 8.0).max(1e-6)
    }
}

/// The low-priority calls.
#[derive(Debug)]
pub(super) struct Low {
    pub(super) running: u32,
    pub(super) successes: Successes,
    /// The latest one would have waited for a minute or more, so holding it back loses nothing.
    pub(super) waits: bool,
    admitted: Moment,
    peak: f32,
    /// The most that have run together since none did, and how often they have come back to that many.
    highest: (u32, u32),
    /// In seconds, and the same as a mean of logarithms, which a few slow calls hardly move.
    time: Mean,
    log_time: Mean,
    /// The mean logarithm of the first calls' times, how many of those have begun, and when the last did.
    first_log_time: Mean,
    first_calls: (u8, Moment),
    /// The failures in a row, and when the first of them came.
    streak: (u32, Moment),
}

impl Low {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            running: 0,
            successes: Successes::default(),
            waits: false,
            admitted: now,
            peak: 0.0,
            highest: (0, 0),
            time: Mean::default(),
            log_time: Mean::default(),
            first_log_time: Mean::default(),
            first_calls: (0, now),
            streak: (0, now),
        }
    }

    pub(super) fn begin(&mut self, stamp: Moment, now: Moment) {
        self.running += 1;
        (self.peak, self.admitted) = (self.peak(now), now);
        self.highest = match self.highest {
            (most, _) if self.running > most || self.running == 1 => (self.running, 0),
            (most, returns) => (most, returns.saturating_add((self.running == most).into())),
        };
        if self.first_calls.0 < FIRST_CALLS {
            self.first_calls = (self.first_calls.0 + 1, stamp);
        }
    }

    /// `took` is `None` for a rejection, whose time says nothing of the dependency.
    pub(super) fn note_answer(&mut self, stamp: Moment, took: Option<Span>, now: Moment) {
        self.successes.note_success(stamp, now);
        self.streak.0 = 0;
        let Some(took) = took else { return };
        let log = took.roughly().max(0.001).ln();
        self.time.add(took.roughly());
        self.log_time.add(log);
        if stamp <= self.first_calls.1 {
            self.first_log_time.add(log);
        }
    }

    pub(super) fn note_failure(&mut self, stamp: Moment, now: Moment) {
        self.successes.note_failure(stamp, now);
        let (failures, since) = self.streak;
        self.streak = (failures.saturating_add(1), if failures == 0 { now } else { since });
    }

    /// In seconds, or zero if none has succeeded.
    pub(super) fn time(&self) -> f32 {
        self.time.get().unwrap_or_default()
    }

    /// A limit that leaves room for twice the most that have run together lately.
    pub(super) fn wanted(&self, now: Moment) -> f32 {
        2.0 * self.peak(now) + 4.0
    }

    fn peak(&self, now: Moment) -> f32 {
        let halvings = now.since(self.admitted).div_duration_f32(PEAK_HALVES_IN);
        (self.peak / halvings.exp2()).max(self.running as f32)
    }

    /// Whether they come from a pool of workers. A pool replaces each call as it ends, and so may have
    /// filled the dependency from the start, which their times would not show.
    pub(super) fn are_a_pool(&self) -> bool {
        self.highest.0 >= SMALLEST_POOL && self.highest.1 >= RETURNS_OF_A_POOL
    }

    pub(super) fn have_grown_slower(&self) -> bool {
        self.log_time
            .get()
            .zip(
                self.first_log_time
                    .get()
                    .filter(|_| self.first_log_time.count() >= FIRST_CALLS - 2),
            )
            .is_some_and(|(late, first)| late - first > QUEUED.ln())
    }

    /// When the next low-priority call may go, if they are all failing. Their failures do not open the breaker, so
    /// this slows them down instead.
    pub(super) fn stalled_until(&self, now: Moment) -> Option<Moment> {
        let (failures, since) = self.streak;
        (failures >= STALLING_FAILURES
            && now >= since.plus(STALLED_PACE)
            && self.successes.stopped(now).is_some())
        .then(|| self.admitted.plus(STALLED_PACE))
    }
}
