//! Puts the ledger's orders in force on this replica's breakers. It does no I/O.

use std::collections::BTreeMap;
use std::time::Instant;

use super::ledger::Ledger;
use super::records::{Content, ControlOrder, Millis, Order, Target};
use crate::base::state::Control;
use crate::base::sync::shielded;
use crate::control::settings::{Settings, apply};
use crate::dependency::Breaker;
use crate::options::{Source, shorten};
use crate::registry::Registry;

const MOST_PROBLEMS: usize = 5;

#[derive(Debug, Default)]
pub(super) struct Enforcer {
    pub(super) ledger: Ledger,
    pub(super) refused: Vec<String>,
    pub(super) skipped: Vec<String>,
    /// The store's time, and when it was read.
    clock: Option<(Millis, Instant)>,
    /// The stamp of the control that was last dealt with, and whether it held.
    applied: BTreeMap<Target, (Millis, bool)>,
    /// Resets up to this stamp were given before this replica first heard from the store.
    joined: Option<Millis>,
    settings_stamp: Option<Millis>,
}

impl Enforcer {
    /// The store's time, which goes on while the store is away.
    pub(super) fn now(&self) -> Millis {
        self.clock.map_or(0, |(time, read)| time + read.elapsed().as_millis() as Millis)
    }

    pub(super) fn set_clock(&mut self, time: Millis) {
        self.clock = Some((time, Instant::now()));
    }

    pub(super) fn last_contact(&self) -> Option<Millis> {
        self.clock.map(|(time, _)| time)
    }

    /// Follows the registration of a breaker that the orders may have been waiting for.
    pub(super) fn adopt(&mut self, registry: &Registry) {
        if !self.skipped.is_empty() {
            self.settings_stamp = None;
        }
        self.enforce(registry);
    }

    /// Each order is applied once, so a local control stands until the fleet is next told something.
    pub(super) fn enforce(&mut self, registry: &Registry) {
        if self.clock.is_some() {
            self.enforce_settings(registry);
            self.enforce_controls(registry);
        }
    }

    fn enforce_controls(&mut self, registry: &Registry) {
        let joined = *self.joined.get_or_insert_with(|| self.ledger.latest_stamp());
        let (mut before, mut redone) = (std::mem::take(&mut self.applied), None);
        for (order, control @ ControlOrder { target, action, .. }, holds) in
            self.ledger.controls(self.now())
        {
            let Some(named) = registry.breaker(&target.name) else { continue };
            let last = before.remove(target);
            self.applied.insert(target.clone(), (order.stamp, holds));
            // A control of a whole breaker reaches its keys, so theirs have to follow it again.
            if last == Some((order.stamp, holds)) && !(holds && redone == Some(&target.name)) {
                continue;
            }
            let was_held = last.is_some_and(|(_, held)| held);
            if !holds && !was_held && (*action != Control::Reset || order.stamp <= joined) {
                continue;
            }
            let breaker = target.key.as_ref().map_or_else(|| named.clone(), |it| named.for_key(it));
            let has_expired_here = !holds && last == Some((order.stamp, true));
            if has_expired_here && breaker.circuit().held_by() != Some(*action) {
                continue;
            }
            redone = if target.key.is_none() { Some(&target.name) } else { redone };
            let action = if holds { *action } else { without_order(&breaker, &named) };
            log(order, control, action, breaker.try_control(action).err().map(|it| it.to_string()));
        }
    }

    fn enforce_settings(&mut self, registry: &Registry) {
        let Some(Order { stamp, content: Content::Settings { file, text }, .. }) =
            self.ledger.settings()
        else {
            return;
        };
        if self.settings_stamp.replace(*stamp) == Some(*stamp) {
            return;
        }
        let mut settings = Settings::of_fleet(file, text);
        let skipped = settings.as_mut().map(|it| it.skip_unknown(registry)).unwrap_or_default();
        let refused = apply::reload(registry, Source::Fleet, settings).err();
        let few = |problems: &[String]| {
            problems.iter().take(MOST_PROBLEMS).map(|it| shorten(it, 300)).collect()
        };
        self.skipped = few(&skipped);
        self.refused = refused.map(|error| few(error.problems())).unwrap_or_default();
    }
}

/// What a breaker or key goes back to when the fleet's control of it ends.
fn without_order(breaker: &Breaker, named: &Breaker) -> Control {
    let inherited = match breaker.key() {
        Some(key) if !named.dependency.sources().sets_control_of(key) => named.circuit().held_by(),
        _ => breaker.circuit().config().control(),
    };
    inherited.unwrap_or(Control::Reset)
}

fn log(order: &Order, control: &ControlOrder, action: Control, problem: Option<String>) {
    shielded(|| {
        tracing::warn!(
            name = control.target.name.as_str(),
            key = control.target.key.as_deref(),
            action = super::view::name_of(action),
            reason = control.reason.as_deref(),
            by = order.by.as_str(),
            problem,
            "circuit breaker control from the fleet",
        );
    });
}
