//! Chooses among the keys of a breaker.

use std::fmt::Display;

use arrayvec::ArrayVec;

use super::chosen;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::policies::Entry;
use crate::policies::choice::{self, Load, Tally};

/// `choose` compares at most this many ready keys. In a longer list, it starts looking at a random place.
const MOST_COMPARED: usize = 8;

type Few<T> = ArrayVec<T, MOST_COMPARED>;

/// A key that would admit a call.
struct Candidate<'a, K> {
    given: &'a K,
    key: Breaker,
    entry: Entry,
}

impl Breaker {
    /// Picks a candidate whose key would admit a call. `None` if all would refuse. If all are at their
    /// limits and `max_wait` is set, it picks one for the call to wait for.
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
            keys.filter_map(|(given, key)| {
                let entry =
                    key.update(now, |it| it.compete(key.needs_of_a_call(), may_repeat, now))?;
                Some(Candidate { given, key, entry })
            })
            .take(MOST_COMPARED)
            .collect()
        };
        let ready = Some(ready(false)).filter(|it| !it.is_empty()).unwrap_or_else(|| ready(true));
        let Candidate { given, key, entry } = &ready[pick(&ready, now)?];
        if entry.is_trial {
            key.circuit().take(|it| it.claim_the_trial(now));
        }
        chosen::note(key);
        Some(given)
    }
}

fn pick<K>(ready: &[Candidate<'_, K>], now: Moment) -> Option<usize> {
    let tallies: Few<Tally> = ready.iter().map(|it| it.entry.tally).collect();
    let late = choice::late_after(&tallies);
    let load = |it: &Candidate<'_, K>| {
        let read = || it.key.circuit().read(|it| it.load(late, now));
        if it.entry.is_forgiven { Load::default() } else { read() }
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
