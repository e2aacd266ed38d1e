//! Trouble on its way from one replica's report to every replica's view.

use std::collections::BTreeMap;

use super::census::{BreakerView, TroubleView};
use super::records::{Observation, Report};
use super::target::Millis;
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};

/// Every replica reads the census whenever it changes. So all replicas renew the counts and the errors of their trouble
/// together, once in this time on the store's clock.
const RENEWAL: Millis = 10_000;
/// The most troubles that the census has of one breaker, and of all together.
const MOST_OF_A_BREAKER: usize = 10;
const MOST_IN_ALL: usize = 200;

impl TroubleView {
    /// As a replica reports it, whose report says where it is. `time` converts to the store's clock.
    pub(super) fn of(trouble: &Trouble, time: impl Fn(Moment) -> Millis) -> Self {
        // The text is short and its URLs hold no secrets. It must not steer the terminal of whoever reads the store.
        let error = trouble.error.as_ref().map(|it| it.text.replace(char::is_control, " "));
        Self {
            kind: trouble.kind.as_str().to_owned(),
            cause: trouble.cause.clone(),
            since_millis: time(trouble.began),
            error,
            error_millis: trouble.error.as_ref().map(|it| time(it.at)),
            calls: trouble.calls,
            ..Self::default()
        }
    }

    /// Worst first. A kind that only a later release knows comes last.
    fn rank(&self) -> (usize, bool) {
        let kind = Kind::ALL.iter().position(|it| it.as_str() == self.kind);
        (kind.unwrap_or(usize::MAX), self.key.is_some())
    }

    /// Whether this only has later details of the `earlier` trouble. Times are rounded, and may differ by a second.
    fn renews(&self, earlier: &Self) -> bool {
        self.kind == earlier.kind
            && self.since_millis.abs_diff(earlier.since_millis) <= 1_000
            && self.error.is_some() == earlier.error.is_some()
    }
}

impl Observation {
    /// Its trouble, with the place filled in.
    pub(super) fn troubles_on(
        &self,
        replica: &str,
        is_silent: bool,
    ) -> impl Iterator<Item = TroubleView> {
        self.troubles.iter().map(move |it| TroubleView {
            replica: replica.to_owned(),
            key: self.target.key.clone(),
            is_silent,
            ..it.clone()
        })
    }
}

impl Report {
    /// Keeps the details of trouble as the last report had them, until they are due to be renewed.
    pub(super) fn keep_details_of(&mut self, last: &Self, now: Millis) {
        if last.at / RENEWAL != now / RENEWAL {
            return;
        }
        for seen in self.circuits.iter_mut().filter(|it| !it.troubles.is_empty()) {
            let Ok(place) = last.circuits.binary_search_by(|it| it.target.cmp(&seen.target)) else {
                continue;
            };
            for (trouble, earlier) in seen.troubles.iter_mut().zip(&last.circuits[place].troubles) {
                if trouble.renews(earlier) {
                    trouble.clone_from(earlier);
                }
            }
        }
    }
}

/// Keeps the oldest of each kind, worst first.
pub(super) fn keep_one_of_each_kind(troubles: &mut Vec<TroubleView>) {
    troubles.sort_by_key(|it| (it.rank(), it.since_millis));
    troubles.dedup_by_key(|it| it.rank());
}

/// Keeps the `most` troubles that say most, worst first. The kinds take turns, so that none hides another.
fn keep_the_worst(troubles: &mut Vec<TroubleView>, most: usize) {
    troubles.sort_by_key(|it| (it.rank(), it.since_millis));
    let mut turns: BTreeMap<(usize, bool), usize> = BTreeMap::new();
    let turn_of =
        |it: TroubleView| (*turns.entry(it.rank()).and_modify(|it| *it += 1).or_default(), it);
    let mut in_turn: Vec<(usize, TroubleView)> = troubles.drain(..).map(turn_of).collect();
    in_turn.sort_by_key(|(turn, _)| *turn);
    troubles.extend(in_turn.into_iter().take(most).map(|(_, it)| it));
    troubles.sort_by_key(TroubleView::rank);
}

/// Bounds the troubles of the census. Each breaker keeps at least its worst.
pub(super) fn bound(breakers: &mut BTreeMap<String, BreakerView>) {
    let troubled = breakers.values().filter(|it| !it.troubles.is_empty()).count();
    let each = (MOST_IN_ALL / troubled.max(1)).clamp(1, MOST_OF_A_BREAKER);
    breakers.values_mut().for_each(|it| keep_the_worst(&mut it.troubles, each));
}
