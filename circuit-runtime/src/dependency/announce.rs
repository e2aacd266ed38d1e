//! Wakes waiters, and tells metrics, logs and subscribers of transitions, with no lock held.

use std::sync::Arc;
use std::time::SystemTime;

use super::Breaker;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::sync::shielded;
use crate::base::text::ErrorText;
use crate::base::time::Moment;
use crate::dependency::circuit::Circuit;
use crate::dependency::keys::Key;
use crate::policies::Policies;
use crate::policies::breaker::{Audience, Change, PartialFailure};
use crate::telemetry::Count;
use crate::telemetry::events::{Transition, log_partial_failure};

/// The most transitions that one call logs in a row. Of any further transitions it logs only the last. Other
/// threads may cause transitions faster than a slow logger writes them, and without this limit the call that
/// announces them might never return.
const MOST_LOGGED: u32 = 4;

impl Breaker {
    /// Wakes waiters and reports transitions, if any are pending. Call this after anything that may have changed
    /// the circuit's state.
    #[inline]
    pub(crate) fn announce(&self) {
        self.announce_on(self.circuit());
    }

    /// Like [`Self::announce`], for a caller that has this handle's circuit at hand.
    #[inline]
    pub(crate) fn announce_on(&self, circuit: &Circuit) {
        if circuit.status().has_events() {
            self.announce_events();
        }
    }

    #[cold]
    fn announce_events(&self) {
        while let Some(waker) = self.circuit().take(Policies::take_waker) {
            shielded(|| waker.wake());
        }
        #[cfg(feature = "fleet")]
        self.post_a_request();
        let overdue = self.circuit().take(Policies::take_overdue_calls);
        if overdue > 0 {
            self.dependency.report(|to| {
                to.count_many(Count::Overdue, overdue);
                self.dependency.publish_readings(to);
            });
        }
        if let Some(news) = self.circuit().take(Policies::take_partial_failure) {
            let PartialFailure { is_failing, failed, calls } = news;
            let (whose, error) = ((self.name(), self.key()), self.last_error());
            shielded(|| log_partial_failure(whose, is_failing, (failed, calls), error.as_deref()));
        }
        let (mut told, mut unlogged) = (0_u32, None);
        self.circuit().announce(|change| {
            #[cfg(feature = "admin")]
            self.log_outage(change);
            if change.audience != Audience::Logs {
                self.note(change);
            }
            if change.audience == Audience::Metrics {
                return;
            }
            told = told.saturating_add(1);
            let transition = self.transition(change);
            if told <= MOST_LOGGED {
                shielded(|| transition.log(change.is_shadow, None));
            } else {
                unlogged = Some(change);
            }
            if !change.is_shadow {
                shielded(|| self.dependency.subscribers.send(transition));
            }
        });
        if let Some(last) = unlogged {
            let skipped = Some(told - MOST_LOGGED - 1).filter(|&skipped| skipped > 0);
            shielded(|| self.transition(last).log(last.is_shadow, skipped));
        }
    }

    /// Announces a change that reached both the named breaker and the given `keys`.
    pub(crate) fn announce_with(&self, keys: Vec<Arc<Key>>) {
        self.announce();
        for key in keys {
            self.with_key(Some(key)).announce();
        }
        self.dependency.report(|to| self.dependency.publish_gauges(to));
    }

    /// Tells the key table, waiting services and the recorder.
    fn note(&self, Change { from, to, is_shadow, .. }: Change) {
        if let Some(key) = &self.key {
            self.dependency.keys.update(key);
        }
        #[cfg(feature = "tower")]
        if let (Some(changed), None) = (self.dependency.changed.get(), &self.key) {
            shielded(|| changed.notify_waiters());
        }
        self.dependency.report(|instruments| {
            if !is_shadow {
                instruments.transitions(from, to).increment(1);
            } else if from == State::Closed {
                instruments.count(Count::WouldOpen);
            }
            self.dependency.publish_gauges(instruments);
        });
    }

    /// The text of `reason`, for a transition that happened at `at`. The text says if a fault was being injected
    /// then, so that nobody mistakes a rehearsal for a real outage.
    pub(crate) fn in_words(&self, reason: Reason, at: Moment) -> String {
        #[cfg(feature = "inject")]
        if self.had_a_fault_at(at) && !reason.is_a_control() {
            return format!("{reason}, while a fault was injected on purpose");
        }
        let _ = at;
        reason.to_string()
    }

    fn last_error(&self) -> Option<Arc<str>> {
        self.circuit().peek(|it| it.journal().last_error(Moment::now()))
    }

    /// Keeps the text of an error for the log and the status page. This runs the error's own code.
    #[cold]
    pub(crate) fn note_error(&self, describe: &dyn Fn() -> Option<ErrorText>, now: Moment) {
        if let Some(text) = shielded(describe).flatten() {
            self.circuit().take(|it| it.note_error(text.into(), now));
        }
    }

    fn transition(&self, Change { from, to, reason, at, failed_trials, .. }: Change) -> Transition {
        let now = SystemTime::now();
        Transition {
            name: self.name().to_owned(),
            key: self.key().map(str::to_owned),
            from,
            to,
            reason: if from.is_tripped() || to.is_tripped() {
                self.in_words(reason, at)
            } else {
                reason.to_string()
            },
            error: reason
                .involves_errors()
                .then(|| self.last_error())
                .flatten()
                .map(|it| it.to_string()),
            failed_trials,
            at: now.checked_sub(Moment::now().since(at)).unwrap_or(now),
        }
    }
}
