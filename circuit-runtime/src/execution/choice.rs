//! Chooses among the keys of a breaker.

use std::fmt::Display;

use arrayvec::ArrayVec;

use super::chosen;
use crate::base::state::State;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::policies::choice::{self, Load, Record, Tally};

/// `choose` compares at most this many ready keys. In a longer list, it starts looking at a random place.
const MOST_COMPARED: usize = 8;

type Few<T> = ArrayVec<T, MOST_COMPARED>;

/// A key that would admit a call.
struct Candidate<'a, K> {
    given: &'a K,
    key: Breaker,
    tally: Tally,
    /// The key's breaker is half-open, so the call would be a trial. If the key also `is_forgiven`, it competes as
    /// if it had a clean record, since its failures would otherwise keep the trial from being made.
    is_trial: bool,
    is_forgiven: bool,
}

impl Breaker {
    /// Picks a candidate whose key would admit a call. `None` if all would refuse.
    ///
    /// It spreads calls by how many each key has in flight, and avoids a key that fails more or is
    /// slower than the others. Such a key is tried again within seconds, and an open one when its trial
    /// is due. Inside a guarded function, a retry or a hedge gets a key that the earlier attempts did
    /// not, if one is ready.
    ///
    /// A candidate is its key's text, so make the call with `key = candidate`.
    ///
    /// ```
    /// let replicas = circuit_runtime::Breaker::new("replicas", Default::default());
    /// replicas.for_key("db-1").force_open();
    /// assert_eq!(replicas.choose(&["db-1", "db-2"]), Some(&"db-2"));
    /// ```
    pub fn choose<'a, K: Display>(&self, candidates: &'a [K]) -> Option<&'a K> {
        let now = Moment::now();
        let (before, after) = candidates.split_at(fastrand::usize(..candidates.len().max(1)));
        let ready = |may_repeat: bool| -> Few<Candidate<'a, K>> {
            let keys = after.iter().chain(before).map(|given| (given, self.for_key(given)));
            let keys = keys.filter(|(_, key)| may_repeat || !chosen::was_by_another_attempt(key));
            keys.filter_map(|(given, key)| Candidate::new(given, key, may_repeat, now))
                .take(MOST_COMPARED)
                .collect()
        };
        let ready = Some(ready(false)).filter(|it| !it.is_empty()).unwrap_or_else(|| ready(true));
        let Candidate { given, key, is_trial, .. } = &ready[pick(&ready, now)?];
        if *is_trial {
            key.circuit().take(|it| it.record.iter_mut().for_each(|record| record.claim(now)));
        }
        chosen::note(key);
        Some(given)
    }
}

impl<'a, K> Candidate<'a, K> {
    /// `None` if the key would refuse a call. As a `last_resort`, that includes no key which has been idle.
    fn new(given: &'a K, key: Breaker, last_resort: bool, now: Moment) -> Option<Self> {
        let (tally, is_trial, is_forgiven) = key.update(now, |it| {
            let (is_ready, is_trial) =
                (it.is_ready(key.needs_of_a_call(), now), it.breaker.state() == State::HalfOpen);
            let takes_all = last_resort && it.breaker.lacks_evidence(now);
            let record = it.record.get_or_insert_with(|| Box::new(Record::new(now)));
            let (tally, is_forgiven) = (record.compete(now), is_trial && record.may_be_probed());
            let is_taken = is_trial && record.is_claimed(now) && !takes_all;
            (is_ready && !is_taken).then_some((tally, is_trial, is_forgiven))
        })?;
        let tally = if is_forgiven { Tally::default() } else { tally };
        Some(Self { given, key, tally, is_trial, is_forgiven })
    }
}

fn pick<K>(ready: &[Candidate<'_, K>], now: Moment) -> Option<usize> {
    let tallies: Few<Tally> = ready.iter().map(|it| it.tally).collect();
    let late = choice::late_after(&tallies);
    let load = |it: &Candidate<'_, K>| {
        let load = it.key.circuit().take(|it| Some(it.record.as_ref()?.load(late, now)));
        load.filter(|_| !it.is_forgiven).unwrap_or_default()
    };
    let loads: Few<Load> = ready.iter().map(load).collect();
    let tallies: Few<Tally> =
        tallies.iter().zip(&loads).map(|(tally, load)| tally.under(*load)).collect();
    let weights: Few<f32> = (0..ready.len()).map(|index| choice::weight(&tallies, index)).collect();
    let cost = |index: usize| choice::cost(weights[index], loads[index]);
    let first = choice::draw(&weights, None)?;
    let second = choice::draw(&weights, Some(first));
    Some(second.filter(|&second| cost(second) < cost(first)).unwrap_or(first))
}
