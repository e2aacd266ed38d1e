//! When answers keep asking for a wait, the breaker stays open that long.

use std::ops::Range;
use std::time::Duration;

use super::{Machine, pace};
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::policies::retry::Retries;

/// This many answers in a row that ask for a wait open the breaker, and this many failed trials
/// make a pause an outage like any other.
const IN_A_ROW: u32 = 10;

/// What the latest failures have asked for.
#[derive(Debug, Default)]
pub(super) struct Throttle {
    /// A bit for each that named a wait, the latest lowest, and how many of the bits count.
    asking: u32,
    known: u32,
    /// The breaker last opened, or stayed open, while most of them did.
    is_throttled: bool,
    /// The latest wait that was named.
    asked: Duration,
    /// When the first of those came that nothing else has followed.
    first: Moment,
    pause: Range<Moment>,
}

impl Throttle {
    pub(super) fn note_failure(&mut self, wait: Option<Span>, follows_success: bool, now: Moment) {
        if follows_success || self.asking & 1 == 0 {
            self.first = now;
        }
        self.asking = self.asking << 1 | u32::from(wait.is_some());
        self.known = (self.known + 1).min(IN_A_ROW);
        self.asked = wait.map_or(self.asked, |it| it.duration().max(pace::FIRST));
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
        throttle.is_throttled = pause.is_some();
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

    /// Whether it holds calls back because of a pause, or is recovering from one.
    #[inline]
    pub(crate) fn is_throttled(&self) -> bool {
        !self.admits_every_call()
            && self.history.throttle.is_throttled
            && self.phase != State::ForcedOpen
    }

    /// How long a call may wait for it, which is about as long as its retries would have waited for
    /// the server.
    pub(crate) fn holds_for(&self, retries: Retries) -> Option<Span> {
        let (asked, longest) =
            (self.history.throttle.asked, retries.longest_wait(self.config.max_pause()));
        let would_wait = self.is_throttled()
            && self.onset.as_ref().is_none_or(|it| it.failed_trials < IN_A_ROW.into())
            && asked <= longest;
        let patience = asked.saturating_mul(retries.limit).min(longest);
        // It has a little longer, for the trial after the pause.
        would_wait.then(|| Span::new(patience.saturating_add(pace::LONGEST)))
    }
}
