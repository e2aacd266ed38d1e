//! Breakers as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::answer::timestamp;
use super::functions;
use crate::base::state::State;
use crate::dependency::{Breaker, Snapshot};
use crate::options::Origin;

/// Keys listed for one breaker. Any other can be asked for by name.
const KEYS_LISTED: usize = 200;

type Key = (Breaker, Snapshot);

/// A named breaker, as the overview lists it.
pub(super) fn summary(breaker: &Breaker, details: bool) -> Value {
    with_keys(breaker, &breaker.key_snapshots(), details)
}

/// A named breaker or a key, on its own.
pub(super) fn detail(breaker: &Breaker, details: bool) -> Value {
    if !details {
        return summary(breaker, false);
    }
    let mut detail = if breaker.key().is_some() {
        status(breaker, &breaker.quiet_snapshot())
    } else {
        let keys = breaker.key_snapshots();
        let mut detail = with_keys(breaker, &keys, true);
        detail["keys"] = worst_first(keys);
        detail
    };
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

    let mut status = status(breaker, &breaker.snapshot());
    status["keys_by_state"] = json!(by_state);
    status["all_keys"] = json!({
        "calls": sum(|it| it.calls),
        "failed": sum(|it| it.failed),
        "slow": sum(|it| it.slow),
        "ramping": sum(|it| it.ramp_limit.is_some().into()),
        "would_open": keys.iter().filter(|(key, snapshot)| would_open(key, snapshot)).count(),
        "longest_outage_seconds": longest_outage.map(|time| time.as_secs_f64()),
    });
    status["conflicts"] =
        json!({ "count": conflicts.len(), "problems": details.then_some(&conflicts) });
    status
}

fn worst_first(mut keys: Vec<Key>) -> Value {
    let rank = |snapshot: &Snapshot| {
        let state = match snapshot.state {
            State::Open | State::ForcedOpen => 0,
            State::Closed if snapshot.ramp_limit.is_none() => 2,
            _ => 1,
        };
        (state, Reverse(snapshot.failure_rate().max(snapshot.slow_call_rate()).ceil() as u32))
    };
    keys.sort_unstable_by(|(a, of_a), (b, of_b)| (rank(of_a), a.key()).cmp(&(rank(of_b), b.key())));
    keys.iter().take(KEYS_LISTED).map(|(key, snapshot)| status(key, snapshot)).collect()
}

/// Asking tells a breaker the time, which an open key is not to be told by a reader.
fn would_open(breaker: &Breaker, snapshot: &Snapshot) -> bool {
    snapshot.state == State::ObserveOnly && breaker.would_open()
}

fn status(breaker: &Breaker, snapshot: &Snapshot) -> Value {
    let since = SystemTime::now().checked_sub(snapshot.in_state_for).unwrap_or(UNIX_EPOCH);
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
        "since": timestamp(since),
        "in_state_seconds": snapshot.in_state_for.as_secs_f64(),
        "outage": outage,
        "would_open": would_open(breaker, snapshot),
        "next_trial_seconds": snapshot.retry_after.map(|wait| wait.as_secs_f64()),
        "calls": snapshot.calls,
        "failed": snapshot.failed,
        "slow": snapshot.slow,
        "failure_rate": snapshot.failure_rate(),
        "slow_call_rate": snapshot.slow_call_rate(),
        "usual_time_seconds": snapshot.usual_time.map(|time| time.as_secs_f64()),
        "overdue_after_seconds": snapshot.overdue_after.map(|time| time.as_secs_f64()),
        "ramp_limit": snapshot.ramp_limit,
        "ramp_refusals": snapshot.ramp_refusals,
    })
}
