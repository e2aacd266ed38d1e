//! The fleet as one replica last saw it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize, Serializer};

use super::ledger::{Ledger, Standing};
use super::records::{Content, Observation, Order, Target};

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
    /// Up to ten replicas on which it is open or half-open, or is under another control than on most.
    pub odd: Vec<OddOne>,
    /// The number of replicas that have keys in trouble, by the keys' state. Half-open counts as
    /// open. [`Fleet::find_keys`](super::Fleet::find_keys) names them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, usize>,
    /// The number of replicas on which it or one of its keys has an injected fault.
    #[serde(default)]
    pub injecting: usize,
}

/// A replica whose breaker differs from most, or whose key is in trouble.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OddOne {
    /// As in [`View::replica`].
    pub replica: String,
    /// The state of its breaker or key.
    pub state: String,
    /// Why it is not closed. Releases before 0.4 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Since when, in milliseconds after 1970 on the store's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_millis: Option<u64>,
}

impl OddOne {
    pub(super) fn of(replica: &str, Observation { state, cause, .. }: &Observation) -> Self {
        let (reason, since_millis) = cause.clone().unzip();
        Self { replica: replica.to_owned(), state: state.clone(), reason, since_millis }
    }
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
    /// `force_open`, `bypass`, `observe_only` or `inject`.
    pub control: &'static str,
    /// What is injected, in words.
    pub fault: Option<String>,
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
    let view = |(order, _): (&Order, Standing)| {
        let (control, fault, reason) = match &order.content {
            Content::Control(it) => (it.action.as_str(), None, &it.reason),
            Content::Fault(it) => ("inject", it.effect.map(|it| it.to_string()), &it.reason),
            Content::Settings { .. } => return None,
        };
        let (Target { name, key }, reason) = (order.target()?.clone(), reason.clone());
        let (at, expires) = (time(order.stamp), order.expires().map(time));
        Some(ControlView { name, key, control, fault, reason, at, expires })
    };
    let holding = ledger.latest().filter(|(_, standing)| *standing == Standing::Holds);
    let mut controls: Vec<ControlView> = holding.filter_map(view).collect();
    controls.sort_by(|a, b| (&a.name, &a.key).cmp(&(&b.name, &b.key)));
    controls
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
