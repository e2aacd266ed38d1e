//! What a call remembers of its waits, and so how much longer it may wait.

use std::time::Duration;

use super::queue::{Obstacle, Place, Turn};
use super::retry::Failures;
use super::terms::Terms;
use crate::base::time::{Moment, Span};

/// A call that sits out a pause waits this much longer, for the trial that follows the pause.
const FOR_THE_TRIAL: Duration = Duration::from_secs(2);

/// One stay in the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stay {
    pub(crate) place: Place,
    pub(crate) since: Moment,
    /// What it last found in its way.
    pub(crate) obstacle: Obstacle,
    /// When the waiter's time runs out. It then asks for admission one last time.
    pub(crate) gives_up: Moment,
    /// Until when the call may wait for the pause that it has met. It may wait until then for the limits too.
    pub(crate) for_a_pause: Option<Moment>,
}

/// What a call remembers of its waits. It is allocated only when needed, since most calls never wait.
#[derive(Debug)]
pub(crate) struct Patience {
    pub(crate) stay: Option<Stay>,
    pub(crate) turn: Option<Turn>,
    /// When the call first queued or failed. `wait_while_open` counts from then.
    since: Moment,
    /// How long the call has queued for pauses in its earlier stays, and the longest pause that it has met.
    queued_for: Duration,
    longest_pause: Duration,
    pub(crate) failures: Option<Failures>,
    /// How many of its failures have used up no retry, because they were put down to an outage.
    pub(crate) excused: u32,
    /// When its latest failed attempt began.
    pub(crate) failed_attempt: Moment,
    pub(super) has_failed_a_trial: bool,
    /// When it was first held in a rush.
    pub(super) held_since: Option<Moment>,
}

impl Patience {
    pub(crate) fn of(slot: &mut Option<Box<Self>>, now: Moment) -> &mut Self {
        slot.get_or_insert_with(|| {
            Box::new(Self {
                stay: None,
                turn: None,
                since: now,
                queued_for: Duration::ZERO,
                longest_pause: Duration::ZERO,
                failures: None,
                excused: 0,
                failed_attempt: now,
                has_failed_a_trial: false,
                held_since: None,
            })
        })
    }

    /// When `wait_while_open` runs out, if the function has it.
    pub(crate) fn for_an_outage(&self, terms: &Terms) -> Option<Moment> {
        terms.wait_while_open.map(|time| self.since.after(time))
    }

    /// Until when a call that has been queued from `since` may wait for a pause. The call gets as long as a plain
    /// retry loop would have waited: one pause for each of its `retries_left`, and at most `longest` at a time.
    /// `FOR_THE_TRIAL` is added to that.
    pub(crate) fn for_a_pause(
        &mut self,
        pause: Duration,
        retries_left: u32,
        longest: Duration,
        since: Moment,
    ) -> Moment {
        self.longest_pause = self.longest_pause.max(pause);
        let allowed = self.longest_pause.saturating_mul(retries_left).saturating_add(FOR_THE_TRIAL);
        since.plus(
            allowed.saturating_sub(self.queued_for).min(longest.saturating_add(FOR_THE_TRIAL)),
        )
    }

    /// Whether the call has already queued for pauses for longer than a plain retry loop would wait in
    /// `retries_left` retries.
    pub(crate) fn has_waited_for_its_retries(&self, retries_left: u32) -> bool {
        let allowed = self.longest_pause.saturating_mul(retries_left).saturating_add(FOR_THE_TRIAL);
        !self.longest_pause.is_zero() && self.queued_for > allowed
    }

    pub(crate) fn end_stay(&mut self, now: Moment) -> Option<Stay> {
        let stay = self.stay.take()?;
        if stay.for_a_pause.is_some() {
            self.queued_for += now.since(stay.since);
        }
        Some(stay)
    }

    /// An attempt with this `stamp` has failed.
    pub(crate) fn note_attempt(&mut self, stamp: Moment, was_a_trial: bool) {
        self.failed_attempt = stamp;
        self.has_failed_a_trial |= was_a_trial;
    }

    /// Counts time that has passed while a test's paused clock stood still.
    pub(crate) fn age_by(&mut self, time: Duration) {
        self.since = self.since.minus(time);
        if let Some(stay) = &mut self.stay {
            stay.since = stay.since.minus(time);
            stay.for_a_pause = stay.for_a_pause.map(|it| it.minus(time));
        }
    }
}

/// The last moment at which a call that has waited from `since` is still worth sending.
///
/// If answers usually take 2 s, a call that is sent 1 s before its deadline would probably be wasted. So the call
/// stops waiting the `usual` time before its deadline. That time may have been learned from slower kinds of call,
/// so the call may always wait for at least half of the time that it had.
pub(crate) fn last_useful(deadline: Moment, usual: Option<Span>, since: Moment) -> Moment {
    match usual.filter(|_| deadline != Moment::NEVER) {
        Some(usual) => deadline.minus(usual.duration().min(deadline.since(since) / 2)),
        None => deadline,
    }
}
