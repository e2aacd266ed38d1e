//! Reads this replica's evidence, and acts on that of the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::census::TroubleView;
use super::records::{MOST_FOUND, Observation, Outage, Report, Search, Verdict};
use super::shared::Shared;
use super::silence::YOUTH;
use super::target::{Millis, Target};
use crate::base::state::{Control, State};
use crate::base::time::Moment;
use crate::base::trouble::{Kind, Trouble};
use crate::dependency::Breaker;
use crate::policies::breaker::Machine;
use crate::policies::breaker::borrowed::Evidence;
use crate::registry::Registry;

/// The most keys that one replica reports: that are not closed, and that are in trouble although closed.
const MOST_KEYS: usize = 32;
const MOST_CLOSED: usize = 8;
/// A replica reports a healthy key only after other replicas have reported that key as failing. So a key's outage
/// is followed only once it is this old, which gives the healthy replicas time to vote.
const HEARING: Millis = 2_500;
/// When another replica recovers, this replica is prompted to make a trial soon. This is the least time between two
/// prompts, so that a replica that keeps recovering and failing cannot cause constant trials.
const BETWEEN_PROMPTS: Duration = Duration::from_secs(10);

/// The store's time and this replica's, at one moment.
#[derive(Clone, Copy)]
struct Clock {
    store_time: Millis,
    now: Moment,
}

impl Clock {
    /// Converts a local moment to the store's time. The result is rounded down to whole seconds, so that a report
    /// does not change from turn to turn.
    fn of(self, moment: Moment) -> Millis {
        let [later, earlier] =
            [moment.since(self.now), self.now.since(moment)].map(|it| it.as_millis() as Millis);
        (self.store_time + later).saturating_sub(earlier) / 1_000 * 1_000
    }
}

/// What this replica has to say, without the time.
pub(super) fn report(shared: &Shared, verdict: &Verdict) -> Report {
    let clock = Clock { store_time: shared.enforcer().now(), now: Moment::now() };
    let (circuits, answered) = observe(&shared.registry, verdict, clock);
    #[cfg(feature = "inject")]
    let time_left =
        shared.registry.breakers().iter().flat_map(Breaker::faults).map(|it| it.2).max();
    #[cfg(not(feature = "inject"))]
    let time_left = None;
    let enforcer = shared.enforcer();
    Report {
        at: 0,
        stamp: enforcer.ledger.settled_stamp(),
        circuits,
        answered,
        refused: enforcer.refused.clone(),
        skipped: enforcer.skipped.clone(),
        unapplied: enforcer.unapplied(),
        notes: enforcer.notes.iter().cloned().collect(),
        unused: enforcer.unused.clone(),
        faults_until: time_left.map(|left| clock.of(clock.now.plus(left))),
        joined: enforcer.first_contact.filter(|it| clock.store_time < it + YOUTH),
    }
}

/// Every breaker, a few keys in trouble, and the keys that are under suspicion or searched for. And the searches
/// whose matches are all among those.
fn observe(
    registry: &Registry,
    verdict: &Verdict,
    clock: Clock,
) -> (Vec<Observation>, Vec<Search>) {
    let (now, mut seen, mut troubled) = (clock.now, Vec::new(), Vec::new());
    for breaker in registry.breakers() {
        // Tells the breaker the time, so that the state is current.
        breaker.state();
        let mut spells: BTreeMap<Option<Arc<str>>, Vec<Trouble>> = BTreeMap::new();
        for spell in breaker.spells() {
            spells.entry(spell.key.clone()).or_default().push(spell);
        }
        let mut read = |it: Breaker| {
            let spells = spells.remove(&it.key().map(Arc::from)).unwrap_or_default();
            Reading { spells, ..Reading::of(it, now) }
        };
        let mut named = read(breaker.clone()).observation(clock);
        let mut keys: Vec<Reading> = breaker.keys_in_trouble().into_iter().map(read).collect();
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for key in &keys {
            let state =
                if key.state.is_tripped() { Kind::Open.as_str() } else { key.state.as_str() };
            *counts.entry(state).or_default() += 1;
        }
        for (key, spells) in spells {
            let Some(key) = key.and_then(|it| breaker.known_key(&it)) else { continue };
            *counts.entry(spells[0].kind.as_str()).or_default() += 1;
            keys.push(Reading { spells, ..Reading::of(key, now) });
        }
        named.keys = counts.into_iter().map(|(state, count)| (state.to_owned(), count)).collect();
        seen.push(named);
        // Only a few keys fit into a report. Sorting makes replicas with the same failing keys choose the same few,
        // so that those keys can reach a majority.
        keys.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));
        troubled.extend(keys.into_iter().enumerate());
    }
    // The breakers take turns, so that one with many keys hides no other.
    troubled.sort_by_key(|(place, key)| (key.rank().0, *place));
    let troubled = || troubled.iter().map(|(_, key)| key);
    for (is_closed, most) in [(false, MOST_KEYS), (true, MOST_CLOSED)] {
        let keys = troubled().filter(|it| (it.state == State::Closed) == is_closed);
        seen.extend(keys.take(most).map(|it| it.observation(clock)));
    }
    let mut answered = Vec::new();
    for search in &verdict.searches {
        let mut found: Vec<&Reading> =
            troubled().filter(|it| search.finds(it.breaker.name(), it.rank().1)).collect();
        answered.extend((found.len() <= MOST_FOUND).then(|| search.clone()));
        found.sort_by_key(|it| it.rank().1.len());
        seen.extend(found.into_iter().take(MOST_FOUND).map(|it| it.observation(clock)));
    }
    let suspects = verdict.outages.iter().filter_map(|outage| known(registry, &outage.target));
    seen.extend(suspects.map(|it| Reading::of(it, now).observation(clock)));
    seen.sort_by(|a, b| a.target.cmp(&b.target));
    seen.dedup_by(|a, b| a.target == b.target);
    (seen, answered)
}

/// A breaker or key at one moment.
struct Reading {
    breaker: Breaker,
    state: State,
    evidence: Evidence,
    /// Worst first.
    spells: Vec<Trouble>,
}

impl Reading {
    fn of(breaker: Breaker, now: Moment) -> Self {
        let (state, evidence) = breaker.circuit().peek(|it| (it.state(), it.evidence(now)));
        #[cfg(feature = "inject")]
        let evidence = if breaker.is_rehearsing() { Evidence::None } else { evidence };
        Self { breaker, state, evidence, spells: Vec::new() }
    }

    /// Failing keys come first, and then the alphabet decides.
    fn rank(&self) -> (bool, &str) {
        (self.evidence != Evidence::Failing, self.breaker.key().unwrap_or_default())
    }

    fn observation(&self, clock: Clock) -> Observation {
        let troubles: Vec<TroubleView> = (self.breaker.own_outage().iter().chain(&self.spells))
            .map(|it| TroubleView::of(it, |moment| clock.of(moment)))
            .collect();
        let cause = Control::behind(self.state).map(|_| {
            let journal = |it: &Machine| (it.journal().reason(), it.journal().since());
            let (reason, since) = self.breaker.circuit().peek(journal);
            (reason.to_string(), clock.of(since))
        });
        let (name, key) = (self.breaker.name().to_owned(), self.breaker.key().map(str::to_owned));
        let (state, keys) = (self.state.as_str().to_owned(), BTreeMap::new());
        #[cfg(feature = "inject")]
        let has_fault = key.is_none() && !self.breaker.faults().is_empty();
        #[cfg(not(feature = "inject"))]
        let has_fault = false;
        Observation {
            target: Target { name, key },
            state,
            evidence: self.evidence,
            keys,
            has_fault,
            cause,
            troubles,
        }
    }
}

fn known(registry: &Registry, target: &Target) -> Option<Breaker> {
    target.known(&registry.breaker(&target.name)?)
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
                    breaker.update(now, |it| it.try_soon(now));
                }
            } else if has_majority && (target.key.is_none() || age >= HEARING) {
                let Some(named) = registry.breaker(&target.name) else { continue };
                let breaker = target.breaker(&named);
                let began = now.minus(Duration::from_millis(age));
                breaker.update(now, |it| it.borrow_opening(*failing, *voters, began, now));
            }
        }
    }
}
