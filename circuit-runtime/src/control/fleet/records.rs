//! What is kept in the store. Each record is JSON with a format version.
//!
//! Releases share a store during a deploy. A field may be added within a format, with a default, if
//! a replica that ignores it still does right. A new kind of order needs fields of its own,
//! and anything else a new format. Older replicas skip both, and leave them alone.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::census::{BreakerView, OddOne, Refusal, TroubleView};
use super::fault_order::FaultOrder;
use super::target::{Millis, Target};
use crate::base::state::{Control, State};
use crate::policies::breaker::borrowed::Evidence;

const FORMAT: u64 = 1;

/// The start of the year 9000. A later time is damage.
const LATEST: Millis = 221_845_392_000_000;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Control", rename_all = "snake_case")]
enum StoredControl {
    ForceOpen,
    Bypass,
    ObserveOnly,
    Reset,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Evidence", rename_all = "snake_case")]
enum StoredEvidence {
    None,
    Healthy,
    Recovered,
    Failing,
}

/// Something that an operator has told every replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Order {
    /// When it was given, raised if need be to come after every order before it.
    pub(super) stamp: Millis,
    pub(super) by: String,
    /// It was restored by a replica that may have missed its end. Those to whom it is news keep it,
    /// but give the others until this time to say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) doubted_until: Option<Millis>,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Control(ControlOrder),
    Fault(FaultOrder),
    /// The file's name gives the format of the text.
    Settings {
        file: String,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ControlOrder {
    #[serde(flatten)]
    pub(super) target: Target,
    #[serde(with = "StoredControl")]
    pub(super) action: Control,
    pub(super) reason: Option<String>,
    pub(super) expires: Option<Millis>,
}

pub(super) const SETTINGS_FIELD: &str = "settings";

impl Order {
    pub(super) fn field(&self) -> String {
        match &self.content {
            Content::Control(control) => control.target.field(),
            Content::Fault(fault) => fault.field(),
            Content::Settings { .. } => SETTINGS_FIELD.to_owned(),
        }
    }

    pub(super) fn control(&self) -> Option<&ControlOrder> {
        if let Content::Control(control) = &self.content { Some(control) } else { None }
    }

    pub(super) fn fault(&self) -> Option<&FaultOrder> {
        if let Content::Fault(fault) = &self.content { Some(fault) } else { None }
    }

    pub(super) fn target(&self) -> Option<&Target> {
        self.control().map(|it| &it.target).or(self.fault().map(|it| &it.target))
    }

    pub(super) fn expires(&self) -> Option<Millis> {
        self.control().and_then(|it| it.expires).or(self.fault().and_then(|it| it.expires))
    }

    /// The field of the order for the whole breaker that ends this one, if it is later.
    pub(super) fn overruled_by(&self) -> Option<String> {
        match &self.content {
            Content::Control(ControlOrder { target, .. }) => {
                target.key.as_ref().map(|_| target.without_key().field())
            }
            Content::Fault(fault) => Some(fault.field_of_full_stop()),
            Content::Settings { .. } => None,
        }
    }

    /// Whether it only ends other orders.
    pub(super) fn is_lifting(&self) -> bool {
        self.control().is_some_and(|it| it.action == Control::Reset)
            || self.fault().is_some_and(|it| it.effect.is_none())
    }

    pub(super) fn is_after(&self, other: &Self) -> bool {
        (self.stamp, &self.by) > (other.stamp, &other.by)
    }

    pub(super) fn is_sound(&self, field: &[u8]) -> bool {
        self.field().as_bytes() == field && self.stamp.max(self.expires().unwrap_or(0)) < LATEST
    }
}

/// What one replica says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) at: Millis,
    /// The stamp of the latest order that it has dealt with.
    pub(super) stamp: Millis,
    pub(super) circuits: Vec<Observation>,
    /// Why it refused the published settings.
    pub(super) refused: Vec<String>,
    /// The sections of the published settings that name no breaker of its own.
    pub(super) skipped: Vec<String>,
    /// The latest orders that did not have their effect, newest first.
    #[serde(default)]
    pub(super) unapplied: Vec<Unapplied>,
    /// What the latest orders did besides, such as ending a local control.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) notes: Vec<Unapplied>,
    /// The published settings that no function of its own takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unused: Vec<String>,
    /// When the last of its injected faults ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) faults_until: Option<Millis>,
    /// When it first reached the store, if that was lately. Older releases do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) joined: Option<Millis>,
    /// The running searches for which it names every matching key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) answered: Vec<Search>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Unapplied {
    pub(super) stamp: Millis,
    pub(super) problem: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Observation {
    #[serde(flatten)]
    pub(super) target: Target,
    pub(super) state: String,
    #[serde(with = "StoredEvidence")]
    pub(super) evidence: Evidence,
    /// For a name, how many of its keys are in trouble, by their control or kind of trouble.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) keys: BTreeMap<String, usize>,
    /// For a name, whether it or one of its keys has an injected fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_fault: bool,
    /// Why and since when it has been under a control. Release 0.4 says the same of an outage, and earlier ones nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cause: Option<(String, Millis)>,
    /// Worst first. Older releases do not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) troubles: Vec<TroubleView>,
}

impl Observation {
    pub(super) fn is_tripped(&self) -> bool {
        [State::Open, State::HalfOpen].iter().any(|it| it.as_str() == self.state)
    }

    /// Whether it is itself under a control.
    pub(super) fn is_held(&self) -> bool {
        controlled_states().any(|it| self.state == it)
    }

    /// Whether it, or one of its keys, is under a control.
    pub(super) fn is_controlled(&self) -> bool {
        self.is_held() || controlled_states().any(|it| self.keys.contains_key(it))
    }
}

fn controlled_states() -> impl Iterator<Item = &'static str> {
    State::ALL.into_iter().filter(|it| Control::behind(*it).is_some()).map(State::as_str)
}

impl OddOne {
    pub(super) fn of(
        replica: &str,
        Observation { state, cause, troubles, .. }: &Observation,
    ) -> Self {
        let trouble = || troubles.first().map(|it| (it.cause.clone(), it.since_millis));
        let (reason, since_millis) = cause.clone().or_else(trouble).unzip();
        Self { replica: replica.to_owned(), state: state.clone(), reason, since_millis }
    }
}

/// What the replica that counts the reports tells the others at every turn. It is kept small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) at: Millis,
    pub(super) by: String,
    pub(super) outages: Vec<Outage>,
    /// Changes when the census does.
    pub(super) census: u64,
    /// Changes when the list of keys does. Older releases keep no list.
    #[serde(default)]
    pub(super) keys: Option<u64>,
    /// What people are looking for, so that the replicas name those keys too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) searches: Vec<Search>,
}

/// The most keys that a running search adds to a report, and to the fleet's list.
pub(super) const MOST_FOUND: usize = 25;

/// What somebody is looking for among the keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Search {
    pub(super) name: Option<String>,
    /// In lower case.
    pub(super) text: String,
}

impl Search {
    pub(super) fn finds(&self, name: &str, key: &str) -> bool {
        self.name.as_ref().is_none_or(|it| it == name) && key.to_lowercase().contains(&self.text)
    }
}

/// The evidence on a dependency that some replicas have opened on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    #[serde(flatten)]
    pub(super) target: Target,
    pub(super) since: Millis,
    pub(super) failing: u32,
    /// The replicas with any evidence.
    pub(super) voters: u32,
    pub(super) has_recovery: bool,
}

/// The fleet as people see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Census {
    pub(super) replicas: usize,
    pub(super) breakers: BTreeMap<String, BreakerView>,
    pub(super) refused_settings: Vec<Refusal>,
    pub(super) skipped_records: usize,
    #[serde(default, skip_serializing_if = "Silence::is_empty")]
    pub(super) silence: Silence,
}

/// The silent replicas: how many have not been replaced, a few of those, and a few of the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Silence {
    pub(super) replicas: usize,
    pub(super) troubles: Vec<TroubleView>,
    pub(super) replaced: Vec<String>,
}

impl Silence {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    /// Another release wrote it.
    UnknownFormat,
    Damaged,
}

pub(super) fn encode<T: Serialize>(record: &T) -> String {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u64,
        #[serde(flatten)]
        record: &'a T,
    }
    // Only a map with keys that are not text could fail, and no record has one.
    serde_json::to_string(&Versioned { format: FORMAT, record }).unwrap_or_default()
}

/// A number that changes with a record, and is small enough for any reader of JSON.
pub(super) fn digest(record: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(record) >> 11
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    match serde_json::from_slice(bytes) {
        Ok(Version { format: FORMAT }) => {
            serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)
        }
        Ok(_) => Err(Unreadable::UnknownFormat),
        Err(_) => Err(Unreadable::Damaged),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stores hold these for good, so every later release has to read them.
    #[test]
    fn orders_of_format_1_are_read_and_written_as_they_were_stored() {
        for (field, stored) in [
            (
                r#"["pay","eu"]"#,
                r#"{"format":1,"stamp":7,"by":"a","control":{"name":"pay","key":"eu","action":"force_open","reason":"audit","expires":9}}"#,
            ),
            (
                r#"["pay",null]"#,
                r#"{"format":1,"stamp":7,"by":"a","control":{"name":"pay","action":"reset","reason":null,"expires":null}}"#,
            ),
            (
                "settings",
                r#"{"format":1,"stamp":7,"by":"a","settings":{"file":"fleet.toml","text":"[default]"}}"#,
            ),
        ] {
            let order: Order = decode(stored.as_bytes()).unwrap();
            assert!(order.is_sound(field.as_bytes()));
            assert_eq!(encode(&order), stored);
        }
    }
}
