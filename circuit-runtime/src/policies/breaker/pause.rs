//! When answers keep asking for a wait, the breaker stays open that long.

use std::ops::Range;
use std::time::Duration;

use super::decisions::Entry;
use super::{Machine, Phase};
use crate::base::time::{Moment, Span};
use crate::policies::retry::Retries;

/// This many answers in a row that ask for a wait open the breaker.
const IN_A_ROW: u32 = 10;
/// The shortest pause, which is the first wait for a trial.
const SHORTEST: Duration = Duration::from_millis(500);

/// What the latest failures have asked for.
#[derive(Debug)]
pub(super) struct Throttle {
    /// The wait that the latest one named.
    asked: Option<Span>,
    /// How many in a row have named one, whatever succeeded between them.
    asking: u32,
    /// The breaker last opened on them.
    has_paused: bool,
    /// When the first of those came that no success has followed.
    first: Moment,
    /// The end of the latest pause.
    until: Moment,
}

impl Default for Throttle {
    fn default() -> Self {
        let never = Moment::LONG_AGO;
        Self { asked: None, asking: 0, has_paused: false, first: never, until: never }
    }
}

impl Throttle {
    pub(super) fn note_failure(&mut self, wait: Option<Span>, follows_success: bool, now: Moment) {
        if follows_success || self.asking == 0 {
            self.first = now;
        }
        self.asking = if wait.is_some() { self.asking.saturating_add(1) } else { 0 };
        self.has_paused &= wait.is_some();
        self.asked = wait;
    }

    /// The pause that the latest failure asked for.
    fn length(&self, max_pause: Option<Duration>) -> Option<Span> {
        Some(Span::new(self.asked?.duration().max(SHORTEST).min(max_pause?)))
    }
}

impl Machine {
    /// The pause, if this outcome shows that every call is being asked to wait.
    pub(super) fn keeps_asking(&self, Entry { sample, began, .. }: Entry) -> Option<Span> {
        let (throttle, counts) = (&self.history.throttle, self.window.counts());
        let pause = throttle.length(self.config.max_pause()).filter(|_| sample.failed)?;
        let in_a_row = throttle.asking.min(self.streak);
        // Where some tenant is throttled all the time, longer runs come by chance.
        let percent_before =
            counts.failed.saturating_sub(in_a_row.into()) * 100 / counts.calls.max(1);
        // One tenant's burst says nothing of the calls that follow it.
        let is_everyones =
            began >= throttle.first && self.running.between(throttle.first, began) == 0;
        (in_a_row >= IN_A_ROW + percent_before as u32 / 2 && is_everyones).then_some(pause)
    }

    /// The breaker is opening on `failed` calls. Begins a pause if most of the latest asked for one.
    pub(super) fn begin_pause(&mut self, failed: u64, now: Moment) -> Option<Span> {
        let throttle = &mut self.history.throttle;
        let are_most = failed > 0 && u64::from(throttle.asking) * 2 >= failed.min(IN_A_ROW.into());
        let pause = throttle.length(self.config.max_pause()).filter(|_| are_most);
        throttle.has_paused = pause.is_some();
        throttle.until = pause.map_or(Moment::LONG_AGO, |it| now.after(it));
        pause
    }

    /// When the pause began and ends, while it is open for one.
    pub(crate) fn pause(&self) -> Option<Range<Moment>> {
        let until = self.history.throttle.until;
        (self.open_until().is_some() && until > self.phase_since).then_some(self.phase_since..until)
    }

    /// Follows new options while it is open. Returns the end of the pause.
    pub(super) fn cap_pause(&mut self) -> Moment {
        let (longest, until) = (self.config.max_pause(), &mut self.history.throttle.until);
        *until = self.phase_since.plus(longest.unwrap_or_default()).min(*until);
        *until
    }

    /// Whether it holds calls back because of a pause, or is recovering from one.
    pub(crate) fn is_throttled(&self) -> bool {
        self.history.throttle.has_paused && self.phase != Phase::ForcedOpen
    }

    /// How long a call may wait for it, if the call would have sat out the server's answers by
    /// itself. Once more trials have failed than it has retries, that is an outage like any other.
    pub(crate) fn holds_for(&self, retries: Retries) -> Option<Span> {
        let (throttle, max_pause) = (&self.history.throttle, self.config.max_pause());
        let would_wait = self.is_throttled()
            && !self.admits_every_call()
            && self.failed_trials() < retries.limit.into()
            && throttle.asked?.duration() <= retries.longest_wait(max_pause);
        Some(throttle.length(max_pause)?.times(retries.limit.saturating_add(1)))
            .filter(|_| would_wait)
    }
}
