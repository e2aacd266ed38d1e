//! Whether the line is served from its front or from its back.
//!
//! Suppose that callers leave after 3 s, by a timeout that the breaker cannot see, and that the line
//! is 3 s long. The call at the front is then always about to leave, so whatever it is given is
//! wasted, and the line never gets shorter. The newest waiter still has all its time.

use crate::base::time::{Moment, Span};
use crate::policies::caps;

/// When this many callers have left with no answer in between, the newest waiter is served first.
const DEPARTURES: u32 = 3;
/// The oldest waiter is served first again once it has waited this many times as long as any caller who left, since
/// it is evidently patient. The order also turns back when nobody has left for that long.
const PATIENT: u32 = 2;

#[derive(Debug, Default)]
pub(super) struct Order {
    departures: u32,
    /// The longest that any of those had stayed.
    longest_stay: Option<Span>,
    latest: Moment,
}

impl Order {
    /// The longest waiter has left, or a call has left after its wait and before its answer.
    pub(super) fn note_departure(&mut self, after: Span, now: Moment) {
        self.latest = now;
        self.departures = self.departures.saturating_add(1);
        self.longest_stay = self.longest_stay.max(Some(after.min(Span::new(caps::STAY))));
    }

    /// A call has been answered after its wait.
    pub(super) fn note_answer(&mut self) {
        if self.departures < DEPARTURES {
            *self = Self::default();
        }
    }

    pub(super) fn advance(&mut self, now: Moment) {
        if self.longest_stay.is_some_and(|stay| now > self.latest.after(stay.times(PATIENT))) {
            *self = Self::default();
        }
    }

    /// `longest_wait` is that of the waiter at the front.
    pub(super) fn serves_the_newest(&self, longest_wait: Span) -> bool {
        self.departures >= DEPARTURES
            && self.longest_stay.is_some_and(|stay| longest_wait <= stay.times(PATIENT))
    }
}
