//! What only a fleet asks of the key table.

use std::sync::Arc;

use super::controls::{Hold, order_of};
use super::{Key, Keys};
use crate::base::reason::Reason;
use crate::base::state::{Control, State};
use crate::dependency::circuit::Circuit;

impl Hold {
    /// If this control is a reset, replaces its reason with `reason`. Any other control is returned unchanged.
    fn closing_for(self, reason: Reason) -> Self {
        if self.0 == Control::Reset { Self(Control::Reset, reason) } else { self }
    }
}

impl Keys {
    /// The keys that are open, half-open or under another control than `named`.
    pub(crate) fn in_trouble(&self, named: &Circuit) -> Vec<Arc<Key>> {
        let is_in_trouble = |key: &&Arc<Key>| match key.circuit.held_by() {
            None => key.circuit.status().state() != State::Closed,
            control => control != named.held_by(),
        };
        let table = self.lock();
        table.iter().flat_map(|it| it.queue.unusual()).filter(is_in_trouble).cloned().collect()
    }

    /// Ends the controls of a key, or of the named breaker and its keys, so that the settings apply again. With an
    /// `order`, only what is still under that order is changed, so a control that was given later stays.
    ///
    /// Returns the keys that now have transitions to announce, or `None` if the order held nothing.
    pub(crate) fn lift(
        &self,
        key: Option<&Arc<Key>>,
        order: Option<u64>,
        reason: Reason,
        named: &Circuit,
    ) -> Option<Vec<Arc<Key>>> {
        let mut table = self.lock();
        if order.is_some() && order != order_of(key.map_or(named, |key| &key.circuit)) {
            return None;
        }
        if key.is_none() {
            let configured = named.config().control().unwrap_or(Control::Reset);
            Hold::manual(configured).closing_for(reason).put_on(named);
        }
        let Some(table) = table.as_deref_mut() else { return Some(Vec::new()) };
        let is_lifted =
            |key: &&Arc<Key>| order.is_none() || !table.singled_out.contains(&key.label);
        let keys: Vec<Arc<Key>> = match key {
            Some(key) => vec![Arc::clone(key)],
            None => table.queue.keys().filter(is_lifted).cloned().collect(),
        };
        for key in &keys {
            table.control(key, table.usual_hold(&key.label, named).closing_for(reason), false);
        }
        Some(keys)
    }
}
