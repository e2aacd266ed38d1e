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

/// The subscription, and what has been taken from it, newest first.
pub(super) struct History(Mutex<(Receiver<Transition>, VecDeque<Transition>)>);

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
        let entry = |transition: &Transition| {
            let Transition { name, key, from, to, reason, at, failed_trials, .. } = transition;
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
        let recent = &unpoisoned(self.0.lock()).1;
        let transitions: Value = recent.iter().take(KEPT).map(entry).collect();
        json!({ "transitions": transitions, "is_complete": recent.len() <= KEPT })
    }
}

/// A step between open and half-open replaces the one before it, so that a long outage does not
/// push its own beginning out.
fn add(recent: &mut VecDeque<Transition>, transition: Transition) {
    if is_trial_step(&transition) {
        let is_same = |it: &Transition| (&it.name, &it.key) == (&transition.name, &transition.key);
        let latest = recent.iter().position(is_same);
        if let Some(place) = latest.filter(|&place| is_trial_step(&recent[place])) {
            recent.remove(place);
        }
    }
    recent.push_front(transition);
    // One more than is shown, as a sign that there were more.
    recent.truncate(KEPT + 1);
}

fn is_trial_step(transition: &Transition) -> bool {
    use State::{HalfOpen, Open};
    matches!((transition.from, transition.to), (Open, HalfOpen) | (HalfOpen, Open))
}
