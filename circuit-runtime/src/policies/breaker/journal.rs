//! The breaker's transitions, until metrics, logs and subscribers have been told of them.

use std::collections::VecDeque;
use std::time::Duration;

use super::symptoms::Symptoms;
use super::window::Counts;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::Moment;

/// During an outage, logs and subscribers hear of at most one failed trial in this time. They hear of every one if
/// the user has set the pace of trials.
const NEWS_INTERVAL: Duration = Duration::from_secs(30);

/// A transition that nobody has been told of yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub(crate) from: State,
    pub(crate) to: State,
    pub(crate) reason: Reason,
    pub(crate) at: Moment,
    /// The breaker only observes, so this is a transition that it would have made.
    pub(crate) is_shadow: bool,
    pub(crate) audience: Audience,
    /// Since the outage began.
    pub(crate) failed_trials: u64,
}

/// Who hears of a transition. Trials come too often for each to be logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    All,
    /// Metrics and whatever waits for a state, but neither logs nor subscribers.
    Metrics,
    /// Logs and subscribers, to bring them up to date before the outage ends.
    Logs,
}

/// The first opening of an outage. It stands until the breaker closes, also through `force_open`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "admin"), allow(dead_code))]
pub(crate) struct Onset {
    pub(crate) at: Moment,
    pub(crate) reason: Reason,
    pub(crate) counts: Counts,
}

#[derive(Debug)]
struct Outage {
    onset: Onset,
    /// How often the breaker has gone back from half-open to open.
    failed_trials: u64,
    /// When logs and subscribers may next hear of a trial.
    next_news: Moment,
    /// The transition to half-open that began the present trial, if logs and subscribers have not heard of it.
    untold: Option<Change>,
}

#[derive(Debug)]
pub(crate) struct Journal {
    changes: VecDeque<Change>,
    /// Calls that have been taken for hung since the metrics were last told.
    overdue_calls: u32,
    /// When and why the breaker entered its state.
    since: Moment,
    reason: Reason,
    outage: Option<Box<Outage>>,
    /// Only a breaker that has had a failure has this.
    symptoms: Option<Box<Symptoms>>,
}

impl Journal {
    pub(super) fn new(now: Moment) -> Self {
        let (changes, reason) = (VecDeque::new(), Reason::Created);
        Self { changes, overdue_calls: 0, since: now, reason, outage: None, symptoms: None }
    }

    pub(crate) fn since(&self) -> Moment {
        self.since
    }

    pub(crate) fn reason(&self) -> Reason {
        self.reason
    }

    pub(crate) fn onset(&self) -> Option<Onset> {
        self.outage.as_ref().map(|it| it.onset)
    }

    pub(crate) fn failed_trials(&self) -> u64 {
        self.outage.as_ref().map_or(0, |it| it.failed_trials)
    }

    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        !self.changes.is_empty() || self.overdue_calls > 0
    }

    pub(crate) fn symptoms(&self) -> Option<&Symptoms> {
        self.symptoms.as_deref()
    }

    pub(crate) fn symptoms_mut(&mut self) -> &mut Symptoms {
        self.symptoms.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn note_answer(&mut self) {
        if let Some(symptoms) = &mut self.symptoms {
            symptoms.note_answer();
        }
    }

    pub(crate) fn take_change(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    pub(crate) fn take_overdue_calls(&mut self) -> u32 {
        std::mem::take(&mut self.overdue_calls)
    }

    pub(super) fn count_overdue(&mut self, calls: u32) {
        self.overdue_calls = self.overdue_calls.saturating_add(calls);
    }

    pub(super) fn set_reason(&mut self, reason: Reason) {
        self.reason = reason;
    }

    /// Does nothing during an outage. `window` is what the window held when the breaker opened.
    pub(super) fn begin_outage(&mut self, reason: Reason, window: Counts, at: Moment) {
        if reason.hung_calls().is_some() {
            self.symptoms_mut().note_hang(at);
        }
        if self.outage.is_none() && !reason.involves_errors() {
            self.forget_the_error();
        }
        let counts = match reason {
            Reason::Silence { calls: failed @ calls }
            | Reason::Stuck { stuck: failed, calls, .. } => {
                Counts { calls: calls.into(), failed: failed.into(), ..Counts::default() }
            }
            _ => window,
        };
        let onset = Onset { at, reason, counts };
        let new = || Box::new(Outage { onset, failed_trials: 0, next_news: at, untold: None });
        self.outage.get_or_insert_with(new);
    }

    pub(super) fn end_outage(&mut self) {
        if self.outage.take().is_some() {
            self.forget_the_error();
        }
    }

    fn forget_the_error(&mut self) {
        if let Some(symptoms) = &mut self.symptoms {
            symptoms.forget_the_error();
        }
    }

    /// Notes a transition. With `spares_logs`, most failed trials reach only the metrics.
    pub(super) fn note(
        &mut self,
        from: State,
        to: State,
        reason: Reason,
        at: Moment,
        is_shadow: bool,
        spares_logs: bool,
    ) {
        debug_assert_ne!(from, to);
        let (audience, failed_trials) = (Audience::All, 0);
        let mut change = Change { from, to, reason, at, is_shadow, audience, failed_trials };
        match &mut self.outage {
            Some(outage) if from.is_tripped() && to.is_tripped() => {
                outage.failed_trials += u64::from(to == State::Open);
                change.failed_trials = outage.failed_trials;
                let is_soon = to == State::HalfOpen && at < outage.next_news && spares_logs;
                let untold = is_soon.then_some(Change { audience: Audience::Logs, ..change });
                match std::mem::replace(&mut outage.untold, untold).or(untold) {
                    Some(_) => change.audience = Audience::Metrics,
                    None => outage.next_news = at.plus(NEWS_INTERVAL),
                }
            }
            // Each transition that the logs hear of starts where the one before it ended.
            Some(outage) => self.changes.extend(outage.untold.take()),
            None => {}
        }
        if !is_shadow {
            self.since = at;
            self.reason = reason;
        }
        self.changes.push_back(change);
    }
}
