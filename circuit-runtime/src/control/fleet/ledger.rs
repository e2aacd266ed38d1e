//! Every order that this replica knows of.
//!
//! The later order for a breaker or key wins, and a reset is an order like any other. So ledgers can
//! be merged in any sequence, and whatever one replica remembers can be restored to the store.

use std::collections::{BTreeMap, BTreeSet};

use super::records::{self, ControlOrder, Order, SETTINGS_FIELD, Unreadable};
use super::store::Fields;
use super::target::Millis;

/// How long a control is remembered after it has ended.
pub(super) const MEMORY: Millis = 7 * 24 * 3_600_000;
/// How long an order is doubted: time enough for every replica to reconnect and take a turn.
pub(super) const DOUBT: Millis = 8_000;

#[derive(Debug, Default)]
pub(super) struct Ledger {
    orders: BTreeMap<String, Order>,
    /// The fields whose orders have expired. They stay so if the store's clock goes back.
    expired: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Holds,
    /// It is a reset, or it has expired.
    Ended,
    /// See [`Order::doubted_until`].
    Doubted,
}

/// How the store differs from the ledger after a merge.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Differences {
    pub(super) missing: Vec<Order>,
    /// The fields of orders that need no longer be remembered.
    pub(super) forgotten: Vec<String>,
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
        self.advance(now);

        let is_old = |order: &&Order| self.end_of(order).is_some_and(|end| end + MEMORY < now);
        let mut forgotten: Vec<String> = self.orders().filter(is_old).map(Order::field).collect();
        for field in &forgotten {
            self.orders.remove(field);
            self.expired.remove(field);
        }
        forgotten.retain(|field| matches!(stored.get(field), Some(Ok(_))));
        let missing = self.orders.iter().filter(|(field, order)| match stored.get(*field) {
            Some(Ok(theirs)) => order.is_after(theirs),
            Some(Err(Unreadable::UnknownFormat)) => false,
            Some(Err(Unreadable::Damaged)) | None => true,
        });
        Differences {
            missing: missing.map(|(_, order)| order.clone()).collect(),
            forgotten,
            skipped: stored.values().filter(|it| it.is_err()).count(),
        }
    }

    pub(super) fn add(&mut self, order: Order) {
        let field = order.field();
        if self.orders.get(&field).is_none_or(|known| order.is_after(known)) {
            self.expired.remove(&field);
            self.orders.insert(field, order);
        }
    }

    /// Ends the orders and the doubts whose time has come.
    pub(super) fn advance(&mut self, now: Millis) {
        for (field, order) in &mut self.orders {
            order.doubted_until.take_if(|until| !(now + 1..=now + 2 * DOUBT).contains(until));
            if order.expires().is_some_and(|end| end <= now) && !self.expired.contains(field) {
                self.expired.insert(field.clone());
            }
        }
    }

    pub(super) fn next_expiry(&self) -> Option<Millis> {
        let running = self.orders.iter().filter(|(field, _)| !self.expired.contains(*field));
        running.filter_map(|(_, order)| order.expires()).min()
    }

    pub(super) fn orders(&self) -> impl Iterator<Item = &Order> {
        self.orders.values()
    }

    pub(super) fn latest_stamp(&self) -> Millis {
        self.orders().map(|order| order.stamp).max().unwrap_or(0)
    }

    /// The stamp up to which every order has been dealt with.
    pub(super) fn settled_stamp(&self) -> Millis {
        let doubted = self.orders().filter(|order| order.doubted_until.is_some());
        doubted.map(|order| order.stamp.saturating_sub(1)).min().unwrap_or(self.latest_stamp())
    }

    pub(super) fn len(&self) -> usize {
        self.orders.len()
    }

    pub(super) fn get(&self, field: &str) -> Option<&Order> {
        self.orders.get(field)
    }

    /// The order with this stamp, unless a later one has taken its place.
    pub(super) fn find(&self, stamp: Millis) -> Option<&Order> {
        self.orders().find(|order| order.stamp == stamp && self.overruling(order).is_none())
    }

    pub(super) fn settings(&self) -> Option<&Order> {
        self.get(SETTINGS_FIELD).filter(|order| order.doubted_until.is_none())
    }

    /// The orders that no later one has ended.
    pub(super) fn latest(&self) -> impl Iterator<Item = (&Order, Standing)> {
        let latest = self.orders.iter().filter(|(_, order)| !self.is_overruled(order));
        latest.map(|(field, order)| (order, self.standing(field, order)))
    }

    /// The latest control of each breaker, then those of keys that came after it.
    pub(super) fn controls(&self) -> Vec<(&Order, &ControlOrder, Standing)> {
        let controls =
            self.latest().filter_map(|(order, standing)| Some((order, order.control()?, standing)));
        let mut controls: Vec<_> = controls.collect();
        controls.sort_by_key(|(_, control, _)| &control.target);
        controls
    }

    fn standing(&self, field: &str, order: &Order) -> Standing {
        if order.is_lifting() || self.expired.contains(field) {
            Standing::Ended
        } else if order.doubted_until.is_some() || self.overruling(order).is_some() {
            Standing::Doubted
        } else {
            Standing::Holds
        }
    }

    fn is_overruled(&self, order: &Order) -> bool {
        self.overruling(order).is_some_and(|it| it.doubted_until.is_none())
    }

    /// The later order for the whole breaker that ends this one.
    fn overruling(&self, order: &Order) -> Option<&Order> {
        self.get(&order.overruled_by()?).filter(|whole| whole.is_after(order))
    }

    fn end_of(&self, order: &Order) -> Option<Millis> {
        let lifted = order.is_lifting().then_some(order.stamp);
        self.overruling(order).map(|whole| whole.stamp).or(lifted).or(order.expires())
    }
}

#[cfg(test)]
mod tests {
    use super::super::{records::Content, target::Target};
    use super::*;
    use crate::base::state::Control;

    fn order(stamp: Millis, key: Option<&str>, action: Control) -> Order {
        let target = Target { name: "pay".to_owned(), key: key.map(str::to_owned) };
        let content =
            Content::Control(ControlOrder { target, action, reason: None, expires: None });
        Order { stamp, by: "a".to_owned(), doubted_until: None, content }
    }

    fn stored(orders: &[Order]) -> Fields {
        orders.iter().map(|it| (it.field().into(), records::encode(it).into())).collect()
    }

    fn holding(ledger: &Ledger) -> Vec<Millis> {
        ledger.controls().iter().filter(|it| it.2 == Standing::Holds).map(|it| it.0.stamp).collect()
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
                holding(&ledger)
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
        assert_eq!(differences.missing, [reset]);
        assert!(holding(&ledger).is_empty());
    }

    #[test]
    fn an_expired_control_stays_so_when_the_clock_goes_back() {
        let (mut ledger, mut timed) = (Ledger::default(), order(1, None, Control::ForceOpen));
        let Content::Control(control) = &mut timed.content else { unreachable!() };
        control.expires = Some(100);
        let store = stored(&[timed]);
        let holds_at = |now| {
            ledger.merge(&store, now);
            holding(&ledger).len()
        };
        assert_eq!([99, 100, 50].map(holds_at), [1, 0, 0]);
    }

    #[test]
    fn a_doubted_control_does_not_bring_back_what_the_one_before_it_ended() {
        let mut ledger = Ledger::default();
        ledger.merge(
            &stored(&[order(1, Some("a"), Control::ForceOpen), order(2, None, Control::Reset)]),
            5,
        );
        ledger.merge(
            &stored(&[Order { doubted_until: Some(9), ..order(3, None, Control::Bypass) }]),
            5,
        );
        assert!(holding(&ledger).is_empty());
        ledger.advance(9);
        assert_eq!(holding(&ledger), [3]);
    }

    #[test]
    fn an_old_reset_is_forgotten_together_with_what_it_ended() {
        let orders = [
            order(1, Some("a"), Control::ForceOpen),
            order(2, None, Control::Reset),
            order(3, Some("b"), Control::ForceOpen),
        ];
        let mut ledger = Ledger::default();
        let forgotten = ledger.merge(&stored(&orders), MEMORY + 9).forgotten;
        assert_eq!(forgotten, [orders[0].field(), orders[1].field()]);
        assert_eq!((ledger.len(), holding(&ledger)), (1, vec![3]));
    }
}
