//! Which order a replica last dealt with, so that it carries each out only once.

use super::ledger::Standing;
use super::records::Order;
use super::target::Millis;

/// The order that was last dealt with for a breaker or key.
#[derive(Debug)]
pub(super) struct Applied {
    pub(super) stamp: Millis,
    by: String,
    pub(super) standing: Standing,
    /// Why it did not have its effect.
    pub(super) problem: Option<String>,
}

impl Applied {
    pub(super) fn new(order: &Order, standing: Standing, problem: Option<String>) -> Self {
        Self { stamp: order.stamp, by: order.by.clone(), standing, problem }
    }

    pub(super) fn is_of(&self, order: &Order) -> bool {
        (self.stamp, &self.by) == (order.stamp, &order.by)
    }
}
