//! Recent transitions.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;

use super::answer::timestamp;
use crate::base::state::State;
use crate::base::sync::unpoisoned;
use crate::telemetry::events::Transition;

const KEPT: usize = 200;
/// A key's transition this soon after the same one of its breaker is part of that.
const TOGETHER: Duration = Duration::from_secs(1);

pub(super) struct History(Mutex<Taken>);

struct Taken {
    subscription: Receiver<Transition>,
    /// Newest first, each with the number of keys that followed it.
    recent: VecDeque<(Transition, u32)>,
    /// When it subscribed, and whether it has lost none since then.
    since: SystemTime,
    is_complete: bool,
}

impl History {
    pub(super) fn new() -> Self {
        let (subscription, since) = (crate::registry::api::subscribe(), SystemTime::now());
        Self(Mutex::new(Taken { subscription, recent: VecDeque::new(), since, is_complete: true }))
    }

    pub(super) fn catch_up(&self) {
        let Taken { subscription, recent, is_complete, .. } = &mut *unpoisoned(self.0.lock());
        // Counted first, so that transitions which keep coming cannot keep a request here.
        for _ in 0..subscription.len() {
            match subscription.try_recv() {
                Ok(transition) => add(recent, transition),
                Err(_) if subscription.is_empty() => break,
                Err(_) => *is_complete = false,
            }
            *is_complete &= recent.len() <= KEPT;
            recent.truncate(KEPT);
        }
    }

    pub(super) fn recent(&self, details: bool) -> Value {
        self.catch_up();
        let mut seen: HashSet<(String, Option<String>)> = HashSet::new();
        let entry = |(transition, keys): &(Transition, u32)| {
            let Transition { name, key, from, to, reason, at, failed_trials, .. } = transition;
            let is_latest = seen.insert((name.clone(), key.clone()));
            let so_far = is_latest.then(|| failed_trials_so_far(transition)).flatten();
            json!({
                "name": name,
                "keyed": key.is_some(),
                "key": key.as_ref().filter(|_| details),
                "from": from.as_str(),
                "to": to.as_str(),
                "reason": reason,
                "at": timestamp(*at),
                "failed_trials": so_far.unwrap_or(0).max(*failed_trials),
                "keys": keys,
            })
        };
        let Taken { recent, since, is_complete, .. } = &*unpoisoned(self.0.lock());
        let transitions: Value = recent.iter().map(entry).collect();
        json!({ "transitions": transitions, "is_complete": is_complete, "since": timestamp(*since) })
    }
}

/// Neither a long outage nor one control of many keys may push an outage's beginning out. So a step between
/// open and half-open replaces the one before it, and keys that follow their breaker's control are only counted.
fn add(recent: &mut VecDeque<(Transition, u32)>, transition: Transition) {
    let is_control =
        |it: &Transition| !it.to.is_tripped() && (!it.from.is_tripped() || it.to != State::Closed);
    let leads = |(it, _): &&mut (Transition, u32)| {
        let is_recent = transition.at.duration_since(it.at).unwrap_or_default() < TOGETHER;
        it.key.is_none()
            && (&it.name, it.to, &it.reason)
                == (&transition.name, transition.to, &transition.reason)
            && is_recent
    };
    if transition.key.is_some()
        && is_control(&transition)
        && let Some((_, keys)) = recent.iter_mut().find(leads)
    {
        *keys += 1;
        return;
    }
    if is_trial_step(&transition) {
        let is_same = |(it, _): &(Transition, u32)| {
            (&it.name, &it.key) == (&transition.name, &transition.key)
        };
        let latest = recent.iter().position(is_same);
        if let Some(place) = latest.filter(|&place| is_trial_step(&recent[place].0)) {
            recent.remove(place);
        }
    }
    recent.push_front((transition, 0));
}

/// Subscribers hear of few of an outage's trials, so the present count has to come from the breaker.
fn failed_trials_so_far(transition: &Transition) -> Option<u64> {
    let named = crate::registry::api::breaker(&transition.name)?;
    let breaker =
        transition.key.as_ref().map_or(Some(named.clone()), |key| named.known_key(key))?;
    is_trial_step(transition).then(|| breaker.circuit().peek(|it| it.journal().failed_trials()))
}

fn is_trial_step(transition: &Transition) -> bool {
    use State::{HalfOpen, Open};
    matches!((transition.from, transition.to), (Open, HalfOpen) | (HalfOpen, Open))
}
