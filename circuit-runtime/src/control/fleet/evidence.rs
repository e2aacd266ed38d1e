//! Reads this replica's evidence, and acts on that of the others.

use std::collections::BTreeMap;
use std::time::Duration;

use super::records::{Millis, Observation, Outage, Target};
use crate::base::state::State;
use crate::base::time::Moment;
use crate::dependency::Breaker;
use crate::policies::breaker::borrowed::Evidence;
use crate::registry::Registry;

/// The failing keys that one replica reports.
const MOST_KEYS: usize = 32;
/// Replicas speak for a healthy key only once it is under suspicion, and are given this long to do so.
const HEARING: Millis = 2_500;
/// A replica that recovers again and again must not keep the others trying.
const BETWEEN_PROMPTS: Duration = Duration::from_secs(10);

/// Every breaker, a few failing keys, and the keys that are under suspicion.
pub(super) fn observe(registry: &Registry, outages: &[Outage]) -> Vec<Observation> {
    let (now, mut seen, mut room) = (Moment::now(), BTreeMap::new(), MOST_KEYS);
    let read = |it: &Breaker| it.circuit().peek(|machine| (machine.state(), machine.evidence(now)));
    for breaker in registry.breakers() {
        // Tells the breaker the time, so that the state is current.
        breaker.state();
        seen.insert(target_of(&breaker), read(&breaker));
        let tripped = |keys: [u32; _]| keys[State::Open as usize] + keys[State::HalfOpen as usize];
        if room > 0 && breaker.dependency.keys.by_state().map_or(0, tripped) > 0 {
            let keys = breaker.keys();
            let tripped = keys.iter().filter(|key| key.circuit().status().state() != State::Closed);
            let readings = tripped.map(|key| (key, read(key)));
            for (key, reading) in readings.filter(|it| it.1.1 == Evidence::Failing).take(room) {
                seen.insert(target_of(key), reading);
                room -= 1;
            }
        }
    }
    let suspects = outages.iter().filter_map(|outage| known(registry, &outage.target));
    seen.extend(suspects.map(|it| (target_of(&it), read(&it))));
    let observation = |(target, (state, evidence)): (Target, (State, Evidence))| Observation {
        target,
        state: state.as_str().to_owned(),
        evidence,
    };
    seen.into_iter().map(observation).collect()
}

fn target_of(breaker: &Breaker) -> Target {
    Target { name: breaker.name().to_owned(), key: breaker.key().map(str::to_owned) }
}

fn known(registry: &Registry, target: &Target) -> Option<Breaker> {
    let named = registry.breaker(&target.name)?;
    let Some(key) = &target.key else { return Some(named) };
    named.known_key(key)
}

/// When each target's breaker was last prompted to try.
#[derive(Debug, Default)]
pub(super) struct Follower(BTreeMap<Target, Moment>);

impl Follower {
    pub(super) fn follow(&mut self, registry: &Registry, outages: &[Outage], store_time: Millis) {
        let now = Moment::now();
        self.0.retain(|_, prompted| now < prompted.plus(BETWEEN_PROMPTS));
        for Outage { target, since, failing, voters, has_recovery } in outages {
            let age = store_time.saturating_sub(*since);
            let has_majority = *failing >= 2 && *failing > voters / 2;
            if *has_recovery {
                let breaker = known(registry, target).filter(|_| !self.0.contains_key(target));
                if let Some(breaker) = breaker {
                    self.0.insert(target.clone(), now);
                    breaker.update(now, |it| it.breaker.try_soon(now));
                }
            } else if has_majority && (target.key.is_none() || age >= HEARING) {
                let Some(named) = registry.breaker(&target.name) else { continue };
                let breaker = target.breaker(&named);
                let began = now.minus(Duration::from_millis(age));
                breaker.update(now, |it| it.breaker.borrow_opening(*failing, *voters, began, now));
            }
        }
    }
}
