//! Replicas that have stopped reporting without leaving the fleet.
//!
//! The store cannot tell a replica that is cut off from one that was killed. The first still serves calls, under the
//! last orders that it heard, so a silent replica is trouble. But a restart or a deploy kills one replica and starts
//! another. So each replica that joins as another falls silent is taken to have *replaced* it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::census::TroubleView;
use super::records::{Observation, Report};
use super::target::Millis;
use crate::base::trouble::Kind;

/// A replica that has not reported for this long is silent.
pub(super) const SILENCE: Millis = 10_000;
/// It is remembered for this long, or for as long as its injected fault lasts.
const REMEMBERED: Millis = 600_000;
/// The most that are remembered, besides those under a control or a fault. Their reports are read at every turn.
const MOST_REMEMBERED: usize = 100;
/// A deploy may start a replica this long before it stops the old one. Replicas that start together do not replace
/// each other, so the time is also at most a tenth of the old one's life.
const OVERLAP: Millis = 120_000;
/// A replica says when it joined for only this long. By then that decides nothing, and would only lengthen its reports.
pub(super) const YOUTH: Millis = 10 * OVERLAP;

pub(super) const LOST: &str = "it is silent: it has lost the store, or has stopped";

#[derive(Debug)]
pub(super) struct Silent {
    pub(super) replica: String,
    /// Its last report.
    pub(super) report: Report,
    pub(super) is_replaced: bool,
}

impl Silent {
    pub(super) fn trouble(&self) -> TroubleView {
        TroubleView {
            replica: self.replica.clone(),
            kind: Kind::Silent.as_str().to_owned(),
            cause: LOST.to_owned(),
            since_millis: self.report.at,
            is_silent: true,
            ..TroubleView::default()
        }
    }

    /// A replica that has joined after this moment may have replaced it.
    fn replaceable_from(&self) -> Millis {
        let (joined, at) = (self.report.joined.unwrap_or(0), self.report.at);
        joined.max(at - OVERLAP.min(at.saturating_sub(joined) / 10))
    }
}

/// Divides the silent replicas into those to remember, newest first, and those to forget.
pub(super) fn sort_out(
    mut silent: Vec<Silent>,
    live: &BTreeMap<String, Report>,
    now: Millis,
) -> (Vec<Silent>, Vec<Silent>) {
    silent.sort_by(|a, b| {
        (Reverse(a.report.at), &a.replica).cmp(&(Reverse(b.report.at), &b.replica))
    });
    let reports = live.values().chain(silent.iter().map(|it| &it.report));
    let mut joinings: Vec<Millis> = reports.filter_map(|it| it.joined).collect();
    joinings.sort_unstable();
    // Each newcomer explains one silence, the nearest in time.
    for joined in joinings {
        let is_explained = |it: &&mut Silent| !it.is_replaced && joined > it.replaceable_from();
        let candidates = silent.iter_mut().filter(is_explained);
        if let Some(nearest) = candidates.min_by_key(|it| it.report.at.abs_diff(joined)) {
            nearest.is_replaced = true;
        }
    }
    let mut places = 0..MOST_REMEMBERED;
    silent.into_iter().partition(|Silent { report, .. }| {
        let is_recent = report.at.abs_diff(now) < REMEMBERED;
        let is_controlled = report.circuits.iter().any(Observation::is_controlled);
        report.faults_until.is_some_and(|end| now < end)
            || is_recent && (is_controlled || places.next().is_some())
    })
}
