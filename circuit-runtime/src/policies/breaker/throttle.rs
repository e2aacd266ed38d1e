//! Whether the latest failures have asked for a wait, which the breaker then keeps as a *pause*.

use std::time::Duration;

use super::closed::Closed;
use super::pace;
use crate::base::reason::Reason;
use crate::base::time::{Moment, Span};
use crate::options::Config;
use crate::policies::measure::Running;

/// It takes at least this many failures in a row that ask for a wait to open the breaker for a pause.
const IN_A_ROW: u32 = 10;

/// The wait that a failure has asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerWait {
    pub(crate) time: Span,
    /// The server is well and limits its rate. Otherwise it is down, and says when to try again.
    pub(crate) is_rate_limit: bool,
}

/// What the failures behind a bad verdict have asked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Asked {
    /// The pause to keep, if the latest failure and most of those before it asked for one.
    pub(super) pause: Option<Span>,
    /// Most of them asked for a wait because of a rate limit.
    pub(super) is_rate_limited: bool,
}

#[derive(Debug, Default)]
pub(super) struct Throttle {
    /// One bit for each recent failure, set if the failure asked for a wait. The latest failure is the lowest bit.
    /// `known` is how many of the bits count.
    asking: u32,
    known: u32,
    /// The latest wait that was named.
    latest: Option<ServerWait>,
    /// When that wait is over.
    latest_ends: Moment,
    /// When the present run of failures that name a wait began.
    run_began: Moment,
}

impl Throttle {
    pub(super) fn note_failure(
        &mut self,
        wait: Option<ServerWait>,
        follows_success: bool,
        now: Moment,
    ) {
        if follows_success || self.asking & 1 == 0 {
            self.run_began = now;
        }
        self.asking = self.asking << 1 | u32::from(wait.is_some());
        self.known = (self.known + 1).min(IN_A_ROW);
        self.latest = wait.or(self.latest);
        self.latest_ends = wait.map_or(self.latest_ends, |it| now.after(it.time));
    }

    /// Notes that the breaker opens for `reason`. Only the failures that opened it go on counting, since earlier
    /// ones say nothing about this outage. None count if the latest asked for a wait that is over already.
    pub(super) fn note_opening(&mut self, reason: Reason, now: Moment) {
        self.known = self.known.min(match reason {
            _ if self.asking & 1 == 1 && now > self.latest_ends => 0,
            Reason::Failures { failed, .. } => failed as u32,
            Reason::Streak(failed, _) => failed,
            Reason::TrialFailed(_) | Reason::Paused(_) => IN_A_ROW,
            _ => 0,
        });
    }

    /// The latest wait that was named, and no less than the shortest wait for a trial.
    pub(super) fn latest_wait(&self) -> Duration {
        self.latest.map_or(Duration::ZERO, |it| it.time.duration().max(pace::FIRST))
    }

    /// The pause to open for, if the failure of a call that `began` then shows that every call is being
    /// asked to wait.
    pub(super) fn keeps_asking(
        &self,
        config: &Config,
        closed: &Closed,
        running: &Running,
        began: Moment,
    ) -> Option<Span> {
        let (counts, in_a_row) =
            (closed.counts(), self.asking.trailing_ones().min(closed.streak()));
        // If one tenant is throttled all the time, long runs of such failures come by chance. So the more other
        // failures the window holds, the longer the run has to be.
        let percent_before =
            counts.failed.saturating_sub(in_a_row.into()) * 100 / counts.calls.max(1);
        let needed = (IN_A_ROW + percent_before as u32 / 2).min(u32::BITS);
        // A burst from one throttled tenant must not pause everyone. So this call must have begun after the run
        // did, and no call that began in between may still be running.
        let is_everyones =
            || began >= self.run_began && running.between(self.run_began, began) == 0;
        self.pause(config).filter(|_| in_a_row >= needed && is_everyones())
    }

    pub(super) fn asked(&self, config: &Config) -> Asked {
        let asking = (self.asking & ((1 << self.known) - 1)).count_ones();
        let pause = self.pause(config).filter(|_| asking * 2 > self.known);
        Asked {
            pause: pause.filter(|_| self.asking & 1 == 1),
            is_rate_limited: pause.and(self.latest).is_some_and(|it| it.is_rate_limit),
        }
    }

    fn pause(&self, config: &Config) -> Option<Span> {
        Some(Span::new(self.latest_wait().min(config.max_pause()?)))
    }
}
