//! Tells callers who gave up on a dependency from callers who left for reasons of their own.

use std::time::Duration;

use super::running::Rank;
use crate::base::time::Moment;

const SLOWEST_FACTOR: u32 = 2;
const SHORTEST_LIMIT: Duration = Duration::from_millis(50);
/// Calls that end this close together ended for one reason.
const TOGETHER: Duration = Duration::from_millis(5);
/// This many calls dropped in a row, with no success, are a dependency that no longer answers in time.
const RUN: u32 = 100;

#[derive(Debug)]
pub(super) struct Drops {
    last_error: Moment,
    last_refusal: Moment,
    last_success: Moment,
    in_a_row: u32,
    /// Late drops that will count if the older calls beside them are dropped too, and since when.
    undecided: (u32, Moment),
}

impl Drops {
    pub(super) fn new() -> Self {
        let never = Moment(i64::MIN);
        Self {
            last_error: never,
            last_refusal: never,
            last_success: never,
            in_a_row: 0,
            undecided: (0, never),
        }
    }

    pub(super) fn note_success(&mut self, now: Moment) {
        (self.last_success, self.in_a_row) = (now, 0);
    }

    pub(super) fn note_error(&mut self, now: Moment) {
        self.last_error = now;
    }

    pub(super) fn note_refusal(&mut self, now: Moment) {
        self.last_refusal = now;
    }

    /// Whether a call has just been refused. Each refusal is reported once.
    pub(super) fn take_refusal(&mut self, now: Moment) -> bool {
        now <= std::mem::replace(&mut self.last_refusal, Moment(i64::MIN)).plus(TOGETHER)
    }

    /// The failures that a drop amounts to. `first_limit` applies until there is a usual time.
    pub(super) fn judge(
        &mut self,
        rank: Rank,
        (began, now): (Moment, Moment),
        usual: Option<Duration>,
        first_limit: Duration,
    ) -> u32 {
        self.in_a_row = self.in_a_row.saturating_add(1);
        // A queue that grows slowly stretches the usual time right up to the callers' patience.
        let is_starved = self.in_a_row >= RUN && self.last_success < began;
        let limit = match usual {
            Some(usual) if is_starved => (usual - usual / 16).max(SHORTEST_LIMIT),
            Some(usual) => (usual * SLOWEST_FACTOR).max(SHORTEST_LIMIT),
            None => first_limit,
        };
        // As `try_join_all` drops the other calls after one error.
        let follows_an_error = now <= self.last_error.plus(TOGETHER);
        if now.since(began) < limit || follows_an_error {
            return 0;
        }
        if now > self.undecided.1.plus(TOGETHER) {
            self.undecided = (0, now);
        }
        match rank {
            Rank::Oldest => 1 + std::mem::take(&mut self.undecided.0),
            Rank::AmongOldest => {
                self.undecided.0 += 1;
                0
            }
            Rank::Younger | Rank::Overdue => 0,
        }
    }
}
