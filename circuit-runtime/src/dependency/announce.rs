//! Wakes waiters, and tells metrics, logs and subscribers of transitions, with no lock held.

use std::sync::Arc;
use std::time::SystemTime;

use super::Breaker;
use crate::base::reason::Reason;
use crate::base::state::State;
use crate::base::sync::shielded;
use crate::base::time::Moment;
use crate::dependency::circuit::Circuit;
use crate::dependency::keys::Key;
use crate::policies::Policies;
use crate::policies::breaker::{Audience, Change};
use crate::telemetry::Count;
use crate::telemetry::events::Transition;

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
        let (mut told, mut unlogged) = (0_u32, None);
        self.circuit().announce(|change| {
            let is_a_trial = change.from.is_tripped() && change.to.is_tripped();
            #[cfg(feature = "admin")]
            self.remember_a_transition(change);
            if change.audience != Audience::Logs {
                self.note(change);
            }
            if is_a_trial && change.to == State::Open && !change.is_shadow {
                self.note_failed_trial();
            }
            let is_down = |state: State| state.is_tripped() || state == State::ForcedOpen;
            if is_down(change.from) && !is_down(change.to) && !change.is_shadow {
                self.note_recovery(change.at);
            }
            if change.audience == Audience::Metrics {
                return;
            }
            let transition = self.transition(change);
            // A trial is logged only at `DEBUG`, so it uses up none of the name's lines.
            if is_a_trial || self.may_log_a_transition() {
                told = told.saturating_add(1);
                if told <= MOST_LOGGED {
                    shielded(|| transition.log(change.is_shadow, None));
                } else {
                    unlogged = Some(change);
                }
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

    /// The text of `reason`, for trouble that began at `at`. The text says if an injected fault is behind it, so that
    /// nobody mistakes a rehearsal for a real outage.
    pub(crate) fn in_words(&self, reason: Reason, at: Moment) -> String {
        #[cfg(feature = "inject")]
        if !reason.is_a_control() && self.is_a_fault_behind(at) {
            return format!("{reason}, while a fault was injected on purpose");
        }
        let _ = at;
        reason.to_string()
    }

    fn transition(&self, Change { from, to, reason, at, failed_trials, .. }: Change) -> Transition {
        let now = SystemTime::now();
        Transition {
            name: self.name().to_owned(),
            key: self.key().map(str::to_owned),
            from,
            to,
            reason: if to == State::Open { self.in_words(reason, at) } else { reason.to_string() },
            error: reason
                .involves_errors()
                .then(|| self.circuit().peek(|it| it.last_error(at)))
                .flatten()
                .map(|it| it.text.to_string()),
            failed_trials,
            at: now.checked_sub(Moment::now().since(at)).unwrap_or(now),
        }
    }
}
