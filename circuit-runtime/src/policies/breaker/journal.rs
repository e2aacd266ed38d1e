//! What opened a breaker, and who hears of its transitions until it closes.

use std::time::Duration;

use super::Machine;
use super::window::Counts;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::Moment;

/// Logs and subscribers hear of one paced trial in this time.
const NEWS_INTERVAL: Duration = Duration::from_secs(30);

/// A transition that nobody has been told of yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub(crate) from: State,
    pub(crate) to: State,
    pub(crate) reason: Reason,
    pub(crate) at: Moment,
    /// It only would have happened, as the breaker observes.
    pub(crate) is_shadow: bool,
    pub(crate) audience: Audience,
    /// Since the outage began.
    pub(crate) failed_trials: u64,
}

/// Who hears of a transition. Paced trials come too often for each to be logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    All,
    /// Metrics and whatever waits for a state, but neither logs nor subscribers.
    Metrics,
    /// Logs and subscribers, to bring them up to date before the outage ends.
    Logs,
}

/// The first opening of an outage.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "admin"), allow(dead_code))]
pub(crate) struct Onset {
    pub(crate) at: Moment,
    pub(crate) reason: Reason,
    pub(crate) counts: Counts,
    /// When the calls that opened it began to fail.
    pub(super) first_failure: Moment,
    /// How often it has gone back from half-open to open.
    pub(super) failed_trials: u64,
    /// When logs and subscribers may next hear of a trial.
    next_news: Moment,
    /// The start of the present trial, if they have not heard of it.
    untold: Option<Change>,
}

impl Machine {
    /// The shares of failed and of slow calls: those that opened it, until it has recovered.
    pub(crate) fn ratios(&self) -> [f64; 2] {
        let onset = self.onset.as_ref().filter(|_| self.phase.is_tripped());
        onset.map_or(self.counts(), |it| it.counts).ratios()
    }

    /// Follows a change of phase, while the window still holds what led to it.
    pub(super) fn note_outage(&mut self, reason: Reason, at: Moment) {
        if matches!(self.phase, State::Closed | State::Bypassed) {
            self.onset = None;
        } else if self.onset.is_none() {
            let counts = match reason {
                Reason::Silence { calls: failed @ calls }
                | Reason::Stuck { stuck: failed, calls, .. } => {
                    Counts { calls: calls.into(), failed: failed.into(), slow: 0 }
                }
                _ => self.window.counts,
            };
            let (first_failure, next_news, untold) =
                (self.failures.first().unwrap_or(at), at, None);
            let onset =
                Onset { at, reason, counts, first_failure, failed_trials: 0, next_news, untold };
            self.onset = Some(Box::new(onset));
        }
    }

    /// Comes before the transition. Where the user has set the pace, everyone hears of each trial.
    pub(super) fn note_change(&mut self, from: State, to: State, reason: Reason, at: Moment) {
        let is_shadow = self.is_observing && ![from, to].contains(&State::ObserveOnly);
        let (audience, failed_trials) = (Audience::All, 0);
        let mut change = Change { from, to, reason, at, is_shadow, audience, failed_trials };
        match &mut self.onset {
            Some(onset) if from.is_tripped() && to.is_tripped() => {
                onset.failed_trials += u64::from(to == State::Open);
                change.failed_trials = onset.failed_trials;
                let is_soon =
                    to == State::HalfOpen && at < onset.next_news && self.config.sets_own_pace();
                let untold = is_soon.then_some(Change { audience: Audience::Logs, ..change });
                match std::mem::replace(&mut onset.untold, untold).or(untold) {
                    Some(_) => change.audience = Audience::Metrics,
                    None => onset.next_news = at.plus(NEWS_INTERVAL),
                }
            }
            // Each transition that people hear of starts where the one before it ended.
            Some(onset) => self.changes.extend(onset.untold.take()),
            None => {}
        }
        if !is_shadow {
            (self.since, self.reason) = (at, reason);
        }
        self.changes.push_back(change);
    }
}
