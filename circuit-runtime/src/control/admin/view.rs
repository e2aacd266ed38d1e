//! Breakers as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::answer::ago;
use super::functions::{functions, shared_options};
use super::troubles::{self, add_history};
use crate::base::state::State;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use crate::dependency::{Breaker, Snapshot, keys};
use crate::options::Origin;
use crate::policies::breaker::window::Counts;

/// Keys listed for one breaker. Any other can be asked for by name.
const KEYS_LISTED: usize = 200;
const PAUSES_LISTED: usize = 3;

/// A named breaker or a key, at one moment.
struct Reading {
    breaker: Breaker,
    snapshot: Snapshot,
    /// Its own, without those of any keys.
    spells: Vec<Trouble>,
}

impl Reading {
    /// `spells` are those of the name and all its keys, in the order of the keys.
    fn new(breaker: Breaker, snapshot: Snapshot, spells: &[Trouble]) -> Self {
        let rest = &spells[spells.partition_point(|it| it.key.as_deref() < breaker.key())..];
        let own = rest.iter().take_while(|it| it.key.as_deref() == breaker.key());
        Self { spells: own.cloned().collect(), breaker, snapshot }
    }

    fn of(breaker: &Breaker) -> Self {
        Self::new(breaker.clone(), breaker.quiet_snapshot(), &breaker.spells())
    }

    fn of_keys(breaker: &Breaker) -> Vec<Self> {
        let (spells, keys) = (breaker.spells(), breaker.key_snapshots());
        keys.into_iter().map(|(key, snapshot)| Self::new(key, snapshot, &spells)).collect()
    }

    fn troubles(&self) -> impl Iterator<Item = Trouble> {
        self.breaker.own_outage().into_iter().chain(self.spells.iter().cloned())
    }

    fn has(&self, kind: Kind) -> bool {
        self.spells.iter().any(|it| it.kind == kind)
    }

    /// Asking tells a breaker the time, which an open key is not to be told by a reader.
    fn would_open(&self) -> bool {
        self.snapshot.state == State::ObserveOnly && self.breaker.would_open()
    }
}

/// A named breaker, as the overview lists it.
pub(super) fn summary(breaker: &Breaker, details: bool) -> Value {
    with_keys(breaker, &Reading::of_keys(breaker), details)
}

/// A named breaker or a key, on its own.
pub(super) fn detail(breaker: &Breaker, details: bool) -> Value {
    let mut detail = if !details {
        summary(breaker, false)
    } else if breaker.key().is_some() {
        with_faults(status(&Reading::of(breaker), true), breaker, true)
    } else {
        let keys = Reading::of_keys(breaker);
        let mut detail = with_keys(breaker, &keys, true);
        detail["controlled_keys"] = controlled(breaker, &keys);
        detail["keys"] = worst_first(keys, "");
        detail
    };
    add_history(&mut detail, breaker, details);
    if details {
        detail["options"] = shared_options(breaker);
        detail["functions"] = functions(breaker);
        detail["locations"] =
            breaker.locations().into_iter().map(|it| Origin::Code(it).to_string()).collect();
    }
    detail
}

fn with_keys(breaker: &Breaker, keys: &[Reading], details: bool) -> Value {
    let mut by_state: BTreeMap<&str, u32> = BTreeMap::new();
    for key in keys {
        *by_state.entry(key.snapshot.state.as_str()).or_default() += 1;
    }
    let sum = |part: fn(&Snapshot) -> u64| keys.iter().map(|it| part(&it.snapshot)).sum::<u64>();
    let having = |kind: Kind| keys.iter().filter(|it| it.has(kind)).count();
    let onset = |key: &Reading| key.breaker.circuit().peek(|it| it.journal().onset());
    let not_closed = keys.iter().filter(|it| it.snapshot.state != State::Closed);
    let first_outage = not_closed.filter_map(onset).map(|it| it.at).min();
    let conflicts = breaker.dependency.sources().problems(breaker.name());

    let named = Reading::of(breaker);
    let all_troubles = std::iter::once(&named).chain(keys).flat_map(Reading::troubles);
    let mut status = status(&named, details);
    status["troubles"] = troubles::worst(all_troubles.collect(), details);
    status["keys_by_state"] = json!(by_state);
    status["all_keys"] = json!({
        "calls": sum(|it| it.calls),
        "failed": sum(|it| it.failed),
        "slow": sum(|it| it.slow),
        "waiting": sum(|it| it.waiting.into()),
        "paused": sum(|it| it.paused_for.is_some().into()),
        "longest_pauses": details.then(|| paused(keys)),
        "failing": having(Kind::Failing),
        "refusing": having(Kind::Refusing),
        "delaying": having(Kind::Delaying),
        "last_error": keys.iter().find_map(|it| it.snapshot.last_error()).filter(|_| details),
        "ramping": sum(|it| it.ramp_limit.is_some().into()),
        "low_priority_refusals": sum(|it| it.low_priority_refusals),
        "low_priority_delays": sum(|it| it.low_priority_delays),
        "would_open": keys.iter().filter(|it| it.would_open()).count(),
        "longest_outage_seconds": first_outage.map(seconds_since),
    });
    status["conflicts"] =
        json!({ "count": conflicts.len(), "problems": details.then_some(&conflicts) });
    with_faults(status, breaker, details)
}

fn seconds_since(moment: Moment) -> f64 {
    Moment::now().since(moment).as_secs_f64()
}

#[cfg(feature = "inject")]
fn with_faults(mut status: Value, breaker: &Breaker, details: bool) -> Value {
    status["faults"] = super::faults::list(breaker, details);
    status
}

#[cfg(not(feature = "inject"))]
fn with_faults(status: Value, _: &Breaker, _details: bool) -> Value {
    status
}

/// The keys with the longest pauses ahead of them.
fn paused(keys: &[Reading]) -> Value {
    let mut paused: Vec<_> = keys
        .iter()
        .filter_map(|it| Some((Reverse(it.snapshot.paused_for?), it.breaker.key())))
        .collect();
    paused.sort_unstable();
    let entry = |(Reverse(left), key): (Reverse<Duration>, _)| json!({ "key": key, "paused_seconds": left.as_secs_f64() });
    paused.into_iter().take(PAUSES_LISTED).map(entry).collect()
}

/// The keys of these breakers that contain `text`, in any case.
pub(super) fn search(breakers: &[Breaker], text: &str) -> Value {
    let text = text.to_lowercase();
    let mut keys: Vec<Reading> = breakers.iter().flat_map(Reading::of_keys).collect();
    keys.retain(|key| key.breaker.key().is_some_and(|it| it.to_lowercase().contains(&text)));
    json!({ "count": keys.len(), "keys": worst_first(keys, &text) })
}

/// The keys that are under a control of their own, which a control of the whole breaker would end.
fn controlled(breaker: &Breaker, keys: &[Reading]) -> Value {
    let sources = breaker.dependency.sources();
    let is_own = |key: &Breaker| {
        let is_apart = |it: &Arc<keys::Key>| it.is_pinned() && !sources.sets_control_of(&it.label);
        key.key.as_ref().is_some_and(is_apart) && key.circuit().held_by().is_some()
    };
    let mut keys: Vec<&Reading> = keys.iter().filter(|it| is_own(&it.breaker)).collect();
    keys.sort_unstable_by_key(|it| it.breaker.key());
    let key = |it: &&Reading| json!({ "name": breaker.name(), "key": it.breaker.key(), "state": it.snapshot.state.as_str() });
    json!({ "count": keys.len(), "keys": keys.iter().take(KEYS_LISTED).map(key).collect::<Value>() })
}

/// The key that is `wanted` comes before all others.
fn worst_first(mut keys: Vec<Reading>, wanted: &str) -> Value {
    let rank = |Reading { snapshot, spells, .. }: &Reading| {
        let state = match snapshot.state {
            State::Open | State::ForcedOpen => 0,
            State::Closed if snapshot.ramp_limit.is_none() && spells.is_empty() => 2,
            _ => 1,
        };
        (state, Reverse(snapshot.failure_rate().max(snapshot.slow_call_rate()).ceil() as u32))
    };
    let is_other = |key: &Breaker| {
        wanted.is_empty() || !key.key().is_some_and(|it| it.eq_ignore_ascii_case(wanted))
    };
    keys.sort_unstable_by(|a, b| {
        let [of_a, of_b] = [a, b].map(|it| (is_other(&it.breaker), rank(it), it.breaker.key()));
        of_a.cmp(&of_b)
    });
    keys.iter().take(KEYS_LISTED).map(|key| status(key, true)).collect()
}

/// An error's text may hold anything, so it is among the `details` that need the token.
fn status(reading: &Reading, details: bool) -> Value {
    let Reading { breaker, snapshot, .. } = reading;
    let outage = breaker.outage().map(|it| {
        let Counts { calls, failed, slow, .. } = breaker.circuit().peek(|it| it.opening_counts());
        json!({
            "seconds": seconds_since(it.began),
            "reason": it.cause,
            "calls": calls,
            "failed": failed,
            "slow": slow,
        })
    });
    json!({
        "name": breaker.name(),
        "key": breaker.key(),
        "state": snapshot.state.as_str(),
        "reason": snapshot.reason(),
        "since": ago(snapshot.in_state_for),
        "in_state_seconds": snapshot.in_state_for.as_secs_f64(),
        "outage": outage,
        "failing_seconds": snapshot.failing_for.map(|time| time.as_secs_f64()),
        "last_error": snapshot.last_error().filter(|_| details),
        "last_error_millis": snapshot.last_error.as_ref().map(|it| troubles::millis(it.at)),
        "down_seconds": snapshot.down_for.map(|time| time.as_secs_f64()),
        "troubles": troubles::worst(reading.troubles().collect(), details),
        "would_open": reading.would_open(),
        "next_trial_seconds": snapshot.retry_after.map(|wait| wait.as_secs_f64()),
        "paused_seconds": snapshot.paused_for.map(|wait| wait.as_secs_f64()),
        "waiting": snapshot.waiting,
        "calls": snapshot.calls,
        "failed": snapshot.failed,
        "slow": snapshot.slow,
        "failure_rate": snapshot.failure_rate(),
        "slow_call_rate": snapshot.slow_call_rate(),
        "usual_time_seconds": snapshot.usual_time.map(|time| time.as_secs_f64()),
        "overdue_after_seconds": snapshot.overdue_after.map(|time| time.as_secs_f64()),
        "ramp_limit": snapshot.ramp_limit,
        "ramp_refusals": snapshot.ramp_refusals,
        "low_priority_limit": snapshot.low_priority_limit,
        "low_priority_refusals": snapshot.low_priority_refusals,
        "low_priority_delays": snapshot.low_priority_delays,
    })
}
