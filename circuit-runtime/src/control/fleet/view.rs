//! The fleet as one replica last saw it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize, Serializer};

use super::ledger::{Ledger, Standing};

/// The whole fleet, from [`Fleet::view`](super::Fleet::view). It lags by up to two seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct View {
    /// The service's name.
    pub service: String,
    /// This replica: its host's name, if `HOSTNAME` is set, its process id and a random suffix.
    pub replica: String,
    /// Whether the store answers. If not, the rest is what was last known.
    pub connected: bool,
    /// Why the store does not answer.
    pub problem: Option<String>,
    /// The replicas that have reported within ten seconds.
    pub replicas: usize,
    /// Every breaker that any of them has, by name.
    pub breakers: BTreeMap<String, BreakerView>,
    /// The controls in force.
    pub controls: Vec<ControlView>,
    /// The first ten things that replicas refused or skipped in the published settings.
    pub refused_settings: Vec<Refusal>,
    /// The records in the store that are damaged or of an unknown format.
    pub skipped_records: usize,
}

/// One breaker across the fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BreakerView {
    /// The number of replicas in each state, as [`State::as_str`](crate::State::as_str) spells it.
    pub states: BTreeMap<String, usize>,
    /// Up to ten replicas that are not in the commonest state.
    pub odd: Vec<OddOne>,
    /// The number of replicas that have keys in trouble, by the keys' state. Half-open counts as
    /// open. [`Fleet::find_keys`](super::Fleet::find_keys) names them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, usize>,
}

/// A replica whose breaker differs from most, or whose key is in trouble.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OddOne {
    /// As in [`View::replica`].
    pub replica: String,
    /// The state of its breaker or key.
    pub state: String,
}

/// An order, or something in the published settings, that a replica did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// As in [`View::replica`].
    pub replica: String,
    /// What, and why.
    pub problem: String,
}

/// A control that holds across the fleet. Its times are the store's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ControlView {
    /// The breaker's name.
    pub name: String,
    /// The key, or `None` for the whole breaker.
    pub key: Option<String>,
    /// `force_open`, `bypass` or `observe_only`.
    pub control: &'static str,
    /// The operator's words.
    pub reason: Option<String>,
    /// When it was given.
    #[serde(serialize_with = "rfc_3339")]
    pub at: SystemTime,
    /// When it ends by itself.
    #[serde(serialize_with = "optional_rfc_3339")]
    pub expires: Option<SystemTime>,
}

pub(super) fn controls(ledger: &Ledger) -> Vec<ControlView> {
    let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    let holding = ledger.controls().into_iter().filter(|(_, _, it)| *it == Standing::Holds);
    holding
        .map(|(order, control, _)| ControlView {
            name: control.target.name.clone(),
            key: control.target.key.clone(),
            control: control.action.as_str(),
            reason: control.reason.clone(),
            at: time(order.stamp),
            expires: control.expires.map(time),
        })
        .collect()
}

fn rfc_3339<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_rfc3339_millis(*time))
}

fn optional_rfc_3339<S: Serializer>(time: &Option<SystemTime>, to: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => rfc_3339(time, to),
        None => to.serialize_none(),
    }
}
