//! The parts of the fleet's view that are also stored, by the replica that counts the reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One breaker across the fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BreakerView {
    /// The number of replicas in each state, as [`State::as_str`](crate::State::as_str) spells it.
    pub states: BTreeMap<String, usize>,
    /// Up to ten replicas on which the breaker is open or half-open, or is under a different control than on most
    /// replicas.
    pub odd: Vec<OddOne>,
    /// For each control and each [kind of trouble](TroubleView::kind), the number of replicas that have a key with it.
    /// [`Fleet::find_keys`](super::Fleet::find_keys) names the keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, usize>,
    /// For each of those, the most keys that have it on any one replica.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub most_keys: BTreeMap<String, usize>,
    /// The number of replicas on which the breaker or one of its keys has an injected fault.
    #[serde(default)]
    pub injecting: usize,
    /// For each [kind of trouble](TroubleView::kind), the number of replicas whose calls without a key have it. That
    /// includes silent replicas, as they last reported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub in_trouble: BTreeMap<String, usize>,
    /// Up to ten troubles of the breaker and its keys, worst first. Replicas that run a release before 0.5 report
    /// none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub troubles: Vec<TroubleView>,
}

/// Something that is wrong on one replica. Its count and its error are renewed every ten seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TroubleView {
    /// As in [`View::replica`](super::View::replica).
    #[serde(skip_serializing_if = "String::is_empty")]
    pub replica: String,
    /// The key, if the trouble is one key's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// `open`, which includes half-open; `failing`; `refusing` or `delaying`, for a limit; or `silent`.
    pub kind: String,
    /// In words: "rate_limit of 40/1s is reached".
    pub cause: String,
    /// When it began, in milliseconds after 1970 on the store's clock.
    pub since_millis: u64,
    /// Its last error, as in [`Transition::error`](crate::Transition::error), and on one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// When that error came, on the same clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_millis: Option<u64>,
    /// The calls that a limit has refused or delayed since the trouble began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    /// The replica has fallen silent, so this is what it last reported.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_silent: bool,
}

/// A replica whose breaker differs from most, or whose key is in trouble.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OddOne {
    /// As in [`View::replica`](super::View::replica).
    pub replica: String,
    /// The state of its breaker or key.
    pub state: String,
    /// Why the breaker or key is not closed. Replicas that run a release before 0.4 do not report this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Since when that reason has applied, in milliseconds after 1970 on the store's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_millis: Option<u64>,
}

/// An order, or something in the published settings, that a replica did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// As in [`View::replica`](super::View::replica).
    pub replica: String,
    /// What the replica did not take, and why.
    pub problem: String,
}
