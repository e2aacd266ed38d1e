//! When answers keep asking for a wait, the breaker stays open that long.

use std::ops::Range;
use std::time::Duration;

use super::{Machine, pace};
use crate::base::reason::Reason;
use crate::base::time::{Moment, Span};
use crate::policies::retry::Retries;

/// This many answers in a row that ask for a wait open the breaker, and this many failed trials
/// make a pause an outage like any other.
const IN_A_ROW: u32 = 10;

/// The wait that a failure has asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerWait {
    pub(crate) time: Span,
    /// The server is well and limits its rate. Otherwise it is down, and says when to try again.
    pub(crate) is_rate_limit: bool,
}

/// What the latest failures have asked for.
#[derive(Debug, Default)]
pub(super) struct Throttle {
    /// A bit for each that named a wait, the latest lowest, and how many of the bits count.
    asking: u32,
    known: u32,
    /// The breaker last opened, or stayed open, while most of them did and the server was limiting its
    /// rate. That holds until this moment, when the first trial since then is overdue.
    rate_limited_until: Option<Moment>,
    /// The latest wait that was named, and whether it was for a rate limit.
    asked: Duration,
    is_rate_limit: bool,
    /// When the first of those came that nothing else has followed.
    first: Moment,
    pause: Range<Moment>,
}

impl Throttle {
    pub(super) fn note_failure(
        &mut self,
        wait: Option<ServerWait>,
        follows_success: bool,
        now: Moment,
    ) {
        if follows_success || self.asking & 1 == 0 {
            self.first = now;
        }
        self.asking = self.asking << 1 | u32::from(wait.is_some());
        self.known = (self.known + 1).min(IN_A_ROW);
        if let Some(ServerWait { time, is_rate_limit }) = wait {
            (self.asked, self.is_rate_limit) = (time.duration().max(pace::FIRST), is_rate_limit);
        }
    }

    /// A server that limits its rate says so at once, so a trial that hangs shows another trouble.
    pub(super) fn note_trial(&mut self, overdue_at: Moment) {
        self.rate_limited_until = self.rate_limited_until.map(|it| it.min(overdue_at));
    }

    pub(super) fn advance(&mut self, now: Moment) {
        self.rate_limited_until.take_if(|until| *until <= now);
    }

    #[inline]
    pub(super) fn is_rate_limited(&self) -> bool {
        self.rate_limited_until.is_some()
    }

    /// Failures from before those that open the breaker say nothing of why it does.
    pub(super) fn keep_those_behind(&mut self, reason: Reason) {
        self.known = self.known.min(match reason {
            Reason::Failures { failed, .. } => failed as u32,
            Reason::Streak(failed, _) => failed,
            Reason::TrialFailed(_) | Reason::Paused(_) => IN_A_ROW,
            _ => 0,
        });
    }

    fn length(&self, max_pause: Option<Duration>) -> Option<Span> {
        Some(Span::new(self.asked.min(max_pause?)))
    }
}

impl Machine {
    /// The pause, if this outcome shows that every call is being asked to wait.
    pub(super) fn keeps_asking(&self, began: Moment) -> Option<Span> {
        let (throttle, counts) = (&self.history.throttle, self.window.counts);
        let in_a_row = throttle.asking.trailing_ones().min(self.streak);
        // Where some tenant is throttled all the time, longer runs come by chance.
        let percent_before =
            counts.failed.saturating_sub(in_a_row.into()) * 100 / counts.calls.max(1);
        let needed = (IN_A_ROW + percent_before as u32 / 2).min(u32::BITS);
        // One tenant's burst says nothing of the calls that follow it.
        let is_everyones =
            || began >= throttle.first && self.running.between(throttle.first, began) == 0;
        throttle.length(self.config.max_pause()).filter(|_| in_a_row >= needed && is_everyones())
    }

    /// The breaker is opening. Begins a pause if the latest failure, and most before it, asked for one.
    pub(super) fn begin_pause(&mut self, now: Moment) -> Option<Span> {
        let throttle = &mut self.history.throttle;
        let asking = (throttle.asking & ((1 << throttle.known) - 1)).count_ones();
        let pause =
            throttle.length(self.config.max_pause()).filter(|_| asking * 2 > throttle.known);
        throttle.rate_limited_until =
            pause.filter(|_| throttle.is_rate_limit).and(Some(Moment::NEVER));
        let pause = pause.filter(|_| throttle.asking & 1 == 1);
        throttle.pause = now..pause.map_or(now, |it| now.after(it));
        pause
    }

    /// When the pause began and ends, while it is open for one.
    pub(crate) fn pause(&self) -> Option<Range<Moment>> {
        Some(self.history.throttle.pause.clone())
            .filter(|it| self.open_until().is_some() && it.end > it.start.max(self.since))
    }

    /// Follows new options. Returns the end of the pause.
    pub(super) fn cap_pause(&mut self) -> Moment {
        let pause = &mut self.history.throttle.pause;
        pause.end = pause.start.plus(self.config.max_pause().unwrap_or_default()).min(pause.end);
        pause.end
    }

    /// Whether it holds calls back because the server limits its rate.
    #[inline]
    pub(crate) fn is_throttled(&self) -> bool {
        self.phase.is_tripped()
            && self.history.throttle.is_rate_limited()
            && self.onset.as_ref().is_none_or(|it| it.failed_trials < IN_A_ROW.into())
    }

    /// The wait that the server asks for, if it limits its rate and such retries would wait that long.
    #[inline]
    pub(crate) fn pause_to_sit_out(&self, retries: Retries) -> Option<Duration> {
        let asked = self.history.throttle.asked;
        let would_wait = || asked <= retries.longest_wait(self.config.max_pause());
        (self.is_throttled() && !self.is_observing && would_wait()).then_some(asked)
    }
}
