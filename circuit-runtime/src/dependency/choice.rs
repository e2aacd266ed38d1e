//! Chooses among the keys of a breaker.

use std::fmt::Display;
use std::time::Duration;

use arrayvec::ArrayVec;

use super::Breaker;
use crate::base::state::State;
use crate::base::time::Moment;
use crate::policies::choice::Recent;

/// Of a longer list it compares this many that are ready, from a random place on.
const MOST_COMPARED: usize = 8;

impl Breaker {
    /// A candidate whose key would admit a call, drawn at random in favour of the quick and the
    /// sound. `None` if all would refuse.
    ///
    /// A candidate is its key's text, so make the call with `key = candidate`. One that was avoided
    /// is tried again within seconds, and an open one when its trial is due. Nothing is reserved.
    ///
    /// ```
    /// let replicas = circuit_runtime::Breaker::new("replicas", Default::default());
    /// replicas.for_key("db-1").force_open();
    /// assert_eq!(replicas.choose(&["db-1", "db-2"]), Some(&"db-2"));
    /// ```
    pub fn choose<'a, K: Display>(&self, candidates: &'a [K]) -> Option<&'a K> {
        let now = Moment::now();
        let (before, after) = candidates.split_at(fastrand::usize(..candidates.len().max(1)));
        let ready = after
            .iter()
            .chain(before)
            .filter_map(|candidate| Some((candidate, self.for_key(candidate).standing(now)?)));
        let ready: ArrayVec<_, MOST_COMPARED> = ready.take(MOST_COMPARED).collect();
        let best = ready.iter().filter_map(|(_, (it, _))| it.mean_time()).reduce(f32::min);
        let (mut chosen, mut total) = (None, 0.0);
        for (candidate, (recent, silence)) in ready {
            let weight = recent.weight(best.unwrap_or_default(), silence);
            total += weight;
            if fastrand::f32() * total <= weight {
                chosen = Some(candidate);
            }
        }
        chosen
    }

    /// `None` if it would refuse a call. A key whose trial is due starts with a clean record.
    fn standing(&self, now: Moment) -> Option<(Recent, Duration)> {
        self.update(now, |it| {
            let recent = it.recent.get_or_insert_with(|| Box::new(Recent::new(now))).at(now);
            it.is_ready(self.cost, now).then(|| match it.breaker.state() {
                State::HalfOpen => (Recent::new(now), Duration::ZERO),
                _ => (recent, it.breaker.silence(now)),
            })
        })
    }
}
