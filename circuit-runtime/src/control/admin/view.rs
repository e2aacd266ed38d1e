//! Breakers as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::answer::ago;
use super::functions;
use crate::base::state::State;
use crate::dependency::trouble::Logged;
use crate::dependency::{Breaker, Snapshot, keys};
use crate::options::Origin;

/// Keys listed for one breaker. Any other can be asked for by name.
const KEYS_LISTED: usize = 200;
const PAUSES_LISTED: usize = 3;

type Key = (Breaker, Snapshot);

/// A named breaker, as the overview lists it.
pub(super) fn summary(breaker: &Breaker, details: bool) -> Value {
    with_keys(breaker, &breaker.key_snapshots(), details)
}

/// A named breaker or a key, on its own.
pub(super) fn detail(breaker: &Breaker, details: bool) -> Value {
    if !details {
        let mut summary = summary(breaker, false);
        summary["outages"] = outages(breaker, false);
        summary["are_outages_complete"] = breaker.are_outages_complete().into();
        return summary;
    }
    let mut detail = if breaker.key().is_some() {
        with_faults(status(breaker, &breaker.quiet_snapshot(), true), breaker, true)
    } else {
        let keys = breaker.key_snapshots();
        let mut detail = with_keys(breaker, &keys, true);
        detail["controlled_keys"] = controlled(breaker, &keys);
        detail["keys"] = worst_first(keys, "");
        detail
    };
    detail["outages"] = outages(breaker, true);
    detail["are_outages_complete"] = breaker.are_outages_complete().into();
    detail["options"] = functions::shared_options(breaker);
    detail["functions"] = functions::functions(breaker);
    detail["locations"] =
        breaker.locations().into_iter().map(|it| Origin::Code(it).to_string()).collect();
    detail
}

fn with_keys(breaker: &Breaker, keys: &[Key], details: bool) -> Value {
    let mut by_state: BTreeMap<&str, u32> = BTreeMap::new();
    for (_, snapshot) in keys {
        *by_state.entry(snapshot.state.as_str()).or_default() += 1;
    }
    let sum = |part: fn(&Snapshot) -> u64| keys.iter().map(|(_, it)| part(it)).sum::<u64>();
    let not_closed = keys.iter().filter(|(_, it)| it.state != State::Closed);
    let longest_outage = not_closed.filter_map(|(key, _)| Some(key.outage()?.lasted)).max();
    let conflicts = breaker.dependency.sources().problems(breaker.name());

    let mut status = status(breaker, &breaker.snapshot(), details);
    status["keys_by_state"] = json!(by_state);
    status["all_keys"] = json!({
        "calls": sum(|it| it.calls),
        "failed": sum(|it| it.failed),
        "slow": sum(|it| it.slow),
        "waiting": sum(|it| it.waiting.into()),
        "paused": sum(|it| it.paused_for.is_some().into()),
        "longest_pauses": details.then(|| paused(keys)),
        "failing": sum(|it| it.failing_for.is_some().into()),
        "last_error": keys.iter().find_map(|(_, it)| it.last_error()).filter(|_| details),
        "ramping": sum(|it| it.ramp_limit.is_some().into()),
        "low_priority_refusals": sum(|it| it.low_priority_refusals),
        "low_priority_delays": sum(|it| it.low_priority_delays),
        "would_open": keys.iter().filter(|(key, snapshot)| would_open(key, snapshot)).count(),
        "longest_outage_seconds": longest_outage.map(|time| time.as_secs_f64()),
    });
    status["conflicts"] =
        json!({ "count": conflicts.len(), "problems": details.then_some(&conflicts) });
    with_faults(status, breaker, details)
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
fn paused(keys: &[Key]) -> Value {
    let mut paused: Vec<_> =
        keys.iter().filter_map(|(key, it)| Some((Reverse(it.paused_for?), key.key()))).collect();
    paused.sort_unstable();
    let entry = |(Reverse(left), key): (Reverse<Duration>, _)| json!({ "key": key, "paused_seconds": left.as_secs_f64() });
    paused.into_iter().take(PAUSES_LISTED).map(entry).collect()
}

/// The keys of these breakers that contain `text`, in any case.
pub(super) fn search(breakers: &[Breaker], text: &str) -> Value {
    let text = text.to_lowercase();
    let mut keys: Vec<Key> = breakers.iter().flat_map(Breaker::key_snapshots).collect();
    keys.retain(|(key, _)| key.key().is_some_and(|it| it.to_lowercase().contains(&text)));
    json!({ "count": keys.len(), "keys": worst_first(keys, &text) })
}

/// The keys that are under a control of their own, which a control of the whole breaker would end.
fn controlled(breaker: &Breaker, keys: &[Key]) -> Value {
    let sources = breaker.dependency.sources();
    let is_own = |key: &Breaker| {
        let is_apart = |it: &Arc<keys::Key>| it.is_pinned() && !sources.sets_control_of(&it.label);
        key.key.as_ref().is_some_and(is_apart) && key.circuit().held_by().is_some()
    };
    let mut keys: Vec<&Key> = keys.iter().filter(|(key, _)| is_own(key)).collect();
    keys.sort_unstable_by_key(|(key, _)| key.key());
    let key = |(key, it): &&Key| json!({ "name": breaker.name(), "key": key.key(), "state": it.state.as_str() });
    json!({ "count": keys.len(), "keys": keys.iter().take(KEYS_LISTED).map(key).collect::<Value>() })
}

/// A name's include those of its keys.
fn outages(breaker: &Breaker, details: bool) -> Value {
    let entry = |Logged { key, age, lasted, reason, ending, refused }| {
        json!({
            "keyed": key.is_some(),
            "key": key.as_deref().filter(|_| details),
            "began": ago(age),
            "seconds": lasted.as_secs_f64(),
            "reason": reason,
            "ending": ending,
            "refused": refused,
        })
    };
    let is_own = |it: &Logged| breaker.key().is_none_or(|key| it.key.as_deref() == Some(key));
    breaker.outages().into_iter().filter(is_own).map(entry).collect()
}

/// The key that is `wanted` comes before all others.
fn worst_first(mut keys: Vec<Key>, wanted: &str) -> Value {
    let rank = |snapshot: &Snapshot| {
        let state = match snapshot.state {
            State::Open | State::ForcedOpen => 0,
            State::Closed if snapshot.ramp_limit.is_none() && snapshot.failing_for.is_none() => 2,
            _ => 1,
        };
        (state, Reverse(snapshot.failure_rate().max(snapshot.slow_call_rate()).ceil() as u32))
    };
    let is_other = |key: &Breaker| {
        wanted.is_empty() || !key.key().is_some_and(|it| it.eq_ignore_ascii_case(wanted))
    };
    keys.sort_unstable_by(|(a, of_a), (b, of_b)| {
        (is_other(a), rank(of_a), a.key()).cmp(&(is_other(b), rank(of_b), b.key()))
    });
    keys.iter().take(KEYS_LISTED).map(|(key, snapshot)| status(key, snapshot, true)).collect()
}

/// Asking tells a breaker the time, which an open key is not to be told by a reader.
fn would_open(breaker: &Breaker, snapshot: &Snapshot) -> bool {
    snapshot.state == State::ObserveOnly && breaker.would_open()
}

/// An error's text may hold anything, so it is among the `details` that need the token.
fn status(breaker: &Breaker, snapshot: &Snapshot, details: bool) -> Value {
    let outage = breaker.outage().map(|it| {
        json!({
            "seconds": it.lasted.as_secs_f64(),
            "reason": it.reason,
            "calls": it.calls,
            "failed": it.failed,
            "slow": it.slow,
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
        "would_open": would_open(breaker, snapshot),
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
