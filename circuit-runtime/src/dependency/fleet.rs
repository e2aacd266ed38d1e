//! All that a fleet asks of a breaker and its keys, beyond what any user can.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use super::{Breaker, Dependency};
use crate::base::reason::Reason;
use crate::base::shared::Shared;
use crate::base::sync::unpoisoned;
use crate::base::time::Moment;
use crate::policies::Policies;
use crate::policies::rate::share::{Link, Share};

/// Work for the task that speaks to the store about shared rates.
pub(crate) enum Errand {
    /// The rate of this breaker or key has a request to make at that moment.
    Request(Moment, Breaker),
    /// Give back all that is unused, and then drop this.
    Settle(oneshot::Sender<()>),
}

/// Joins a fleet through `link`, and returns the errands that follow.
pub(crate) fn open_mailbox(link: &Link) -> UnboundedReceiver<Errand> {
    let (mailbox, errands) = mpsc::unbounded_channel();
    *unpoisoned(link.mailbox.lock()) = Some(Box::new(mailbox));
    link.has_joined.store(true, Relaxed);
    errands
}

pub(crate) fn post(link: &Link, errand: Errand) {
    let mailbox: Option<UnboundedSender<Errand>> =
        unpoisoned(link.mailbox.lock()).as_ref().and_then(|it| it.downcast_ref()).cloned();
    if let Some(mailbox) = mailbox {
        // If the task has gone, the request stays unanswered, as if the store had.
        let _ = mailbox.send(errand);
    }
}

/// A named breaker, which this does not keep alive.
pub(crate) enum WeakBreaker {
    Forever(&'static Dependency),
    Counted(Weak<Dependency>),
}

impl WeakBreaker {
    pub(crate) fn upgrade(&self) -> Option<Breaker> {
        let dependency = match self {
            Self::Forever(it) => Shared::Forever(*it),
            Self::Counted(it) => Shared::Counted(it.upgrade()?),
        };
        Some(Breaker { dependency, key: None, cost: 1 })
    }
}

impl Breaker {
    /// Ends the control that the fleet's `order` imposed, or every control if `order` is `None`. Returns false if
    /// the order no longer held anything.
    pub(crate) fn lift(&self, order: Option<u64>, reason: Reason) -> bool {
        let Dependency { keys, circuit: named, .. } = &*self.dependency;
        let changed = keys.lift(self.key.as_ref(), order, reason, named);
        changed.map(|keys| self.announce_with(keys)).is_some()
    }

    /// The keys that are open, half-open, or under a different control from the named breaker. They are not sorted.
    pub(crate) fn keys_in_trouble(&self) -> Vec<Self> {
        let keys = self.dependency.keys.in_trouble(&self.dependency.circuit);
        keys.into_iter().map(|key| self.with_key(Some(key))).collect()
    }

    /// The keys that are under a control which neither the fleet nor the settings have given.
    pub(crate) fn locally_controlled_keys(&self) -> impl Iterator<Item = Arc<str>> {
        let sources = self.dependency.sources();
        let keys = self.dependency.keys.in_trouble(&self.dependency.circuit).into_iter();
        let held = keys.filter(|key| key.is_pinned() && key.circuit.held_by().is_some());
        let local =
            held.filter(|key| key.circuit.peek(|it| it.journal().reason().order().is_none()));
        local.map(|key| key.label.clone()).filter(move |key| !sources.sets_control_of(key))
    }

    /// The named breaker, and a number that no other has while that is kept.
    pub(crate) fn downgrade(&self) -> (usize, WeakBreaker) {
        let weak = match &self.dependency {
            Shared::Forever(it) => WeakBreaker::Forever(it),
            Shared::Counted(it) => WeakBreaker::Counted(Arc::downgrade(it)),
        };
        (std::ptr::from_ref(&*self.dependency).addr(), weak)
    }

    pub(crate) fn all_keys(&self) -> impl Iterator<Item = Self> {
        self.dependency.keys.all().into_iter().map(|key| self.with_key(Some(key)))
    }

    /// Runs `action` if the rate is stated for a fleet.
    pub(crate) fn with_share<R>(
        &self,
        now: Moment,
        action: impl FnOnce(&mut Share) -> R,
    ) -> Option<R> {
        self.update(now, |it| it.with_share(action))
    }

    /// Tells the fleet's task if the rate has a new request to make.
    pub(super) fn post_a_request(&self) {
        if let Some(due) = self.circuit().take(Policies::take_request_time) {
            post(&self.dependency.subscribers.fleet, Errand::Request(due, self.with_cost(1)));
        }
    }
}
