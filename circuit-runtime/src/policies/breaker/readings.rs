//! What the rest of the runtime can ask of the breaker without changing it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::closed::Closed;
use super::down::Down;
use super::journal::Journal;
use super::phase::Phase;
use super::window::Counts;
use super::{Generation, MAX_AGE, Machine, Ticket, pace};
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::{Moment, Span};
use crate::base::trouble::LastError;
use crate::options::Config;
use crate::policies::measure::Successes;
use crate::policies::retry::Retries;

/// After this many failed trials, a pause is treated as an outage, and calls no longer wait for it just because
/// they have retries.
pub(super) const MOST_TRIALS_IN_A_PAUSE: u64 = 10;
/// A bypassed breaker is failing once it has had no answer for this long.
const UNANSWERED: Duration = Duration::from_secs(1);
/// The least time between two trials that are made before they are due.
const SHORTEST_SPARE_TRIAL: Duration = Duration::from_millis(100);

/// What an adaptive breaker has found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Learned {
    pub(crate) usual_time: Option<Span>,
    pub(crate) overdue_after: Option<Span>,
    pub(crate) ramp_limit: Option<u32>,
    /// The calls that the present ramp has refused.
    pub(crate) ramp_refusals: u64,
}

impl Machine {
    #[inline]
    pub(crate) fn config(&self) -> &Arc<Config> {
        &self.config
    }

    #[inline]
    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        if self.is_observing { State::ObserveOnly } else { self.phase.state() }
    }

    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    /// Whether the breaker has neither opened nor closed since it gave out this ticket.
    #[inline]
    pub(crate) fn is_current(&self, ticket: &Ticket) -> bool {
        ticket.generation == self.generation
    }

    /// Whether it admits no more than trials.
    pub(crate) fn is_down(&self) -> bool {
        self.state().is_tripped() || self.state() == State::ForcedOpen
    }

    /// Since when most calls have been failing, if it is closed because others succeed.
    pub(crate) fn failing_since(&self) -> Option<Moment> {
        self.phase.closed()?.failing_since()
    }

    /// Whether it admits every call, although `rate` percent of them fail. One that is bypassed keeps no window, so
    /// all have to have failed for a while.
    pub(crate) fn fails_at(&self, rate: f64, now: Moment) -> bool {
        match &self.phase {
            Phase::Closed(closed) => closed.fails_at(rate, &self.config, &self.calls, now),
            Phase::Bypassed => self.down_for(now) >= Some(UNANSWERED),
            _ => self.would_open(),
        }
    }

    /// The time since the first failure after the last answer. It stands still while no call can be made.
    pub(crate) fn down_for(&self, now: Moment) -> Option<Duration> {
        let until = if self.state() == State::ForcedOpen { self.journal.since() } else { now };
        Some(until.since(self.journal.symptoms()?.down_since()?))
    }

    /// Whether it is anything but closed with a few scattered failures.
    pub(super) fn is_unwell(&self) -> bool {
        let is_unwell = |it: &Closed| it.counts().failed * 8 > it.counts().calls || it.streak() > 1;
        self.phase.closed().is_none_or(is_unwell)
    }

    /// The last error of the outage, or a recent one if many calls fail.
    pub(crate) fn last_error(&self, now: Moment) -> Option<LastError> {
        let since = self.journal.onset().map_or(now, |it| it.at);
        self.journal.symptoms().filter(|_| self.is_unwell())?.error_since(since)
    }

    /// How calls have been failing, however few, and with what error.
    pub(crate) fn failures(&self, now: Moment) -> (Reason, Option<LastError>) {
        let Counts { failed, calls, .. } = self.counts();
        let causes = self.phase.closed().filter(|_| failed > 0).map(Closed::causes);
        let in_the_window = causes.map(|causes| Reason::Failures { failed, calls, causes });
        let symptoms = self.journal.symptoms().filter(|_| causes.is_none_or(|it| it.error));
        let reason = in_the_window.or(self.journal.onset().map(|it| it.reason));
        (reason.unwrap_or(Reason::Failure), symptoms.and_then(|it| it.error_since(now)))
    }

    /// The wait between trials: the present one in an outage, and otherwise the first. And the longest, for now.
    #[cfg(feature = "admin")]
    pub(crate) fn waits(&self) -> [Duration; 2] {
        let wait =
            self.phase.down().map_or(pace::FIRST, |it| it.next_trial().since(it.pace().since()));
        [wait, wait.max(pace::LONGEST)]
    }

    /// Whether it observes, and would otherwise be open or half-open.
    pub(crate) fn would_open(&self) -> bool {
        self.is_observing && self.phase.down().is_some()
    }

    #[inline]
    pub(crate) fn open_until(&self) -> Option<Moment> {
        self.phase.down()?.open_until().filter(|_| !self.is_observing)
    }

    /// The outcomes that it is judging: the window's, or the trials' while it is half-open.
    pub(crate) fn counts(&self) -> Counts {
        match self.phase.down() {
            Some(down) if down.state() == State::HalfOpen => down.trials().counts(),
            Some(_) if self.is_observing => self.opening_counts(),
            _ => self.phase.closed().map(Closed::counts).unwrap_or_default(),
        }
    }

    /// The shares of failed and of slow calls: those that opened it, until it has recovered.
    pub(crate) fn ratios(&self) -> [f64; 2] {
        if self.phase.down().is_some() { self.opening_counts() } else { self.counts() }.ratios()
    }

    pub(crate) fn opening_counts(&self) -> Counts {
        self.journal.onset().map(|it| it.counts).unwrap_or_default()
    }

    /// Whether the breaker has been ready for trials, and has had no outcome, for as long as outcomes are
    /// remembered.
    pub(crate) fn is_abandoned(&self, now: Moment) -> bool {
        now >= self
            .open_until()
            .unwrap_or(self.journal.since())
            .max(self.last_outcome)
            .plus(MAX_AGE)
    }

    #[inline]
    pub(crate) fn learned(&self) -> Learned {
        let ramp = self.recovery.ramp().filter(|_| !self.is_observing);
        let calls = self.rules.watches_calls.then_some(&self.calls);
        Learned {
            usual_time: calls.and_then(|it| it.usual_time()),
            overdue_after: calls.map(|it| it.hung_after()),
            ramp_limit: ramp.map(|it| it.limit().max(1)),
            ramp_refusals: ramp.map_or(0, |it| it.refusals()),
        }
    }

    /// Changes whenever [`Self::learned`] does, outside a ramp, and is cheaper to compare.
    #[inline]
    pub(crate) fn learned_times(&self) -> (Option<Span>, Span) {
        (self.calls.usual_time(), self.calls.hung_after())
    }

    #[inline]
    pub(crate) fn is_ramping(&self) -> bool {
        self.recovery.ramp().is_some()
    }

    /// How long a success usually takes, if there has been one.
    pub(crate) fn usual_time(&self) -> Option<Span> {
        self.calls.usual_time()
    }

    /// How long the latest successes took.
    pub(crate) fn recent_times(&self) -> impl Iterator<Item = Span> {
        self.calls.recent_times()
    }

    pub(crate) fn successes(&self) -> &Successes {
        self.calls.successes()
    }

    /// When the latest call began that has succeeded or is still running.
    pub(crate) fn latest_call(&self) -> Moment {
        let running = self.calls.running();
        if running.calls() > 0 { running.latest() } else { self.successes().newest() }
    }

    /// The time that few calls take longer than.
    pub(crate) fn tail_time(&self) -> Option<Span> {
        self.calls.tail_time()
    }

    /// When the next trial is due, or came due, during an outage.
    pub(crate) fn trial_due_at(&self) -> Option<Moment> {
        self.phase.down().filter(|_| !self.is_observing).map(Down::next_trial)
    }

    /// From when the age of the outage is counted. That leaves a trial the time to be answered, so that an outage is
    /// not old before its end could be known.
    fn outage_began(&self) -> Moment {
        let to_answer = self.usual_time().map_or(pace::FIRST, |it| it.times(2).duration());
        self.phase
            .down()
            .map_or(Moment::LONG_AGO, |it| it.began().plus(to_answer.min(pace::LONGEST)))
    }

    /// A call with `retries` may wait for the outage until its span, the sum of its backoffs, has passed since this
    /// moment. After that it can be refused without the lock. [`Self::is_outage_young`] decides before then.
    pub(crate) fn outage_ages_from(&self) -> Moment {
        self.outage_began().plus(pace::LONGEST)
    }

    /// Whether there is an outage that is younger than `span`, and may be over by that age. It takes a failed trial
    /// at that age to show that it is not over, so it stays young for up to a usual wait until one has ended.
    pub(crate) fn is_outage_young(&self, span: Duration, now: Moment) -> bool {
        let old = self.outage_began().plus(span);
        if !self.takes_any_call_as_a_trial() {
            return now < old && self.open_until() < Some(old);
        }
        let is_tried =
            self.phase.down().is_some_and(|it| self.last_outcome >= it.began().plus(span));
        now < if is_tried { old } else { self.outage_ages_from().plus(span) }
    }

    /// Whether it is open or half-open, and neither the user nor the server has said for how long.
    pub(crate) fn takes_any_call_as_a_trial(&self) -> bool {
        self.self_paced_outage().is_some_and(|it| it.pause().is_none())
    }

    /// Whether a call that would outlast the outage may be a trial before the next is due. Where failures are quick, one
    /// may after a tenth of the outage so far has passed with none.
    pub(crate) fn can_spare_a_trial(&self, now: Moment) -> bool {
        let is_due = |down: &Down| {
            let gap = (now.since(down.began()) / pace::OUTAGE_DIVISOR).max(SHORTEST_SPARE_TRIAL);
            now >= self.calls.running().latest().plus(gap)
        };
        self.takes_any_call_as_a_trial()
            && !self.recovery.is_overloaded()
            && self.calls.are_failures_quick(now)
            && self.phase.down().is_some_and(is_due)
    }

    /// The present outage, unless the user has stated how long the breaker stays open.
    pub(super) fn self_paced_outage(&self) -> Option<&Down> {
        self.phase.down().filter(|_| self.rules.sets_own_pace)
    }

    /// When the pause that the server asked for began and ends, while the breaker is open for it.
    pub(crate) fn pause(&self) -> Option<Range<Moment>> {
        self.phase.down()?.pause().filter(|_| !self.is_observing)
    }

    /// Whether it holds calls back because the server limits its rate.
    #[inline]
    pub(crate) fn is_throttled(&self) -> bool {
        self.phase.down().is_some_and(Down::is_rate_limited)
            && self.journal.failed_trials() < MOST_TRIALS_IN_A_PAUSE
    }

    /// The wait that the server asks for because it limits its rate. `None` if it does not limit its rate, or if
    /// the wait is longer than a function with these `retries` accepts.
    #[inline]
    pub(crate) fn pause_to_sit_out(&self, retries: Retries) -> Option<Duration> {
        let asked =
            (self.is_throttled() && !self.is_observing).then(|| self.throttle.latest_wait())?;
        (asked <= retries.longest_wait(self.config.max_pause())).then_some(asked)
    }

    /// How long a running call has to last to count as a success (rule 18). `None` if `slow_call` is set, since the
    /// call might still turn out to be slow, or if answers are not far slower than failures.
    pub(super) fn outlives_failures_after(&self) -> Option<Span> {
        // A server that limits its rate says so at once, however long its answers may take.
        self.calls
            .outlives_failures_after(self.is_throttled())
            .filter(|_| self.rules.slow_call.is_none())
    }
}
