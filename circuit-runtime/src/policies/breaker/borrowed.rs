//! What a breaker tells other replicas, and what it takes from them.

use std::time::Duration;

use super::Machine;
use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::base::time::Moment;

/// A success speaks for the dependency for this long, and a recovery is news for this long.
const RECENT: Duration = Duration::from_secs(10);
/// Without an outcome for this long, a half-open breaker has no traffic and so no evidence.
const STALE: Duration = Duration::from_secs(30);
/// A borrowed opening ends this long after it was last confirmed, as it does if the store is lost.
const LEASE: Duration = Duration::from_secs(3);
/// After this long it makes a trial of its own, since its route to the dependency may be sound.
const LONGEST: Duration = Duration::from_secs(30);
/// The others are given this long to report a reset that reached them too.
const AFTER_RESET: Duration = Duration::from_secs(5);
/// Replicas begin their trials at random moments within this time.
const SPREAD: Duration = Duration::from_secs(2);

/// What a breaker's own calls have shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// It has had no success lately, and has not opened on its own.
    None,
    Healthy,
    /// Healthy, and it has only just closed.
    Recovered,
    /// It opened, and has not closed since.
    Failing,
}

impl Machine {
    pub(crate) fn evidence(&self, now: Moment) -> Evidence {
        let is_own = !self.history.is_borrowed && !self.is_observing;
        let has_recovered = matches!(
            self.reason,
            Reason::Recovered { .. } | Reason::Outlived | Reason::Answered(_)
        );
        match self.phase {
            State::Closed if has_recovered && now < self.since.plus(RECENT) => Evidence::Recovered,
            State::Open if is_own => Evidence::Failing,
            State::HalfOpen
                if is_own
                    && now < self.last_outcome.max(self.since).max(self.pace.since).plus(STALE) =>
            {
                Evidence::Failing
            }
            _ if self.has_succeeded_lately(now) => Evidence::Healthy,
            _ => Evidence::None,
        }
    }

    /// Opens, or stays open, because `failing` of `voters` replicas have been open since `began`.
    pub(crate) fn borrow_opening(&mut self, failing: u32, voters: u32, began: Moment, now: Moment) {
        let is_served = self.streak == 0 && self.last_success >= began;
        let lease = now.plus(LEASE + SPREAD.mul_f64(fastrand::f64()));
        let is_borrowed = self.history.is_borrowed;
        let opens = match self.phase {
            _ if self.is_observing => false,
            State::Closed => {
                let was_reset =
                    matches!(self.reason, Reason::Manual(Control::Reset) | Reason::Expired);
                !was_reset || now >= self.since.plus(AFTER_RESET)
            }
            State::HalfOpen => is_borrowed && self.trials.counts.failed > 0,
            State::Open if is_borrowed && now < self.since.plus(LONGEST) => {
                self.pace.due = lease;
                false
            }
            _ => false,
        };
        if opens && !is_served && !self.has_succeeded_lately(now) {
            self.history.is_borrowed = true;
            self.trials.start_over();
            self.enter(State::Open, Reason::Borrowed { failing, voters }, now);
            self.pace.due = lease;
        }
    }

    /// Shortens the wait, because another replica has recovered.
    pub(crate) fn try_soon(&mut self, now: Moment) {
        if self.phase == State::Open {
            let until = &mut self.pace.due;
            *until = now.plus(SPREAD.mul_f64(fastrand::f64())).min(*until);
        }
    }

    fn has_succeeded_lately(&self, now: Moment) -> bool {
        now < self.last_success.plus(RECENT)
    }
}
