//! Puts the ledger's orders in force on this replica's breakers. It does no I/O.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

use super::applied::Applied;
use super::faults::Injector;
use super::ledger::{Ledger, Standing};
use super::records::{Content, ControlOrder, Order, Unapplied};
use super::target::{Millis, Target};
use crate::base::reason::Reason;
use crate::base::state::Control;
use crate::base::sync::shielded;
use crate::control::settings::{Settings, apply};
use crate::dependency::Breaker;
use crate::options::{Source, shorten};
use crate::registry::Registry;

const MOST_PROBLEMS: usize = 5;
/// A report names this many orders that did not have their effect.
pub(super) const MOST_UNAPPLIED: usize = 16;

thread_local! {
    /// A logger or recorder that is told of a control may itself register a breaker.
    pub(super) static IS_ENFORCING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Debug, Default)]
pub(super) struct Enforcer {
    pub(super) ledger: Ledger,
    pub(super) refused: Vec<String>,
    pub(super) skipped: Vec<String>,
    pub(super) unused: Vec<String>,
    /// The local controls that the latest orders have ended, oldest first.
    pub(super) notes: VecDeque<Unapplied>,
    /// The store's time, and when it was read.
    clock: Option<(Millis, Instant)>,
    /// The store's time when it was first read.
    pub(super) first_contact: Option<Millis>,
    applied: BTreeMap<Target, Applied>,
    injector: Injector,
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
        self.first_contact.get_or_insert(time);
        self.clock = Some((time, Instant::now()));
    }

    pub(super) fn last_contact(&self) -> Option<Millis> {
        self.clock.map(|(time, _)| time)
    }

    /// Follows a new breaker, for which there may be orders already.
    pub(super) fn adopt(&mut self, registry: &Registry) {
        if !self.skipped.is_empty() {
            self.settings_stamp = None;
        }
        self.enforce(registry);
    }

    /// Each order is applied once, so a local control stands until the fleet is next told something.
    pub(super) fn enforce(&mut self, registry: &Registry) {
        if self.clock.is_some() {
            let now = self.now();
            self.ledger.advance(now);
            IS_ENFORCING.set(true);
            shielded(|| {
                self.enforce_settings(registry);
                self.enforce_controls(registry);
                self.injector.enforce(&self.ledger, registry, now);
            });
            IS_ENFORCING.set(false);
        }
    }

    /// The latest orders that did not have their effect, newest first.
    pub(super) fn unapplied(&self) -> Vec<Unapplied> {
        let unapplied =
            |it: &Applied| Some(Unapplied { stamp: it.stamp, problem: it.problem.clone()? });
        let mut all: Vec<Unapplied> = self
            .applied
            .values()
            .chain(self.injector.applied.values())
            .filter_map(unapplied)
            .collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.stamp));
        all.truncate(MOST_UNAPPLIED);
        all
    }

    fn enforce_controls(&mut self, registry: &Registry) {
        let joined = *self.joined.get_or_insert_with(|| self.ledger.latest_stamp());
        let (mut before, mut redone) = (std::mem::take(&mut self.applied), None);
        for (order, control, standing) in self.ledger.controls() {
            let target = &control.target;
            let Some(named) = registry.breaker(&target.name) else { continue };
            let last = before.remove(target);
            // A control of a whole breaker reaches its keys, so theirs have to follow it again.
            let is_undone = standing == Standing::Holds && redone == Some(&target.name);
            let is_done =
                last.as_ref().is_some_and(|it| it.is_of(order) && it.standing == standing);
            if standing == Standing::Doubted || is_done && !is_undone {
                self.applied.extend(last.map(|last| (target.clone(), last)));
                continue;
            }
            let is_new_reset = control.action == Control::Reset && order.stamp > joined;
            if target.key.is_none() && (standing == Standing::Holds || is_new_reset) {
                redone = Some(&target.name);
                for key in named.locally_controlled_keys().take(MOST_PROBLEMS) {
                    let problem = format!("it ended this replica's own control of the key {key:?}");
                    self.notes.push_back(Unapplied { stamp: order.stamp, problem });
                }
                self.notes.drain(..self.notes.len().saturating_sub(MOST_UNAPPLIED));
            }
            let problem = if standing == Standing::Holds {
                impose(&named, control, order.stamp)
            } else {
                let held = last.as_ref().map(|it| it.stamp).filter(|_| !is_new_reset);
                if is_new_reset || held.is_some() {
                    lift(
                        &named,
                        target,
                        held,
                        control.action != Control::Reset,
                        control.reason.as_deref(),
                    );
                }
                match last.filter(|it| it.is_of(order)) {
                    Some(last) => last.problem,
                    None if control.action == Control::Reset => still_held(&named, target),
                    None => Some("heard of it only after it had expired".to_owned()),
                }
            };
            self.applied.insert(target.clone(), Applied::new(order, standing, problem));
        }
        // These were overruled, perhaps by an order that had ended before this replica heard of it.
        for (target, Applied { stamp, .. }) in before {
            registry
                .breaker(&target.name)
                .inspect(|named| lift(named, &target, Some(stamp), false, None));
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
        self.unused = few(&registry.reloads(Source::Fleet, |it| it.unused.clone()));
        self.refused = refused.map(|error| few(error.problems())).unwrap_or_default();
    }
}

impl Target {
    pub(super) fn breaker(&self, named: &Breaker) -> Breaker {
        named.for_optional_key(self.key.as_deref())
    }

    /// Like [`Self::breaker`], but it makes no key.
    pub(super) fn known(&self, named: &Breaker) -> Option<Breaker> {
        self.key.as_ref().map_or_else(|| Some(named.clone()), |key| named.known_key(key))
    }
}

/// Returns the problem, if the control could not be applied.
fn impose(named: &Breaker, control: &ControlOrder, stamp: Millis) -> Option<String> {
    let ControlOrder { target, action, reason, .. } = control;
    let result = target.breaker(named).control_because(*action, Reason::Ordered(*action, stamp));
    let problem = result.err().map(|it| it.to_string());
    log(target, action.as_str(), reason.as_deref(), problem.as_deref());
    problem
}

/// Ends the hold of one order, or of every control.
fn lift(
    named: &Breaker,
    target: &Target,
    order: Option<Millis>,
    has_expired: bool,
    why: Option<&str>,
) {
    let (reason, action) = match has_expired {
        true => (Reason::Expired, "expired"),
        false => (Reason::Manual(Control::Reset), "reset"),
    };
    if target.known(named).is_some_and(|it| it.lift(order, reason)) {
        log(target, action, why, None);
    }
}

/// Why a reset has left its breaker or key under a control, if it has.
fn still_held(named: &Breaker, target: &Target) -> Option<String> {
    let breaker = target.known(named).unwrap_or_else(|| named.clone());
    let (state, control) = (breaker.circuit().status().state(), breaker.circuit().held_by()?);
    let cause = match target.key.is_some() && named.circuit().held_by() == Some(control) {
        true => "as the whole breaker is: reset that",
        false => "by its `control` setting or a local control",
    };
    Some(format!("it stays {}, {cause}", state.as_str().replace('_', " ")))
}

fn log(Target { name, key }: &Target, action: &str, reason: Option<&str>, problem: Option<&str>) {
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
