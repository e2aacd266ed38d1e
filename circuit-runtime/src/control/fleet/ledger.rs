//! Every order that this replica knows of.
//!
//! The later order for a breaker or key wins, and a reset is an order like any other. So ledgers can
//! be merged in any sequence, and whatever one replica remembers can be restored to the store.

use std::collections::BTreeMap;

use super::records::{self, ControlOrder, Millis, Order, SETTINGS_FIELD, Unreadable};
use super::store::{Edit, Fields};
use crate::base::state::Control;

/// How long a control is remembered after it has ended.
pub(super) const MEMORY: Millis = 7 * 24 * 3_600_000;

#[derive(Debug, Default)]
pub(super) struct Ledger(BTreeMap<String, Order>);

/// How the store differs from the ledger after a merge.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Differences {
    pub(super) repairs: Vec<Edit>,
    pub(super) skipped: usize,
}

impl Ledger {
    pub(super) fn merge(&mut self, stored: &Fields, now: Millis) -> Differences {
        let read = |(field, value): (&Vec<u8>, &Vec<u8>)| {
            let order = records::decode::<Order>(value)
                .and_then(|it| if it.is_sound(field) { Ok(it) } else { Err(Unreadable::Damaged) });
            (String::from_utf8_lossy(field).into_owned(), order)
        };
        let stored: BTreeMap<String, _> = stored.iter().map(read).collect();
        stored.values().flatten().for_each(|order| self.add(order.clone()));

        let is_old = |order: &&Order| self.end_of(order).is_some_and(|end| end + MEMORY < now);
        let old: Vec<String> = self.0.values().filter(is_old).map(Order::field).collect();
        let mut repairs: Vec<Edit> = Vec::new();
        for field in old {
            self.0.remove(&field);
            repairs.extend(matches!(stored.get(&field), Some(Ok(_))).then_some((field, None)));
        }
        for (field, order) in &self.0 {
            let is_missing = match stored.get(field) {
                Some(Ok(theirs)) => order.is_after(theirs),
                Some(Err(Unreadable::UnknownFormat)) => false,
                Some(Err(Unreadable::Damaged)) | None => true,
            };
            repairs.extend(is_missing.then(|| (field.clone(), Some(records::encode(order)))));
        }
        Differences { repairs, skipped: stored.values().filter(|it| it.is_err()).count() }
    }

    pub(super) fn add(&mut self, order: Order) {
        let field = order.field();
        if self.0.get(&field).is_none_or(|known| order.is_after(known)) {
            self.0.insert(field, order);
        }
    }

    pub(super) fn latest_stamp(&self) -> Millis {
        self.0.values().map(|order| order.stamp).max().unwrap_or(0)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub(super) fn settings(&self) -> Option<&Order> {
        self.0.get(SETTINGS_FIELD)
    }

    /// The latest control of each breaker, then those of keys that came after it, and whether each holds.
    pub(super) fn controls(&self, now: Millis) -> Vec<(&Order, &ControlOrder, bool)> {
        let standing = self.0.values().filter(|order| self.overruling(order).is_none());
        let mut controls: Vec<_> = standing
            .filter_map(|order| {
                let control = order.control()?;
                let holds =
                    control.action != Control::Reset && control.expires.is_none_or(|end| now < end);
                Some((order, control, holds))
            })
            .collect();
        controls.sort_by_key(|(_, control, _)| &control.target);
        controls
    }

    /// The later order for the whole breaker, if this one is for a key.
    fn overruling(&self, order: &Order) -> Option<&Order> {
        let target = order.control().map(|it| &it.target).filter(|it| it.key.is_some())?;
        self.0.get(&target.without_key().field()).filter(|whole| whole.is_after(order))
    }

    fn end_of(&self, order: &Order) -> Option<Millis> {
        let control = order.control()?;
        let lifted = (control.action == Control::Reset).then_some(order.stamp);
        self.overruling(order).map(|whole| whole.stamp).or(lifted).or(control.expires)
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::{Content, Target};
    use super::*;

    fn order(stamp: Millis, key: Option<&str>, action: Control) -> Order {
        let target = Target { name: "pay".to_owned(), key: key.map(str::to_owned) };
        let content =
            Content::Control(ControlOrder { target, action, reason: None, expires: None });
        Order { stamp, by: "a".to_owned(), content }
    }

    fn stored(orders: &[Order]) -> Fields {
        orders.iter().map(|it| (it.field().into(), records::encode(it).into())).collect()
    }

    fn holding(ledger: &Ledger, now: Millis) -> Vec<Millis> {
        ledger.controls(now).iter().filter(|it| it.2).map(|it| it.0.stamp).collect()
    }

    #[test]
    fn the_sequence_in_which_orders_arrive_makes_no_difference() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..200 {
            let keys = [None, Some("a"), Some("b")];
            let actions = [Control::ForceOpen, Control::Bypass, Control::Reset];
            let mut orders: Vec<Order> = (1..8)
                .map(|stamp| order(stamp, keys[random.usize(..3)], actions[random.usize(..3)]))
                .collect();
            let outcome = |orders: &[Order]| {
                let mut ledger = Ledger::default();
                orders.chunks(1).for_each(|one| drop(ledger.merge(&stored(one), 10)));
                holding(&ledger, 10)
            };
            let expected = outcome(&orders);
            random.shuffle(&mut orders);
            assert_eq!(outcome(&orders), expected);
        }
    }

    #[test]
    fn a_store_that_has_gone_back_is_told_of_the_reset() {
        let (mut ledger, reset) = (Ledger::default(), order(2, None, Control::Reset));
        ledger.add(reset.clone());
        let differences = ledger.merge(&stored(&[order(1, None, Control::ForceOpen)]), 3);
        assert_eq!(differences.repairs, [(reset.field(), Some(records::encode(&reset)))]);
        assert!(holding(&ledger, 3).is_empty());
    }

    #[test]
    fn an_old_reset_is_forgotten_together_with_what_it_ended() {
        let orders = [
            order(1, Some("a"), Control::ForceOpen),
            order(2, None, Control::Reset),
            order(3, Some("b"), Control::ForceOpen),
        ];
        let mut ledger = Ledger::default();
        let repairs = ledger.merge(&stored(&orders), MEMORY + 9).repairs;
        assert_eq!(repairs, [(orders[0].field(), None), (orders[1].field(), None)]);
        assert_eq!((ledger.len(), holding(&ledger, MEMORY + 9)), (1, vec![3]));
    }
}
