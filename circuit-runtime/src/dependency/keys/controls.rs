//! How controls reach a name and its keys, and what they go back to afterwards.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Key, Keys, Table};
use crate::base::reason::Reason;
use crate::base::state::Control;
use crate::base::time::Moment;
use crate::dependency::circuit::Circuit;

/// The most keys of one breaker that may have a control of their own. Such keys are never evicted, so without a
/// limit they could use any amount of memory.
pub(crate) const MOST_CONTROLLED_KEYS: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TooManyControls;

impl Display for TooManyControls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{MOST_CONTROLLED_KEYS} keys are under a control of their own: lift some, or control the whole breaker"
        )
    }
}

/// A control, and the reason that says who gave it.
#[derive(Clone, Copy)]
pub(super) struct Hold(pub(super) Control, pub(super) Reason);

impl Hold {
    pub(super) fn manual(control: Control) -> Self {
        Self(control, Reason::Manual(control))
    }

    pub(super) fn put_on(self, circuit: &Circuit) {
        let now = Moment::now();
        circuit.update(now, |it| it.control(self.0, self.1, now));
    }
}

/// The stamp of the fleet's order that holds a circuit.
pub(super) fn order_of(circuit: &Circuit) -> Option<u64> {
    circuit.held_by().and_then(|_| circuit.peek(|machine| machine.journal().reason().order()))
}

impl Table {
    /// The control that a key's own settings state, or `None` if they state nothing. `Reset` means that the
    /// settings explicitly ask for no control.
    pub(super) fn own_control(&self, label: &str) -> Option<Control> {
        let own = self.overrides.get(label).filter(|own| own.sets_control)?;
        Some(own.config.control().unwrap_or(Control::Reset))
    }

    /// The control for a key that nobody has controlled individually. The first of these applies: the fleet's
    /// control of the named breaker, the key's own setting, any other control of the named breaker.
    pub(super) fn usual_hold(&self, label: &str, named: &Circuit) -> Hold {
        let own = self.own_control(label).filter(|_| order_of(named).is_none());
        Hold::manual(own.or(named.held_by()).unwrap_or(Control::Reset))
    }

    pub(super) fn control(&mut self, key: &Arc<Key>, hold: Hold, singles_out: bool) {
        hold.put_on(&key.circuit);
        if singles_out {
            self.singled_out.insert(Arc::clone(&key.label));
        } else {
            self.singled_out.remove(&key.label);
        }
        self.pin(key);
    }

    /// Protects a key from eviction while it has a control of its own, and ends that protection otherwise. If such
    /// a key were evicted and made again, it could come back under a different control.
    pub(super) fn pin(&mut self, key: &Arc<Key>) {
        let is_apart =
            self.singled_out.contains(&key.label) || self.own_control(&key.label).is_some();
        key.is_pinned.store(is_apart, Relaxed);
        self.queue.insert(key);
    }
}

impl Keys {
    /// Controls one key. Fails, and changes nothing, if that would pin too many.
    pub(crate) fn control_one(
        &self,
        key: &Arc<Key>,
        control: Control,
        reason: Reason,
        named: &Circuit,
    ) -> Result<(), TooManyControls> {
        let mut table = self.lock();
        let table = table.get_or_insert_default();
        let singles_out = control != Control::Reset || named.held_by().is_some();
        if singles_out && !key.is_pinned() && table.queue.pinned() >= MOST_CONTROLLED_KEYS {
            return Err(TooManyControls);
        }
        table.control(key, Hold(control, reason), singles_out);
        Ok(())
    }

    /// Controls the named circuit and every key, with no key made in between. A reset leaves each
    /// key under the control that its own settings give it.
    ///
    /// Returns the keys that now have transitions to announce.
    pub(crate) fn control_all(
        &self,
        control: Control,
        reason: Reason,
        named: &Circuit,
    ) -> Vec<Arc<Key>> {
        let (mut table, hold) = (self.lock(), Hold(control, reason));
        hold.put_on(named);
        let Some(table) = table.as_deref_mut() else { return Vec::new() };
        for key in table.queue.keys().cloned().collect::<Vec<_>>() {
            let own = table.own_control(&key.label).filter(|_| control == Control::Reset);
            table.control(&key, own.map_or(hold, Hold::manual), false);
        }
        table.with_events()
    }
}
