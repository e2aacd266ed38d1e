//! What a call remembers of its waits, and so how much longer it may wait.

use std::time::Duration;

use super::plan::Plan;
use crate::base::time::{Moment, Span};
use crate::policies::queue::Place;

/// A call that sits out a pause waits this much longer, for the trial that follows the pause.
const FOR_THE_TRIAL: Duration = Duration::from_secs(2);

/// One stay in the queue.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stay {
    pub(super) place: Place,
    pub(super) since: Moment,
    /// When it asks for the last time, unless it is woken sooner.
    pub(super) gives_up: Moment,
    /// Until when it may sit out the pause that it has met. It may wait as long for the limits.
    pub(super) for_a_pause: Option<Moment>,
}

/// An attempt whose end the queue has to hear of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    /// When the call began to wait for it.
    pub(super) since: Moment,
    /// When it was admitted, if it counts towards a draining backlog.
    pub(super) drains_since: Option<Moment>,
}

/// A call has one only once it has had to wait, as most calls never do.
#[derive(Debug)]
pub(super) struct Patience {
    pub(super) stay: Option<Stay>,
    pub(super) turn: Option<Turn>,
    /// When the call first queued or failed. `wait_while_open` counts from then.
    since: Moment,
    /// The time of its earlier stays, and the longest pause that it has met.
    queued_for: Duration,
    longest_pause: Duration,
    /// When the last failure came that used up a retry, and how many failures have used up none.
    last_own_failure: Option<Moment>,
    pub(super) excused: u32,
}

impl Patience {
    pub(super) fn of(slot: &mut Option<Box<Self>>, now: Moment) -> &mut Self {
        slot.get_or_insert_with(|| {
            Box::new(Self {
                stay: None,
                turn: None,
                since: now,
                queued_for: Duration::ZERO,
                longest_pause: Duration::ZERO,
                last_own_failure: None,
                excused: 0,
            })
        })
    }

    /// When `wait_while_open` runs out, if the function has it.
    pub(super) fn for_an_outage(&self, plan: &Plan) -> Option<Moment> {
        plan.wait_while_open.map(|time| self.since.after(time))
    }

    /// Until when it may sit out pauses of this length. A plain retry loop would have waited one
    /// `pause` for each of its `retries_left`, and at most `longest` at a time.
    pub(super) fn for_a_pause(
        &mut self,
        pause: Duration,
        (retries_left, longest): (u32, Duration),
        since: Moment,
    ) -> Moment {
        self.longest_pause = self.longest_pause.max(pause);
        let allowed = self.longest_pause.saturating_mul(retries_left).saturating_add(FOR_THE_TRIAL);
        since.plus(
            allowed.saturating_sub(self.queued_for).min(longest.saturating_add(FOR_THE_TRIAL)),
        )
    }

    /// Whether it has sat out so many pauses that a retry loop with `retries_left` more would be done.
    pub(super) fn has_waited_for_its_retries(&self, retries_left: u32) -> bool {
        let allowed = self.longest_pause.saturating_mul(retries_left).saturating_add(FOR_THE_TRIAL);
        !self.longest_pause.is_zero() && self.queued_for > allowed
    }

    pub(super) fn end_stay(&mut self, now: Moment) -> Option<Stay> {
        let stay = self.stay.take()?;
        if stay.for_a_pause.is_some() {
            self.queued_for += now.since(stay.since);
        }
        Some(stay)
    }

    /// Whether a failure is an outage's and not the call's own: no call that began after its last own
    /// failure has succeeded. `newest_success` is when the newest call that did succeed began.
    pub(super) fn is_in_an_outage(&self, newest_success: Moment) -> bool {
        self.last_own_failure.is_some_and(|failed| newest_success < failed)
    }

    pub(super) fn note_failure(&mut self, is_excused: bool, now: Moment) {
        match is_excused {
            true => self.excused += 1,
            false => self.last_own_failure = Some(now),
        }
    }

    /// Counts time that has passed while a test's paused clock stood still.
    pub(super) fn age_by(&mut self, time: Duration) {
        self.since = self.since.minus(time);
        if let Some(stay) = &mut self.stay {
            stay.since = stay.since.minus(time);
            stay.for_a_pause = stay.for_a_pause.map(|it| it.minus(time));
        }
    }
}

/// The last moment at which a call that has waited `since` then is worth sending, if answers take
/// `usual`. That may be the time of slower calls than this one, so it keeps half of its time at least.
pub(super) fn last_useful(deadline: Moment, usual: Option<Span>, since: Moment) -> Moment {
    match usual.filter(|_| deadline != Moment::NEVER) {
        Some(usual) => deadline.minus(usual.duration().min(deadline.since(since) / 2)),
        None => deadline,
    }
}
