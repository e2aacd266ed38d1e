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
}
