//! All that a fleet asks of a breaker and its keys, beyond what any user can.

use std::sync::Arc;

use super::{Breaker, Dependency};
use crate::base::reason::Reason;
use crate::base::time::Moment;
use crate::options::RateScope;
use crate::policies::rate::share::Link;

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

    /// Connects the breaker to the fleet through `link`, so that rate limits with the scope `fleet` are shared with
    /// the other replicas. This also covers keys that are first used later.
    pub(crate) fn join_fleet(&self, link: &Arc<Link>) {
        if self.circuit().read(|it| it.join_fleet(link)) {
            let now = Moment::now();
            self.with_all_keys().for_each(|it| it.update(now, |it| it.share_the_rate(now)));
        }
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

    /// The breaker and all its keys, or nothing if neither the breaker nor any key has a rate shared with the
    /// fleet.
    pub(crate) fn that_may_share_a_rate(&self) -> impl Iterator<Item = Self> {
        let is_shared = self.circuit().config().rate_scope() == RateScope::Fleet;
        (is_shared || self.dependency.keys.has_a_shared_rate())
            .then(|| self.with_all_keys())
            .into_iter()
            .flatten()
    }

    fn with_all_keys(&self) -> impl Iterator<Item = Self> {
        let keys = self.dependency.keys.all().into_iter().map(Some);
        std::iter::once(None).chain(keys).map(|key| self.with_key(key))
    }
}
