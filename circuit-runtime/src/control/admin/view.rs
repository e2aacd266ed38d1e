//! Breakers as JSON.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value, json};

use crate::base::state::State;
use crate::dependency::Breaker;
use crate::options::{EffectiveOption, Origin};
use crate::telemetry::events::Transition;

/// Keys listed for one breaker. Any other can be asked for by name.
const KEYS_LISTED: usize = 200;

pub(super) fn overview(controls: bool) -> Value {
    let breakers = crate::registry::api::breakers().into_iter().map(|it| status(&it));
    json!({ "controls": controls, "breakers": breakers.collect::<Vec<Value>>(), "settings": settings() })
}

#[cfg(not(feature = "settings"))]
fn settings() -> Value {
    Value::Null
}

#[cfg(feature = "settings")]
fn settings() -> Value {
    let reloads = crate::registry::Registry::current()
        .reloads(crate::options::Source::Local, |it| it.clone());
    let last = |last: Option<(SystemTime, Vec<String>)>, what: &str| {
        last.map(|(at, lines)| json!({ "at": timestamp(at), what: lines }))
    };
    json!({
        "applied": reloads.applied,
        "refused": reloads.refused,
        "last_applied": last(reloads.last_applied, "changes"),
        "last_refused": last(reloads.last_refused, "problems"),
    })
}

pub(super) fn detail(breaker: &Breaker) -> Value {
    // First, because reading a key can end its wait and so change the counts of keys.
    let keys = breaker.key().is_none().then(|| keys(breaker));
    let mut detail = status(breaker);
    detail["options"] = breaker.options().iter().map(option).collect();
    detail["locations"] =
        breaker.locations().into_iter().map(|it| Origin::Code(it).to_string()).collect();
    if let Some(keys) = keys {
        detail["keys"] = keys;
    }
    detail
}

pub(super) fn transition(transition: &Transition) -> Value {
    let Transition { name, key, from, to, reason, at } = transition;
    json!({ "name": name, "key": key, "from": from.as_str(), "to": to.as_str(), "reason": reason, "at": timestamp(*at) })
}

/// Those that are not closed come first.
fn keys(breaker: &Breaker) -> Value {
    let mut keys = breaker.keys();
    keys.sort_by_cached_key(|key| match key.state() {
        State::Open | State::ForcedOpen => 0,
        State::Closed => 2,
        _ => 1,
    });
    keys.iter().take(KEYS_LISTED).map(status).collect()
}

fn status(breaker: &Breaker) -> Value {
    let snapshot = breaker.snapshot();
    let since = SystemTime::now().checked_sub(snapshot.in_state_for).unwrap_or(UNIX_EPOCH);
    let mut status = json!({
        "name": breaker.name(),
        "key": breaker.key(),
        "state": snapshot.state.as_str(),
        "reason": snapshot.reason(),
        "since": timestamp(since),
        "in_state_seconds": snapshot.in_state_for.as_secs_f64(),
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
    });
    if breaker.key().is_none() {
        let counts =
            State::ALL.into_iter().zip(breaker.dependency.keys.by_state().unwrap_or_default());
        let counts = counts
            .filter(|(_, keys)| *keys > 0)
            .map(|(state, keys)| (state.to_string(), keys.into()));
        status["keys_by_state"] = counts.collect::<Map<String, Value>>().into();
    }
    status
}

fn option(option: &EffectiveOption) -> Value {
    let function = option.function.map(|it| Origin::Code(it).to_string());
    json!({ "name": option.name, "value": option.value, "origin": option.origin.to_string(), "function": function })
}

/// RFC 3339, in UTC.
fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(UNIX_EPOCH)).to_string()
}
