//! Wakes waiters, and tells metrics, logs and subscribers of transitions, with no lock held.

use std::sync::Arc;
use std::time::SystemTime;

use super::Breaker;
use crate::base::sync::shielded;
use crate::base::time::Moment;
use crate::dependency::keys::Key;
use crate::policies::breaker::Change;
use crate::telemetry::Count;
use crate::telemetry::events::Transition;

impl Breaker {
    /// Follows every use of the circuit that may have caused a transition.
    #[inline]
    pub(crate) fn announce(&self) {
        if self.circuit().status().has_events() {
            self.announce_events();
        }
    }

    #[cold]
    fn announce_events(&self) {
        while let Some(waker) = self.circuit().take(|it| it.queue.to_wake.pop_front()) {
            shielded(|| waker.wake());
        }
        let overdue = self.circuit().take(|it| std::mem::take(&mut it.breaker.overdue_calls));
        if overdue > 0 {
            self.dependency.report(|to| {
                to.count_many(Count::Overdue, overdue);
                self.dependency.publish_readings(to);
            });
        }
        self.circuit().announce(|change| self.tell(change));
    }

    /// Follows a change to the named breaker and all its keys.
    pub(crate) fn announce_with(&self, keys: Vec<Arc<Key>>) {
        self.announce();
        for key in keys {
            self.with_key(Some(key)).announce();
        }
        self.dependency.report(|to| self.dependency.publish_gauges(to));
    }

    fn tell(&self, change: Change) {
        let Change { from, to, reason, at } = change;
        if let Some(key) = &self.key {
            self.dependency.keys.update(key);
        }
        #[cfg(feature = "tower")]
        if let (Some(changed), None) = (self.dependency.changed.get(), &self.key) {
            shielded(|| changed.notify_waiters());
        }
        self.dependency.report(|instruments| {
            instruments.transitions(from, to).increment(1);
            self.dependency.publish_gauges(instruments);
        });
        let now = SystemTime::now();
        let transition = Transition {
            name: self.name().to_owned(),
            key: self.key().map(str::to_owned),
            from,
            to,
            reason: reason.to_string(),
            at: now.checked_sub(Moment::now().since(at)).unwrap_or(now),
        };
        shielded(|| transition.log());
        shielded(|| self.dependency.subscribers.send(transition));
    }
}
