//! When a call's next attempt starts, if there is one. It holds no lock and reads no clock.

use std::time::Duration;

use super::chosen::Chosen;
use crate::base::error::Refusal;
use crate::base::time::{Moment, Span};
use crate::policies::retry::{Caveat, Retries, Saved, Skip};
use crate::policies::{Patience, Stay};

/// What a call does when it has no attempt running.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Next {
    /// Ask for admission for the first time.
    Begin,
    /// Ask again, after a backoff or a stay in the queue.
    Start,
    /// Decide on a retry. With the wait that the server asked for.
    Decide(Option<Span>),
    /// Wait until a moment, and start.
    Backoff { since: Moment, until: Moment },
    /// Wait to be woken, and start.
    Queue,
    /// Nothing: its attempt was not admitted.
    Done(Refusal),
}

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) next: Next,
    pub(super) patience: Option<Box<Patience>>,
    pub(super) chosen: Option<Box<Chosen>>,
    /// How many backoffs it has begun, and what chance has taken off those.
    pub(super) retries: u32,
    saved: Saved,
    /// One of its attempts has been admitted.
    pub(super) has_run: bool,
    /// The server has named the wait before its next attempt.
    pub(super) is_invited: bool,
    /// It has no retry left after its next attempt, or no time for one.
    pub(super) is_last_chance: bool,
    /// Its latest failure cannot be its own fault.
    pub(super) is_blameless: bool,
    /// Why the call's latest failure should not be retried. When the call ends, this passes to the attempt that
    /// made the call.
    pub(super) caveat: Caveat,
    /// Its latest attempt gave an answer that a second copy of the request would give too: a success,
    /// or a healthy "no" such as "not found".
    pub(super) is_answered: bool,
    pub(super) was_trial: bool,
    /// It was refused, and has let other tasks run since.
    pub(super) has_yielded: bool,
    /// The call answers with a stream, so its attempt stays open after the body has succeeded.
    pub(super) streams: bool,
    pub(super) is_low: bool,
    /// It is set when the call first asks for admission.
    pub(super) deadline: Moment,
}

impl Schedule {
    pub(super) const NEW: Self = Self {
        next: Next::Begin,
        patience: None,
        chosen: None,
        retries: 0,
        saved: Saved::NONE,
        has_run: false,
        is_invited: false,
        is_last_chance: false,
        is_blameless: false,
        caveat: Caveat::None,
        is_answered: false,
        was_trial: false,
        has_yielded: false,
        streams: false,
        is_low: false,
        deadline: Moment::NEVER,
    };

    /// When the next backoff would end, which lasts for at least the wait that the server has asked for.
    pub(super) fn backoff_end(&mut self, retries: Retries, now: Moment) -> Result<Moment, Skip> {
        let asked = self.server_wait().map_or(Duration::ZERO, Span::duration);
        let left =
            if self.deadline == Moment::NEVER { Duration::MAX } else { self.deadline.since(now) };
        let backoff = retries.backoff(self.retries, self.is_blameless, left, &mut self.saved);
        self.is_last_chance = backoff.is_last;
        let until = now.plus(backoff.length.max(asked));
        let is_too_late = self.deadline != Moment::NEVER && until >= self.deadline;
        if is_too_late { Err(Skip::Deadline) } else { Ok(until) }
    }

    pub(super) fn server_wait(&self) -> Option<Span> {
        if let Next::Decide(wait) = self.next { wait } else { None }
    }

    pub(super) fn back_off(&mut self, until: Moment, now: Moment) {
        self.is_invited = self.server_wait().is_some();
        self.next = Next::Backoff { since: now, until };
        self.retries = self.retries.saturating_add(1);
    }

    /// Its stay in the queue, if it is there.
    #[inline]
    pub(super) fn stay(&self) -> Option<Stay> {
        self.patience.as_ref()?.stay
    }

    /// How many of its `limit` of retries are left. Those that an outage has caused use up none.
    pub(super) fn retries_left(&self, limit: u32) -> u32 {
        let excused = self.patience.as_ref().map_or(0, |it| it.excused);
        limit.saturating_sub(self.retries.saturating_sub(excused))
    }
}
