//! Puts the ledger's orders in force on this replica's breakers. It does no I/O.

use std::cell::Cell;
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

thread_local! {
    /// A logger or recorder that is told of a control may itself register a breaker.
    pub(super) static IS_ENFORCING: Cell<bool> = const { Cell::new(false) };
}

/// The order that was last dealt with for a breaker or key.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Applied {
    stamp: Millis,
    /// If it held, its action and the `control` setting, a change of which displaces it.
    held: Option<(Control, Option<Control>)>,
}

#[derive(Debug, Default)]
pub(super) struct Enforcer {
    pub(super) ledger: Ledger,
    pub(super) refused: Vec<String>,
    pub(super) skipped: Vec<String>,
    /// The store's time, and when it was read.
    clock: Option<(Millis, Instant)>,
    applied: BTreeMap<Target, Applied>,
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

    /// Follows a new breaker or new local settings, either of which may change what the orders mean.
    pub(super) fn adopt(&mut self, registry: &Registry) {
        if !self.skipped.is_empty() {
            self.settings_stamp = None;
        }
        self.enforce(registry);
    }

    /// Each order is applied once, so a local control stands until the fleet is next told something.
    pub(super) fn enforce(&mut self, registry: &Registry) {
        if self.clock.is_some() {
            IS_ENFORCING.set(true);
            shielded(|| {
                self.enforce_settings(registry);
                self.enforce_controls(registry);
            });
            IS_ENFORCING.set(false);
        }
    }

    fn enforce_controls(&mut self, registry: &Registry) {
        let joined = *self.joined.get_or_insert_with(|| self.ledger.latest_stamp());
        let (mut before, mut redone) = (std::mem::take(&mut self.applied), None);
        for (order, ControlOrder { target, action, reason, .. }, holds) in
            self.ledger.controls(self.now())
        {
            let Some(named) = registry.breaker(&target.name) else { continue };
            let held = holds.then(|| (*action, configured(&named, target)));
            let (new, last) = (Applied { stamp: order.stamp, held }, before.remove(target));
            self.applied.insert(target.clone(), new);
            // A control of a whole breaker reaches its keys, so theirs have to follow it again.
            if last == Some(new) && !(holds && redone == Some(&target.name)) {
                continue;
            }
            let breaker = || target.breaker(&named);
            let is_new_reset = *action == Control::Reset && order.stamp > joined;
            let action = match last.and_then(|it| it.held) {
                _ if holds => *action,
                _ if is_new_reset => without_order(&named, target),
                Some((old, _)) if breaker().circuit().held_by() == Some(old) => {
                    without_order(&named, target)
                }
                _ => continue,
            };
            redone = if target.key.is_none() { Some(&target.name) } else { redone };
            apply_control(&breaker(), action, reason.as_deref());
        }
        // These were overruled by an order that had itself ended before this replica heard of it.
        for (target, Applied { held, .. }) in before {
            let Some(((old, _), named)) = held.zip(registry.breaker(&target.name)) else {
                continue;
            };
            let (breaker, action) = (target.breaker(&named), without_order(&named, &target));
            if breaker.circuit().held_by() == Some(old) && action != old {
                apply_control(&breaker, action, None);
            }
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

impl Target {
    pub(super) fn breaker(&self, named: &Breaker) -> Breaker {
        named.for_optional_key(self.key.as_deref())
    }
}

/// The control that the settings give a breaker or key.
fn configured(named: &Breaker, target: &Target) -> Option<Control> {
    let sources = named.dependency.sources();
    match &target.key {
        Some(key) if sources.sets_control_of(key) => sources.of_key(key).config().control(),
        _ => named.circuit().config().control(),
    }
}

/// What a breaker or key goes back to when the fleet's control of it ends.
fn without_order(named: &Breaker, target: &Target) -> Control {
    let inherited = match &target.key {
        Some(key) if !named.dependency.sources().sets_control_of(key) => named.circuit().held_by(),
        _ => configured(named, target),
    };
    inherited.unwrap_or(Control::Reset)
}

fn apply_control(breaker: &Breaker, action: Control, reason: Option<&str>) {
    let problem = breaker.try_control(action).err().map(|it| it.to_string());
    let (name, key, action) = (breaker.name(), breaker.key(), action.as_str());
    shielded(|| {
        tracing::warn!(
            name,
            key,
            action,
            reason,
            problem,
            "circuit breaker control from the fleet"
        );
    });
}
