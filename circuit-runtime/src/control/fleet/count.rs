//! Sums up the replicas' reports. One replica does this for all, so the store's work stays linear.

use std::collections::BTreeMap;

use super::census::{BreakerView, OddOne, Refusal};
use super::records::{self, Census, Observation, Outage, Report, Silence, Unreadable};
use super::silence::{self, SILENCE, Silent};
use super::store::{Fields, REPLICA};
use super::target::{Millis, Target};
use super::troubles;
use crate::base::state::State;
use crate::base::trouble::Kind;
use crate::policies::breaker::borrowed::Evidence;

const MOST_NAMED: usize = 10;
const MOST_KEYS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Reports {
    pub(super) live: BTreeMap<String, Report>,
    /// Newest first.
    pub(super) silent: Vec<Silent>,
    /// The fields of replicas that are to be forgotten.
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
    /// `own` is this replica's report, which is newer than the stored one.
    pub(super) fn of(status: &Fields, own: (String, Report), now: Millis) -> Self {
        let (mut reports, mut silent) = (Self::default(), Vec::new());
        for (field, value) in status {
            let field = String::from_utf8_lossy(field);
            let Some(replica) = field.strip_prefix(REPLICA).map(str::to_owned) else { continue };
            match records::decode::<Report>(value) {
                Ok(_) if replica == own.0 => {}
                Ok(report) if report.at.abs_diff(now) < SILENCE => {
                    reports.live.insert(replica, report);
                }
                Ok(report) => silent.push(Silent { replica, report, is_replaced: false }),
                Err(Unreadable::Damaged | Unreadable::UnknownFormat) => reports.skipped += 1,
            }
        }
        reports.live.extend([own]);
        let (silent, forgotten) = silence::sort_out(silent, &reports.live, now);
        let dead = forgotten.iter().map(|it| format!("{REPLICA}{}", it.replica)).collect();
        Self { silent, dead, ..reports }
    }

    /// The silent replicas that may still serve calls.
    pub(super) fn lost(&self) -> impl Iterator<Item = &Silent> {
        self.silent.iter().filter(|it| !it.is_replaced)
    }

    /// Each replica that may be serving calls, its latest report, and whether it is silent.
    pub(super) fn serving(&self) -> impl Iterator<Item = (&str, &Report, bool)> {
        let live = self.live.iter().map(|(replica, report)| (replica.as_str(), report, false));
        live.chain(self.lost().map(|it| (it.replica.as_str(), &it.report, true)))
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
        for (replica, report, is_silent) in self.serving() {
            for seen in &report.circuits {
                if let Some(view) = breakers.get_mut(&seen.target.name) {
                    add(view, replica, seen, is_silent);
                }
            }
        }
        troubles::bound(&mut breakers);
        let replaced = self.silent.iter().filter(|it| it.is_replaced);
        Census {
            replicas: self.live.len(),
            breakers,
            refused_settings: refusals.take(MOST_NAMED).collect(),
            skipped_records: self.skipped,
            silence: Silence {
                replicas: self.lost().count(),
                troubles: self.lost().take(MOST_NAMED).map(Silent::trouble).collect(),
                replaced: replaced.take(MOST_NAMED).map(|it| it.replica.clone()).collect(),
            },
        }
    }
}

/// Adds what one replica says of a breaker, or of one of its keys.
fn add(view: &mut BreakerView, replica: &str, seen: &Observation, is_silent: bool) {
    view.troubles.extend(seen.troubles_on(replica, is_silent));
    view.injecting += usize::from(seen.has_fault && !is_silent);
    // A silent replica's trouble stays, but its controls may have expired.
    let is_trouble = |it: &str| Kind::ALL.iter().any(|kind| kind.as_str() == it);
    for (state, &count) in seen.keys.iter().filter(|(it, _)| !is_silent || is_trouble(it)) {
        *view.keys.entry(state.clone()).or_default() += 1;
        let most = view.most_keys.entry(state.clone()).or_default();
        *most = count.max(*most);
    }
    if seen.target.key.is_none() {
        for same_kind in seen.troubles.chunk_by(|a, b| a.kind == b.kind) {
            *view.in_trouble.entry(same_kind[0].kind.clone()).or_default() += 1;
        }
    }
}

/// The replicas in each state, with what they say.
type ByState<'a> = BTreeMap<&'a str, Vec<(&'a str, &'a Observation)>>;

fn view(states: &ByState<'_>) -> BreakerView {
    let untripped = states.iter().filter(|(_, all)| !all.iter().any(|(_, it)| it.is_tripped()));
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
