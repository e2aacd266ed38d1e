//! The controls that a person has over a breaker or a key.

use super::keys::TooManyControls;
use super::{Breaker, Dependency};
use crate::base::reason::Reason;
use crate::base::state::Control;
use crate::base::sync::shielded;

impl Breaker {
    /// Refuses every call until another control is used.
    ///
    /// A control on a named breaker applies to all its keys, including keys that are first used later. A key that
    /// is given a control of its own is never forgotten, so a breaker allows only 10,000 such keys. A control on a
    /// further key is logged and not applied.
    pub fn force_open(&self) {
        self.control(Control::ForceOpen);
    }

    /// Admits every call and records nothing, until another control is used.
    pub fn bypass(&self) {
        self.control(Control::Bypass);
    }

    /// Admits the calls that the breaker's rules would refuse, until another control is used. The rules still run,
    /// so you can try them on real traffic.
    ///
    /// [`Self::would_open`], the log and the metrics say what the breaker would have done.
    pub fn observe_only(&self) {
        self.control(Control::ObserveOnly);
    }

    /// Closes the breaker with an empty window, ending any other control.
    pub fn reset(&self) {
        self.control(Control::Reset);
    }

    /// [`Self::for_key`] if there is a key, and otherwise this breaker.
    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(crate) fn for_optional_key(&self, key: Option<&str>) -> Self {
        key.map_or_else(|| self.clone(), |key| self.for_key(key))
    }

    /// Like [`Self::for_key`], but only finds a key that already exists, and does not count as a use of that key.
    #[cfg(any(feature = "admin", feature = "fleet"))]
    pub(crate) fn known_key(&self, key: &str) -> Option<Self> {
        self.dependency.keys.find(key).map(|key| self.with_key(Some(key)))
    }

    fn control(&self, control: Control) {
        if let Err(why) = self.try_control(control) {
            let (name, key) = (self.name(), self.key());
            shielded(|| {
                tracing::error!(name, key, "a circuit breaker control was not applied: {why}")
            });
        }
    }

    pub(crate) fn try_control(&self, control: Control) -> Result<(), TooManyControls> {
        self.control_because(control, Reason::Manual(control))
    }

    pub(crate) fn control_because(
        &self,
        control: Control,
        reason: Reason,
    ) -> Result<(), TooManyControls> {
        let Dependency { keys, circuit: named, .. } = &*self.dependency;
        let changed = match &self.key {
            Some(key) => keys.control_one(key, control, reason, named).map(|()| Vec::new())?,
            None => keys.control_all(control, reason, named),
        };
        self.announce_with(changed);
        Ok(())
    }

    /// Ends the control that the fleet's `order` imposed, or every control if `order` is `None`. Returns false if
    /// the order no longer held anything.
    #[cfg(feature = "fleet")]
    pub(crate) fn lift(&self, order: Option<u64>, reason: Reason) -> bool {
        let Dependency { keys, circuit: named, .. } = &*self.dependency;
        let changed = keys.lift(self.key.as_ref(), order, reason, named);
        changed.map(|keys| self.announce_with(keys)).is_some()
    }

    /// The keys that are open, half-open, or under a different control from the named breaker. They are not sorted.
    #[cfg(feature = "fleet")]
    pub(crate) fn keys_in_trouble(&self) -> Vec<Self> {
        let keys = self.dependency.keys.in_trouble(&self.dependency.circuit);
        keys.into_iter().map(|key| self.with_key(Some(key))).collect()
    }
}

#[cfg(feature = "fleet")]
impl Breaker {
    /// Connects the breaker to the fleet through `link`, so that rate limits with the scope `fleet` are shared with
    /// the other replicas. This also covers keys that are first used later.
    pub(crate) fn join_fleet(&self, link: &std::sync::Arc<crate::policies::rate::share::Link>) {
        if self.circuit().read(|it| it.slots.total.join_fleet(link)) {
            let now = crate::base::time::Moment::now();
            self.with_all_keys().for_each(|it| it.update(now, |it| it.share_the_rate(now)));
        }
    }

    /// The keys that are under a control which neither the fleet nor the settings have given.
    pub(crate) fn locally_controlled_keys(&self) -> impl Iterator<Item = std::sync::Arc<str>> {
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
        let is_shared = self.circuit().config().rate_scope() == crate::options::RateScope::Fleet;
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
