//! The fleet as one replica last saw it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::census::{BreakerView, Refusal, TroubleView};
use super::ledger::{Ledger, Standing};
use super::records::{Content, Order};
use super::target::Target;

/// The whole fleet, from [`Fleet::view`](super::Fleet::view). It lags by up to two seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct View {
    /// The service's name.
    pub service: String,
    /// This replica: its host's name, if `HOSTNAME` is set, its process id and a random suffix.
    pub replica: String,
    /// Whether the store answers. If it does not, the other fields show what was last known.
    pub connected: bool,
    /// Why the store does not answer.
    pub problem: Option<String>,
    /// The replicas that have reported within ten seconds.
    pub replicas: usize,
    /// The replicas that have stopped reporting in the last ten minutes, and have neither left nor been replaced.
    /// They may be cut off from the store and still serve calls.
    pub silent_replicas: usize,
    /// Up to ten of those, each with the time of its last report.
    pub silent: Vec<TroubleView>,
    /// Up to ten replicas that stopped reporting as another joined, as in a restart.
    pub replaced: Vec<String>,
    /// Every breaker that any replica has, by name.
    pub breakers: BTreeMap<String, BreakerView>,
    /// The controls in force.
    pub controls: Vec<ControlView>,
    /// The first ten things that replicas refused or skipped in the published settings.
    pub refused_settings: Vec<Refusal>,
    /// The records in the store that are damaged or of an unknown format.
    pub skipped_records: usize,
}

/// A control that is in force across the fleet. Its times are read from the store's clock.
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
    /// The reason that the operator gave.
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
