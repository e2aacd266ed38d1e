//! Recent transitions.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;

use super::answer::timestamp;
use crate::base::state::State;
use crate::base::sync::unpoisoned;
use crate::telemetry::events::Transition;

const KEPT: usize = 200;

struct Entry {
    transition: Transition,
    /// The rounds of trials that have failed since the outage began, if this is a step of one.
    failed_trials: u64,
}

/// The subscription, and what has been taken from it, newest first.
pub(super) struct History(Mutex<(Receiver<Transition>, VecDeque<Entry>)>);

impl History {
    pub(super) fn new() -> Self {
        Self(Mutex::new((crate::registry::api::subscribe(), VecDeque::new())))
    }

    pub(super) fn catch_up(&self) {
        let (subscription, recent) = &mut *unpoisoned(self.0.lock());
        // Counted first, so that transitions which keep coming cannot keep a request here.
        for _ in 0..subscription.len() {
            match subscription.try_recv() {
                Ok(transition) => add(recent, transition),
                Err(_) if subscription.is_empty() => break,
                Err(_) => {}
            }
        }
    }

    pub(super) fn recent(&self, details: bool) -> Value {
        self.catch_up();
        let entry = |Entry { transition, failed_trials }: &Entry| {
            let Transition { name, key, from, to, reason, at } = transition;
            json!({
                "name": name,
                "keyed": key.is_some(),
                "key": key.as_ref().filter(|_| details),
                "from": from.as_str(),
                "to": to.as_str(),
                "reason": reason,
                "at": timestamp(*at),
                "failed_trials": failed_trials,
            })
        };
        json!({ "transitions": unpoisoned(self.0.lock()).1.iter().map(entry).collect::<Value>() })
    }
}

/// A step between open and half-open replaces the one before it, so that a long outage does not
/// push its own beginning out.
fn add(recent: &mut VecDeque<Entry>, transition: Transition) {
    let mut failed_trials = 0;
    if is_trial_step(&transition) {
        let is_same = |it: &Transition| (&it.name, &it.key) == (&transition.name, &transition.key);
        let latest = recent.iter().position(|it| is_same(&it.transition));
        let replaced = latest.filter(|&place| is_trial_step(&recent[place].transition));
        failed_trials = replaced.and_then(|it| recent.remove(it)).map_or(0, |it| it.failed_trials);
        failed_trials += u64::from(transition.to == State::Open);
    }
    recent.push_front(Entry { transition, failed_trials });
    recent.truncate(KEPT);
}

fn is_trial_step(transition: &Transition) -> bool {
    use State::{HalfOpen, Open};
    matches!((transition.from, transition.to), (Open, HalfOpen) | (HalfOpen, Open))
}
