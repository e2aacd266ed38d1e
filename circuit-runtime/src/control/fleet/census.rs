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
    /// For each state, the number of replicas that have a key in trouble in that state. A key is in trouble if it
    /// is open, half-open or under a control of its own. Half-open is counted as open here.
    /// [`Fleet::find_keys`](super::Fleet::find_keys) names the keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, usize>,
    /// The number of replicas on which the breaker or one of its keys has an injected fault.
    #[serde(default)]
    pub injecting: usize,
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
