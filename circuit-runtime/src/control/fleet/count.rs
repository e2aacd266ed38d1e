//! Sums up the replicas' reports. One replica does this for all, so the store's work stays linear.

use std::collections::BTreeMap;

use super::census::{BreakerView, OddOne, Refusal};
use super::records::{self, Census, Observation, Outage, Report, Unreadable};
use super::store::{Fields, REPLICA};
use super::target::{Millis, Target};
use crate::base::state::State;
use crate::policies::breaker::borrowed::Evidence;

/// A replica that has not reported for this long is taken to be dead.
pub(super) const SILENCE: Millis = 10_000;
/// One that was under a control is remembered for this long.
const REMEMBERED: Millis = 600_000;
const MOST_NAMED: usize = 10;
const MOST_KEYS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Reports {
    pub(super) live: BTreeMap<String, Report>,
    /// Replicas that have fallen silent under a control or a fault. If they are only cut off, they still have it.
    pub(super) silent: BTreeMap<String, Report>,
    /// The fields of dead replicas.
    pub(super) dead: Vec<String>,
    skipped: usize,
}

#[derive(Default)]
struct Votes {
    failing: u32,
    voters: u32,
    has_recovery: bool,
    is_open_somewhere: bool,
}

impl Reports {
    pub(super) fn of(status: &Fields, now: Millis) -> Self {
        let mut reports = Self::default();
        for (field, value) in status {
            let field = String::from_utf8_lossy(field);
            let Some(replica) = field.strip_prefix(REPLICA) else { continue };
            match records::decode::<Report>(value) {
                Ok(report) if report.at.abs_diff(now) < SILENCE => {
                    reports.live.insert(replica.to_owned(), report);
                }
                Ok(report) if may_still_hold_something(&report, now) => {
                    reports.silent.insert(replica.to_owned(), report);
                }
                Ok(_) => reports.dead.push(field.into_owned()),
                Err(Unreadable::Damaged | Unreadable::UnknownFormat) => reports.skipped += 1,
            }
        }
        reports
    }

    /// The dependencies on which replicas have something to learn from each other.
    pub(super) fn outages(&self, before: &[Outage], now: Millis) -> Vec<Outage> {
        let mut votes: BTreeMap<&Target, Votes> = BTreeMap::new();
        for seen in self.live.values().flat_map(|report| &report.circuits) {
            let votes = votes.entry(&seen.target).or_default();
            votes.failing += u32::from(seen.evidence == Evidence::Failing);
            votes.voters += u32::from(seen.evidence != Evidence::None);
            votes.has_recovery |= seen.evidence == Evidence::Recovered;
            votes.is_open_somewhere |= seen.state == State::Open.as_str();
        }
        votes.retain(|_, it| it.failing >= 2 || (it.has_recovery && it.is_open_somewhere));
        let outage = |(target, Votes { failing, voters, has_recovery, .. }): (&Target, Votes)| {
            let since = before.iter().find(|it| it.target == *target).map_or(now, |it| it.since);
            Outage { target: target.clone(), since, failing, voters, has_recovery }
        };
        let (keys, names): (Vec<_>, Vec<_>) =
            votes.into_iter().partition(|(target, _)| target.key.is_some());
        names.into_iter().chain(keys.into_iter().take(MOST_KEYS)).map(outage).collect()
    }

    pub(super) fn census(&self) -> Census {
        let mut breakers: BTreeMap<&str, ByState<'_>> = BTreeMap::new();
        for (replica, report) in &self.live {
            for seen in report.circuits.iter().filter(|seen| seen.target.key.is_none()) {
                let states = breakers.entry(&seen.target.name).or_default();
                states.entry(&seen.state).or_default().push((replica, seen));
            }
        }
        let refusals = self.live.iter().flat_map(|(replica, report)| {
            let problems = report.refused.iter().chain(&report.skipped);
            problems.map(|it| Refusal { replica: replica.clone(), problem: it.clone() })
        });
        let mut breakers: BTreeMap<String, BreakerView> =
            breakers.iter().map(|(name, it)| ((*name).to_owned(), view(it))).collect();
        for seen in self.live.values().flat_map(|report| &report.circuits) {
            let Some(view) = breakers.get_mut(&seen.target.name) else { continue };
            view.injecting += usize::from(seen.has_fault);
            seen.keys.keys().for_each(|state| *view.keys.entry(state.clone()).or_default() += 1);
        }
        Census {
            replicas: self.live.len(),
            breakers,
            refused_settings: refusals.take(MOST_NAMED).collect(),
            skipped_records: self.skipped,
        }
    }
}

fn may_still_hold_something(report: &Report, now: Millis) -> bool {
    let is_recent = report.at.abs_diff(now) < REMEMBERED;
    report.faults_until.is_some_and(|end| now < end)
        || is_recent && report.circuits.iter().any(Observation::is_controlled)
}

/// The replicas in each state, with what they say.
type ByState<'a> = BTreeMap<&'a str, Vec<(&'a str, &'a Observation)>>;

fn view(states: &ByState<'_>) -> BreakerView {
    let is_tripped =
        |state: &str| [State::Open, State::HalfOpen].iter().any(|it| it.as_str() == state);
    let untripped = states.iter().filter(|(state, _)| !is_tripped(state));
    let usual = untripped
        .max_by_key(|(state, all)| (all.len(), **state == State::Closed.as_str()))
        .map(|it| it.0);
    let odd =
        states.iter().filter(|(state, _)| Some(*state) != usual).flat_map(|(_, replicas)| replicas);
    let odd = odd.map(|(replica, seen)| OddOne::of(replica, seen));
    BreakerView {
        states: states.iter().map(|(state, all)| ((*state).to_owned(), all.len())).collect(),
        odd: odd.take(MOST_NAMED).collect(),
        ..BreakerView::default()
    }
}
