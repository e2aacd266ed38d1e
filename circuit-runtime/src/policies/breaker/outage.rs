//! What opened a breaker, kept across failed trials until it closes.

use std::time::Duration;

use super::window::Counts;
use super::{Audience, Change, Machine, Phase};
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::time::Moment;

/// Logs and subscribers hear of one paced trial in this time.
const NEWS_INTERVAL: Duration = Duration::from_secs(30);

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
    failed_trials: u64,
    /// When logs and subscribers may next hear of a trial.
    next_news: Moment,
    /// They have not heard of the present one.
    is_quiet: bool,
}

impl Machine {
    #[cfg(feature = "admin")]
    pub(crate) fn onset(&self) -> Option<Onset> {
        self.onset.as_deref().copied()
    }

    /// The shares of failed and of slow calls: those that opened it, until it has recovered.
    pub(crate) fn ratios(&self) -> [f64; 2] {
        match (&self.phase, &self.onset) {
            (Phase::Open | Phase::HalfOpen, Some(onset)) => onset.counts.ratios(),
            _ => self.counts().ratios(),
        }
    }

    /// Follows a change of phase, while the window still holds what led to it.
    pub(super) fn note_outage(&mut self, reason: Reason, at: Moment) {
        if !matches!(self.phase, Phase::Open | Phase::HalfOpen | Phase::ForcedOpen) {
            self.onset = None;
        } else if self.onset.is_none() {
            let of = |failed: u32, calls: u32| Counts {
                calls: calls.into(),
                failed: failed.into(),
                slow: 0,
            };
            let counts = match reason {
                Reason::Silence { calls } => of(calls, calls),
                Reason::Stuck { stuck, calls, .. } => of(stuck, calls),
                _ => self.window.counts(),
            };
            self.onset = Some(Box::new(Onset {
                at,
                reason,
                counts,
                first_failure: self.failures.first().unwrap_or(at),
                failed_trials: 0,
                next_news: at,
                is_quiet: false,
            }));
        }
    }

    pub(super) fn failed_trials(&self) -> u64 {
        self.onset.as_ref().map_or(0, |onset| onset.failed_trials)
    }

    /// Who hears of a step between open and half-open. Where the user has set the pace, all do.
    pub(super) fn audience_of_step(&mut self, to: Phase, at: Moment) -> Audience {
        let is_paced = self.config.sets_own_pace();
        let Some(onset) = &mut self.onset else { return Audience::All };
        if to == Phase::Open {
            onset.failed_trials += 1;
        } else {
            onset.is_quiet = is_paced && at < onset.next_news;
        }
        if onset.is_quiet {
            return Audience::Machines;
        }
        onset.next_news = at.plus(NEWS_INTERVAL);
        Audience::All
    }

    /// Comes before the outage ends, so that each transition starts where the one before it ended.
    pub(super) fn catch_up(&mut self, at: Moment) {
        let was_quiet = self.onset.as_mut().is_some_and(|it| std::mem::take(&mut it.is_quiet));
        if was_quiet && self.phase == Phase::HalfOpen {
            self.changes.push_back(Change {
                from: State::Open,
                to: State::HalfOpen,
                reason: Reason::WaitOver,
                at,
                is_shadow: self.is_observing,
                audience: Audience::People,
                failed_trials: self.failed_trials(),
            });
        }
    }
}
