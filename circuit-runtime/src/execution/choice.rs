//! Chooses among the keys of a breaker.

use std::fmt::Display;

use arrayvec::ArrayVec;

use super::chosen;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::policies::Entry;
use crate::policies::choice::{self, Load, Tally};

/// `choose` compares at most this many ready keys.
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
        let mut ready = Few::new();
        self.find_ready(candidates, false, &mut ready, now);
        if ready.is_empty() {
            self.find_ready(candidates, true, &mut ready, now);
        }
        let Candidate { given, key, entry } = &ready[pick(&ready, now)?];
        if entry.is_trial {
            key.circuit().take(|it| it.claim_the_trial(now));
        }
        chosen::note(key);
        Some(given)
    }

    /// Adds keys that are `ready`, in a random order, until there are enough to compare. As a `last_resort`, it takes
    /// those that another attempt has had.
    fn find_ready<'a, K: Display>(
        &self,
        candidates: &'a [K],
        last_resort: bool,
        ready: &mut Few<Candidate<'a, K>>,
        now: Moment,
    ) {
        let mut trusted = 0;
        for given in choice::in_random_order(candidates) {
            let key = self.hold_key(given);
            if let Some(key) = &key.key {
                key.touch(now);
            }
            if (last_resort || !chosen::was_by_another_attempt(&key))
                && let Some(entry) =
                    key.update(now, |it| it.compete(key.needs_of_a_call(), last_resort, now))
            {
                ready.push(Candidate { given, key, entry });
                trusted += u8::from(entry.is_trusted);
                if trusted == 2 || ready.is_full() {
                    return;
                }
            }
        }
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
    // Two keys alone are too few to judge each other by: one that hangs has no errors, and would look the better.
    let weight = |index: usize| {
        if ready[index].entry.is_trusted { 1.0 } else { choice::weight(&tallies, index) }
    };
    let weights: Few<f32> = (0..ready.len()).map(weight).collect();
    for (it, weight) in ready.iter().zip(&weights) {
        if *weight >= choice::TRUSTED && !it.entry.is_trusted {
            it.key.circuit().take(|it| it.trust(now));
        }
    }
    let cost = |index: usize| choice::cost(weights[index], loads[index]);
    let first = choice::draw(&weights, None)?;
    let second = choice::draw(&weights, Some(first));
    Some(second.filter(|&second| cost(second) < cost(first)).unwrap_or(first))
}
