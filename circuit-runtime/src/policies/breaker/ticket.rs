//! What the breaker knows of one attempt: its ticket, and how it ended.

use super::window::Sample;
use crate::base::time::Moment;
use crate::policies::grade::Grade;

/// Goes up when the breaker opens or closes, so that an outcome counts only in the phase that admitted
/// its call. The classic breaker also starts a generation for each round of trials.
pub(crate) type Generation = u32;

/// Proof of admission. The attempt keeps it, and shows it again when it ends.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket {
    pub(crate) generation: Generation,
    pub(crate) role: Role,
    pub(crate) is_trial: bool,
    pub(crate) repeat: Repetition,
    /// When the attempt began, or when the breaker began to watch its stream. No two attempts have the same stamp.
    pub(super) stamp: Moment,
    /// How many calls were watched before it. It wraps.
    pub(super) number: u32,
    /// It is among the running calls, where it can show a hang.
    pub(crate) is_watched: bool,
    /// It has answered with a stream of this shape.
    pub(super) shape: Option<Shape>,
    /// That stream is watched, but its reader is not waiting for an item.
    pub(super) is_unread: bool,
    /// The attempt's duration shows how long the dependency takes. That is not so for an answer from a cache, for
    /// example.
    pub(crate) is_timed: bool,
    /// A call inside it has failed, so its own success may be only a fallback's.
    pub(crate) hides_a_failure: bool,
}

impl Ticket {
    #[inline]
    pub(crate) fn stamp(&self) -> Moment {
        self.stamp
    }

    #[inline]
    pub(crate) fn is_repeat(&self) -> bool {
        self.repeat != Repetition::No
    }
}

/// Whether an attempt's call has had an attempt before, and has been counted for that one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Repetition {
    #[default]
    No,
    /// The call ends when its retries are used up.
    Limited,
    /// The call has `wait_while_open`, so it goes on for as long as an outage does.
    Waiting,
}

/// What an attempt is to the breaker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// A first attempt, or a retry during a recovery that it has waited for. It counts, and can be a trial.
    #[default]
    First,
    /// It is nested in an attempt of this generation, and is admitted on that attempt's ticket.
    Borrower,
    /// Any other retry, or a hedge. It never enters the window, so it cannot be a trial either.
    Retry,
    /// The breaker only observes, and would have refused it. The rules never see its outcome.
    Shadow,
    /// It is of low priority, and the breaker admits every call. The rules never see its outcome either.
    Background,
}

impl Role {
    #[inline]
    pub(super) fn is_unseen(self) -> bool {
        matches!(self, Self::Shadow | Self::Background)
    }
}

/// What is known of how a stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) enum Shape {
    Unknown,
    /// Server-sent events, which say nothing about the other bodies of their host.
    Events,
    /// A body of known length.
    Bounded,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub(crate) enum Outcome {
    Success,
    Failure,
    Timeout,
    Ignored,
    /// Its caller dropped it. The breaker decides whether that is a failure.
    Dropped,
    /// Its deadline came. That is judged as a drop, since the time may have been spent elsewhere.
    OutOfTime,
    /// The client's own timeout ended it, which is a failure unless that was shorter than the usual time.
    ClientTimeout,
    /// The reader left a quiet stream, which may be a subscription with nothing to say.
    LeftQuiet,
    /// The other attempt of a hedged call has answered.
    LostRace,
    /// A limit on a call inside it has refused that call, or has kept it waiting until the time was up.
    Limited,
}

/// What an ended attempt counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weight {
    Nothing,
    /// It counts for a trial or a ramp, but stays out of the window. An ignored error is a good
    /// sample of this kind, and a call that was dropped late is a failed one.
    ForRecovery(Sample),
    Full(Sample),
}

/// An attempt that has ended, before it is recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Judgement {
    pub(super) weight: Weight,
    pub(super) outcome: Outcome,
    pub(super) began: Moment,
    pub(super) now: Moment,
}

impl Judgement {
    /// What it is to the window.
    #[inline]
    pub(crate) fn sample(&self) -> Option<Sample> {
        if let Weight::Full(sample) = self.weight { Some(sample) } else { None }
    }

    /// Whether it failed, or its caller gave up on it.
    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.weight, Weight::Full(it) | Weight::ForRecovery(it) if it.failed)
    }

    /// `is_rejection` says that a success was a healthy answer that says no.
    #[inline]
    pub(crate) fn grade(&self, is_rejection: bool) -> Grade {
        match (self.outcome, self.has_failed()) {
            (Outcome::Success, _) if !is_rejection => Grade::Success,
            (Outcome::Success | Outcome::Ignored, _) => Grade::Rejection,
            (Outcome::Failure, true) => Grade::Error,
            (Outcome::Timeout | Outcome::ClientTimeout, true) => Grade::TimedOut,
            (Outcome::Dropped | Outcome::OutOfTime, true) => Grade::GaveUp,
            (Outcome::Dropped | Outcome::OutOfTime | Outcome::ClientTimeout, false) => Grade::Left,
            _ => Grade::Nothing,
        }
    }

    #[inline]
    pub(crate) fn has_succeeded(&self) -> bool {
        self.outcome == Outcome::Success
    }
}
