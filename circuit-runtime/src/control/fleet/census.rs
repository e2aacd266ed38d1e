//! The parts of the fleet's view that are also stored, by the replica that counts the reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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
    /// As in [`View::replica`](super::View::replica).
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

/// An order, or something in the published settings, that a replica did not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// As in [`View::replica`](super::View::replica).
    pub replica: String,
    /// What, and why.
    pub problem: String,
}
