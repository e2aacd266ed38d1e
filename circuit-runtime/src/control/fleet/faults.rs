//! Carries out orders to inject a fault. Every build keeps and restores them, and only one with the feature
//! `inject` can carry them out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::applied::Applied;
use super::fault_order::{Effect, FaultOrder};
use super::ledger::{Ledger, Standing};
use super::target::{Millis, Target};
use crate::dependency::Breaker;
use crate::registry::Registry;

/// Carries out the orders. A breaker ends its faults on time by itself.
#[derive(Debug, Default)]
pub(super) struct Injector {
    /// By the orders' fields.
    pub(super) applied: BTreeMap<String, Applied>,
    /// Until then, a stop is older than any fault that this replica has.
    has_begun: bool,
}

impl Injector {
    /// Each order is carried out once, so a local fault stands until the fleet is next told something.
    pub(super) fn enforce(&mut self, ledger: &Ledger, registry: &Registry, now: Millis) {
        let orders =
            ledger.latest().filter_map(|(order, standing)| Some((order, order.fault()?, standing)));
        let mut orders: Vec<_> = orders.collect();
        // What stops a whole breaker's faults comes first, so that the rest can be injected again.
        orders.sort_by_key(|(_, fault, standing)| (*standing != Standing::Ended, &fault.target));
        let (mut before, mut stopped) = (std::mem::take(&mut self.applied), BTreeSet::new());
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        for (order, FaultOrder { target, effect, expires, .. }, standing) in orders {
            let Some(named) = registry.breaker(&target.name) else { continue };
            let last = before.remove(&order.field());
            let is_undone = standing == Standing::Holds && stopped.contains(&target.name);
            let is_done = last.as_ref().is_some_and(|it| it.is_of(order));
            if standing == Standing::Doubted || is_done && !is_undone {
                self.applied.extend(last.map(|last| (order.field(), last)));
                continue;
            }
            let problem = match effect.zip(*expires).filter(|_| standing == Standing::Holds) {
                Some((effect, end)) => {
                    inject(&named, target, effect, Duration::from_millis(end.saturating_sub(now)))
                }
                None => {
                    if effect.is_none() && has_begun || last.is_some() {
                        stop(&named, target);
                        stopped.extend(target.key.is_none().then_some(&target.name));
                    }
                    let late = effect.map(|_| "heard of it only after it had expired".to_owned());
                    late.or_else(|| still_injected(ledger, &named, target))
                }
            };
            self.applied.insert(order.field(), Applied::new(order, standing, problem));
        }
    }
}

/// Why a key's stop leaves it with a fault, if it does.
fn still_injected(ledger: &Ledger, named: &Breaker, target: &Target) -> Option<String> {
    let whole = target.key.as_ref().map(|_| target.without_key())?;
    let mut holding = ledger.latest().filter(|(_, standing)| *standing == Standing::Holds);
    let has_one = holding.any(|(order, _)| order.fault().is_some_and(|it| it.target == whole));
    (has_one || has_a_fault(named))
        .then(|| "it still meets the whole breaker's fault: stop that".to_owned())
}

/// Returns the problem, if the fault could not be injected.
#[cfg(feature = "inject")]
fn inject(named: &Breaker, target: &Target, effect: Effect, time: Duration) -> Option<String> {
    target.breaker(named).inject(effect.into(), time).err().map(|it| it.to_string())
}

#[cfg(feature = "inject")]
fn has_a_fault(breaker: &Breaker) -> bool {
    breaker.injected().is_some()
}

#[cfg(not(feature = "inject"))]
fn has_a_fault(_: &Breaker) -> bool {
    false
}

#[cfg(feature = "inject")]
fn stop(named: &Breaker, target: &Target) {
    target.breaker(named).stop_injecting();
}

#[cfg(not(feature = "inject"))]
fn inject(_: &Breaker, _: &Target, _: Effect, _: Duration) -> Option<String> {
    Some("it was built without the feature `inject`".to_owned())
}

#[cfg(not(feature = "inject"))]
fn stop(_: &Breaker, _: &Target) {}
